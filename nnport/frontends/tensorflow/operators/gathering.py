"""Reading and writing elements by their indices."""

from collections.abc import Callable
from typing import Any

from nnport.frontends.registry import lowerings
from nnport.frontends.tensorflow.operators.slicing import strided_slice
from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.calling import keywords_for
from nnport.ir.ops.steps import count_to, moved

lowers = lowerings("tensorflow").register


@lowers("Gather", "GatherV2")
def gather(
    b: Builder, x: TensorInfo, indices: TensorInfo, axes: TensorInfo | None = None, *, batch_dims: int = 0
) -> TensorInfo:
    axis = 0 if axes is None else axes.ints[0]
    batch_dims += indices.rank if batch_dims < 0 else 0
    if not batch_dims:
        return b.Gather(x, indices if indices.dtype == dtypes.INT32 else b.cast(indices, dtypes.INT64), axis=axis)
    axis = shapes.positive_axis(axis, x.rank)
    rows = b.Unsqueeze(b.cast(indices, dtypes.INT64), [-1])
    y = b.GatherND(moved(b, x, axis, batch_dims), rows, batch_dims=batch_dims)
    if axis == batch_dims:
        return y
    # The axes that the gathered one jumped over go back in front of the indices' axes.
    end = indices.rank + axis - batch_dims
    perm = (*range(batch_dims), *range(indices.rank, end), *range(batch_dims, indices.rank), *range(end, y.rank))
    return b.Transpose(y, perm=perm)


@lowers("GatherNd")
def gather_nd(b: Builder, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
    if indices.shape and indices.shape[-1] == 0:
        return b.Expand(x, b.vector(b.Shape(indices, end=-1), b.Shape(x)))
    return b.GatherND(x, b.cast(indices, dtypes.INT64))


def scatter(b: Builder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo, reduction: str) -> TensorInfo:
    # TensorFlow reads a vector as rows of one index, or as one row.
    if indices.shape is not None and indices.rank == 1:
        one_row = x.shape is not None and updates.shape is not None and updates.rank != x.rank
        indices, updates = (
            (b.Unsqueeze(indices, [0]), b.Unsqueeze(updates, [0])) if one_row else (b.Unsqueeze(indices, [1]), updates)
        )
    if x.dtype == dtypes.BOOL and reduction != "none":
        counts = scatter(b, b.cast(x, dtypes.INT32), indices, b.cast(updates, dtypes.INT32), reduction)
        return b.cast(counts, dtypes.BOOL)
    return b.ScatterND(x, b.cast(indices, dtypes.INT64), updates, reduction=reduction)


_SCATTERS = {
    "ScatterNdNonAliasingAdd": "add",
    "TensorScatterAdd": "add",
    "TensorScatterMax": "max",
    "TensorScatterMin": "min",
    "TensorScatterUpdate": "none",
}


def _scatter_by(reduction: str) -> Callable[..., TensorInfo]:
    return lambda b, x, indices, updates: scatter(b, x, indices, updates, reduction)


for _name, _reduction in _SCATTERS.items():
    lowers(_name)(_scatter_by(_reduction))


@lowers("TensorScatterSub")
def tensor_scatter_sub(b: Builder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo) -> TensorInfo:
    return scatter(b, x, indices, b.Neg(updates), "add")


@lowers("ScatterNd")
def scatter_nd(b: Builder, indices: TensorInfo, updates: TensorInfo, shape: TensorInfo) -> TensorInfo:
    return scatter(b, b.full(b.vector(shape), 0, updates.dtype), indices, updates, "add")


@lowers("TensorStridedSliceUpdate")
def strided_slice_update(b: Builder, x: TensorInfo, *inputs: TensorInfo, **attrs: Any) -> TensorInfo:
    *bounds, values = inputs
    numbered = b.reshape(count_to(b, b.Size(x)), b.Shape(x))
    places = strided_slice(b, numbered, *bounds, **keywords_for(strided_slice, attrs))
    flat = b.ScatterElements(b.reshape(x, -1), b.reshape(places, -1), b.reshape(b.Expand(values, b.Shape(places)), -1))
    return b.reshape(flat, b.Shape(x))


def _rows(b: Builder, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
    """With one axis in place of those that the indices span."""
    return x if indices.rank == 1 else b.reshape(x, b.Size(indices), b.Shape(x, start=indices.rank))


@lowers("DynamicPartition")
def dynamic_partition(b: Builder, x: TensorInfo, partitions: TensorInfo, *, num_partitions: int) -> list[TensorInfo]:
    rows, flat = _rows(b, x, partitions), _rows(b, partitions, partitions)
    return [b.Compress(rows, b.Equal(flat, index), axis=0) for index in range(num_partitions)]


@lowers("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(b: Builder, *inputs: TensorInfo) -> TensorInfo:
    indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    targets = b.vector(*[_rows(b, each, each) for each in indices])
    rows = b.Concat(*[_rows(b, part, each) for part, each in zip(parts, indices)], axis=0)
    # Of the rows with one target the last wins, which a scatter of the rows themselves would not promise.
    sources = b.full(b.Add(b.ReduceMax(b.vector(-1, targets)), 1), 0, dtypes.INT64)
    return b.Gather(rows, b.ScatterElements(sources, targets, count_to(b, b.dim(targets, 0)), reduction="max"))
