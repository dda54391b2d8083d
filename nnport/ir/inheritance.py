"""Passing descriptions on to the operations and the graphs that are built in the place of others."""

from collections.abc import Sequence

from nnport.ir.description import UNDESCRIBED
from nnport.ir.graph import OperationInfo, UGraph


def pass_on(old: OperationInfo, created: Sequence[OperationInfo], results: Sequence[object] = ()) -> None:
    """An operation lives on in a new one of its type, or else in the new one that gives the first of the results."""
    if old.description == UNDESCRIBED and not old.subgraphs:
        return
    if old.description and any(each.description is old.description for each in created):  # It was repeated.
        return
    free = [each for each in created if not each.description]
    namesakes = [each for each in reversed(free) if each.op_type == old.op_type]
    givers = [each for each in free for result in results[:1] if any(result is y for y in each.outputs)]
    for heir in (namesakes or givers)[:1]:
        heir.description = old.description
        for key, body in heir.attrs.items():
            if isinstance(body, UGraph) and isinstance(old_body := old.attrs.get(key), UGraph):
                described_like(old_body, body)


def described_like(old: UGraph, new: UGraph) -> UGraph:
    """The new graph, with what is said of the old one and of its inputs and outputs, which are in the same order."""
    new.description = old.description
    for before, after in (*zip(old.inputs, new.inputs), *zip(old.outputs, new.outputs)):
        if before.description or before.name == after.name:
            after.name, after.description = before.name, before.description
    return new
