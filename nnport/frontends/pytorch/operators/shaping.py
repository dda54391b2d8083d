"""Operators that give the same elements another shape or order, or repeat them."""

import math
from collections.abc import Sequence
from typing import Any

from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import Axes, axes_of, axis_of, bounds_reached, expanded, lowers, repeated
from nnport.ir import Builder, DType, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import count_to, permuted, reversed_along, trailing, with_rank

# Reshaping


@lowers("view", "view_copy", "reshape", "_unsafe_view", "_reshape_copy")
def reshape(b: Builder, x: TensorInfo, shape: Sequence[Entry]) -> TensorInfo:
    return b.reshape(x, *shape)


lowers("_reshape_alias")(lambda b, x, size, stride: reshape(b, x, size))
lowers("view_as", "reshape_as")(lambda b, x, other: b.reshape(x, b.Shape(other)))
lowers("unsqueeze", "unsqueeze_copy")(lambda b, x, dim: b.Unsqueeze(x, [dim]))


@lowers("flatten", "ravel")
def flatten(b: Builder, x: TensorInfo, start_dim: int = 0, end_dim: int = -1) -> TensorInfo:
    start, end = axis_of(x, start_dim), axis_of(x, end_dim) + 1
    if x.rank and end - start == 1:
        return x
    merged = count if isinstance(count := shapes.product(x.dims[start:end]), int) else -1
    return b.reshape(x, b.Shape(x, end=start), merged, b.Shape(x, start=end))


