"""Breadth-first and depth-first search, over any nodes and links. Neither recurses."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from nnport.errors import NnportError

T = TypeVar("T")


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """The starts and all that they lead to, each once, breadth first. It goes only as far as it is read."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        yield node
        for neighbour in neighbours(node):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)


def postorder(nodes: Iterable[Any], predecessors: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """Each after its predecessors, and otherwise as given. A node's `label` names a cycle."""
    done: dict[Any, None] = {}
    entered, stack = set(), list(nodes)[::-1]
    while stack:
        node = stack[-1]
        if node in done or not (waiting := [each for each in predecessors(node) if each not in done]):
            done[stack.pop()] = None
        elif node in entered:
            raise NnportError(f"the graph has a cycle through {node.label}.")
        else:
            entered.add(node)
            stack += reversed(waiting)
    return list(done)
