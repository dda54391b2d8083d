"""Cells that pass their states on to each other, as one operator."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np

from nnport.errors import NotKnown
from nnport.ir import Builder, TensorInfo, UGraph, shapes
from nnport.ir.analysis.values import filling
from nnport.ir.rewriting import replace
from nnport.transforms.patterns.recurrent.cells import GATES, Cell, cell_at
from nnport.transforms.patterns.recurrent.gates import Weights
from nnport.transforms.registry import sweep


def _inputs(cell: Cell) -> list[TensorInfo]:
    return [source for source in cell.products if source is not cell.before[0]]


def _graph(cell: Cell) -> UGraph:
    assert cell.after[0].producer is not None
    return cell.after[0].producer.graph


def _choose_state(cell: Cell, earlier: Cell | None, later: Cell | None) -> None:
    """Tell an LSTM's hidden state from its inputs. Any source of its size is right, but only one lets cells join."""
    fitting = [each for each in cell.products if each.dims[1] == cell.attrs["hidden_size"]]
    if earlier and earlier.after[0] in fitting:
        fitting = [earlier.after[0]]
    elif later and (recurrent := later.products.get(cell.after[0])):
        fitting = [each for each in fitting if cell.products[each] == recurrent]
    carried = [each for each in _graph(cell).inputs if each in fitting and _graph(cell).parent]
    like_c = [each for each in fitting if _maker(each) == _maker(cell.before[1])]
    if fitting and len(cell.products) > 1:
        cell.before[0] = carried[0] if carried else (like_c or fitting)[-1]


def _maker(tensor: TensorInfo | None) -> str | None:
    return tensor.producer.kind if tensor and tensor.producer else None


def _continues(cell: Cell, earlier: Cell) -> bool:
    """Whether a cell is the same function as the one whose states it takes, and nothing else needs that one's c."""
    if cell.before != earlier.after or cell.attrs != earlier.attrs or _graph(cell) is not _graph(earlier):
        return False
    if cell.op_type == "LSTM" and len(earlier.after[1].uses) > (2 if cell.peepholes is None else 5):
        return False
    # In a first step, the product with a state of zeros may have been folded away.
    recurrent = [each.products[each.before[0]] for each in (cell, earlier) if each.before[0]]
    return (
        recurrent[0] == recurrent[-1]
        and [cell.products[x] for x in _inputs(cell)] == [earlier.products[x] for x in _inputs(earlier)]
        and np.allclose(cell.bias, earlier.bias, rtol=1e-6, atol=0)
        and np.array_equal(cell.peepholes, earlier.peepholes)  # type: ignore[arg-type]
    )


def _chains(cells: list[Cell]) -> Iterator[list[Cell]]:
    by_result = {cell.after[-1]: cell for cell in cells}
    by_state = {cell.before[-1]: cell for cell in cells}
    for cell in cells:
        if cell.op_type == "LSTM" and (c := cell.before[1]):
            _choose_state(cell, by_result.get(c), by_state.get(cell.after[1]))
    following = {
        cell.after[0]: later for cell in cells if (later := by_state.get(cell.after[-1])) and _continues(later, cell)
    }
    continued = {cell.after[0] for cell in following.values()}
    for cell in cells:
        if cell.after[0] not in continued:
            chain = [cell]
            while later := following.get(chain[-1].after[0]):
                chain.append(later)
            yield chain


class _Fuser:
    def __init__(self) -> None:
        self.replaced: dict[TensorInfo, TensorInfo] = {}  # The cells still refer to the tensors as they were.
        self.count = 0

    def current(self, tensor: TensorInfo) -> TensorInfo:
        return self.replaced.get(tensor, tensor)

    def independent_steps(self, chain: list[Cell]) -> int:
        """How many cells come before the first whose input is computed from an earlier one's result."""
        results: set[TensorInfo] = set()
        seen: set[TensorInfo] = set()
        for count, (earlier, cell) in enumerate(itertools.pairwise(chain), 1):
            results.update(earlier.after)
            pending = [self.current(x) for x in _inputs(cell)]
            for tensor in pending:
                if tensor in results:
                    return count
                if tensor not in seen and tensor.producer:
                    seen.add(tensor)
                    pending += tensor.producer.reads()
        return len(chain)

    def fuse(self, chain: list[Cell]) -> None:
        last = chain[-1]
        root, h = last.after[0].producer, last.before[0]
        if root is None or root.is_erased or h is None or not _inputs(last):
            return
        b, dtype = Builder(root.graph, root.origin), root.output.dtype
        weights = Weights.side_by_side(b, [last.products[x] for x in _inputs(last)])
        inputs = [[self.current(x) for x in _inputs(cell)] for cell in chain]
        states = [self.current(t) if t and filling(t) != 0 else None for t in chain[0].before]
        spread = _to_one_batch(b, [*itertools.chain(*inputs), *filter(None, states)])
        steps = [b.Unsqueeze(_joined(b, [spread[x] for x in each], 1), [0]) for each in inputs]
        initial = [state and b.Unsqueeze(spread[state], [0]) for state in states]
        bias = last.bias[None].astype(dtype) if last.bias.any() else None
        peepholes = [] if last.peepholes is None else [last.peepholes[None].astype(dtype)]
        operands = [_joined(b, steps, 0), weights.operand(b), last.products[h].operand(b), bias, None]
        every, *final = b.apply(last.op_type, [*operands, *initial, *peepholes], last.attrs, 1 + len(last.after))
        for each in (every, *final):  # The states may fix a batch size that the input leaves open.
            each.shape = (*each.dims[:-2], *last.after[0].dims)
        for old, new in zip(last.after, final):
            self.replace(old, b.Squeeze(new, [0]))
        every = b.Squeeze(every, [1])
        for step in reversed(range(len(chain) - 1)):
            if chain[step].after[0].uses:
                self.replace(chain[step].after[0], b.Gather(every, step))
        for operation in reversed(b.created):
            b.graph.erase(operation)
        self.count += 1

    def replace(self, old: TensorInfo, new: TensorInfo) -> None:
        assert old.producer is not None
        self.replaced[old] = new
        replace(old.producer, new)


def _to_one_batch(b: Builder, tensors: list[TensorInfo]) -> dict[TensorInfo, TensorInfo]:
    """Sums broadcast an open batch that turns out to be 1, and the fused operator does not."""
    kinds = {shapes.nominal(x.dims[0]): x for x in tensors}
    is_in_a_loop = b.graph.parent is not None and b.graph.parent.kind != "If"  # That is to be fused too.
    if len(kinds) == 1 or is_in_a_loop:
        return {x: x for x in tensors}
    batch = b.vector(b.Max(*[b.dim(x, 0) for x in kinds.values()]), 1)
    return {x: b.Expand(x, batch) for x in tensors}


def _joined(b: Builder, parts: list[TensorInfo], axis: int) -> TensorInfo:
    return b.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0]


@sweep()
def fuse_recurrent_cells(graph: UGraph) -> int:
    """An LSTM or GRU cell that is spelled in products and gates, or an unrolled chain of them, becomes one operator"""
    if not graph.find(*GATES):
        return 0
    cells = [cell for each in graph.find("Add", "Mul") if not each.domain and (cell := cell_at(each))]
    fuser = _Fuser()
    for chain in list(_chains(cells)):
        while chain:
            count = fuser.independent_steps(chain)
            with contextlib.suppress(NotKnown):
                fuser.fuse(chain[:count])
            chain = chain[count:]
    return fuser.count
