"""Where a tensor joins parts of different kinds, such as boxes and scores, so that each can be judged on its own."""

import itertools
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from nnport.ir import OperationInfo, TensorInfo, shapes
from nnport.ir.ops import families

Seams: TypeAlias = Mapping[int, frozenset[int]]  # For some axes, the places at which a new part starts.
Part: TypeAlias = tuple[slice, ...]

_DEEPEST = 8
_MOST_PARTS = 8  # Along one axis. More are steps or samples of one kind, stacked.


def seams_of(tensor: TensorInfo, depth: int = _DEEPEST) -> Seams:
    step = tensor.producer
    if step is None or tensor.shape is None or not depth:
        return {}
    if step.kind == "Concat":
        return _of_concatenation(step, depth - 1)
    varying = [each for each in step.reads() if each.constant is None]
    if step.kind in families.ELEMENTWISE | families.QDQ | families.RESHAPES and varying and varying[0].shape:
        axes = _kept_axes(varying[0], tensor, step.kind in families.RESHAPES)
    elif step.kind == "Transpose":
        axes = {before: after for after, before in enumerate(step.attrs["perm"])}
    else:
        return {}
    return {axes[axis]: places for axis, places in seams_of(varying[0], depth - 1).items() if axis in axes}


def _kept_axes(before: TensorInfo, after: TensorInfo, is_reshape: bool) -> dict[int, int]:
    """Those at the end that keep their sizes; of a reshape, those at the start too."""
    ends = [zip(reversed(range(before.rank)), reversed(range(after.rank)))]
    ends += [zip(range(before.rank), range(after.rank))] * is_reshape
    same = (itertools.takewhile(lambda axes: before.dims[axes[0]] == after.dims[axes[1]], end) for end in ends)
    return dict(itertools.chain(*same))


def _of_concatenation(step: OperationInfo, depth: int) -> Seams:
    along = shapes.positive_axis(step.attrs["axis"], step.output.rank)
    found: dict[int, frozenset[int]] = {}
    for piece in step.reads():
        for axis, places in seams_of(piece, depth).items():
            if axis != along:
                found[axis] = found.get(axis, frozenset()) | places
    sizes = [piece.shape[along] if piece.shape else None for piece in step.reads()]
    if shapes.is_static(sizes) and 1 < len(sizes) <= _MOST_PARTS:
        found[along] = frozenset(itertools.accumulate(sizes[:-1]))
    return found


def parts(seams: Seams) -> Iterator[Part]:
    """The indices of the whole, and then of each part."""
    yield ()
    for axis, places in seams.items():
        for start, stop in itertools.pairwise([0, *sorted(places), None]):
            yield *[slice(None)] * axis, slice(start, stop)
