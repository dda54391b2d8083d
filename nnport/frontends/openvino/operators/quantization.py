"""FakeQuantize and FakeConvert, as QuantizeLinear and DequantizeLinear wherever those have the same steps."""

from typing import Literal, NamedTuple

import numpy as np

from nnport.errors import InvalidOperation
from nnport.frontends.openvino import markup
from nnport.frontends.openvino.legalizer import lowers
from nnport.frontends.openvino.operators.dequantization import dequantized
from nnport.ir import Array, Builder, Constant, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import plus

_ROUNDING = 2e-4  # How far, in steps, float32 bounds put zero from the step that they mean.


class _Steps(NamedTuple):
    """Evenly spaced levels, which are counted from 0."""

    scale: Array
    zero: Array  # The level that stands for 0.

    @staticmethod
    def between(low: TensorInfo, high: TensorInfo, levels: int) -> "_Steps | None":
        """If the bounds are constants, and 0 is one of their levels."""
        if low.constant is None or high.constant is None:
            return None
        with np.errstate(all="ignore"):
            scale = (high.value.astype(float) - low.value) / (levels - 1)
            zero = -low.value / scale
            is_level = (np.abs(zero - np.rint(zero)) <= _ROUNDING) & (np.rint(zero) >= 0) & (np.rint(zero) < levels)
        return _Steps(scale.astype(np.float32), np.rint(zero)) if (is_level & (scale > 0)).all() else None

    @property
    def moves_ties(self) -> bool:
        """QuantizeLinear rounds before it adds the zero point, and a scale that is a power of two makes ties common."""
        return bool(((np.frexp(self.scale)[0] == 0.5) & (self.zero % 2 == 1)).any())


@lowers("FakeQuantize")
def fake_quantize(
    b: Builder, x: TensorInfo, low: TensorInfo, high: TensorInfo, least: TensorInfo, most: TensorInfo, *, levels: int
) -> TensorInfo:
    if levels < 2:
        raise InvalidOperation(f"it has {levels} levels")
    is_narrow = levels <= 256 and x.dtype == dtypes.FLOAT32
    if is_narrow and (outputs := _Steps.between(least, most, levels)):
        # Signed codes are for weights, and for a result that is to be int8 itself.
        is_signed = (outputs.zero == levels // 2).all() and (x.constant is not None or (outputs.scale == 1).all())
        dtype, offset = (np.dtype(np.int8), levels // 2) if is_signed else (dtypes.UINT8, 0)
        codes = _quantized(b, x, low, high, levels, dtype, offset)
        if y := dequantized(b, codes, b.constant(outputs.scale), b.constant(outputs.zero - offset)):
            return y
    return b.Add(b.Mul(_level(b, x, low, high, levels), b.Div(b.Sub(most, least), levels - 1)), least)


def _quantized(
    b: Builder, x: TensorInfo, low: TensorInfo, high: TensorInfo, levels: int, dtype: DType, offset: int
) -> TensorInfo:
    """The levels less an offset, as integers."""
    inputs = _Steps.between(low, high, levels)
    if inputs is None or inputs.moves_ties or x.constant is not None or (axes := _varying(inputs.scale, x)) is None:
        return b.cast(b.Sub(_level(b, x, low, high, levels), offset), dtype)
    shape = [-1] if axes else []
    scale, zero = Constant.of(inputs.scale.reshape(shape)), Constant.of((inputs.zero - offset).reshape(shape), dtype)
    within = x if levels == 256 else b.Min(b.Max(x, low), high)
    return b.QuantizeLinear(within, scale, zero, axis=axes[0] if axes else None)


def _varying(parameter: Array, x: TensorInfo) -> list[int] | None:
    """The axis along which a parameter varies, if any. None if QuantizeLinear cannot take it."""
    if x.shape is None or parameter.ndim > x.rank:
        return None if parameter.ndim else []
    axes = [axis for axis, size in enumerate(parameter.shape, x.rank - parameter.ndim) if size != 1]
    return axes if not axes or (len(axes) == 1 and x.dims[axes[0]] == parameter.size) else None


def _level(b: Builder, x: TensorInfo, low: TensorInfo, high: TensorInfo, levels: int) -> TensorInfo:
    """Which level each value has. The bounds may be equal, as for a threshold, or be the wrong way round."""
    if low.constant is not None and high.constant is not None and (low.value < high.value).all():
        factor = b.Div(levels - 1, b.Sub(high, low))
        return b.Clip(b.Round(b.Sub(b.Mul(x, factor), b.Mul(low, factor))), 0, levels - 1)
    span = b.Where(b.Equal(low, high), 1, b.Sub(high, low))
    between = b.Round(b.Mul(b.Div(b.Sub(x, low), span), levels - 1))
    return b.Where(b.Greater(x, b.Max(low, high)), levels - 1, b.Where(b.Greater(x, b.Min(low, high)), between, 0))


@lowers("FakeConvert")
def fake_convert(
    b: Builder,
    x: TensorInfo,
    scale: TensorInfo,
    shift: TensorInfo | None = None,
    *,
    destination_type: Literal["f8e4m3", "f8e5m2"] = "f8e4m3",
) -> TensorInfo:
    """The runtime rounds to float16 on the way."""
    dtype, largest = markup.dtype_of(destination_type), 448 if destination_type == "f8e4m3" else 57344
    scaled = b.Clip(plus(b, b.Mul(x, scale), shift and b.Neg(shift)), -largest, largest)
    return b.Div(plus(b, b.cast(b.cast(b.cast(scaled, dtypes.FLOAT16), dtype), x.dtype), shift), scale)
