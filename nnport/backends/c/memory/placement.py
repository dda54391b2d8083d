"""Giving buffers their offsets, so that the arena is small."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_MOST_WORK = 1 << 17  # In pairs of buffers that are looked at. It bounds how many orders are tried.
_MOST_ORDERS = 60


@dataclass(eq=False)
class Buffer:
    """It is in use from the stage `first` to the stage `last`."""

    label: str
    size: int
    first: int
    last: int
    alignment: int = 4
    offset: int = 0


_Offsets = dict[Buffer, int]


def place(buffers: Sequence[Buffer], leads: Mapping[tuple[Buffer, Buffer], int]) -> int:
    """Set the offsets, and return the arena's size. The second of a pair may overlap the first if it has its lead."""
    conflicts = _conflicts(buffers, leads)
    orders = [
        sorted(buffers, key=key)
        for key in (lambda x: -x.size, lambda x: (x.first - x.last) * x.size, lambda x: (-x.last, -x.size))
    ]
    tries = min(_MOST_WORK // (sum(map(len, conflicts.values())) + 1), _MOST_ORDERS) // len(orders) + 1
    best: tuple[int, _Offsets] | None = None
    for order in orders:
        for _ in range(tries):
            size, offsets, culprit = _in_order(order, conflicts)
            best = best if best and best[0] <= size else (size, offsets)
            order[: culprit + 1] = [*order[culprit : culprit + 1], *order[:culprit]]
    assert best is not None
    for buffer, offset in best[1].items():
        buffer.offset = offset
    return best[0]


def _conflicts(
    buffers: Sequence[Buffer], leads: Mapping[tuple[Buffer, Buffer], int]
) -> dict[Buffer, list[tuple[Buffer, int, int]]]:
    """For each buffer, the others that are in use with it, and how far below or above each it must at least start."""
    conflicts: dict[Buffer, list[tuple[Buffer, int, int]]] = defaultdict(list)
    alive: list[Buffer] = []
    for buffer in sorted((each for each in buffers if each.size), key=lambda each: each.first):
        alive = [each for each in alive if each.last >= buffer.first]
        for other in alive:
            below = min(max(leads.get((other, buffer), buffer.size), 0), buffer.size)
            conflicts[buffer].append((other, below, other.size))
            conflicts[other].append((buffer, other.size, below))
        alive.append(buffer)
    return conflicts


def _in_order(
    order: Sequence[Buffer], conflicts: Mapping[Buffer, list[tuple[Buffer, int, int]]]
) -> tuple[int, _Offsets, int]:
    """Each goes where the arena grows least, at either end. Gives the size, the offsets, and the last that grew it."""
    offsets: _Offsets = {}
    bottom = top = culprit = 0
    for index, buffer in enumerate(order):
        size, unit = buffer.size, buffer.alignment
        taken = sorted(
            (offsets[x] - below, offsets[x] + above) for x, below, above in conflicts[buffer] if x in offsets
        )
        candidates, free = [], -(2**62)
        for start, end in (*taken, (2**62, 0)):
            lowest, highest = free + -free % unit, start - start % unit
            if lowest <= highest:
                candidates.append(min(max(lowest, bottom + -bottom % unit), highest))
            free = max(free, end)
        offsets[buffer] = offset = min(candidates, key=lambda at: (max(top, at + size) - min(bottom, at), at < bottom))
        if offset < bottom or offset + size > top:
            bottom, top, culprit = min(bottom, offset), max(top, offset + size), index
    bottom -= bottom % max([1, *[each.alignment for each in order]])
    return top - bottom, {buffer: offset - bottom for buffer, offset in offsets.items()}, culprit
