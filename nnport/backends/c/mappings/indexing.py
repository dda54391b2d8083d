"""Gathering and scattering. Indices become positions that are known to be in range, and a kernel takes those."""

import math
from collections.abc import Sequence

import numpy as np

from nnport.backends.c import syntax
from nnport.backends.c.kernel import Call, add_kernel
from nnport.backends.c.layers import narrowest
from nnport.backends.c.nests import View, contiguous, elementwise, viewed
from nnport.backends.c.tables import maps
from nnport.errors import Unsupported
from nnport.ir import Array, Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.costs import elements
from nnport.ir.ops.steps import along, count_to, part
from nnport.ir.ops.versions.indexing import scattered_mean

_COMBINATIONS = {"none": "ASSIGN", "add": "ADD", "mul": "MULTIPLY", "max": "MAXIMUM", "min": "MINIMUM"}


def _checked(b: Builder, indices: TensorInfo, size: int) -> TensorInfo:
    if not size:
        raise Unsupported("it indexes an empty axis")
    if indices.constant is not None and -size <= indices.value.min(initial=0) <= indices.value.max(initial=0) < size:
        return b.constant(indices.value % size, np.int32)
    return elementwise(b, f"checked_T({{0}}, {size}, &status)", dtypes.INT32, indices)


def _take(b: Builder, x: TensorInfo, positions: TensorInfo, outer: int, inner: int, y: TensorInfo) -> TensorInfo:
    length = elements(x) // (outer * inner)
    if positions.constant is not None:
        if found := _as_strides(positions.value):
            loops, (strides, offset) = found
            view = View((length * inner, *[stride * inner for stride in strides], 1), offset * inner)
            return viewed(b, x, [outer, *loops, inner], view, y.sizes)
        positions = b.constant(narrowest(positions.value))
    function = f"gather_{syntax.suffix(x.dtype)}_{syntax.suffix(positions.dtype)}"
    call = Call(function, "{0}", "{1}", "{2}", outer, length, elements(positions), inner)
    return add_kernel(b, "Gather", call, [x, positions], x.dtype, y.sizes)


def _as_strides(positions: Array) -> tuple[Sequence[int], View] | None:
    """The loops and the view that give these positions, if they step evenly, or do so in runs of equal ones."""
    run = int(np.argmax(positions.reshape(-1) != positions.flat[0])) or 1
    for grid in (positions, *([positions.reshape(-1, run)] if not positions.size % run else [])):
        first = int(grid.flat[0])
        strides = [int(grid.take(min(1, size - 1), axis).flat[0]) - first for axis, size in enumerate(grid.shape)]
        if np.array_equal(grid, first + sum(map(np.multiply, np.indices(grid.shape, sparse=True), strides))):
            return grid.shape, View(tuple(strides), first)
    return None


@maps("Gather")
def gather(b: Builder, x: TensorInfo, indices: TensorInfo, *, axis: int, op: OperationInfo) -> TensorInfo:
    outer, inner = math.prod(x.sizes[:axis]), math.prod(x.sizes[axis + 1 :])
    return _take(b, x, _checked(b, indices, x.size(axis)), outer, inner, op.output)


def _positions_of_elements(b: Builder, x: TensorInfo, indices: TensorInfo, axis: int) -> TensorInfo:
    if any(count > size for at, (count, size) in enumerate(zip(indices.sizes, x.sizes)) if at != axis):
        raise Unsupported("its indices are larger than its data")
    strides = contiguous(x.sizes).strides
    positions = b.Mul(_checked(b, indices, x.size(axis)), strides[axis])
    for other in (at for at in range(x.rank) if at != axis and indices.size(at) > 1):
        steps = b.Mul(count_to(b, indices.size(other), dtypes.INT32), strides[other])
        positions = b.Add(positions, along(b, steps, other, indices))
    return positions


def _positions_of_slices(b: Builder, x: TensorInfo, indices: TensorInfo, batch_axes: int = 0) -> TensorInfo:
    """They count slices of the axes that are not indexed."""
    batches = np.arange(math.prod(x.sizes[:batch_axes]), dtype=np.int32)
    if indices.sizes[:batch_axes] != x.sizes[:batch_axes]:
        raise Unsupported("its indices have another batch than its data")
    positions = b.constant(batches.reshape(*x.sizes[:batch_axes], *[1] * (indices.rank - batch_axes)))
    for at, size in enumerate(x.sizes[batch_axes : batch_axes + indices.size(-1)]):
        positions = b.Add(b.Mul(positions, size), _checked(b, part(b, indices, -1, at, at + 1), size))
    return b.Expand(positions, [*indices.sizes[:-1], 1])


@maps("GatherElements")
def gather_elements(b: Builder, x: TensorInfo, indices: TensorInfo, *, axis: int, op: OperationInfo) -> TensorInfo:
    return _take(b, x, _positions_of_elements(b, x, indices, axis), 1, 1, op.output)


@maps("GatherND")
def gather_slices(b: Builder, x: TensorInfo, indices: TensorInfo, *, batch_dims: int, op: OperationInfo) -> TensorInfo:
    inner = math.prod(x.sizes[batch_dims + indices.size(-1) :])
    return _take(b, x, _positions_of_slices(b, x, indices, batch_dims), 1, inner, op.output)


@maps("ScatterElements", "ScatterND")
def scatter(b: Builder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    reduction, axis = op.attrs["reduction"], op.attrs.get("axis")
    if reduction == "mean":
        return scattered_mean(b, op, x.dtype if dtypes.is_float(x.dtype) else dtypes.INT64)
    if not elements(updates):
        return x
    positions = _positions_of_slices(b, x, indices) if axis is None else _positions_of_elements(b, x, indices, axis)
    count, how = elements(positions), _COMBINATIONS[reduction]
    if x.dtype == dtypes.BOOL:
        how = how.replace("ADD", "MAXIMUM")
    if elements(updates) != count * math.prod(x.sizes[indices.size(-1) :] if axis is None else ()):
        raise Unsupported("its updates do not fit its indices")
    arguments = "{0}", "{1}", "{2}", "{3}", elements(x), count, elements(updates) // count, how
    call = Call(f"scatter_{syntax.suffix(x.dtype)}", *arguments, in_place=True)
    return add_kernel(b, "Scatter", call, [x, positions, updates], x.dtype, x.sizes)


@maps("ReverseSequence")
def reverse_sequence(b: Builder, x: TensorInfo, lengths: TensorInfo, *, batch_axis: int, time_axis: int) -> TensorInfo:
    times, ends = along(b, count_to(b, x.size(time_axis)), time_axis, x), along(b, lengths, batch_axis, x)
    sources = b.Where(b.Less(times, ends), b.Sub(b.Sub(ends, 1), times), times)
    return b.GatherElements(x, b.Expand(sources, x.sizes), axis=time_axis)
