"""Operators that combine, compare or choose between tensors, element by element."""

import functools

import numpy as np

from nnport.frontends.lowering.division import floor_div, floor_mod, truncate_div, truncate_mod
from nnport.frontends.lowering.special_functions import atan2
from nnport.frontends.lowering.vectors import rank_of
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import trailing

lowers = lowerings("tensorflow").register

lowers("Atan2")(atan2)
lowers("FloorDiv")(floor_div)
lowers("FloorMod")(floor_mod)
lowers("TruncateDiv")(truncate_div)
lowers("Mod", "TruncateMod")(truncate_mod)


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
