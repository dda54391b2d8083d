"""Reading and writing elements by their indices."""

from typing import Any, Literal, TypeAlias

from nnport.frontends.lowering.borrowing import tensorflow
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import count_to, moved, scalar, trailing

Pooling: TypeAlias = Literal["sum", "mean"]
_REDUCTIONS = {"copy": "none", "sum": "add", "sub": "add", "prod": "mul"}


def _indices(b: Builder, x: TensorInfo) -> TensorInfo:
    return x if x.dtype == dtypes.INT32 else b.cast(x, dtypes.INT64)


@lowers("Gather")
def gather(b: Builder, x: TensorInfo, indices: TensorInfo, axis: TensorInfo, *, batch_dims: int = 0) -> Any:
    if batch_dims:
        return tensorflow(b, "GatherV2", x, indices, axis, batch_dims=batch_dims)
    return b.Gather(x, _indices(b, indices), axis=axis.ints[0])


@lowers("GatherElements")
def gather_elements(b: Builder, x: TensorInfo, indices: TensorInfo, *, axis: int) -> TensorInfo:
    return b.GatherElements(x, _indices(b, indices), axis=axis)


@lowers("GatherND")
def gather_nd(b: Builder, x: TensorInfo, indices: TensorInfo, *, batch_dims: int = 0, opset: int) -> TensorInfo:
    y = b.GatherND(x, b.cast(indices, dtypes.INT64), batch_dims=batch_dims)
    return b.reshape(y, -1, b.Shape(y, start=batch_dims)) if opset < 8 and batch_dims > 1 else y


@lowers("ScatterUpdate")
def scatter_update(b: Builder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo, axes: TensorInfo) -> TensorInfo:
    axis, rows = shapes.positive_axis(axes.ints[0], x.rank), b.vector(indices)
    if indices.rank != 1:
        updates = b.reshape(updates, b.Shape(x, end=axis), b.Shape(rows), b.Shape(x, start=axis + 1))
    if x.rank == 1:
        return b.ScatterElements(x, rows, updates)
    return moved(b, b.ScatterND(moved(b, x, axis, 0), trailing(b, rows, 1), moved(b, updates, axis, 0)), 0, axis)


@lowers("ScatterElementsUpdate")
def scatter_elements(
    b: Builder,
    x: TensorInfo,
    indices: TensorInfo,
    updates: TensorInfo,
    axes: TensorInfo,
    *,
    reduction: Literal["none", "copy", "sum", "prod", "min", "max", "mean"] = "none",
    use_init_val: bool = True,
) -> TensorInfo:
    def scatter(data: TensorInfo, values: TensorInfo, how: str) -> TensorInfo:
        return b.ScatterElements(data, _indices(b, indices), values, axis=axes.ints[0], reduction=how)

    def filled(like: TensorInfo, value: float) -> TensorInfo:
        return b.full(b.Shape(like), value, x.dtype)

    how = _REDUCTIONS.get(reduction, reduction)
    if not use_init_val and how != "none":  # The places that are written start anew.
        x = scatter(x, updates if how in ("min", "max") else filled(updates, how == "mul"), "none")
    if how != "mean":
        return scatter(x, updates, how)
    counts = b.Max(scatter(filled(x, use_init_val), filled(updates, 1), "add"), 1)
    return b.Div(scatter(x, updates, "add"), counts)


@lowers("ScatterNDUpdate")
def scatter_nd(
    b: Builder,
    x: TensorInfo,
    indices: TensorInfo,
    updates: TensorInfo,
    *,
    reduction: Literal["none", "copy", "sum", "sub", "prod", "min", "max"] = "none",
) -> TensorInfo:
    updates = b.Neg(updates) if reduction == "sub" else updates
    return b.ScatterND(x, b.cast(indices, dtypes.INT64), updates, reduction=_REDUCTIONS.get(reduction, reduction))


def _embedded(b: Builder, table: TensorInfo, indices: TensorInfo, weights: TensorInfo | None) -> TensorInfo:
    rows = b.Gather(table, _indices(b, indices))
    return rows if weights is None else b.Mul(rows, trailing(b, weights, table.rank - 1))


@lowers("EmbeddingBagPacked", "EmbeddingBagPackedSum")
def packed_bags(
    b: Builder, table: TensorInfo, indices: TensorInfo, weights: TensorInfo | None = None, *, reduction: Pooling = "sum"
) -> TensorInfo:
    return b.apply(f"Reduce{reduction.title()}", [_embedded(b, table, indices, weights), [1]], {"keepdims": 0})[0]


@lowers("EmbeddingBagOffsets", "EmbeddingBagOffsetsSum")
def bags_from_offsets(
    b: Builder,
    table: TensorInfo,
    indices: TensorInfo,
    offsets: TensorInfo,
    *more: TensorInfo,
    reduction: Pooling = "sum",
) -> TensorInfo:
    begun = b.LessOrEqual(b.cast(offsets, dtypes.INT64), trailing(b, count_to(b, b.dim(indices, 0)), 1))
    bags = b.Sub(b.ReduceSum(b.cast(begun, dtypes.INT64), [1], keepdims=0), 1)
    return bags_from_segments(b, table, indices, bags, b.dim(offsets, 0), *more, reduction=reduction)


@lowers("EmbeddingSegmentsSum")
def bags_from_segments(
    b: Builder,
    table: TensorInfo,
    indices: TensorInfo,
    bags: TensorInfo,
    count: TensorInfo,
    default: TensorInfo | None = None,
    weights: TensorInfo | None = None,
    *,
    reduction: Pooling = "sum",
) -> TensorInfo:
    """An empty bag has the default row, or zeros if that is -1."""
    totals: TensorInfo = tensorflow(b, "UnsortedSegmentSum", _embedded(b, table, indices, weights), bags, count)
    sizes = tensorflow(b, "UnsortedSegmentSum", b.full(b.Shape(indices), 1, table.dtype), bags, count)
    sizes = trailing(b, sizes, table.rank - 1)
    totals = b.Div(totals, b.Max(sizes, 1)) if reduction == "mean" else totals
    if default is None:
        return totals
    default = scalar(b, default, dtypes.INT64)
    return b.Where(b.And(b.Equal(sizes, 0), b.GreaterOrEqual(default, 0)), b.Gather(table, default), totals)
