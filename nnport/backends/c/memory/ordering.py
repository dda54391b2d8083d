"""The order of a graph's kernels in which the least is in memory at once."""

from collections import defaultdict
from typing import NamedTuple

from nnport.backends.c.kernel import ALIAS, bytes_of, storage
from nnport.ir import OperationInfo, TensorInfo, UGraph
from nnport.ir.search import postorder

_MOST_WORK = 1 << 16  # Bounds the partial orders that are tried.
_WIDEST_BEAM = 64


def operands(op: OperationInfo) -> list[TensorInfo]:
    """The tensors in the arena that it reads, each once."""
    return [x for x in dict.fromkeys(map(storage, op.reads())) if x.constant is None]


class _Prefix(NamedTuple):
    """The start of an order. Sets of operations are bits."""

    peak: int
    live: int
    done: int
    ready: tuple[int, ...]
    order: tuple[int, "_Prefix"] | None = None  # The last, and what came before it.


def least_memory_order(graph: UGraph) -> list[OperationInfo]:
    """The better of a depth-first order and a beam search, which for a few branches tries every order."""

    def producers(op: OperationInfo) -> list[OperationInfo]:
        return [x.producer for x in operands(op) if x.producer and x.producer.graph is graph]

    *ops, _ = (op for op in postorder([graph.sink], producers) if op.kind != ALIAS)
    search = _Search(graph, ops)
    depth_first = search.start
    for index in range(len(ops)):
        depth_first = search.extended(depth_first, index)
    found = search.best()
    return ops if found is None or found.peak >= depth_first.peak else [ops[index] for index in _unwound(found)]


def _unwound(prefix: _Prefix) -> list[int]:
    order = []
    while prefix.order:
        index, prefix = prefix.order
        order.append(index)
    return order[::-1]


class _Search:
    def __init__(self, graph: UGraph, ops: list[OperationInfo]) -> None:
        position = {op: index for index, op in enumerate(ops)}
        readers: dict[TensorInfo, int] = defaultdict(int)
        for index, op in enumerate((*ops, graph.sink)):
            for x in operands(op):
                readers[x] |= 1 << index
        self._written = [sum(map(bytes_of, op.outputs)) for op in ops]
        self._read = [[(readers[x], bytes_of(x)) for x in operands(op)] for op in ops]
        sources = [{position[x.producer] for x in operands(op) if x.producer in position} for op in ops]
        self._needs = [sum(1 << index for index in each) for each in sources]
        self._followers: dict[int, list[int]] = defaultdict(list)
        for index, each in enumerate(sources):
            for source in each:
                self._followers[source].append(index)
        self.start = _Prefix(0, 0, 0, tuple([index for index, each in enumerate(sources) if not each]))

    def extended(self, prefix: _Prefix, index: int) -> _Prefix:
        done, during = prefix.done | 1 << index, prefix.live + self._written[index]
        freed = sum(size for readers, size in self._read[index] if readers & done == readers)
        enabled = (each for each in self._followers[index] if self._needs[each] & done == self._needs[each])
        ready = (*[each for each in prefix.ready if each != index], *enabled)
        return _Prefix(max(prefix.peak, during), during - freed, done, ready, (index, prefix))

    def best(self) -> _Prefix | None:
        beam, work = [self.start], 0
        width = min(_MOST_WORK // (4 * len(self._written) + 1) + 1, _WIDEST_BEAM)
        for _ in self._written:
            longer = [self.extended(prefix, index) for prefix in beam for index in prefix.ready]
            if (work := work + len(longer)) > _MOST_WORK:
                return None
            distinct: dict[int, _Prefix] = {}
            for prefix in sorted(longer, key=lambda each: each[:2]):
                distinct.setdefault(prefix.done, prefix)
            beam = list(distinct.values())[:width]
        return beam[0]
