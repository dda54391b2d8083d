"""Quantization, in the forms that OpenVINO's integer kernels pick up.

An activation's QuantizeLinear and DequantizeLinear are one FakeQuantize. Weights stay integers in the file, behind
Convert, Subtract and Multiply.
"""

import math

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder, convert, maps
from nnport.ir import Array, Constant, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.operands import is_single
from nnport.ir.analysis.quantization import as_stored
from nnport.ir.ops.expansions.quantization import spread
from nnport.ir.ops.registry import expand
from nnport.ir.ops.steps import converted, part, plus


def _spread(b: LayerBuilder, parameter: TensorInfo, x: TensorInfo, axis: int, block_size: int) -> TensorInfo:
    """A scale or a zero point in a shape that broadcasts against the data. One for each channel has the data's rank."""
    if is_single(parameter) or block_size:
        return spread(b, parameter, x, axis, block_size)
    return b.Reshape(parameter, [-1 if each == axis else 1 for each in range(x.rank)])


def parameters_of(b: LayerBuilder, op: OperationInfo, dtype: DType) -> tuple[TensorInfo, TensorInfo | None]:
    """The scale and the zero point as floats, ready to broadcast. A zero point of 0 is None."""
    where = op.input(0), op.attrs["axis"], op.attrs["block_size"]
    scale, zero = _spread(b, _widened(b, op.input(1), dtype), *where), op.optional_input(2)
    if zero is None or (zero.constant is not None and not zero.value.astype(np.float32).any()):
        return scale, None
    return scale, _spread(b, _widened(b, zero, dtype), *where)


def _widened(b: LayerBuilder, x: TensorInfo, dtype: DType) -> TensorInfo:
    return b.cast(x, dtype) if x.constant is None else b.constant(x.value.astype(dtype))


def _float_range(b: LayerBuilder, op: OperationInfo, integers: DType) -> list[Array]:
    """What the least and the greatest integer stand for."""
    scale, zero = parameters_of(b, op, dtypes.FLOAT64)
    return [(limit - (0 if zero is None else zero.value)) * scale.value for limit in dtypes.limits(integers)]


def _is_plain(op: OperationInfo, integers: DType) -> bool:
    """Whether a FakeQuantize can hold an operation's parameters. The runtime drops or misreads some of 16 bits."""
    fixed = all(each is None or each.constant is not None for each in op.inputs[1:])
    narrow = dtypes.is_integer(integers) and dtypes.bits(integers) <= 8
    if not fixed or not narrow or op.attrs["block_size"]:
        return False
    scale = op.input(1).value.astype(float)
    along_channels = scale.size == 1 or op.attrs["axis"] in (0, 1)  # The CPU plugin's kernel knows no other axis.
    return along_channels and bool((scale > 0).all())


def _fake_quantize(b: LayerBuilder, quantize: OperationInfo, output_range: list[Array]) -> TensorInfo:
    x, integers = quantize.input(0), quantize.output.dtype
    bounds = [np.asarray(each, x.dtype) for each in (*_float_range(b, quantize, integers), *output_range)]
    return b.layer("FakeQuantize", x, *bounds, like=x.type, levels=2 ** dtypes.bits(integers))


def _fits_fake_quantize(quantize: OperationInfo) -> bool:
    plain = quantize.input(0).dtype == dtypes.FLOAT32 and _is_plain(quantize, quantize.output.dtype)
    return plain and not _moves_ties(quantize)


def _moves_ties(quantize: OperationInfo) -> bool:
    """Whether a FakeQuantize would round the other way where a scale that is a power of two makes ties common.

    It rounds after adding the zero point, and the runtime folds a constant factor before it into its bounds.
    """
    if (np.frexp(quantize.input(1).value.astype(float))[0] != 0.5).any():
        return False
    zero, product = quantize.optional_input(2), quantize.input(0).made_by("Mul")
    odd = zero is not None and (zero.value.astype(int) % 2).any()
    return bool(odd or (product and any(as_stored(each).constant for each in product.reads())))


@maps("QuantizeLinear")
def quantize_linear(
    b: LayerBuilder, x: TensorInfo, *parameters: TensorInfo, precision: DType | None = None
) -> TensorInfo:
    dtype = b.op.output.dtype
    if _fits_fake_quantize(b.op):
        return b.cast(_fake_quantize(b, b.op, [np.asarray(limit) for limit in dtypes.limits(dtype)]), dtype)
    return b.Cast(_levels(b, b.op), to=dtype, saturate=b.op.attrs["saturate"])


