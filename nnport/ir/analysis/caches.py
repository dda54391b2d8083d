"""A decoder's cache: the inputs to which it appends, and the outputs that give them back."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nnport.ir import OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.traversal import uses_through
from nnport.ir.ops import families

_KEEP_VALUES = families.DATA_MOVEMENT | {"Cast", "Pad"}
_PRESENT_OF = {4: 1, 5: 2}  # For each input of Attention that is a cache, the result that continues it.
_PAST = re.compile(r"past(_key_values)?")


class Cache(NamedTuple):
    past: TensorInfo
    present: TensorInfo
    axis: int  # Of the positions.


def moved_uses(tensor: TensorInfo) -> Iterator[tuple[OperationInfo, int]]:
    """Of an input's values, wherever they were moved to."""
    return uses_through(tensor, lambda user, index: user.kind in _KEEP_VALUES and (not index or user.kind == "Concat"))


def past_axis(tensor: TensorInfo) -> int | None:
    """If the input is a cache, the dynamic axis to which the model appends."""
    dims = tensor.shape or ()
    dynamic = [axis for axis, dim in enumerate(dims) if axis and not isinstance(dim, int)]
    extended = set()
    for user, index in moved_uses(tensor):
        if user.kind == "Concat" and not index and user.input(0).shape:
            extended.add(user.input(0).dims[user.attrs["axis"]])
        elif user.kind == "Attention" and index in _PRESENT_OF and user.input(index).shape:
            extended.add(user.input(index).dims[2])
    named = dynamic[-1] if dynamic and len(dims) > 2 and "past" in tensor.name.lower() else None
    return next((axis for axis in dynamic if dims[axis] in extended and len(dims) > 2), named)


def find_caches(graph: UGraph) -> list[Cache]:
    found = [
        Cache(past, present, axis)
        for past in graph.plain_inputs
        if (axis := past_axis(past)) is not None and (present := _present(graph, past, axis))
    ]
    presents = [cache.present for cache in found]
    return [cache for cache in found if presents.count(cache.present) == 1]


def _present(graph: UGraph, past: TensorInfo, axis: int) -> TensorInfo | None:
    """The one output that the values go to, or else the one that is named for them."""
    fitting = [each for each in graph.plain_outputs if _continues(each, past, axis)]
    reached = set(_outputs_holding(past)).intersection(fitting)
    names = _PAST.sub("present", past.name, 1), past.name.replace("past", "present", 1)
    return reached.pop() if len(reached) == 1 else next((each for each in fitting if each.name in names), None)


def _outputs_holding(x: TensorInfo) -> Iterator[TensorInfo]:
    for user, index in moved_uses(x):
        if user.is_sink:
            yield user.input(index)
        elif user.kind == "Attention" and _PRESENT_OF.get(index, len(user.outputs)) < len(user.outputs):
            yield from _outputs_holding(user.outputs[_PRESENT_OF[index]])


def _continues(present: TensorInfo, past: TensorInfo, axis: int) -> bool:
    if present.dtype != past.dtype or present.shape is None or present.rank != past.rank:
        return False
    sizes = [(a, b) for a, b in zip(past.dims, present.dims) if isinstance(a, int) and isinstance(b, int)]
    return all(a == b for a, b in sizes) and present.dims[axis] != past.dims[axis]
