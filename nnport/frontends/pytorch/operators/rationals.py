"""Floats that come from sizes, as quotients of integers that round alike. Python has doubles, and few targets do."""

import math
from fractions import Fraction

from nnport.ir import Builder, TensorInfo, dtypes

Quotient = tuple[TensorInfo, TensorInfo]  # Each is a vector of one.

_MOST_DENOMINATOR = 1 << 10
_HALF_ULP = Fraction(1, 1 << 53)


def quotient_of(b: Builder, x: TensorInfo) -> Quotient | None:
    if x.constant is not None:
        numerator, denominator = float(x.value.item()).as_integer_ratio()
        return (b.constant([numerator]), b.constant([denominator])) if denominator <= _MOST_DENOMINATOR else None
    if not dtypes.is_float(x.dtype):
        return b.vector(x), b.constant([1])
    if step := x.made_by("Cast", "Squeeze", "Unsqueeze"):
        return quotient_of(b, step.input(0))
    if (step := x.made_by("Mul", "Div")) is None:
        return None
    left, right = (_unrounded(b, each) for each in step.reads())
    if left and right:
        above, below = right if step.kind == "Mul" else right[::-1]
        return b.Mul(left[0], above), b.Mul(left[1], below)
    count, factor = (left, step.input(1)) if left else (right, step.input(0))
    if step.kind == "Mul" and count and count[1].ints[0] == 1 and factor.constant is not None:
        return product(b, count[0], factor.value.item())
    return None


def _unrounded(b: Builder, x: TensorInfo) -> Quotient | None:
    """A double holds a quotient exactly if the divisor is a power of two."""
    found = quotient_of(b, x)
    return found if found and found[1].constant and found[1].ints[0].bit_count() == 1 else None


def product(b: Builder, count: TensorInfo, factor: float) -> Quotient | None:
    """An integer times a double that stands for a short fraction.

    0.7 is a little less than 7/10, so that 90 * 0.7 falls short of 63. That happens to the whole numbers that are just
    below a power of two, where doubles are densest for their size. Those get a nudge, which moves no other quotient
    across a whole number.
    """
    ratio = Fraction(factor).limit_denominator(_MOST_DENOMINATOR)
    if float(ratio) != factor:
        return None
    above = count if ratio.numerator == 1 else b.Mul(count, ratio.numerator)
    error = Fraction(factor) / ratio - 1
    if abs(error) <= _HALF_ULP / 2:
        return above, b.constant([ratio.denominator])
    powers = [1 << exponent for exponent in range(31)]
    starts = [math.floor(power * _HALF_ULP / 2 / abs(error)) for power in powers]
    ends = [power - (error > 0) for power in powers]
    whole = b.Div(b.Abs(above), ratio.denominator)
    entered, left = (b.ReduceSum(b.cast(b.Greater(whole, edges), dtypes.INT64)) for edges in (starts, ends))
    nudge = b.Mul(b.Sub(entered, left) if error > 0 else b.Sub(left, entered), b.Sign(above))
    return b.Add(b.Mul(above, 2), nudge), b.constant([2 * ratio.denominator])
