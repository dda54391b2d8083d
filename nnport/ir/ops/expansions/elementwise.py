"""Comparisons, sums, casts and operations on bits."""

import functools
import math

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import widened

_POWERS_OF_TWO = np.left_shift(1, np.arange(64, dtype=np.int64))  # The last is the sign bit.


@expands("GreaterOrEqual")
def greater_or_equal(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if dtypes.is_integer(x.dtype):
        return b.Not(b.Less(x, y))
    return b.Or(b.Greater(x, y), b.Equal(x, y))  # A NaN is neither less nor greater.


@expands("LessOrEqual")
def less_or_equal(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return greater_or_equal(b, y, x)


@expands("IsNaN")
def is_nan(b: Builder, x: TensorInfo) -> TensorInfo:
    wide = widened(b, x)
    return b.Not(b.Equal(wide, wide))


@expands("IsInf")
def is_inf(b: Builder, x: TensorInfo, *, detect_negative: int, detect_positive: int) -> TensorInfo:
    wide = widened(b, x)
    if detect_negative and detect_positive:
        return b.Equal(b.Abs(wide), math.inf)
    if detect_negative or detect_positive:
        return b.Equal(wide, math.inf if detect_positive else -math.inf)
    return b.Less(wide, -math.inf)


@expands("Sum")
def add_all(b: Builder, *terms: TensorInfo) -> TensorInfo:
    return functools.reduce(b.Add, terms)


@expands("Mean")
def mean(b: Builder, *terms: TensorInfo) -> TensorInfo:
    return b.Div(add_all(b, *terms), len(terms))


@expands("CastLike")
def cast_like(b: Builder, x: TensorInfo, like: TensorInfo, *, saturate: int, round_mode: str) -> TensorInfo:
    return b.Cast(x, to=like.dtype, saturate=saturate, round_mode=round_mode)


@expands("Bernoulli")
def bernoulli(b: Builder, p: TensorInfo, *, dtype: DType | None = None, seed: float | None = None) -> TensorInfo:
    return b.Cast(b.Less(b.RandomUniformLike(p, seed=seed), p), to=p.dtype if dtype is None else dtype)


def _floor_divided(b: Builder, x: TensorInfo, divisor: TensorInfo) -> TensorInfo:
    return b.Div(b.Sub(x, b.Mod(x, divisor)), divisor)


def _common_bits(b: Builder, x: TensorInfo, y: TensorInfo, width: int) -> TensorInfo:
    """The conjunction of the lowest bits of two int64 tensors, as a weighted sum of the bits' products."""
    weights = b.constant(_POWERS_OF_TWO[: min(width, 63)])
    bits = [b.Mod(_floor_divided(b, b.Unsqueeze(each, [-1]), weights), 2) for each in (x, y)]
    common = b.MatMul(b.Mul(*bits), weights)
    if width < 64:
        return common
    return b.Where(b.And(b.Less(x, 0), b.Less(y, 0)), b.Add(common, _POWERS_OF_TWO[63]), common)


def _bitwise(overlaps: int, b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    """The common bits, or the sum less so many `overlaps` of them. The cast back from int64 keeps the lowest bits."""
    left, right = b.cast(x, dtypes.INT64), b.cast(y, dtypes.INT64)
    common = _common_bits(b, left, right, dtypes.bits(x.dtype))
    return b.cast(b.Sub(b.Add(left, right), b.Mul(common, overlaps)) if overlaps else common, x.dtype)


expands("BitwiseAnd")(functools.partial(_bitwise, 0))
expands("BitwiseOr")(functools.partial(_bitwise, 1))
expands("BitwiseXor")(functools.partial(_bitwise, 2))


@expands("BitwiseNot")
def bitwise_not(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.cast(b.Sub(-1, b.cast(x, dtypes.INT64)), x.dtype)


@expands("BitShift")
def bit_shift(b: Builder, x: TensorInfo, y: TensorInfo, *, direction: str) -> TensorInfo:
    if direction == "RIGHT" and x.dtype == np.uint64:
        raise Unsupported("uint64 cannot be shifted right by arithmetic")
    wide, by = b.cast(x, dtypes.INT64), b.cast(y, dtypes.INT64)
    limit = min(dtypes.bits(x.dtype), 64 if direction == "LEFT" else 63)
    in_range = b.And(b.Greater(by, -1), b.Less(by, limit))
    power = b.Gather(_POWERS_OF_TWO[:limit], b.Where(in_range, by, 0))
    if direction == "LEFT":
        return b.cast(b.Where(in_range, b.Mul(wide, power), 0), x.dtype)
    sign = b.Neg(b.cast(b.Less(wide, 0), dtypes.INT64))
    return b.cast(b.Where(in_range, _floor_divided(b, wide, power), sign), x.dtype)
