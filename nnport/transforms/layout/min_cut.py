"""The cheapest way to divide operations between two layouts, as a minimum cut."""

from collections import defaultdict
from collections.abc import Hashable, Sequence, Set
from typing import NamedTuple, TypeAlias

SOURCE, SINK = "source", "sink"  # They stand for whatever is bound to the old layout, or to the new.

_Capacities: TypeAlias = dict[Hashable, dict[Hashable, int]]
_UNLIMITED = 1 << 60


class Hyperedge(NamedTuple):
    """Members that pay a cost unless they are all on one side."""

    members: Set[Hashable]
    cost: int


def source_side(hyperedges: Sequence[Hyperedge]) -> Set[Hashable] | None:
    """The smallest source side of a minimum cut, which keeps the old layout; None if keeping all is as cheap."""
    hyperedges = [edge for edge in hyperedges if len(edge.members) > 1 and not edge.members >= {SOURCE, SINK}]
    saving = sum(edge.cost for edge in hyperedges if SINK in edge.members)
    if not any(SOURCE in edge.members for edge in hyperedges):
        return {SOURCE} if saving else None
    capacities = _network(hyperedges)
    while saving > 0:
        parents = _search(capacities)
        flow = _augment(capacities, parents)
        if not flow:
            return parents.keys()
        saving -= flow
    return None


def _network(hyperedges: Sequence[Hyperedge]) -> _Capacities:
    capacities: _Capacities = defaultdict(lambda: defaultdict(int))
    for index, (members, cost) in enumerate(hyperedges):
        if len(members) == 2:
            first, second = members
            capacities[first][second] += cost
            capacities[second][first] += cost
            continue
        entrance, way_out = (index, "in"), (index, "out")
        capacities[entrance][way_out] = cost
        for member in members:
            capacities[member][entrance] = capacities[way_out][member] = _UNLIMITED
    return capacities


def _search(capacities: _Capacities) -> dict[Hashable, Hashable]:
    """What more can flow to from SOURCE, short of SINK, each with the node before it."""
    parents: dict[Hashable, Hashable] = {SOURCE: SOURCE}
    queue: list[Hashable] = [SOURCE]
    for node in queue:
        for neighbour, capacity in capacities[node].items():
            if capacity and neighbour not in parents and neighbour != SINK:
                parents[neighbour] = node
                queue.append(neighbour)
    return parents


def _augment(capacities: _Capacities, parents: dict[Hashable, Hashable]) -> int:
    """Send what fits along each of the search's paths that goes on to SINK, and return the total."""
    total = 0
    blocked: set[Hashable] = set()
    for last in [node for node in parents if capacities[node].get(SINK)]:
        path = [SINK, last]
        while path[-1] != SOURCE and path[-1] not in blocked and capacities[parents[path[-1]]][path[-1]]:
            path.append(parents[path[-1]])
        if path[-1] != SOURCE:
            blocked.update(path)
            continue
        steps = list(zip(path[1:], path))
        flow = min(capacities[start][end] for start, end in steps)
        for start, end in steps:
            capacities[start][end] -= flow
            capacities[end][start] += flow
        total += flow
    return total
