"""Sorting, and finding values."""

from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import Number, alike, countable, lowers, on_vectors, typed
from nnport.frontends.pytorch.operators.shaping import flatten
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, padded, part, trailing, widened


@lowers("topk", by=on_vectors)
def top_k(b: Builder, x: TensorInfo, k: Entry, dim: int = -1, largest: bool = True) -> list[TensorInfo]:
    return b.apply("TopK", [countable(b, x), b.vector(k)], {"axis": dim, "largest": largest}, 2)


@lowers("sort", by=on_vectors)
def sort(b: Builder, x: TensorInfo, dim: int = -1, descending: bool = False) -> list[TensorInfo]:
    return top_k(b, x, b.dim(x, dim), dim, descending)


lowers("argsort", by=on_vectors)(lambda b, x, dim=-1, descending=False: sort(b, x, dim, descending)[1])
lowers("msort", by=on_vectors)(lambda b, x: sort(b, x, 0)[0])


@lowers("kthvalue", by=on_vectors)
def kth_smallest(b: Builder, x: TensorInfo, k: Entry, dim: int = -1, keepdim: bool = False) -> list[TensorInfo]:
    return [b.Gather(each, [-1] if keepdim else -1, axis=dim) for each in top_k(b, x, k, dim, largest=False)]


@lowers("median.dim", by=on_vectors)
def median(b: Builder, x: TensorInfo, dim: int, keepdim: bool = False) -> list[TensorInfo]:
    """Of two in the middle, the lower."""
    return kth_smallest(b, x, b.Div(b.Add(b.dim(x, dim), 1), 2), dim, keepdim)


lowers("median")(lambda b, x: median(b, flatten(b, x), 0)[0])


@lowers("nonzero", "argwhere")
def nonzero(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Transpose(b.NonZero(x)) if x.rank else part(b, nonzero(b, b.Unsqueeze(x, [0])), 1, 0, 0)


@lowers("nonzero_numpy", "where.default", by=on_vectors)
def nonzero_by_axis(b: Builder, x: TensorInfo) -> list[TensorInfo]:
    found = b.NonZero(x)
    return [b.Gather(found, axis) for axis in range(x.rank)]


@lowers("nonzero_static")
def first_nonzero(b: Builder, x: TensorInfo, size: Entry, fill_value: int = -1) -> TensorInfo:
    return part(b, padded(b, nonzero(b, x), 0, 0, size, fill_value), 0, 0, size)


@lowers("searchsorted")
def search_sorted(
    b: Builder,
    sequence: TensorInfo,
    values: Number,
    right: bool = False,
    side: str | None = None,
    sorter: TensorInfo | None = None,
) -> TensorInfo:
    """How many lie before each value, in whatever order they are. NaN is the largest."""
    bounds, x = alike(b, sequence, values)
    bounds = b.Unsqueeze(bounds, [-2]) if bounds.rank > 1 else bounds
    is_after = b.apply("Greater" if right or side == "right" else "GreaterOrEqual", [bounds, trailing(b, x, 1)])[0]
    return b.ReduceSum(b.cast(b.Not(is_after), dtypes.INT32), [-1], keepdims=0)


lowers("bucketize")(lambda b, values, boundaries, right=False: search_sorted(b, boundaries, values, right))


@lowers("_unique2", "_unique", "unique_dim")
def unique(
    b: Builder, x: TensorInfo, dim: int | None = None, return_inverse: bool = False, return_counts: bool = False
) -> list[TensorInfo]:
    values, _, inverse, counts = b.apply("Unique", [x if dim is not None else flatten(b, x)], {"axis": dim}, 4)
    inverse = b.reshape(inverse, b.Shape(x)) if dim is None else inverse
    nothing = b.constant([])
    return [
        values,
        inverse if return_inverse or dim is not None else nothing,
        counts if return_counts or dim is not None else nothing,
    ]


@lowers("histc")
def histogram(b: Builder, x: TensorInfo, bins: int = 100, min: float = 0, max: float = 0) -> TensorInfo:
    """Without a range it is that of the data, and one of no width grows by 1 to each side."""
    values = trailing(b, flatten(b, widened(b, x)), 1)
    low, high = (
        (b.ReduceMin(values), b.ReduceMax(values))
        if min == max
        else (typed(b, each, values.dtype) for each in (min, max))
    )
    margin = b.cast(b.Equal(low, high), values.dtype)
    low, high = b.Sub(low, margin), b.Add(high, margin)
    places = b.Min(b.Floor(b.Div(b.Mul(b.Sub(values, low), bins), b.Sub(high, low))), bins - 1)
    is_counted = b.And(b.Equal(places, count_to(b, bins, values.dtype)), b.LessOrEqual(values, high))
    return b.ReduceSum(b.cast(is_counted, dtypes.INT32), [0], keepdims=0)


@lowers("bincount")
def count_bins(
    b: Builder, x: TensorInfo, weights: TensorInfo | None = None, minlength: Entry = 0, *, dtype: DType
) -> TensorInfo:
    x = b.cast(x, dtypes.INT64)
    length = b.ReduceMax(b.vector(b.Add(x, 1), minlength))
    updates = b.full(b.Shape(x), 1, dtype) if weights is None else b.cast(weights, dtype)
    return b.ScatterElements(b.full(length, 0, dtype), x, updates, reduction="add")
