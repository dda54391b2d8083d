"""Operators that combine, compare or choose between tensors, element by element."""

import math
from collections.abc import Callable

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.lowering import division
from nnport.frontends.lowering.special_functions import atan2, has_sign_bit
from nnport.frontends.pytorch.operands import Number, alike, lowers, promote, promoting, typed
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import select, trailing
from nnport.ir.patterns import uniform_value


def scaled(b: Builder, x: TensorInfo, factor: Number) -> TensorInfo:
    return x if factor == 1 else b.Mul(x, typed(b, factor, x.dtype))


@lowers("add", by=promoting)
def add(b: Builder, x: TensorInfo, other: TensorInfo, alpha: Number = 1) -> TensorInfo:
    return b.Add(x, scaled(b, other, alpha))


@lowers("sub", "subtract", by=promoting)
def subtract(b: Builder, x: TensorInfo, other: TensorInfo, alpha: Number = 1) -> TensorInfo:
    return b.Sub(x, scaled(b, other, alpha))


@lowers("rsub", by=promoting)
def subtract_from(b: Builder, x: TensorInfo, other: TensorInfo, alpha: Number = 1) -> TensorInfo:
    return subtract(b, other, x, alpha)


@lowers("div", "divide", "true_divide", by=promoting)
def divide(b: Builder, x: TensorInfo, other: TensorInfo, rounding_mode: str | None = None) -> TensorInfo:
    if rounding_mode is None:
        return b.Div(x, other)
    return {"floor": floor_divide, "trunc": division.truncate_div}[rounding_mode](b, x, other)


@lowers("floor_divide", by=promoting)
def floor_divide(b: Builder, x: TensorInfo, other: TensorInfo) -> TensorInfo:
    """As in Python, 1 // 0.1 is 9: the quotient is that of what the remainder leaves."""
    if not dtypes.is_float(x.dtype) or abs(math.frexp(uniform_value(other) or 0)[0]) == 0.5:
        return division.floor_div(b, x, other)
    quotient = b.Round(b.Div(b.Sub(x, division.floor_mod(b, x, other)), other))
    return b.Where(b.Equal(other, 0), b.Div(x, other), quotient)


lowers("mul", "multiply", by=promoting)(lambda b, x, other: b.Mul(x, other))
lowers("maximum", "max.other", by=promoting)(lambda b, x, other: b.Max(x, other))
lowers("minimum", "min.other", by=promoting)(lambda b, x, other: b.Min(x, other))
lowers("fmax", by=promoting)(lambda b, x, other: b.Max(_unless_nan(b, x, other), _unless_nan(b, other, x)))
lowers("fmin", by=promoting)(lambda b, x, other: b.Min(_unless_nan(b, x, other), _unless_nan(b, other, x)))
lowers("remainder", by=promoting)(division.floor_mod)
lowers("fmod", by=promoting)(division.truncate_mod)
lowers("atan2", "arctan2", by=promoting)(atan2)
lowers("ldexp", by=promoting)(lambda b, x, other: b.Mul(x, b.Pow(typed(b, 2, x.dtype), other)))
lowers("heaviside", by=promoting)(lambda b, x, at_0: select(b, b.Equal(x, 0), at_0, b.cast(b.Greater(x, 0), x.dtype)))


def _unless_nan(b: Builder, x: TensorInfo, otherwise: TensorInfo) -> TensorInfo:
    return b.Where(b.IsNaN(x), otherwise, x) if dtypes.is_float(x.dtype) else x


@lowers("pow", "float_power", by=promoting)
def power(b: Builder, x: TensorInfo, exponent: TensorInfo) -> TensorInfo:
    if dtypes.is_float(x.dtype) or (exponent.constant and (exponent.value >= 0).all()):
        return b.Pow(x, exponent)
    # Only 1 and -1 have a reciprocal among the integers.
    vanishes = b.And(b.Less(exponent, 0), b.Not(b.Equal(b.Abs(x), 1)))
    return select(b, vanishes, typed(b, 0, x.dtype), b.Pow(x, b.Abs(exponent)))


