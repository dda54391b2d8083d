"""Which neighbouring kernels take turns, a row at a time, so that only a few rows between them are ever in memory."""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from nnport.backends.c.kernel import CONV_POOL, Reach, Turns, bytes_of, kernel_of, storage
from nnport.backends.c.memory.ordering import least_memory_order, operands
from nnport.ir import OperationInfo, TensorInfo, UGraph

_MOST_TAKING_TURNS = 16
_MOST_TURNS = 1 << 12


@dataclass
class Stage:
    """One kernel, or several that take turns."""

    ops: Sequence[OperationInfo]
    turns: Sequence[Turns] = ()
    schedule: list[int] = field(default_factory=list)  # Whose turn it is, by position among `ops`.
    held_rows: dict[TensorInfo, int] = field(default_factory=dict)  # Of the tensors that are never whole.
    # For an input that is read last here and a result: by how many bytes the result must start before it.
    leads: dict[tuple[TensorInfo, TensorInfo], int] = field(default_factory=dict)

    @property
    def scratch_bytes(self) -> int:
        return max(kernel_of(op).scratch_bytes for op in self.ops)

    def results(self) -> Iterator[tuple[TensorInfo, int]]:
        """Each with its bytes in memory."""
        for op, turns in itertools.zip_longest(self.ops, self.turns):
            for y in op.outputs:
                yield y, bytes_of(y) // turns.number * self.held_rows[y] if y in self.held_rows else bytes_of(y)

    @property
    def added_bytes(self) -> int:
        """To what is in memory when it starts."""
        savings = (min(bytes_of(x), bytes_of(y) - lead) for (x, y), lead in self.leads.items())
        own = sum(size for _, size in self.results()) + sum(each.kept_bytes for each in self.turns)
        return own + self.scratch_bytes - max([0, *savings])


def lead_of(op: OperationInfo, x: TensorInfo) -> int | None:
    """A kernel's, for all its reads of a tensor."""
    reads = [(index, each) for index, each in enumerate(op.reads()) if storage(each) is x]
    leads = [kernel_of(op).lead(op, index) if may_overlap(each, op.output) else None for index, each in reads]
    return None if None in leads else max(each or 0 for each in leads)


def may_overlap(x: TensorInfo, y: TensorInfo) -> bool:
    """A compiler may reorder accesses of different types, unless one of them is a byte."""
    return x.dtype == y.dtype or 1 in (x.dtype.itemsize, y.dtype.itemsize)


def stages_of(graph: UGraph, consumable_inputs: Collection[TensorInfo]) -> list[Stage]:
    """Those with the lowest peak, in which no more kernels take turns than it needs."""
    timeline = _Timeline(graph, consumable_inputs)
    ops = timeline.ops
    floor = max([0, *[timeline.cost(at, at + 1) for at, op in enumerate(ops) if not kernel_of(op).turns(op)]])
    peaks = [floor]  # The lowest for the first so many kernels.
    for end in range(1, len(ops) + 1):
        lowest = max(peaks[-1], timeline.cost(end - 1, end))
        for start in timeline.starts(end)[1:]:
            if max(peaks[start], timeline.live[start]) < lowest:
                lowest = min(lowest, max(peaks[start], timeline.cost(start, end)))
        peaks.append(lowest)
    stages, end = [], len(ops)
    while end:
        start = next(at for at in timeline.starts(end) if peaks[at] <= peaks[-1] >= timeline.cost(at, end))
        stages.append(timeline.stage(start, end))
        end = start
    return [stage for stage in reversed(stages) if stage]


