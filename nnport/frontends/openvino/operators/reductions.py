"""Reductions, running sums, and the search for elements."""

from typing import Literal

from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.ops.steps import scalar, trailing


@lowers("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
def reduce(b: Builder, x: TensorInfo, axes: TensorInfo, *, keep_dims: bool = False, op: OperationInfo) -> TensorInfo:
    return _reduced(b, op.op_type, x, axes, keep_dims)


@lowers("ReduceLogicalAnd", "ReduceLogicalOr")
def all_or_any(
    b: Builder, x: TensorInfo, axes: TensorInfo, *, keep_dims: bool = False, op: OperationInfo
) -> TensorInfo:
    is_all = op.op_type == "ReduceLogicalAnd"
    count = _reduced(b, "ReduceSum", b.cast(b.Not(x) if is_all else x, dtypes.INT32), axes, keep_dims)
    return b.Equal(count, 0) if is_all else b.Greater(count, 0)


def _reduced(b: Builder, op_type: str, x: TensorInfo, axes: TensorInfo, keep_dims: bool) -> TensorInfo:
    axes = b.vector(axes)
    if axes.shape == (0,):
        return b.Abs(x) if op_type in ("ReduceL1", "ReduceL2") else x
    if axes.constant is not None and x.shape is not None:  # An axis may be listed twice.
        axes = b.vector(*sorted({axis + x.rank * (axis < 0) for axis in axes.ints}))
    return b.apply(op_type, [x, axes], {"keepdims": keep_dims, "noop_with_empty_axes": axes.constant is None})[0]


@lowers("CumSum")
def cumulative_sum(
    b: Builder, x: TensorInfo, axis: TensorInfo | None = None, *, exclusive: bool = False, reverse: bool = False
) -> TensorInfo:
    return b.CumSum(x, scalar(b, axis or 0, dtypes.INT64), exclusive=exclusive, reverse=reverse)


@lowers("TopK")
def top_k(
    b: Builder,
    x: TensorInfo,
    k: TensorInfo,
    *,
    axis: int,
    mode: Literal["max", "min"],
    sort: Literal["value", "index", "none"],
    index_element_type: DType = dtypes.INT32,
    op: OperationInfo,
) -> list[TensorInfo]:
    count = b.vector(k) if x.shape is None or x.dims[axis] in (k.elements or ()) else b.Min(b.vector(k), b.dim(x, axis))
    if count.constant is not None and count.ints == [1] and not op.output.uses:
        indices = b.apply(f"Arg{mode.title()}", [x], {"axis": axis})[0]
        return [b.GatherElements(x, indices, axis=axis), b.cast(indices, index_element_type)]
    values, indices = b.apply("TopK", [x, count], {"axis": axis, "largest": mode == "max"}, 2)
    if sort == "index":
        indices = b.apply("TopK", [indices, count], {"axis": axis, "largest": 0}, 2)[0]
        values = b.GatherElements(x, indices, axis=axis)
    return [values, b.cast(indices, index_element_type)]


@lowers("NonZero")
def non_zero(b: Builder, x: TensorInfo, *, output_type: DType = dtypes.INT64) -> TensorInfo:
    return b.cast(b.NonZero(x), output_type)


@lowers("Unique")
def unique(
    b: Builder,
    x: TensorInfo,
    axis: TensorInfo | None = None,
    *,
    sorted: bool = True,
    index_element_type: DType = dtypes.INT64,
    count_element_type: DType = dtypes.INT64,
) -> list[TensorInfo]:
    values, *indices, counts = b.apply("Unique", [x], {"sorted": sorted, "axis": axis and axis.ints[0]}, 4)
    return [values, *[b.cast(each, index_element_type) for each in indices], b.cast(counts, count_element_type)]


@lowers("SearchSorted")
def search_sorted(
    b: Builder, rows: TensorInfo, x: TensorInfo, *, right_mode: bool = False, output_type: DType = dtypes.INT64
) -> TensorInfo:
    bounds = b.Unsqueeze(rows, [-2]) if rows.rank > 1 else rows
    below = b.apply("LessOrEqual" if right_mode else "Less", [bounds, trailing(b, x, 1)])[0]
    return b.ReduceSum(b.cast(below, output_type), [-1], keepdims=0)


@lowers("Bucketize")
def bucketize(
    b: Builder, x: TensorInfo, bounds: TensorInfo, *, with_right_bound: bool = True, output_type: DType = dtypes.INT64
) -> TensorInfo:
    dtype = bounds.dtype if dtypes.is_float(bounds.dtype) else x.dtype
    x, bounds = b.cast(x, dtype), b.cast(bounds, dtype)
    return search_sorted(b, bounds, x, right_mode=not with_right_bound, output_type=output_type)
