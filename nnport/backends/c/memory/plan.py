"""Where each tensor of a lowered graph lies in the arena, and when."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from nnport.backends.c.kernel import bytes_of, storage
from nnport.backends.c.memory.ordering import operands
from nnport.backends.c.memory.placement import Buffer, place
from nnport.backends.c.memory.stages import Stage, lead_of, stages_of
from nnport.ir import OperationInfo, TensorInfo, UGraph


class Delivery(NamedTuple):
    """A graph's result that belongs in a buffer from outside: state, a loop's value, or a branch's result."""

    result: TensorInfo
    buffer: Buffer
    earlier: TensorInfo | None = None  # What the buffer holds before.


class Plan:
    def __init__(self, graph: UGraph) -> None:
        self.stages: dict[UGraph, list[Stage]] = {}
        self.copies: dict[UGraph, list[Delivery]] = {}  # Those that are not computed in their place.
        self.scratch: dict[OperationInfo, Buffer] = {}
        self.buffers: list[Buffer] = []
        self.timeline: list[Stage | None] = [None]  # None is for the start or the end of a graph.
        self._homes: dict[TensorInfo, Buffer] = {}
        self._leads: dict[tuple[Buffer, Buffer], int] = {}

        for x in graph.inputs:
            self._allocate(x, bytes_of(x))
        state = [Delivery(each.output, self[each.input], each.input) for each in graph.states]
        self._visit(graph, state, graph.plain_inputs)
        self._use([each.input for each in graph.states])
        self.arena_bytes = max(place(self.buffers, self._leads), 1)

    def __getitem__(self, x: TensorInfo) -> Buffer:
        return self._homes[storage(x)]

    def _new(self, label: str, size: int, alignment: int = 4) -> Buffer:
        now = len(self.timeline) - 1
        self.buffers.append(Buffer(label, size, now, now, alignment))
        return self.buffers[-1]

    def _allocate(self, x: TensorInfo, size: int) -> None:
        label = x.name or (x.producer.label if x.producer else "a loop's counter")
        self._homes[x] = self._new(label, size, max(x.dtype.itemsize, 4))

    def _use(self, tensors: Sequence[TensorInfo]) -> None:
        for x in (each for each in map(storage, tensors) if each.constant is None):
            self[x].last = len(self.timeline) - 1

    def _visit(self, graph: UGraph, deliveries: list[Delivery], consumable_inputs: Collection[TensorInfo] = ()) -> None:
        self.stages[graph] = stages = stages_of(graph, consumable_inputs)
        self.copies[graph] = [each for each in deliveries if not _is_computed_in_place(each, stages)]
        self._homes |= {storage(each.result): each.buffer for each in deliveries if each not in self.copies[graph]}
        for stage in stages:
            self._add(stage)
        self.timeline.append(None)
        self._use(graph.outputs)

    def _add(self, stage: Stage) -> None:
        self.timeline.append(stage)
        delivered = {y for y, _ in stage.results() if y in self._homes}
        for y, size in stage.results():
            if y not in delivered:
                self._allocate(y, size)
        self._leads |= {(self[x], self[y]): lead for (x, y), lead in stage.leads.items() if y not in delivered}
        if stage.scratch_bytes:
            self.scratch |= dict.fromkeys(stage.ops, self._new("scratch", stage.scratch_bytes))
        for op, turns in zip(stage.ops, stage.turns):
            if turns.kept_bytes:
                self.scratch[op] = self._new("partial sums", turns.kept_bytes)
        for op in stage.ops:
            self._use([*op.reads(), *op.outputs])
            if op.subgraphs:
                self._add_control_flow(op)

    def _add_control_flow(self, op: OperationInfo) -> None:
        for graph in op.subgraphs:
            if op.op_type == "Loop":
                counter, *carried = graph.inputs
                self._allocate(counter, bytes_of(counter))
                self._homes |= {x: self[y] for x, y in zip(carried, op.outputs)}
                self._visit(graph, [Delivery(y, self[x], x) for x, y in zip(carried, graph.outputs)])
            else:
                self._visit(graph, [Delivery(own, self[y]) for own, y in zip(graph.outputs, op.outputs)])
        self._use([op.input(0), *op.outputs, *[x for graph in op.subgraphs for x in graph.captures()]])


def _is_computed_in_place(delivery: Delivery, stages: Sequence[Stage]) -> bool:
    """Whether the buffer's earlier value has been read by the time that the result is written."""
    y, earlier = storage(delivery.result), delivery.earlier
    readers = [at for at, stage in enumerate(stages) if any(earlier in operands(op) for op in stage.ops)]
    writer = next(at for at, stage in enumerate(stages) if y.producer in stage.ops)
    if earlier is None or not readers or readers[-1] != writer:
        return not readers or readers[-1] < writer
    op, *others = stages[writer].ops
    lead = None if others else lead_of(op, earlier)
    return lead is not None and lead <= 0