class _Timeline:
    def __init__(self, graph: UGraph, consumable_inputs: Collection[TensorInfo]) -> None:
        self.ops = least_memory_order(graph)
        own = {*consumable_inputs, *[y for op in self.ops for y in op.outputs]}
        self._last = {x: at for at, op in enumerate((*self.ops, graph.sink)) for x in operands(op) if x in own}
        self.live = [sum(bytes_of(x) for x in consumable_inputs if x in self._last)]  # Before each kernel.
        for at, op in enumerate(self.ops):
            written = sum(bytes_of(y) for y in op.outputs if y in self._last)
            self.live.append(
                self.live[-1] + written - sum(bytes_of(x) for x in operands(op) if self._last.get(x) == at)
            )
        self.stage = functools.cache(self._stage)

    def starts(self, end: int) -> range:
        return range(end - 1, max(end - _MOST_TAKING_TURNS, 0) - 1, -1)

    def cost(self, start: int, end: int) -> int:
        stage = self.stage(start, end)
        return self.live[start] + stage.added_bytes if stage else 2**63

    def _stage(self, start: int, end: int) -> Stage | None:
        ops = self.ops[start:end]
        ending = {x for op in ops for x in operands(op) if self._last.get(x, end) < end}
        if len(ops) == 1:
            pairs = ((x, ops[0].output) for x in operands(ops[0]) if x in ending)
            return Stage(ops, leads={pair: lead for pair in pairs if (lead := lead_of(ops[0], pair[0])) is not None})
        turns = [each for op in ops if (each := kernel_of(op).turns(op))]
        if len(turns) < len(ops) or not 1 < max(each.number for each in turns) <= _MOST_TURNS:
            return None
        rehearsal = _Rehearsal(Stage(ops, turns), ending)
        return rehearsal.run() if rehearsal.is_possible() else None


class _Rehearsal:
    """Gives each kernel a turn only when another needs its row, and notes what has to be in memory meanwhile."""

    def __init__(self, stage: Stage, ending: Collection[TensorInfo]) -> None:
        self._stage, self._ending = stage, ending
        self._writer = {op.output: at for at, op in enumerate(stage.ops)}
        self._reads = [list(zip(map(storage, op.reads()), turns.reaches)) for op, turns in zip(stage.ops, stage.turns)]
        self._readers: dict[TensorInfo, list[tuple[int, Reach | None]]] = {}
        for at, reads in enumerate(self._reads):
            for x, reach in reads:
                self._readers.setdefault(x, []).append((at, reach))
        self._done = [0] * len(stage.ops)
        self._consumed = [
            x
            for x, readers in self._readers.items()
            if x in ending and x not in self._writer and all(r for _, r in readers)
        ]

    def is_possible(self) -> bool:
        ops, turns = self._stage.ops, self._stage.turns
        for x, writer in self._writer.items():
            for reader, reach in self._readers.get(x, ()):
                is_conv_pool = ops[writer].op_type in ("Conv", "Depthwise") and ops[reader].op_type.endswith("Pool")
                if is_conv_pool and CONV_POOL not in ops[reader].origin:
                    return False
                if not (reach and turns[writer].gives_rows and reach.height == turns[writer].number):
                    return False
        return True

    def run(self) -> Stage:
        done, numbers = self._done, [each.number for each in self._stage.turns]
        last = [at for x, at in self._writer.items() if x not in self._readers]
        for waiting in (last, range(len(done))):
            while waiting := [at for at in waiting if done[at] < numbers[at]]:
                self._take_turn(min(waiting, key=lambda at: done[at] / numbers[at]))
        return self._stage

    def _take_turn(self, at: int) -> None:
        stage, done = self._stage, self._done
        for x, reach in self._reads[at]:
            while reach and x in self._writer and done[self._writer[x]] < reach.end(done[at]):
                self._take_turn(self._writer[x])
        y, turns = stage.ops[at].output, stage.turns[at]
        if y in self._ending:
            oldest = min(self._first_rows(y), default=(done[at], 0))[0]
            stage.held_rows[y] = max(stage.held_rows.get(y, 1), done[at] + 1 - oldest)
        elif turns.gives_rows:
            for x in (each for each in self._consumed if may_overlap(each, y)):
                consumed = min((row * bytes_of(x) // height for row, height in self._first_rows(x)), default=None)
                lead = 0 if consumed is None else (done[at] + 1) * bytes_of(y) // turns.number - consumed
                stage.leads[x, y] = max(stage.leads.get((x, y), 0), lead)
        done[at] += 1
        stage.schedule.append(at)

    def _first_rows(self, x: TensorInfo) -> Iterator[tuple[int, int]]:
        """Those that each reader still needs, of so many in all."""
        for reader, reach in self._readers[x]:
            if reach and self._done[reader] < self._stage.turns[reader].number:
                yield reach.first(self._done[reader]), reach.height
