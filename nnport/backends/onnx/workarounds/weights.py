"""Quantized weights and activations that would get a kernel which rounds, overflows or does not load."""

import numpy as np

from nnport.backends.onnx import integer_kernels
from nnport.backends.onnx.tables import WORKAROUNDS
from nnport.backends.signedness import flipped
from nnport.backends.x86 import NO_VNNI, large_weights
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QDQ_TRANSPARENT, QuantParams, dequantizer_of, qparams_of
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops.expansions.conv_pool import fuse
from nnport.ir.ops.registry import expand_operation

workaround = WORKAROUNDS.record
_OUTPUT_TYPE_OPSET = 21  # It also brings 4 and 16 bits, and blocks.


def _make_all_unsigned(model: UGraph, *, opset: int | None = None) -> None:
    integer_kernels.make_activations_unsigned(model, opset, everywhere=True)


@workaround(stage="activations", remedy=_make_all_unsigned)
def moved_signed_quantization(model: UGraph, *, opset: int | None = None) -> bool:
    """From opset 21 on, a model does not load once the quantization of int8 values is moved across a Reshape."""
    found = integer_kernels.qparams_in(model)
    needs_21 = any(dtypes.bits(each.zero_point.dtype) in (2, 4, 16) or each.block_size for each in found)
    rises = model.opsets.get("", 0) < _OUTPUT_TYPE_OPSET and (opset >= _OUTPUT_TYPE_OPSET if opset else needs_21)
    return rises and any(each.zero_point.dtype == np.int8 for each in found)


def _make_weights_unsigned(op: OperationInfo) -> None:
    b = Builder(op.graph, op.origin)
    if op.kind == "ConvPool":  # The runtime runs its steps as operations of their own.
        expand_operation(b, op)
    steps = list(b.created)
    for stored in filter(None, map(large_weights, steps or [op])):
        (weights, scale), qparams = stored.reads()[:2], qparams_of(stored)
        if qparams and weights.constant:
            zero = Constant.of(np.broadcast_to(qparams.zero_point.array(), scale.sizes))
            stored.set_inputs([b.constant(flipped(weights.constant)), scale, b.constant(flipped(zero))])
    if steps:
        op.graph.redirect(op.output, fuse(b, steps))
        op.graph.erase(steps[-1])
        op.graph.erase(op)


@workaround("Conv", "ConvPool", "Gemm", "MatMul", stage="overflow", remedy=_make_weights_unsigned, processor=NO_VNNI)
def overflowing_weights(op: OperationInfo, *, model: UGraph) -> bool:
    """The kernels for int8 weights add two products in 16 bits, and those for uint8 weights do not."""
    if model.is_from_onnx:  # It keeps its spelling, as an accelerator may depend on that.
        return False
    scratch = Builder()
    if op.kind == "ConvPool":
        expand_operation(scratch, op)
    found = any(map(large_weights, scratch.created or [op]))
    scratch.graph.clear()
    return found


def _dequantize_by_arithmetic(product: OperationInfo) -> None:
    """As Cast and Mul, the weights are as small in the file, and become floats when the model loads."""
    if (stored := _quantized_weights(product)) and (qparams := qparams_of(stored)):
        stored.graph.substitute(stored.output, _as_arithmetic(Builder(stored.graph, stored.origin), stored, qparams))
        stored.graph.erase(stored)


@workaround("Gemm", "MatMul", stage="weights", remedy=_dequantize_by_arithmetic)
def rounded_activations(product: OperationInfo) -> bool:
    """A product of floats and quantized weights becomes a kernel that rounds the floats to int8."""
    if (stored := _quantized_weights(product)) is None or _is_8_bit(product.input(0)):
        return False
    return not (product.attrs.get("transB") and product.input(1) is stored.output)


@workaround("Gemm", "MatMul", stage="weights", remedy=_dequantize_by_arithmetic)
def two_bit_weights(product: OperationInfo) -> bool:
    """A product of bytes and 2-bit weights becomes an integer kernel that does not load."""
    stored = _quantized_weights(product)
    return stored is not None and dtypes.bits(stored.input(0).dtype) == 2 and _is_8_bit(product.input(0))


def _is_8_bit(x: TensorInfo) -> bool:
    source = dequantizer_of(x)
    if source is None or source.input(0).dtype not in (np.int8, np.uint8):
        return False
    return source.output is x or source.input(1).shape in ((), (1,))  # The runtime moves only a single scale along.


def _quantized_weights(product: OperationInfo) -> OperationInfo | None:
    """Their DequantizeLinear. The runtime may remove the moves behind it."""
    stored = source_of(product.input(1), {"Cast", "Identity", *QDQ_TRANSPARENT}).made_by("DequantizeLinear")
    if stored is None or not all(each.constant for each in stored.reads()) or stored.input(0).rank != 2:
        return None
    is_narrow = dtypes.is_integer(stored.input(0).dtype) and dtypes.bits(stored.input(0).dtype) <= 8
    return stored if is_narrow and stored.output.dtype in (np.float16, np.float32) else None


def _as_arithmetic(b: Builder, stored: OperationInfo, qparams: QuantParams) -> TensorInfo:
    """The operations are opaque, as the builder would fold them."""
    integers, like = stored.input(0), stored.output.type

    def widened(x: TensorInfo) -> TensorInfo:
        if x.dtype == qparams.dtype:
            return x
        return b.opaque("Cast", "", [x], {"to": qparams.dtype}, [x.type._replace(dtype=qparams.dtype)])[0]

    def spread(parameter: Constant) -> TensorInfo:
        if not parameter.shape:
            return widened(b.constant(parameter))
        if not qparams.block_size:
            return widened(b.reshape(b.constant(parameter), -1, *[1] * (1 - qparams.axis)))
        blocks = b.constant(np.arange(integers.size(qparams.axis)) // qparams.block_size, dtypes.INT32)
        return b.opaque("Gather", "", [widened(b.constant(parameter)), blocks], {"axis": qparams.axis}, [like])[0]

    floats = widened(integers)
    if qparams.zero_point.array().any():
        (floats,) = b.opaque("Sub", "", [floats, spread(qparams.zero_point)], {}, [like])
    return b.opaque("Mul", "", [floats, spread(qparams.scale)], {}, [like])[0]
