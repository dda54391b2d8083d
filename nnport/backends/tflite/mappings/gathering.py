"""Gathers. Those along several axes are one GATHER from the flattened data, as the GPU delegate has no GATHER_ND."""

import functools

from nnport.backends.tflite.builtins import BuiltinBuilder, maps
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.analysis.integers import bounds
from nnport.ir.ops.steps import END, count_to, part, plus, positions, size, trailing


def _from_the_start(b: Builder, indices: TensorInfo, length: TensorInfo) -> TensorInfo:
    """As int32. Negative indices count from the end. One that is out of range stays so."""
    lowest, highest = bounds(indices)
    indices, length = b.cast(indices, dtypes.INT32), b.cast(length, dtypes.INT32)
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
    chosen = _from_the_start(b, indices, size(b, x, axis))
    places = plus(b, _scaled(b, chosen, _stride(b, x, axis, x.rank)), offsets and b.cast(offsets, dtypes.INT32))
    return b.reshape(x, -1), places


def flat_rows(b: Builder, x: TensorInfo, indices: TensorInfo, batch_dims: int = 0) -> tuple[TensorInfo, TensorInfo]:
    """`x` with the axes that the indices go over as one, and where on it the slices lie that they pick."""
    end = batch_dims + indices.size(-1)
    chosen = _from_the_start(b, indices, b.Shape(x, start=batch_dims, end=end))
    if indices.size(-1) == 1:
        places = b.Squeeze(chosen, [-1])
    else:
        strides = b.vector(*[_stride(b, x, axis, end) for axis in range(batch_dims, end)])
        places = b.ReduceSum(b.Mul(chosen, b.cast(strides, dtypes.INT32)), [-1], keepdims=0)
    for axis in range(batch_dims):
        starts = b.Mul(count_to(b, b.dim(x, axis)), _stride(b, x, axis, end))
        places = b.Add(places, trailing(b, b.cast(starts, dtypes.INT32), places.rank - axis - 1))
    return x if end == 1 else b.reshape(x, _stride(b, x, -1, end), b.Shape(x, start=end)), places


@maps("Gather")
def gather(b: BuiltinBuilder, x: TensorInfo, indices: TensorInfo, *, axis: int) -> TensorInfo:
    if x.dtype == dtypes.STRING and x.rank > 1:  # The kernel takes strings only from a vector.
        places = b.reshape(count_to(b, b.Size(x)), b.Shape(x))
        return b.Gather(b.reshape(x, -1), b.Gather(places, indices, axis=axis))
    is_one = indices.constant is not None and indices.shape in ((), (1,)) and x.shape is not None
    if is_one and (x.dims[axis] == 1 or x.dtype not in (dtypes.INT32, dtypes.INT64)):  # Delegates take slices.
        (index,) = indices.ints
        row = part(b, x, axis, index, index + 1 or END)
        return row if indices.rank else b.Squeeze(row, [axis])
    return b.builtin("GATHER", x, _from_the_start(b, indices, size(b, x, axis)), axis=axis)


@maps("GatherElements")
def gather_elements(b: BuiltinBuilder, x: TensorInfo, indices: TensorInfo, *, axis: int) -> TensorInfo:
    return b.builtin("GATHER", *flat_elements(b, x, indices, axis))


@maps("GatherND")
def gather_slices(b: BuiltinBuilder, x: TensorInfo, indices: TensorInfo, *, batch_dims: int) -> TensorInfo:
    return b.builtin("GATHER", *flat_rows(b, x, indices, batch_dims))
