"""Keeping a product of float activations and quantized weights in floats.

onnxruntime fuses it with the weights' DequantizeLinear, into a kernel that rounds the activations to int8. Spelled as
Cast and Mul, the weights are as small in the file, and the runtime turns them into floats when it loads the model.
"""

import numpy as np

from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QDQ_TRANSPARENT, QuantParams, dequantizer_of, qparams_of


def keep_in_floats(graph: UGraph) -> None:
    for product in graph.find("Gemm", "MatMul"):
        if product.domain or (stored := _quantized_weights(product)) is None or not _is_misfused(product, stored):
            continue
        if (qparams := qparams_of(stored)) is not None and qparams.dtype in (np.float16, np.float32):
            floats = _as_arithmetic(Builder(stored.graph, stored.origin), stored.input(0), qparams)
            floats.name = stored.output.name
            stored.graph.redirect(stored.output, floats)
            stored.graph.erase(stored)


def _is_8_bit(x: TensorInfo) -> bool:
    source = dequantizer_of(x)
    if source is None or source.input(0).dtype not in (np.int8, np.uint8):
        return False
    return source.output is x or source.input(1).shape in ((), (1,))  # The runtime moves only a single scale along.


def _is_misfused(product: OperationInfo, stored: OperationInfo) -> bool:
    if _is_8_bit(product.input(0)):  # The integer kernel that it would become does not load with 2-bit weights.
        return dtypes.bits(stored.input(0).dtype) == 2
    return not (product.attrs.get("transB") and product.input(1) is stored.output)


def _quantized_weights(product: OperationInfo) -> OperationInfo | None:
    """Their DequantizeLinear. The runtime may remove the moves behind it."""
    weights = product.input(1)
    while (move := weights.made_by("Cast", "Identity", *QDQ_TRANSPARENT)) is not None:
        weights = move.input(0)
    stored = weights.made_by("DequantizeLinear")
    if stored is None or (integers := stored.input(0).constant) is None:
        return None
    is_narrow = dtypes.is_integer(integers.dtype) and dtypes.bits(integers.dtype) <= 8
    return stored if is_narrow and len(integers.shape) == 2 else None


def _as_arithmetic(b: Builder, integers: TensorInfo, qparams: QuantParams) -> TensorInfo:
    """The operations are opaque, as the builder would fold them."""
    like = integers.type._replace(dtype=qparams.dtype)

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
