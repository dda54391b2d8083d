"""Reductions, running sums, and the search for the largest elements."""

import math

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.shapes import sizes_without
from nnport.ir import TensorInfo, TensorType, dtypes
from nnport.ir.ops import steps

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
    y = b.layer(_ON_BOOLEANS[kind] if x.dtype == dtypes.BOOL else kind, x, axes, keep_dims=bool(keepdims))
    if kind in _OF_NOTHING and 0 in (x.shape or ()) and dtypes.is_float(x.dtype):
        return b.full(b.Shape(y), _OF_NOTHING[kind], x.dtype)
    return y


@maps("CumSum")
def cumulative_sum(b: LayerBuilder, x: TensorInfo, axis: TensorInfo, *, exclusive: int, reverse: int) -> TensorInfo:
    return b.layer("CumSum", x, steps.scalar(b, axis), exclusive=bool(exclusive), reverse=bool(reverse))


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
