"""Reductions, running sums, and the search for the largest elements."""

import functools
import math

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.arithmetic import EXACT_IN_FLOAT32, integer_range, is_narrow, stays_an_integer
from nnport.backends.openvino.mappings.shapes import sizes_without
from nnport.backends.openvino.neighbours import is_long_sum
from nnport.ir import TensorInfo, TensorType, dtypes, shapes

_ON_BOOLEANS = {"ReduceMax": "ReduceLogicalOr", "ReduceMin": "ReduceLogicalAnd"}
_OF_NOTHING = {"ReduceMax": -math.inf, "ReduceMin": math.inf}


@maps("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
def reduce(
    b: LayerBuilder, x: TensorInfo, axes: TensorInfo | None = None, *, keepdims: int, noop_with_empty_axes: int
) -> TensorInfo:
    kind, every = b.op.op_type, axes is None or axes.shape == (0,)
    if x.shape == () or (every and noop_with_empty_axes):
        return b.Abs(x) if kind in ("ReduceL1", "ReduceL2") else x
    if axes is None or every:
        axes = b.Range(0, b.Size(b.Shape(x)), 1)
    if axes.constant is not None and x.shape is not None:  # Negative ones go astray in front of an Unsqueeze.
        axes = b.constant([axis % x.rank for axis in axes.ints])
    if axes.constant is None and x.dtype == dtypes.BOOL:
        return b.Greater(b.repeat(b.op, [b.cast(x, dtypes.INT32), axes])[0], 0)
    if axes.constant is None and not keepdims and x.shape is not None:  # The CPU plugin needs the result's rank.
        return b.reshape(b.repeat(b.op, keepdims=1)[0], sizes_without(b, x, axes))
    if kind in ("ReduceL1", "ReduceProd", "ReduceSum") and is_narrow(x):
        return b.cast(b.repeat(b.op, [b.cast(x, dtypes.INT32), axes])[0], x.dtype)
    if kind == "ReduceSum" and axes.constant is not None and stays_an_integer(b.op.output) and _may_be_large(x, axes):
        total = functools.reduce(functools.partial(_exact_sum, b), axes.ints, x)
        return total if keepdims else b.Squeeze(total, axes)
    if kind == "ReduceMean" and dtypes.is_integer(x.dtype) and len(x.shape or ()) > 5:  # Its kernel rounds otherwise.
        total = b.ReduceSum(b.cast(x, dtypes.INT32), axes, keepdims=keepdims)
        return b.cast(b.Div(total, b.cast(b.ReduceProd(b.Gather(b.Shape(x), axes), keepdims=0), dtypes.INT32)), x.dtype)
    if kind == "ReduceMean" and _leaves_only_channels(x, axes):
        means = b.ReduceMean(b.Reshape(x, [0, 0, -1]), [0, 2], keepdims=0)
        return b.reshape(means, 1, -1, *[1] * (x.rank - 2)) if keepdims else means
    if kind in ("ReduceMean", "ReduceSum") and (axis := _summed_first(x, axes)) is not None:
        return b.repeat(b.op, [b.repeat(b.op, [x, b.constant([axis])], keepdims=1)[0], axes])[0]
    y = b.layer(_ON_BOOLEANS[kind] if x.dtype == dtypes.BOOL else kind, x, axes, keep_dims=bool(keepdims))
    if kind in _OF_NOTHING and 0 in (x.shape or ()) and dtypes.is_float(x.dtype):
        return b.full(b.Shape(y), _OF_NOTHING[kind], x.dtype)
    return y


def _may_be_large(x: TensorInfo, axes: TensorInfo) -> bool:
    limits, count = integer_range(x), x.shape and shapes.product([x.dims[axis] for axis in axes.ints])
    if limits == (0, 1) or x.elements is not None:  # A count, or a sum of sizes.
        return False
    return limits is None or not isinstance(count, int) or max(map(abs, limits)) * count > EXACT_IN_FLOAT32


def _exact_sum(b: LayerBuilder, x: TensorInfo, axis: int) -> TensorInfo:
    """The CPU plugin reduces integers as float32, but keeps a running sum exact. The added zero is the empty sum."""
    return b.Slice(b.CumSum(b.Pad(x, [0, 1], None, [axis]), axis, reverse=1), [0], [1], [axis])


def _summed_first(x: TensorInfo, axes: TensorInfo) -> int | None:
    """An axis to sum by itself, where all of them may be too long for one sum, as images with channels last get."""
    if not dtypes.is_float(x.dtype) or x.shape is None or axes.constant is None or not is_long_sum(x, axes):
        return None
    spread = [axis for axis in axes.ints if x.dims[axis] != 1]
    return max(spread) if len(spread) > 1 else None


def _leaves_only_channels(x: TensorInfo, axes: TensorInfo) -> bool:
    """For a batch of images with few channels, the CPU plugin adds the sums of the call before."""
    if axes.constant is None or len(x.shape or ()) not in (4, 5) or x.dims[0] == 1:
        return False
    return {axis % x.rank for axis in axes.ints} == set(range(x.rank)) - {1}


@maps("CumSum")
def cumulative_sum(b: LayerBuilder, x: TensorInfo, axis: TensorInfo, *, exclusive: int, reverse: int) -> TensorInfo:
    axis = axis if axis.shape == () else b.reshape(axis)
    return b.layer("CumSum", x, axis, exclusive=bool(exclusive), reverse=bool(reverse))


def _top(b: LayerBuilder, x: TensorInfo, k: TensorInfo, axis: int, largest: bool, like: TensorType) -> list[TensorInfo]:
    types = [like._replace(dtype=x.dtype), like._replace(dtype=dtypes.INT64)]
    order = {"mode": "max" if largest else "min", "sort": "value", "stable": True}
    return b.layers("TopK", [x, k], types, axis=axis, index_element_type=dtypes.INT64, **order)


@maps("TopK")
def top_k(b: LayerBuilder, x: TensorInfo, k: TensorInfo, *, axis: int, largest: int) -> list[TensorInfo]:
    return _top(b, x, b.reshape(k), axis, bool(largest), b.op.output.type)


@maps("ArgMax", "ArgMin")
def arg_extremum(b: LayerBuilder, x: TensorInfo, *, axis: int, keepdims: int, select_last_index: int) -> TensorInfo:
    searched = b.Slice(x, [-1], [-(2**31)], [axis], [-1]) if select_last_index else x
    like = TensorType(x.dtype, x.shape and (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    _, index = _top(b, searched, b.constant(1), axis, b.op.op_type == "ArgMax", like)
    if select_last_index:
        index = b.Sub(b.Sub(b.dim(x, axis), 1), index)
    return index if keepdims else b.Squeeze(index, [axis])