@lowers("addcmul", by=promoting)
def add_product(b: Builder, x: TensorInfo, first: TensorInfo, second: TensorInfo, value: Number = 1) -> TensorInfo:
    return b.Add(x, b.Mul(scaled(b, first, value), second))


@lowers("addcdiv", by=promoting)
def add_quotient(b: Builder, x: TensorInfo, first: TensorInfo, second: TensorInfo, value: Number = 1) -> TensorInfo:
    return b.Add(x, b.Div(scaled(b, first, value), second))


@lowers("lerp", by=promoting)
def interpolate(b: Builder, start: TensorInfo, end: TensorInfo, weight: TensorInfo) -> TensorInfo:
    return b.Add(start, b.Mul(weight, b.Sub(end, start)))


@lowers("hypot", by=promoting)
def hypotenuse(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    longer, shorter = b.Max(b.Abs(x), b.Abs(y)), b.Min(b.Abs(x), b.Abs(y))
    ratio = b.Where(b.Equal(longer, shorter), 1, b.Div(shorter, longer))
    return b.Mul(longer, b.Sqrt(b.Add(b.Mul(ratio, ratio), 1)))


@lowers("copysign", by=promoting)
def copy_sign(b: Builder, x: TensorInfo, other: TensorInfo) -> TensorInfo:
    return b.Where(has_sign_bit(b, other), b.Neg(b.Abs(x)), b.Abs(x))


@lowers("logaddexp", by=promoting)
def log_add_exp(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    distance = b.Where(b.Equal(x, y), 0, b.Abs(b.Sub(x, y)))  # Two infinities have no difference.
    return b.Add(b.Max(x, y), b.Log1p(b.Exp(b.Neg(distance))))


@lowers("logaddexp2", by=promoting)
def log_add_exp2(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return b.Div(log_add_exp(b, b.Mul(x, math.log(2)), b.Mul(y, math.log(2))), math.log(2))


@lowers("xlogy", "special_xlogy", by=promoting)
def x_log_y(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return b.Where(b.And(b.Equal(x, 0), b.Not(b.IsNaN(y))), 0, b.Mul(x, b.Log(y)))


@lowers("clamp", "clip", by=promoting)
def clamp(b: Builder, x: TensorInfo, min: Number | None = None, max: Number | None = None) -> TensorInfo:
    low, high = (None if bound is None else typed(b, bound, x.dtype) for bound in (min, max))
    are_numbers = all(bound is None or (bound.constant and bound.shape == ()) for bound in (low, high))
    if are_numbers and (low is None or high is None or low.value <= high.value):
        return b.Clip(x, low, high)
    x = x if low is None else b.Max(x, low)
    return x if high is None else b.Min(x, high)


lowers("clamp_min", by=promoting)(lambda b, x, low: clamp(b, x, low))
lowers("clamp_max", by=promoting)(lambda b, x, high: clamp(b, x, None, high))


@lowers("where")
def where(b: Builder, condition: TensorInfo, x: Number, other: Number, *, dtype: DType) -> TensorInfo:
    return select(b, b.cast(condition, dtypes.BOOL), typed(b, x, dtype), typed(b, other, dtype))


@lowers("masked_fill")
def masked_fill(b: Builder, x: TensorInfo, mask: TensorInfo, value: Number) -> TensorInfo:
    return where(b, mask, value, x, dtype=x.dtype)


# Comparisons

_COMPARISONS = {
    "Equal": ("eq",),
    "Greater": ("gt", "greater"),
    "GreaterOrEqual": ("ge", "greater_equal"),
    "Less": ("lt", "less"),
    "LessOrEqual": ("le", "less_equal"),
}


def comparison(op_type: str) -> Callable[[Builder, Number, Number], TensorInfo]:
    return lambda b, x, other: b.apply(op_type, alike(b, x, other))[0]


for _op_type, _names in _COMPARISONS.items():
    lowers(*_names)(comparison(_op_type))

lowers("ne", "not_equal")(lambda b, x, other: b.Not(b.Equal(*alike(b, x, other))))


@lowers("isclose")
def is_close(
    b: Builder, x: TensorInfo, other: TensorInfo, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> TensorInfo:
    x, other = (b.cast(each, promote(x.dtype, dtypes.FLOAT32)) for each in (x, other))
    error = b.Abs(b.Sub(x, other))
    is_near = b.And(b.LessOrEqual(error, b.Add(b.Mul(b.Abs(other), rtol), atol)), b.Less(error, math.inf))
    close = b.Or(b.Equal(x, other), is_near)
    return b.Or(close, b.And(b.IsNaN(x), b.IsNaN(other))) if equal_nan else close


@lowers("isin")
def is_in(b: Builder, elements: Number, test_elements: Number, invert: bool = False) -> TensorInfo:
    x, candidates = alike(b, elements, test_elements)
    matches = b.cast(b.Equal(trailing(b, x, 1), b.reshape(candidates, -1)), dtypes.INT32)
    is_absent = b.Equal(b.ReduceSum(matches, [-1], keepdims=0), 0)
    return is_absent if invert else b.Not(is_absent)


# Logic and bits


def _logical(op_type: str) -> Callable[[Builder, Number, Number], TensorInfo]:
    return lambda b, x, other: b.apply(op_type, [typed(b, x, dtypes.BOOL), typed(b, other, dtypes.BOOL)])[0]


def _bitwise(op_type: str) -> Callable[..., TensorInfo]:
    def lower(b: Builder, x: Number, other: Number, *, dtype: DType) -> TensorInfo:
        operands = [typed(b, x, dtype), typed(b, other, dtype)]
        return b.apply(op_type if dtype == dtypes.BOOL else f"Bitwise{op_type}", operands)[0]

    return lower


for _op_type in ("And", "Or", "Xor"):
    lowers(f"logical_{_op_type.lower()}")(_logical(_op_type))
    lowers(f"bitwise_{_op_type.lower()}", f"__{_op_type.lower()}__")(_bitwise(_op_type))

lowers("logical_not")(lambda b, x: b.Not(b.cast(x, dtypes.BOOL)))
lowers("bitwise_not")(lambda b, x: b.Not(x) if x.dtype == dtypes.BOOL else b.BitwiseNot(x))


def _power_of_two(b: Builder, exponent: TensorInfo) -> TensorInfo:
    """0 where a shift leaves no bit, as one that is negative does too."""
    if dtypes.is_float(exponent.dtype):
        raise Unsupported("only integers can be shifted")
    width = dtypes.bits(exponent.dtype)
    powers = np.array([0, *[1 << shift for shift in range(width)], 0], np.uint64).astype(exponent.dtype)
    return b.Gather(powers, b.Add(b.Clip(b.cast(exponent, dtypes.INT64), -1, width), 1))


@lowers("bitwise_left_shift", "__lshift__", by=promoting)
def shift_left(b: Builder, x: TensorInfo, shift: TensorInfo) -> TensorInfo:
    return b.Mul(x, _power_of_two(b, shift))


@lowers("bitwise_right_shift", "__rshift__", by=promoting)
def shift_right(b: Builder, x: TensorInfo, shift: TensorInfo) -> TensorInfo:
    divisor = _power_of_two(b, shift)
    shifted = division.floor_div(b, x, b.Max(divisor, 1))
    if divisor.constant and (divisor.value > 0).all():
        return shifted
    return select(b, b.Greater(divisor, 0), shifted, b.cast(b.Neg(b.cast(b.Less(x, 0), dtypes.INT32)), x.dtype))
