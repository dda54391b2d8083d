"""Reductions and running totals."""

import math
from collections.abc import Callable

from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import reversed_along, scalar

lowers = lowerings("tensorflow").register

_REDUCTIONS = {
    "EuclideanNorm": "ReduceL2",
    "Max": "ReduceMax",
    "Mean": "ReduceMean",
    "Min": "ReduceMin",
    "Prod": "ReduceProd",
    "Sum": "ReduceSum",
}


def _in_32_bits(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.cast(x, dtypes.INT32) if dtypes.is_integer(x.dtype) and x.dtype.itemsize < 4 else x


def _reduce(b: Builder, op_type: str, x: TensorInfo, axes: TensorInfo, keep_dims: bool) -> TensorInfo:
    if op_type == "ReduceMean" and (wide := _in_32_bits(b, x)) is not x:  # The sum does not wrap.
        return b.cast(_reduce(b, op_type, wide, axes, keep_dims), x.dtype)
    if axes.constant is None:
        flat = b.vector(axes) if axes.shape is not None and axes.rank < 2 else b.reshape(b.cast(axes, dtypes.INT64), -1)
        return b.apply(op_type, [x, flat], {"keepdims": keep_dims, "noop_with_empty_axes": 1})[0]
    chosen = {axis if x.shape is None else shapes.positive_axis(axis, x.rank) for axis in axes.ints}
    if not chosen:
        return b.Abs(x) if op_type == "ReduceL2" else x
    return b.apply(op_type, [x, sorted(chosen)], {"keepdims": keep_dims})[0]


def _reduction(op_type: str) -> Callable[..., TensorInfo]:
    return lambda b, x, axes, *, keep_dims=False: _reduce(b, op_type, x, axes, keep_dims)


for _name, _op_type in _REDUCTIONS.items():
    lowers(_name)(_reduction(_op_type))


@lowers("Any")
def any_of(b: Builder, x: TensorInfo, axes: TensorInfo, *, keep_dims: bool = False) -> TensorInfo:
    return b.Greater(_reduce(b, "ReduceSum", b.cast(x, dtypes.INT32), axes, keep_dims), 0)


@lowers("All")
def all_of(b: Builder, x: TensorInfo, axes: TensorInfo, *, keep_dims: bool = False) -> TensorInfo:
    return b.Equal(_reduce(b, "ReduceSum", b.cast(b.Not(x), dtypes.INT32), axes, keep_dims), 0)


def _position_of(op_type: str) -> Callable[..., TensorInfo]:
    def lower(b: Builder, x: TensorInfo, axis: TensorInfo, *, output_type: DType = dtypes.INT64) -> TensorInfo:
        x = b.cast(x, dtypes.INT32) if x.dtype == dtypes.BOOL else x
        return b.cast(b.apply(op_type, [x], {"axis": axis.ints[0], "keepdims": 0})[0], output_type)

    return lower


lowers("ArgMax")(_position_of("ArgMax"))
lowers("ArgMin")(_position_of("ArgMin"))


@lowers("L2Loss")
def l2_loss(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Mul(b.ReduceSumSquare(x, keepdims=0), 0.5)


@lowers("Cumsum")
def cumsum(
    b: Builder, x: TensorInfo, axis: TensorInfo, *, exclusive: bool = False, reverse: bool = False
) -> TensorInfo:
    totals = b.CumSum(_in_32_bits(b, x), scalar(b, axis, dtypes.INT64), exclusive=exclusive, reverse=reverse)
    return b.cast(totals, x.dtype)


@lowers("Cumprod")
def cumprod(
    b: Builder, x: TensorInfo, axis: TensorInfo, *, exclusive: bool = False, reverse: bool = False
) -> TensorInfo:
    totals = b.CumProd(_in_32_bits(b, x), scalar(b, axis, dtypes.INT64), exclusive=exclusive, reverse=reverse)
    return b.cast(totals, x.dtype)


@lowers("CumulativeLogsumexp")
def cumulative_logsumexp(
    b: Builder, x: TensorInfo, axis: TensorInfo, *, exclusive: bool = False, reverse: bool = False
) -> TensorInfo:
    along = axis.ints[0]
    y = b.LogCumSumExp(reversed_along(b, x, along) if reverse else x, axis=along)
    if exclusive:
        y = b.Slice(b.Pad(y, [1, 0], -math.inf, [along]), [0], [-1], [along])
    return reversed_along(b, y, along) if reverse else y