@lowers("unflatten")
def unflatten(b: Builder, x: TensorInfo, dim: int, sizes: Sequence[Entry]) -> TensorInfo:
    axis = axis_of(x, dim)
    if isinstance(length := x.dims[axis], int) and shapes.is_static(sizes) and -1 in sizes:  # type: ignore[arg-type]
        sizes = [length // -math.prod(sizes) if each == -1 else each for each in sizes]
    return b.reshape(x, b.Shape(x, end=axis), *sizes, b.Shape(x, start=axis + 1))


@lowers("squeeze", "squeeze_copy")
def squeeze(b: Builder, x: TensorInfo, dim: Axes = None, *, ones: Sequence[int]) -> TensorInfo:
    """`ones` are the axes that had size 1 in the export. A dynamic one stays, even if it is given that size."""
    axes = [axis for axis in axes_of(x, dim) if axis in ones and dim != []]
    return b.Squeeze(x, axes) if axes else x


def at_least(b: Builder, x: TensorInfo, rank: int) -> TensorInfo:
    if x.rank >= rank:
        return x
    return b.Unsqueeze(x, {(1, 3): [0, 2], (2, 3): [2]}.get((x.rank, rank), list(range(rank - x.rank))))


def _register_at_least(rank: int) -> None:
    lowers(f"atleast_{rank}d")(lambda b, x: at_least(b, x, rank))
    lowers(f"atleast_{rank}d.Sequence")(lambda b, tensors: [at_least(b, x, rank) for x in tensors])


for _rank in (1, 2, 3):
    _register_at_least(_rank)

# Reordering


@lowers("permute", "permute_copy")
def permute(b: Builder, x: TensorInfo, dims: Sequence[int]) -> TensorInfo:
    return permuted(b, x, [axis_of(x, dim) for dim in dims])


@lowers("transpose", "transpose_copy", "swapaxes", "swapdims")
def transpose(b: Builder, x: TensorInfo, first: int, second: int) -> TensorInfo:
    swapped = {axis_of(x, first): axis_of(x, second), axis_of(x, second): axis_of(x, first)}
    return permuted(b, x, [swapped.get(axis, axis) for axis in range(x.rank)])


lowers("t", "t_copy", "numpy_T", "matrix_H")(lambda b, x: permuted(b, x, range(x.rank)[::-1]))
lowers("mT", "mH", "adjoint")(lambda b, x: transpose(b, x, -1, -2) if x.rank else x)


@lowers("movedim", "moveaxis")
def move(b: Builder, x: TensorInfo, source: Any, destination: Any) -> TensorInfo:
    pairs = zip(repeated(destination, 1), repeated(source, 1))
    placed = {axis_of(x, new): axis_of(x, old) for new, old in pairs}
    others = (axis for axis in range(x.rank) if axis not in placed.values())
    return permuted(b, x, [placed[axis] if axis in placed else next(others) for axis in range(x.rank)])


@lowers("flip")
def flip(b: Builder, x: TensorInfo, dims: Sequence[int]) -> TensorInfo:
    return reversed_along(b, x, *axes_of(x, dims)) if dims else x


lowers("fliplr")(lambda b, x: flip(b, x, [1]))
lowers("flipud")(lambda b, x: flip(b, x, [0]))


@lowers("rot90")
def rotate(b: Builder, x: TensorInfo, k: int = 1, dims: Sequence[int] = (0, 1)) -> TensorInfo:
    flipped = flip(b, x, ([], dims[1:], dims, dims[:1])[k % 4])
    return transpose(b, flipped, *dims) if k % 2 else flipped


def _as_images(b: Builder, x: TensorInfo, op_type: str, **attrs: Any) -> TensorInfo:
    """With any number of axes before the channels."""
    if x.rank == 4:
        return b.apply(op_type, [x], attrs)[0]
    y = b.apply(op_type, [b.reshape(x, -1, b.Shape(x, start=-3))], attrs)[0]
    return b.reshape(y, b.Shape(x, end=-3), b.Shape(y, start=1))


lowers("pixel_shuffle")(lambda b, x, factor: _as_images(b, x, "DepthToSpace", blocksize=factor, mode="CRD"))
lowers("pixel_unshuffle")(lambda b, x, factor: _as_images(b, x, "SpaceToDepth", blocksize=factor, mode="CRD"))


@lowers("channel_shuffle", "native_channel_shuffle")
def shuffle_channels(b: Builder, x: TensorInfo, groups: int) -> TensorInfo:
    return b.reshape(transpose(b, unflatten(b, x, 1, [groups, -1]), 1, 2), b.Shape(x))


# Repeating


@lowers("expand", "expand_copy", "broadcast_to")
def expand(b: Builder, x: TensorInfo, size: Sequence[Entry]) -> TensorInfo:
    """An axis that keeps its size is left out of the shape, which then is often a constant."""
    dims = [None] * (len(size) - x.rank) + list(x.dims)
    kept = [
        each == -1 or (each.elements if isinstance(each, TensorInfo) else (each,)) == (dim,)
        for each, dim in zip(size, dims)
    ]
    if all(kept) and len(size) == x.rank:
        return x
    return b.Expand(
        x, b.vector(*[1 if is_kept and dim is not None else each for each, dim, is_kept in zip(size, dims, kept)])
    )


lowers("expand_as")(expanded)


@lowers("broadcast_tensors")
def broadcast(b: Builder, tensors: Sequence[TensorInfo]) -> list[TensorInfo]:
    def against_all(x: TensorInfo) -> TensorInfo:
        for other in tensors:
            if not shapes.same(shapes.broadcast(x.dims, other.dims), x.dims):
                x = b.Expand(x, b.Shape(other))
        return x

    return list(map(against_all, tensors))


@lowers("meshgrid")
def meshgrid(b: Builder, tensors: Sequence[TensorInfo], indexing: str = "ij") -> list[TensorInfo]:
    axes = list(range(len(tensors)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    lines = [trailing(b, flatten(b, x), len(axes) - axis - 1) for x, axis in zip(tensors, axes)]
    shape = b.vector(*[b.dim(lines[axis], 0) for axis in axes])
    return [b.Expand(line, shape) for line in lines]


@lowers("repeat", "tile")
def repeat(b: Builder, x: TensorInfo, repeats: Sequence[Entry]) -> TensorInfo:
    x = with_rank(b, x, len(repeats))
    return b.Tile(x, b.vector(*[1] * (x.rank - len(repeats)), *repeats)) if x.rank else x


@lowers("repeat_interleave.Tensor")
def repeated_positions(b: Builder, repeats: TensorInfo, output_size: Entry | None = None) -> TensorInfo:
    ends = b.CumSum(b.cast(repeats, dtypes.INT64), 0)
    places = count_to(b, b.ReduceSum(repeats) if output_size is None else output_size)
    return bounds_reached(b, places, ends)


@lowers("repeat_interleave")
def repeat_each(
    b: Builder, x: TensorInfo, repeats: Entry, dim: int | None = None, output_size: Entry | None = None
) -> TensorInfo:
    x, axis = (flatten(b, x), 0) if dim is None else (x, axis_of(x, dim))
    if isinstance(repeats, TensorInfo) and repeats.shape not in ((), (1,)):
        return b.Gather(x, repeated_positions(b, repeats, output_size), axis=axis)
    spread = b.Expand(b.Unsqueeze(x, [axis + 1]), b.vector(repeats, *[1] * (x.rank - axis - 1)))
    return flatten(b, spread, axis, axis + 1)


# Joining


@lowers("cat", "concat", "concatenate")
def concatenate(b: Builder, tensors: Sequence[TensorInfo], dim: int = 0, *, dtype: DType) -> TensorInfo:
    """An empty vector fits any rank."""
    fitting = [x for x in tensors if x.shape != (0,)] or tensors[:1]
    parts = [b.cast(x, dtype) for x in fitting if x.shape == (0,) or x.dims[dim] != 0] or [b.cast(fitting[0], dtype)]
    return b.Concat(*parts, axis=dim) if len(parts) > 1 else parts[0]


@lowers("stack")
def stack(b: Builder, tensors: Sequence[TensorInfo], dim: int = 0, *, dtype: DType) -> TensorInfo:
    return b.Concat(*[b.Unsqueeze(b.cast(x, dtype), [dim]) for x in tensors], axis=dim)


@lowers("hstack")
def stack_horizontally(b: Builder, tensors: Sequence[TensorInfo], *, dtype: DType) -> TensorInfo:
    return concatenate(b, [at_least(b, x, 1) for x in tensors], int(tensors[0].rank > 1), dtype=dtype)


@lowers("column_stack")
def stack_columns(b: Builder, tensors: Sequence[TensorInfo], *, dtype: DType) -> TensorInfo:
    return concatenate(b, [trailing(b, x, max(2 - x.rank, 0)) for x in tensors], 1, dtype=dtype)


lowers("vstack", "row_stack")(lambda b, xs, *, dtype: concatenate(b, [at_least(b, x, 2) for x in xs], 0, dtype=dtype))
lowers("dstack")(lambda b, xs, *, dtype: concatenate(b, [at_least(b, x, 3) for x in xs], 2, dtype=dtype))


@lowers("cartesian_prod")
def cartesian_product(b: Builder, tensors: Sequence[TensorInfo], *, dtype: DType) -> TensorInfo:
    return stack(b, [flatten(b, x) for x in meshgrid(b, tensors)], 1, dtype=dtype) if len(tensors) > 1 else tensors[0]
