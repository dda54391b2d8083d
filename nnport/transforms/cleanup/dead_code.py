"""Operations, and results of If and Loop, on which no output depends."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from nnport.ir import OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.traversal import source_of
from nnport.ir.search import reachable
from nnport.transforms.registry import sweep

T = TypeVar("T")


@sweep()
def remove_dead_code(graph: UGraph) -> int:
    """Remove operations, branch results and loop variables that no output depends on"""
    removed = graph.prune()
    trimmed = 0
    for operation in graph.find("If", "Loop"):
        if operation.kind in _TRIMMERS and not operation.is_erased:
            trimmed += _TRIMMERS[operation.kind](operation)
    return removed + trimmed + (graph.prune() if trimmed else 0)


def _trim_if(branching: OperationInfo) -> int:
    unused = {index for index, result in enumerate(branching.outputs) if not result.uses}
    branching.outputs = _without(branching.outputs, unused)
    for branch in branching.subgraphs:
        branch.sink.set_inputs(_without(branch.outputs, unused))
    return len(unused)


def _trim_loop(loop: OperationInfo) -> int:
    """Result i of a loop is output i + 1 of its body and, if it is carried, input i + 2 of both."""
    body: UGraph = loop.attrs["body"]
    carried = {tensor: index for index, tensor in enumerate(body.inputs[2:])}
    invariant = _capture_invariants(loop, body)
    unused = {index for index, result in enumerate(loop.outputs) if not result.uses}
    if not unused:
        return invariant
    results = body.outputs

    def sources(tensor: TensorInfo) -> list[TensorInfo]:
        if tensor in carried:
            return [results[carried[tensor] + 1]]
        return tensor.producer.reads() if tensor.producer and tensor.producer.graph is body else []

    unused -= {carried.get(each) for each in reachable(_without(results, {index + 1 for index in unused}), sources)}
    unused_inputs = {index + 2 for index in unused}
    loop.outputs = _without(loop.outputs, unused)
    loop.set_inputs(_without(loop.inputs, unused_inputs))
    body.inputs = list(_without(body.inputs, unused_inputs))
    body.sink.set_inputs(_without(results, {index + 1 for index in unused}))
    body.prune()
    return invariant + len(unused)


def _capture_invariants(loop: OperationInfo, body: UGraph) -> int:
    """Let everything read a value that the loop only hands on from where it came."""
    count = 0
    for index, (before, after) in enumerate(zip(body.inputs[2:], body.outputs[1:])):
        initial, result = loop.input(index + 2), loop.outputs[index]
        if source_of(after, ["Identity"]) is before and initial.container == before.container == result.container:
            body.redirect(before, initial)
            loop.graph.redirect(result, initial)
            count += 1
    return count


def _without(items: Sequence[T], positions: Iterable[int]) -> tuple[T, ...]:
    return tuple([item for index, item in enumerate(items) if index not in positions])


_TRIMMERS = {"If": _trim_if, "Loop": _trim_loop}