def _levels(b: LayerBuilder, quantize: OperationInfo) -> TensorInfo:
    """The result of a QuantizeLinear before it is cast, by arithmetic."""
    scale, zero = parameters_of(b, quantize, dtypes.FLOAT32)
    scaled, dtype = b.Div(b.cast(quantize.input(0), dtypes.FLOAT32), scale), quantize.output.dtype
    if not dtypes.is_integer(dtype):
        return plus(b, scaled, zero)
    return b.Clip(plus(b, b.Round(scaled), zero), *dtypes.limits(dtype))


@maps("DequantizeLinear")
def dequantize_linear(b: LayerBuilder, x: TensorInfo, *parameters: TensorInfo) -> TensorInfo:
    dtype = b.op.output.dtype
    quantize = x.made_by("QuantizeLinear")
    if quantize and dtypes.is_integer(x.dtype):
        if _fits_fake_quantize(quantize) and _is_plain(b.op, x.dtype):
            return b.cast(_fake_quantize(b, quantize, _float_range(b, b.op, x.dtype)), dtype)
        scale, zero = parameters_of(b, b.op, dtypes.FLOAT32)
        levels = _levels(b, quantize)
        return b.cast(b.Mul(levels if zero is None else b.Sub(levels, zero), scale), dtype)
    if x.constant is not None and (blocked := _in_blocks(b, x)):
        return blocked
    scale, zero = parameters_of(b, b.op, dtype)
    if zero is not None and _is_signed_data(b, x):
        # The integer kernels take a zero point only with unsigned data, which the runtime makes of a FakeQuantize.
        bounds = [np.asarray(each, dtype) for each in (*dtypes.limits(x.dtype), *_float_range(b, b.op, x.dtype))]
        return b.layer("FakeQuantize", convert(b, x, dtype), *bounds, levels=256)
    return dequantized(b, x, scale, zero)


def _is_signed_data(b: LayerBuilder, x: TensorInfo) -> bool:
    """Whether a convolution or a product takes these int8 values, which are not weights."""
    used = any(user.op_type in ("Convolution", "GroupConvolution", "MatMul") for user in b.op.output.consumers)
    return used and x.dtype == np.int8 and x.constant is None and _is_plain(b.op, x.dtype)


def _in_blocks(b: LayerBuilder, x: TensorInfo) -> TensorInfo | None:
    """Weights with an axis for the blocks and one within each, so that the scales need not be repeated."""
    axis, size = b.op.attrs["axis"], b.op.attrs["block_size"]
    if not size or x.constant is None or math.prod(b.op.input(1).sizes) == 1:
        return None
    dtype, zero, missing = b.op.output.dtype, b.op.optional_input(2), -x.size(axis) % size
    sizes, stored = (*x.sizes[:axis], x.size(axis) + missing, *x.sizes[axis + 1 :]), x.constant
    if missing:
        pads = [(0, missing * (each == axis)) for each in range(x.rank)]
        stored = Constant.derived(lambda values: np.pad(values, pads), [stored], x.dtype, sizes, "pad")
    blocks = b.reshape(b.constant(stored), *sizes[:axis], -1, size, *sizes[axis + 1 :])
    scale = b.Unsqueeze(converted(b, b.op.input(1), dtype), [axis + 1])
    if zero and zero.constant and (zero.value == zero.value.flat[0]).all():
        zero = convert(b, b.constant(zero.value.flat[0], zero.dtype), dtype) if zero.value.flat[0] else None
    elif zero:
        zero = convert(b, b.Unsqueeze(zero, [axis + 1]), dtype)
    weights = b.reshape(dequantized(b, blocks, scale, zero), *sizes)
    return part(b, weights, axis, 0, x.size(axis)) if missing else weights


def dequantized(b: LayerBuilder, x: TensorInfo, scale: TensorInfo, zero: TensorInfo | None) -> TensorInfo:
    # An int32 bias is folded: as floats it takes no more room.
    floats = b.cast(x, scale.dtype) if x.dtype == dtypes.INT32 else convert(b, x, scale.dtype)
    return b.Mul(floats if zero is None else b.Sub(floats, zero), scale)


@maps("MatMulInteger", "ConvInteger")
def integer_product(b: LayerBuilder, x: TensorInfo, weights: TensorInfo, *zeros: TensorInfo | None) -> TensorInfo:
    """The expansion, on weights that the runtime widens, so that the file holds them in 8 bits."""
    return expand(b, b.op.kind, [x, convert(b, weights, dtypes.INT32), *zeros], b.op.attrs)[0]
