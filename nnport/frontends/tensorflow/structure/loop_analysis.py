"""What makes a While a counted loop: its counters, their limits, and the lists that get one element each time."""

from nnport.frontends.tensorflow.structure import editing
from nnport.ir import OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.traversal import uses_through
from nnport.ir.search import reachable

# The position of a write's list. Its index is always the second input.
_WRITES = {"TensorListSetItem": 0, "TensorArrayWriteV2": 3, "TensorArrayWriteV3": 3}


def counters(body: UGraph) -> list[int]:
    """The positions of the values that rise by one each time."""
    return [index for index, pair in enumerate(zip(body.inputs, body.outputs)) if _rises_by_one(*pair)]


def _rises_by_one(before: TensorInfo, after: TensorInfo) -> bool:
    addition = editing.made_by(editing.origin(after), "Add", "AddV2")
    terms = list(map(editing.origin, addition.reads())) if addition else []
    steps = [editing.constant_value(term) for term in terms if term is not before]
    return len(terms) == 2 and [step is not None and step.tolist() for step in steps] == [1]


def limits(cond: UGraph, counting: list[int]) -> list[tuple[int, TensorInfo]]:
    """Each counter with its limit, if the condition says no more than that they are below those; otherwise none."""
    positions = {cond.inputs[index]: index for index in counting}
    found, pending, seen = [], cond.outputs, set()
    while pending:
        test = editing.made_by(editing.origin(pending.pop()), "LogicalAnd", "Less", "Greater")
        if test is None or test in seen:
            return []
        seen.add(test)
        if test.op_type == "LogicalAnd":
            pending += test.reads()
            continue
        counter, limit = test.reads() if test.op_type == "Less" else test.reads()[::-1]
        if editing.origin(counter) not in positions or not _is_invariant(limit, cond):
            return []
        found.append((positions[editing.origin(counter)], limit))
    return found


def _is_invariant(tensor: TensorInfo, cond: UGraph) -> bool:
    reads = set(reachable([tensor], lambda x: x.producer.reads() if x.producer and x.producer.graph is cond else ()))
    steps = [each.producer for each in reads if each.producer and each.producer.graph is cond]
    return reads.isdisjoint(cond.inputs) and not any(each.subgraphs or "Random" in each.op_type for each in steps)


def recordings(body: UGraph, counting: list[int]) -> dict[int, int]:
    """The position of each list that the body only writes, once, at a counter, with that of the counter."""
    positions = {body.inputs[index]: index for index in counting}
    found = {}
    for position, (before, after) in enumerate(zip(body.inputs, body.outputs)):
        write = editing.made_by(editing.origin(after), *_WRITES)
        if write is None or write.graph is not body:
            continue
        held = _WRITES[write.op_type]
        only_writes = _readers(before) == [(write, held)] and _readers(write.output) == [(body.sink, position)]
        if only_writes and (counter := editing.origin(write.input(1))) in positions:
            found[position] = positions[counter]
    return found


def _readers(tensor: TensorInfo) -> list[tuple[OperationInfo, int]]:
    """The uses of a value, past the operations that only pass it on."""

    def passes(user: OperationInfo, index: int) -> bool:
        return user.op_type in editing.PASS_THROUGH and index == 0

    return [use for use in uses_through(tensor, passes) if not passes(*use)]
