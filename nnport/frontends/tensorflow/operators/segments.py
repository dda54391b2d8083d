"""Reductions over the rows that share an id."""

from collections.abc import Callable

import numpy as np

from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, scalar, trailing

lowers = lowerings("tensorflow").register

_REDUCTIONS = {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}


def _neutral(reduction: str, dtype: DType) -> float:
    limits = np.finfo(dtype) if dtypes.is_float(dtype) else np.iinfo(dtype)
    return {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]


def reduce_segments(
    b: Builder, x: TensorInfo, ids: TensorInfo, count: TensorInfo, reduction: str = "add"
) -> TensorInfo:
    """Rows with an id out of range go to a spare segment, which is dropped."""
    ids, count = b.cast(ids, dtypes.INT64), b.vector(count)
    spare = scalar(b, count, dtypes.INT64)
    targets = b.Unsqueeze(b.Where(b.Less(ids, 0), spare, b.Min(ids, spare)), [-1])
    shape = b.vector(b.Add(count, 1), b.Shape(x, start=ids.rank))
    if not ids.rank:
        targets, x = b.Unsqueeze(targets, [0]), b.Unsqueeze(x, [0])
    totals = b.ScatterND(b.full(shape, _neutral(reduction, x.dtype), x.dtype), targets, x, reduction=reduction)
    return b.Slice(totals, [0], count, [0])


def _sorted_segments(b: Builder, x: TensorInfo, ids: TensorInfo, count: TensorInfo | None, kind: str) -> TensorInfo:
    if count is None:
        count = b.Add(b.Gather(b.vector(-1, ids), [-1]), 1)
    totals = reduce_segments(b, x, ids, count, _REDUCTIONS.get(kind, "add"))
    if kind in ("Sum", "Prod"):
        return totals
    sizes = reduce_segments(b, b.full(b.Shape(ids), 1, dtypes.INT32), ids, count)
    sizes = trailing(b, sizes, x.rank - 1)
    if kind in ("Max", "Min"):
        return b.Where(b.Equal(sizes, 0), 0, totals)
    divisor = b.cast(b.Max(sizes, 1), x.dtype)
    return b.Div(totals, b.Sqrt(divisor) if kind == "SqrtN" else divisor)


def _unsorted(kind: str) -> Callable[..., TensorInfo]:
    return lambda b, x, ids, count: reduce_segments(b, x, ids, count, _REDUCTIONS[kind])


def _sorted(kind: str) -> Callable[..., TensorInfo]:
    return lambda b, x, ids: _sorted_segments(b, x, ids, None, kind)


def _sparse(kind: str) -> Callable[..., TensorInfo]:
    return lambda b, x, indices, ids, count=None: _sorted_segments(b, b.Gather(x, indices), ids, count, kind)


for _kind in _REDUCTIONS:
    lowers(f"UnsortedSegment{_kind}")(_unsorted(_kind))
for _kind in (*_REDUCTIONS, "Mean"):
    lowers(f"Segment{_kind}")(_sorted(_kind))
for _kind in ("Sum", "Mean", "SqrtN"):
    lowers(f"SparseSegment{_kind}", f"SparseSegment{_kind}WithNumSegments")(_sparse(_kind))


@lowers("Bincount")
def bincount(b: Builder, values: TensorInfo, size: TensorInfo, weights: TensorInfo) -> TensorInfo:
    """Without any weights, each value counts as 1."""
    count = b.vector(b.Size(values))
    each = b.Slice(b.Concat(b.reshape(weights, b.Size(weights)), b.full(count, 1, weights.dtype), axis=0), [0], count)
    return reduce_segments(b, b.reshape(each, count), b.reshape(values, count), size)


@lowers("DenseBincount")
def dense_bincount(
    b: Builder, values: TensorInfo, size: TensorInfo, weights: TensorInfo, *, binary_output: bool = False
) -> TensorInfo:
    if binary_output:
        counts = dense_bincount(b, values, size, b.constant([], dtypes.INT32))
        return b.cast(b.Greater(counts, 0), weights.dtype)
    if values.rank < 2:
        return bincount(b, values, size, weights)
    rows, size, values = b.dim(values, 0), b.vector(size), b.cast(values, dtypes.INT64)
    ids = b.Where(b.Less(values, size), b.Add(values, b.Unsqueeze(b.Mul(count_to(b, rows), size), [1])), -1)
    return b.reshape(bincount(b, ids, b.Mul(rows, size), weights), rows, size)


@lowers("HistogramFixedWidth")
def histogram(
    b: Builder, values: TensorInfo, bounds: TensorInfo, count: TensorInfo, *, dtype: DType = dtypes.INT32
) -> TensorInfo:
    values, bounds, bins = (b.cast(each, dtypes.FLOAT64) for each in (values, bounds, count))
    low, high = b.Gather(bounds, 0), b.Gather(bounds, 1)
    places = b.Min(b.Div(b.Sub(b.Max(values, low), low), b.Div(b.Sub(high, low), bins)), b.Sub(bins, 1))
    return bincount(b, b.cast(b.Floor(places), dtypes.INT64), count, b.constant([], dtype))
