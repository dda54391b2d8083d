"""Finding, ranking and counting elements."""

from collections.abc import Sequence

import numpy as np

from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to

lowers = lowerings("tensorflow").register


def _count(b: Builder, flags: TensorInfo, dtype: DType = dtypes.INT32) -> TensorInfo:
    """How many are true along the last axis."""
    return b.ReduceSum(b.cast(flags, dtype), [-1], keepdims=0)


@lowers("Where")
def where(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Transpose(b.NonZero(x), perm=(1, 0))


@lowers("TopKV2")
def top_k_v2(b: Builder, x: TensorInfo, k: TensorInfo, *, index_type: DType = dtypes.INT32) -> list[TensorInfo]:
    values, indices = b.apply("TopK", [x, b.vector(k)], {}, 2)
    return [values, b.cast(indices, index_type)]


@lowers("TopK")
def top_k(b: Builder, x: TensorInfo, *, k: int) -> list[TensorInfo]:
    return top_k_v2(b, x, b.constant(k))


@lowers("NthElement")
def nth_element(b: Builder, x: TensorInfo, n: TensorInfo, *, reverse: bool = False) -> TensorInfo:
    return b.Gather(b.apply("TopK", [x, b.Add(b.vector(n), 1)], {"largest": reverse}, 2)[0], n, axis=-1)


@lowers("InTopKV2")
def in_top_k_v2(b: Builder, predictions: TensorInfo, targets: TensorInfo, k: TensorInfo) -> TensorInfo:
    chosen = b.Equal(b.Unsqueeze(targets, [1]), count_to(b, b.dim(predictions, 1), targets.dtype))
    score = b.ReduceSum(b.Where(chosen, predictions, 0), [1])
    sound = b.Equal(_count(b, b.Or(b.IsNaN(predictions), b.IsInf(predictions))), 0)
    return b.And(
        b.And(sound, b.Equal(_count(b, chosen), 1)), b.Less(_count(b, b.Greater(predictions, score), k.dtype), k)
    )


@lowers("InTopK")
def in_top_k(b: Builder, predictions: TensorInfo, targets: TensorInfo, *, k: int) -> TensorInfo:
    return in_top_k_v2(b, predictions, targets, b.constant(k))


@lowers("Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2")
def unique(
    b: Builder, x: TensorInfo, axes: TensorInfo | None = None, *, out_idx: DType = dtypes.INT32
) -> list[TensorInfo]:
    axis = axes.ints[0] if axes is not None and axes.ints and x.rank > 1 else None
    values, _, indices, counts = b.apply("Unique", [x], {"sorted": 0, "axis": axis}, 4)
    return [values, b.cast(indices, out_idx), b.cast(counts, out_idx)]


@lowers("ListDiff")
def list_diff(b: Builder, x: TensorInfo, y: TensorInfo, *, out_idx: DType = dtypes.INT32) -> list[TensorInfo]:
    if x.constant is not None and y.constant is not None:
        indices = b.constant(np.flatnonzero(~np.isin(x.value, y.value)), dtypes.INT64)
    else:
        indices = b.Squeeze(b.NonZero(b.Equal(_count(b, b.Equal(b.Unsqueeze(x, [1]), y)), 0)), [0])
    return [b.Gather(x, indices), b.cast(indices, out_idx)]


@lowers("InvertPermutation")
def invert_permutation(b: Builder, x: TensorInfo) -> TensorInfo:
    if x.constant is not None:
        return b.constant(np.argsort(x.value), x.dtype)
    return b.ScatterElements(x, x, count_to(b, b.dim(x, 0), x.dtype))


@lowers("LowerBound")
def lower_bound(b: Builder, rows: TensorInfo, values: TensorInfo, *, out_type: DType = dtypes.INT32) -> TensorInfo:
    return _count(b, b.Less(b.Unsqueeze(rows, [1]), b.Unsqueeze(values, [2])), out_type)


@lowers("UpperBound")
def upper_bound(b: Builder, rows: TensorInfo, values: TensorInfo, *, out_type: DType = dtypes.INT32) -> TensorInfo:
    return _count(b, b.LessOrEqual(b.Unsqueeze(rows, [1]), b.Unsqueeze(values, [2])), out_type)


@lowers("Bucketize")
def bucketize(b: Builder, x: TensorInfo, *, boundaries: Sequence[float] = ()) -> TensorInfo:
    x = x if dtypes.is_float(x.dtype) else b.cast(x, dtypes.FLOAT32)
    return _count(b, b.Not(b.Less(b.Unsqueeze(x, [-1]), boundaries)))
