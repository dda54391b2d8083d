"""Gathers along several axes, as one Gather from the flattened data."""

import functools

from nnport.ir import Builder, TensorInfo
from nnport.ir.analysis.integers import bounds
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import count_to, plus, positions, size, trailing


def from_the_start(b: Builder, indices: TensorInfo, length: TensorInfo) -> TensorInfo:
    """Negative indices count from the end. One that is out of range stays so."""
    lowest, highest = bounds(indices)
    if lowest >= 0:
        return indices
    wrapped = b.Add(indices, length)
    return wrapped if highest < 0 else b.Where(b.Less(indices, 0), wrapped, indices)


def _stride(b: Builder, x: TensorInfo, axis: int, end: int) -> TensorInfo:
    """How many elements of the axes up to `end` a step along an axis passes."""
    return functools.reduce(b.Mul, [size(b, x, each) for each in range(axis + 1, end)] or [b.constant(1)])


def _scaled(b: Builder, indices: TensorInfo, stride: TensorInfo) -> TensorInfo:
    return (
        indices if stride.constant is not None and stride.ints == [1] else b.Mul(indices, b.cast(stride, indices.dtype))
    )


def flat_elements(b: Builder, x: TensorInfo, indices: TensorInfo, axis: int) -> tuple[TensorInfo, TensorInfo]:
    """`x` as a vector, and where in it the elements lie that the indices pick along an axis."""
    offsets = None
    for each in (each for each in range(x.rank) if each != axis and indices.dims[each] != 1):
        offsets = plus(b, _scaled(b, positions(b, indices, each), _stride(b, x, each, x.rank)), offsets)
    chosen = from_the_start(b, indices, b.cast(size(b, x, axis), indices.dtype))
    places = plus(b, _scaled(b, chosen, _stride(b, x, axis, x.rank)), offsets and b.cast(offsets, indices.dtype))
    return b.reshape(x, -1), places


def flat_rows(b: Builder, x: TensorInfo, indices: TensorInfo, batch_dims: int = 0) -> tuple[TensorInfo, TensorInfo]:
    """`x` with the axes that the indices go over as one, and where on it the slices lie that they pick."""
    end = batch_dims + indices.size(-1)
    chosen = from_the_start(b, indices, b.Shape(x, start=batch_dims, end=end))
    if indices.size(-1) == 1:
        places = b.Squeeze(chosen, [-1])
    else:
        strides = b.vector(*[_stride(b, x, axis, end) for axis in range(batch_dims, end)])
        places = b.ReduceSum(b.Mul(chosen, strides), [-1], keepdims=0)
    for axis in range(batch_dims):
        starts = b.Mul(count_to(b, b.dim(x, axis)), _stride(b, x, axis, end))
        places = b.Add(places, trailing(b, starts, places.rank - axis - 1))
    return x if end == 1 else b.reshape(x, _stride(b, x, -1, end), b.Shape(x, start=end)), places


@expands("GatherElements")
def gather_elements(b: Builder, x: TensorInfo, indices: TensorInfo, *, axis: int) -> TensorInfo:
    return b.Gather(*flat_elements(b, x, indices, axis))


@expands("GatherND")
def gather_slices(b: Builder, x: TensorInfo, indices: TensorInfo, *, batch_dims: int) -> TensorInfo:
    return b.Gather(*flat_rows(b, x, indices, batch_dims))
