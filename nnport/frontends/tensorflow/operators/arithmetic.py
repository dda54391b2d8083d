"""Operators that combine, compare or choose between tensors, element by element."""

import functools
import math

import numpy as np

from nnport.frontends.lowering.vectors import rank_of
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import trailing

lowers = lowerings("tensorflow").register


@lowers("AddN", "AccumulateNV2")
def add_n(b: Builder, *terms: TensorInfo) -> TensorInfo:
    return functools.reduce(b.Add, terms)


@lowers("BiasAdd", "BiasAddV1")
def bias_add(b: Builder, x: TensorInfo, bias: TensorInfo, *, data_format: str = "NHWC") -> TensorInfo:
    return b.Add(x, trailing(b, bias, x.rank - 2) if data_format.startswith("NC") else bias)


@lowers("SquaredDifference")
def squared_difference(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    difference = b.Sub(x, y)
    return b.Mul(difference, difference)


def _is_never_negative(x: TensorInfo) -> bool:
    if x.constant is not None:
        return bool((x.value >= 0).all())
    if x.elements is not None:  # A name stands for a size.
        return all(isinstance(each, str) or (each is not None and each >= 0) for each in x.elements)
    return x.dtype.kind == "u"


@lowers("FloorDiv")
def floor_div(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    quotient = b.Div(x, y)
    if dtypes.is_float(x.dtype):
        return b.Floor(quotient)
    if _is_never_negative(x) and _is_never_negative(y):
        return quotient
    # Div rounds towards zero, which is one too high where the remainder and the divisor differ in sign.
    remainder = b.Sub(x, b.Mul(quotient, y))
    return b.Sub(quotient, b.cast(_differ_in_sign(b, remainder, y), x.dtype))


def _differ_in_sign(b: Builder, remainder: TensorInfo, divisor: TensorInfo) -> TensorInfo:
    return b.Less(remainder if _is_never_negative(divisor) else b.Mul(remainder, b.Sign(divisor)), 0)


@lowers("FloorMod")
def floor_mod(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if not dtypes.is_float(x.dtype):
        return b.Mod(x, y)
    remainder = b.Mod(x, y, fmod=1)
    return b.Where(_differ_in_sign(b, remainder, y), b.Add(remainder, y), remainder)


@lowers("TruncateDiv")
def truncate_div(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    quotient = b.Div(x, y)
    return b.Mul(b.Sign(quotient), b.Floor(b.Abs(quotient))) if dtypes.is_float(x.dtype) else quotient


@lowers("Mod", "TruncateMod")
def truncate_mod(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return b.Mod(x, y, fmod=1) if dtypes.is_float(x.dtype) else b.Sub(x, b.Mul(b.Div(x, y), y))


def _unless_zero(b: Builder, tested: TensorInfo, result: TensorInfo) -> TensorInfo:
    return b.Where(b.Equal(tested, 0), 0, result)


@lowers("DivNoNan")
def div_no_nan(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return _unless_zero(b, y, b.Div(x, y))


@lowers("MulNoNan")
def mul_no_nan(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return _unless_zero(b, y, b.Mul(x, y))


@lowers("Xdivy")
def x_div_y(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return _unless_zero(b, x, b.Div(x, y))


@lowers("Xlogy")
def x_log_y(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return _unless_zero(b, x, b.Mul(x, b.Log(y)))


@lowers("Xlog1py")
def x_log1p_y(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return _unless_zero(b, x, b.Mul(x, b.Log1p(y)))


@lowers("Atan2")
def atan2(b: Builder, y: TensorInfo, x: TensorInfo) -> TensorInfo:
    def has_sign_bit(value: TensorInfo) -> TensorInfo:
        return b.Less(b.Add(value, b.Div(1, value)), 0)  # The reciprocal tells -0 from 0.

    height, width = b.Abs(y), b.Abs(x)
    angle = b.Atan(b.Where(b.Equal(height, width), b.Sign(height), b.Div(height, width)))
    angle = b.Where(has_sign_bit(x), b.Sub(math.pi, angle), angle)
    return b.Where(has_sign_bit(y), b.Neg(angle), angle)


@lowers("ClipByValue")
def clip_by_value(b: Builder, x: TensorInfo, low: TensorInfo, high: TensorInfo) -> TensorInfo:
    if all(bound.constant is not None and bound.shape == () for bound in (low, high)) and low.value <= high.value:
        return b.Clip(x, low, high)
    return b.Max(b.Min(x, high), low)


def _power_of_two(b: Builder, exponent: TensorInfo) -> TensorInfo:
    """TensorFlow clamps a shift to the width of the type."""
    width = dtypes.bits(exponent.dtype)
    powers = np.left_shift(np.ones(width, exponent.dtype), np.arange(width, dtype=exponent.dtype))
    return b.Gather(powers, b.Clip(b.cast(exponent, dtypes.INT64), 0, width - 1))


@lowers("LeftShift")
def left_shift(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if x.dtype.kind == "u":
        return b.BitShift(x, b.Min(y, dtypes.bits(x.dtype) - 1), direction="LEFT")
    return b.Mul(x, _power_of_two(b, y))


@lowers("RightShift")
def right_shift(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    last = dtypes.bits(x.dtype) - 1
    if x.dtype.kind == "u":
        return b.BitShift(x, b.Min(y, last), direction="RIGHT")
    # The last power of two does not fit a signed type; shifting that far leaves only the sign.
    shifted = floor_div(b, x, _power_of_two(b, b.Min(y, last - 1)))
    return b.Where(b.Less(y, last), shifted, b.Neg(b.cast(b.Less(x, 0), x.dtype)))


@lowers("Equal")
def equal(b: Builder, x: TensorInfo, y: TensorInfo, *, incompatible_shape_error: bool = True) -> TensorInfo:
    if not incompatible_shape_error and x.shape and y.shape:
        pairs = zip(x.shape[::-1], y.shape[::-1])
        if any(shapes.is_static(pair) and 1 not in pair and pair[0] != pair[1] for pair in pairs):
            return b.constant(False)
    return b.Equal(x, y)


@lowers("NotEqual")
def not_equal(b: Builder, x: TensorInfo, y: TensorInfo, *, incompatible_shape_error: bool = True) -> TensorInfo:
    return b.Not(equal(b, x, y, incompatible_shape_error=incompatible_shape_error))


@lowers("ApproximateEqual")
def approximate_equal(b: Builder, x: TensorInfo, y: TensorInfo, *, tolerance: float = 1e-5) -> TensorInfo:
    return b.Less(b.Abs(b.Sub(x, y)), tolerance)


@lowers("SelectV2")
def select_v2(b: Builder, condition: TensorInfo, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return b.Where(condition, x, y)


@lowers("Select")
def select(b: Builder, condition: TensorInfo, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    """A vector of conditions chooses along the first axis."""
    if condition.shape is None or condition.rank == 1:
        missing = b.Sub(rank_of(b, y if x.shape is None else x), rank_of(b, condition))
        if missing.constant is None:
            condition = b.reshape(condition, b.Shape(condition), b.full(missing, 1, dtypes.INT64))
        else:
            condition = trailing(b, condition, missing.ints[0])
    return b.Where(condition, x, y)
