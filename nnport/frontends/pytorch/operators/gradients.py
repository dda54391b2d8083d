"""The gradients among the Core ATen operators. A model that explains its result, or that computes forces, has them."""

from collections.abc import Callable, Sequence
from typing import Any

from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import lowers, repeated
from nnport.frontends.pytorch.operators import creation
from nnport.frontends.pytorch.operators.convolution import convolve, convolve_transposed
from nnport.frontends.pytorch.operators.indexing import index_reduce
from nnport.frontends.pytorch.operators.pooling import adaptive_average_pool, average_pool, unpool
from nnport.frontends.pytorch.operators.reductions import reduce
from nnport.frontends.pytorch.operators.shaping import flatten, transpose, unflatten
from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.steps import along, trailing

Optional = TensorInfo | None


@lowers("embedding_dense_backward")
def of_embedding(
    b: Builder, gradient: TensorInfo, indices: TensorInfo, count: Entry, padding_idx: int, by_frequency: bool
) -> TensorInfo:
    rows, indices = b.reshape(gradient, -1, b.dim(gradient, -1)), flatten(b, indices)
    rows = b.Where(trailing(b, b.Equal(indices, padding_idx), 1), 0, rows)
    zeros = b.full(b.vector(count, b.dim(rows, 1)), 0, rows.dtype)
    return index_reduce(b, zeros, 0, indices, rows, "mean" if by_frequency else "sum", include_self=False)


@lowers("max_pool2d_with_indices_backward")
def of_max_pool(b: Builder, gradient: TensorInfo, x: TensorInfo, *, indices: TensorInfo, **window: Any) -> TensorInfo:
    return unpool(b, gradient, indices, [b.dim(x, -2), b.dim(x, -1)], "add")


def _of_separable(
    b: Builder, gradient: TensorInfo, x: TensorInfo, pool: Callable[[TensorInfo, int], TensorInfo]
) -> TensorInfo:
    """`pool` is linear along one of the last two axes, so its matrix is what it makes of the identity."""
    left, right = (pool(b.cast(creation.eye(b, b.dim(x, axis)), x.dtype), at) for at, axis in enumerate((-2, -1)))
    return b.MatMul(b.MatMul(left, gradient), b.Transpose(right))


@lowers("_adaptive_avg_pool2d_backward")
def of_adaptive_average_pool(b: Builder, gradient: TensorInfo, x: TensorInfo) -> TensorInfo:
    return _of_separable(b, gradient, x, lambda eye, at: adaptive_average_pool(1, b, eye, b.dim(gradient, at - 2)))


@lowers("avg_pool2d_backward")
def of_average_pool(
    b: Builder,
    gradient: TensorInfo,
    x: TensorInfo,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> TensorInfo:
    def pool(eye: TensorInfo, at: int) -> TensorInfo:
        window = [repeated(each, 2)[at] for each in (kernel, stride or kernel, padding)]
        return average_pool(1, b, eye, *window, ceil_mode, count_include_pad, divisor and (divisor, 1)[at])  # type: ignore[call-arg]

    return _of_separable(b, gradient, x, pool)


@lowers("convolution_backward")
def of_convolution(
    b: Builder,
    gradient: TensorInfo,
    x: TensorInfo,
    weight: TensorInfo,
    bias_sizes: Any,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    output_mask: Sequence[bool],
) -> list[TensorInfo]:
    def cropped(y: TensorInfo, like: TensorInfo) -> TensorInfo:
        return b.Slice(y, [0] * like.rank, b.Shape(like))

    if transposed:
        of_data = convolve(b, gradient, weight, None, stride, padding, dilation, groups)
    else:
        of_data = convolve_transposed(
            b, gradient, weight, None, stride, padding, [s - 1 for s in stride], groups, dilation
        )
    # For the weights, the batch is what a convolution sums over, and the groups lie side by side in it.
    wide, narrow = (gradient, x) if transposed else (x, gradient)
    images = flatten(b, transpose(b, unflatten(b, wide, 1, [groups, -1]), 0, 2), 1, 2)
    of_weights = transpose(
        b, convolve(b, images, transpose(b, narrow, 0, 1), None, dilation, padding, stride, groups), 0, 1
    )
    return [cropped(of_data, x), cropped(of_weights, weight), reduce(b, "ReduceSum", gradient, [0, *range(2, x.rank)])]


def _of_standardizing(
    b: Builder, gradient: TensorInfo, y: TensorInfo, rstd: TensorInfo, axes: Sequence[int]
) -> TensorInfo:
    """`y` is the standardized input."""
    along_y = b.Mul(y, reduce(b, "ReduceMean", b.Mul(gradient, y), axes, True))
    return b.Mul(b.Sub(b.Sub(gradient, reduce(b, "ReduceMean", gradient, axes, True)), along_y), rstd)


@lowers("native_layer_norm_backward")
def of_layer_norm(
    b: Builder,
    gradient: TensorInfo,
    x: TensorInfo,
    shape: Sequence[Any],
    mean: TensorInfo,
    rstd: TensorInfo,
    weight: Optional,
    bias: Optional,
    output_mask: Sequence[bool],
) -> list[TensorInfo]:
    y, outer = b.Mul(b.Sub(x, mean), rstd), list(range(x.rank - len(shape)))
    of_data = _of_standardizing(b, b.Mul(gradient, weight) if weight else gradient, y, rstd, range(-len(shape), 0))
    return [
        of_data,
        *[reduce(b, "ReduceSum", each, outer) if outer else each for each in (b.Mul(gradient, y), gradient)],
    ]


@lowers("native_group_norm_backward")
def of_group_norm(
    b: Builder,
    gradient: TensorInfo,
    x: TensorInfo,
    mean: TensorInfo,
    rstd: TensorInfo,
    weight: Optional,
    *,
    group: int,
    **sizes: Any,
) -> list[TensorInfo]:
    def by_group(each: TensorInfo) -> TensorInfo:
        return unflatten(b, flatten(b, each, 1), 1, [group, -1])

    rstd = trailing(b, rstd, 1)
    y = b.Mul(b.Sub(by_group(x), trailing(b, mean, 1)), rstd)
    scaled = b.Mul(gradient, along(b, weight, 1, x)) if weight else gradient
    of_data, y = (b.reshape(each, b.Shape(x)) for each in (_of_standardizing(b, by_group(scaled), y, rstd, [2]), y))
    return [of_data, *[reduce(b, "ReduceSum", each, [0, *range(2, x.rank)]) for each in (b.Mul(gradient, y), gradient)]]
