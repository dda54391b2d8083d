"""Reductions, running sums and searches for the largest."""

import math

from nnport.backends.tflite.builtins import BuiltinBuilder, maps, maps_early
from nnport.ir import TensorInfo, TensorType, dtypes, shapes
from nnport.ir.analysis.statistics import reduced_axes
from nnport.ir.ops.steps import along, count_to, moved, padded, reversed_along, scalar, size

_BUILTINS = {
    "ReduceMax": "REDUCE_MAX",
    "ReduceMean": "MEAN",
    "ReduceMin": "REDUCE_MIN",
    "ReduceProd": "REDUCE_PROD",
    "ReduceSum": "SUM",
}
_LARGE_PLANE, _LANES = 256 * 256, 8
_LOGICAL = {"ReduceMax": "REDUCE_ANY", "ReduceMin": "REDUCE_ALL"}
_OF_NOTHING = {"ReduceMax": -math.inf, "ReduceMean": 0, "ReduceMin": math.inf, "ReduceProd": 1, "ReduceSum": 0}


@maps(*_BUILTINS)
def reduce(b: BuiltinBuilder, x: TensorInfo, axes: TensorInfo | None = None, *, keepdims: int) -> TensorInfo:
    if axes is None or axes.shape == (0,) or (axes.constant is not None and x.shape is not None):
        if not (chosen := reduced_axes(b.op) if axes is None or axes.constant else _without_axes(b, x)):
            return x
        if any(x.dims[axis] == 0 for axis in chosen):
            return _of_nothing(b, x, chosen, keepdims)
        axes = b.constant(chosen)
    elif not shapes.is_static(axes.shape) and (otherwise := _without_axes(b, x)):
        is_empty = b.cast(b.Equal(b.Shape(axes), 0), dtypes.INT64)
        axes = b.Concat(axes, count_to(b, b.Mul(is_empty, len(otherwise))), axis=0)
    op_type = (_LOGICAL if x.dtype == dtypes.BOOL else _BUILTINS)[b.op.kind]
    return b.builtin(op_type, x, b.index(axes), keep_dims=bool(keepdims))


def _without_axes(b: BuiltinBuilder, x: TensorInfo) -> list[int]:
    return [] if b.op.attrs["noop_with_empty_axes"] else list(range(x.rank))


def _of_nothing(b: BuiltinBuilder, x: TensorInfo, axes: list[int], keepdims: int) -> TensorInfo:
    value = _OF_NOTHING[b.op.kind]
    if not dtypes.is_float(x.dtype):
        lowest, highest = (0, 1) if x.dtype == dtypes.BOOL else dtypes.limits(x.dtype)
        value = min(max(value, lowest), highest)
    sizes = [1 if axis in axes else b.dim(x, axis) for axis in range(x.rank) if keepdims or axis not in axes]
    return b.full(b.vector(*sizes), value, x.dtype)


@maps_early("GlobalAveragePool", "GlobalMaxPool")
def global_pool(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    """A reduction works in either layout, and XNNPACK takes it on integers too."""
    return (b.ReduceMax if b.op.kind == "GlobalMaxPool" else b.ReduceMean)(x, list(range(2, x.rank)))


@maps_early("InstanceNormalization")
def large_instance_normalization(
    b: BuiltinBuilder, x: TensorInfo, scale: TensorInfo, bias: TensorInfo, *, epsilon: float
) -> TensorInfo | None:
    """On a large flat plane, a mean's rounding shows. An ONNX model's is that of onnxruntime's eight running sums."""
    plane, axes = shapes.product(x.dims[2:]), list(range(2, x.rank))
    if not b.graph.is_from_onnx or not isinstance(plane, int) or plane <= _LARGE_PLANE:
        return None
    lanes = b.Reshape(padded(b, b.Reshape(x, [0, 0, plane]), 2, 0, -plane % _LANES), [0, 0, -1, _LANES])
    mean = b.Div(b.ReduceSum(b.ReduceSum(lanes, [2]), [3]), plane)
    centred = b.Sub(x, b.Reshape(mean, [0, 0, *[1] * len(axes)]))
    y = b.Div(centred, b.Sqrt(b.Add(b.ReduceMean(b.Mul(centred, centred), axes), epsilon)))
    return b.Add(b.Mul(y, along(b, scale, 1, x)), along(b, bias, 1, x))


@maps("CumSum")
def running_sum(b: BuiltinBuilder, x: TensorInfo, axis: TensorInfo, *, exclusive: int, reverse: int) -> TensorInfo:
    return b.builtin("CUMSUM", x, b.index(scalar(b, axis)), exclusive=bool(exclusive), reverse=bool(reverse))


@maps("ArgMax", "ArgMin")
def arg_extreme(b: BuiltinBuilder, x: TensorInfo, *, axis: int, keepdims: int, select_last_index: int) -> TensorInfo:
    is_max = b.op.kind == "ArgMax"
    if keepdims:
        return b.Unsqueeze(b.repeat(b.op, keepdims=0)[0], [axis])
    if select_last_index:
        (index,) = b.repeat(b.op, [reversed_along(b, x, axis)], select_last_index=0)
        return b.Sub(b.Sub(size(b, x, axis), 1), index)
    if x.dtype in (dtypes.INT64, "uint32"):
        is_extreme = b.Equal(x, (b.ReduceMax if is_max else b.ReduceMin)(x, [axis]))
        return b.ArgMax(b.cast(is_extreme, dtypes.INT32), axis=axis, keepdims=0)
    like = b.op.output.type._replace(dtype=dtypes.INT32)
    index = b.builtin("ARG_MAX" if is_max else "ARG_MIN", x, axis, like=like, output_type=dtypes.INT32)
    return b.cast(index, dtypes.INT64)


@maps("TopK")
def top_k(b: BuiltinBuilder, x: TensorInfo, count: TensorInfo, *, axis: int, largest: int) -> list[TensorInfo]:
    if axis not in (-1, x.rank - 1):
        return [moved(b, each, -1, axis) for each in b.repeat(b.op, [moved(b, x, axis, -1), count], axis=-1)]
    if not largest:
        values, indices = b.repeat(b.op, [_in_reverse_order(b, x), count], largest=1)
        return [_in_reverse_order(b, values), indices]
    types = [b.op.output.type, TensorType(dtypes.INT32, b.op.output.shape)]
    values, indices = b.builtins("TOPK_V2", [x, b.index(scalar(b, count))], types)
    return [values, b.cast(indices, dtypes.INT64)]


def _in_reverse_order(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    return b.Neg(x) if dtypes.is_float(x.dtype) else b.Sub(sum(dtypes.limits(x.dtype)), x)
