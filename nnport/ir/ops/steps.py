"""Small steps that frontends, expansions, version rules and rewrites share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, Constant, Operand, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.ops import windows

# The ends of a Slice that goes as far as it can, forwards or backwards.
END = 2**63 - 1
START = -(2**63)


def refuse(**features: object) -> None:
    """Refuse the first of these inputs and attributes that is in use."""
    for name, value in features.items():
        if value:
            raise Unsupported(f"its {name} is not supported")


def widened(b: Builder, x: TensorInfo) -> TensorInfo:
    """In single precision at least, for computations whose steps would overflow or cancel in half."""
    return x if x.dtype == dtypes.FLOAT64 else b.cast(x, dtypes.FLOAT32)


def converted(b: Builder, x: TensorInfo, dtype: dtypes.DType) -> TensorInfo:
    """A Cast that is certain to be folded on a constant, however much that grows."""
    if x.constant is None or x.dtype == dtype:
        return b.cast(x, dtype)
    return b.constant(Constant.derived(np.asarray, [x.constant], dtype, x.constant.shape))


def scalar(b: Builder, value: TensorInfo | int, dtype: dtypes.DType | None = None) -> TensorInfo:
    """A number, or a tensor of one element, as a tensor of rank 0."""
    x = b.constant(value, dtype) if isinstance(value, int) else value if value.shape == () else b.reshape(value)
    return x if dtype is None else b.cast(x, dtype)


def size(b: Builder, x: TensorInfo, axis: int) -> TensorInfo:
    """One dimension, as a scalar."""
    return scalar(b, b.dim(x, axis))


def count_to(b: Builder, end: TensorInfo | int, dtype: dtypes.DType = dtypes.INT64) -> TensorInfo:
    return b.cast(b.Range(0, scalar(b, end, dtypes.INT64), 1), dtype)


def positions(b: Builder, x: TensorInfo, axis: int) -> TensorInfo:
    """The indices along an axis, shaped to broadcast against `x`."""
    return along(b, count_to(b, b.dim(x, axis)), axis, x)


def along(b: Builder, vector: TensorInfo, axis: int, x: TensorInfo) -> TensorInfo:
    """A vector, shaped to broadcast along one axis of `x`."""
    return trailing(b, vector, -axis - 1 if axis < 0 else x.rank - axis - 1)


def trailing(b: Builder, x: TensorInfo, count: int) -> TensorInfo:
    """With so many more axes of size 1 at the end."""
    return b.Unsqueeze(x, list(range(-count, 0))) if count else x


def with_rank(b: Builder, x: TensorInfo, rank: int) -> TensorInfo:
    """With leading axes of size 1, as in broadcasting, where it has fewer axes than that."""
    return b.Unsqueeze(x, list(range(rank - x.rank))) if x.rank < rank else x


def part(
    b: Builder, x: TensorInfo, axis: int, start: TensorInfo | int, end: TensorInfo | int = END, step: int = 1
) -> TensorInfo:
    return b.Slice(x, b.vector(start), b.vector(end), [axis], [step])


def reversed_along(b: Builder, x: TensorInfo, *axes: int) -> TensorInfo:
    count = len(axes)
    return b.Slice(x, [-1] * count, [START] * count, axes, [-1] * count) if count else x


def padded(
    b: Builder, x: TensorInfo, axis: int, before: TensorInfo | int, after: TensorInfo | int, value: Operand = None
) -> TensorInfo:
    pads: list[TensorInfo | int] = [0] * (2 * x.rank)
    pads[axis % x.rank], pads[x.rank + axis % x.rank] = before, after
    return b.Pad(x, b.vector(*pads), value)


def permuted(b: Builder, x: TensorInfo, perm: Sequence[int]) -> TensorInfo:
    return x if list(perm) == sorted(perm) else b.Transpose(x, perm=perm)


def moved(b: Builder, x: TensorInfo, source: int, destination: int) -> TensorInfo:
    """With one axis in another place, as numpy's moveaxis."""
    perm = list(range(x.rank))
    perm.insert(shapes.positive_axis(destination, x.rank), perm.pop(shapes.positive_axis(source, x.rank)))
    return permuted(b, x, perm)


def plus(b: Builder, x: TensorInfo, bias: TensorInfo | None) -> TensorInfo:
    return x if bias is None else b.Add(x, bias)


def times(b: Builder, x: TensorInfo, factor: float) -> TensorInfo:
    if dtypes.is_integer(x.dtype) and factor != int(factor):
        return b.cast(b.Mul(b.cast(x, dtypes.FLOAT32), factor), x.dtype)
    return x if factor == 1 else b.Mul(x, factor)


def gemm_result(b: Builder, product: TensorInfo, layer: OperationInfo) -> TensorInfo:
    """The plain product of a Gemm's or a MatMul's factors, with the layer's own factor and bias."""
    bias = layer.optional_input(2) if layer.attrs.get("beta") else None
    return plus(b, times(b, product, layer.attrs.get("alpha", 1)), bias and times(b, bias, layer.attrs["beta"]))


def select(b: Builder, condition: TensorInfo, x: TensorInfo, otherwise: TensorInfo) -> TensorInfo:
    """Where, also for the element types that runtimes have no kernel for."""
    if x.dtype == dtypes.BOOL:
        return b.Or(b.And(condition, x), b.And(b.Not(condition), otherwise))
    if dtypes.is_integer(x.dtype) and x.dtype not in (dtypes.INT32, dtypes.INT64):
        wide = dtypes.INT32 if x.dtype.itemsize < 4 else dtypes.INT64
        return b.cast(b.Where(condition, b.cast(x, wide), b.cast(otherwise, wide)), x.dtype)
    return b.Where(condition, x, otherwise)


def truncated(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Mul(b.Sign(x), b.Floor(b.Abs(x)))


def round_half_up(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Floor(b.Add(x, 0.5))


def round_half_away(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Mul(b.Sign(x), round_half_up(b, b.Abs(x)))


def same_pads(b: Builder, x: TensorInfo, attrs: Mapping[str, Any]) -> TensorInfo:
    """What a Pad is to add in place of a window's SAME_UPPER or SAME_LOWER, for sizes that may be dynamic."""
    sizes, strides = b.Shape(x, start=2), attrs["strides"]
    last_start = b.Mul(b.Div(b.Sub(sizes, 1), strides), strides)
    total = b.Max(b.Sub(b.Add(last_start, windows.extents(attrs)), sizes), 0)
    smaller = b.Div(total, 2)
    first, second = (smaller, b.Sub(total, smaller))[:: 1 if attrs["auto_pad"] == "SAME_UPPER" else -1]
    return b.vector(0, 0, first, 0, 0, second)
