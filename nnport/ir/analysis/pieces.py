"""Reading a tensor as a part of another, or as another with more or fewer axes of size 1."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.ops.families import RESHAPES
from nnport.ir.ops.shape_rules import python_slice

_MOST_RESHAPES = 4


class Piece(NamedTuple):
    """The elements from `start` up to `stop` along one axis of the source."""

    source: TensorInfo
    axis: int
    start: int
    stop: int


def piece(tensor: TensorInfo) -> Piece | None:
    """Where a tensor lies in one of the same rank."""
    if split := tensor.made_by("Split"):
        axis, lengths, index = split.attrs["axis"], split.optional_input(1), split.outputs.index(tensor)
        start = int(lengths.value[:index].sum()) if lengths else index * split.output.size(axis)
        return Piece(split.input(0), axis, start, start + tensor.size(axis))
    if (cut := tensor.made_by("Slice")) is None:
        return None
    source = cut.input(0)
    narrowed = slices(cut)
    if len(narrowed) != 1:
        return None
    [(axis, bounds)] = narrowed.items()
    start, stop, step = bounds.indices(source.size(axis))
    return Piece(source, axis, start, stop) if step == 1 and start < stop else None


def spans(parts: Sequence[TensorInfo], axis: int) -> list[tuple[int, int]]:
    """Where each part starts and stops when they are joined along an axis."""
    return list(itertools.pairwise(itertools.accumulate((part.size(axis) for part in parts), initial=0)))


def slices(cut: OperationInfo) -> dict[int, slice]:
    """What a Slice takes of each axis that it does not take whole. One that runs to the end stops at None."""
    source, starts, axes, steps = cut.input(0), cut.input(1).ints, cut.optional_input(3), cut.optional_input(4)
    count = len(starts)
    found = {}
    bounds = zip(axes.ints if axes else range(count), starts, cut.input(2).ints, steps.ints if steps else [1] * count)
    for axis, start, end, step in bounds:
        size = source.dims[axis]
        limit = size if isinstance(size, int) else 2**31 - 1
        chosen = slice(start, None, step) if step > 0 and end >= limit else python_slice(limit, start, end, step)
        if chosen != slice(0, None, 1):
            found[shapes.positive_axis(axis, source.rank)] = chosen
    return found


def _large_dims(tensor: TensorInfo) -> list[shapes.Dim]:
    return [dim for dim in tensor.dims if dim != 1]


def bare(tensor: TensorInfo) -> TensorInfo:
    """The tensor from which this one differs only by axes of size 1."""
    for _ in range(_MOST_RESHAPES):
        step = tensor.made_by("Identity", *RESHAPES)
        if step is None or _large_dims(step.input(0)) != _large_dims(tensor):
            break
        tensor = step.input(0)
    return tensor


def with_unit_axes(b: Builder, x: TensorInfo, before: shapes.Shape, after: shapes.Shape) -> TensorInfo:
    """Add and drop axes of size 1, as from the one shape to the other."""
    dropped, added, old, new = [], [], 0, 0
    while old < len(before) or new < len(after):
        was_unit, is_unit = before[old : old + 1] == (1,), after[new : new + 1] == (1,)
        if was_unit and not is_unit:
            dropped.append(old)
        elif is_unit and not was_unit:
            added.append(new)
        old += was_unit or not is_unit
        new += is_unit or not was_unit
    x = b.Squeeze(x, dropped) if dropped else x
    return b.Unsqueeze(x, added) if added else x
