"""Removing transposes over a whole graph, by changing the layout in which the operations between them work."""

from graphlib import TopologicalSorter

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, shapes
from nnport.ir.analysis.quantization import stored_weights
from nnport.ir.ops.weights import reshape_weights, transpose_weights
from nnport.ir.rewriting import replace
from nnport.transforms.layout.min_cut import source_side
from nnport.transforms.layout.movers import MOVERS, Move, operand_count
from nnport.transforms.layout.permutations import Permutation, is_sorted, moves_only_ones, permuted
from nnport.transforms.layout.regions import Region, broadcasts_as_it_is, is_weights, perm_of
from nnport.transforms.registry import sweep


@sweep()
def remove_transposes(graph: UGraph) -> int:
    """Remove transposes over the whole graph by changing the layout of the operations between them

    Try the regions on both sides of each transpose, each once, and count those that changed.
    """
    changed = 0
    tried: set[tuple[TensorInfo, Permutation]] = set()
    for transpose in graph.find("Transpose"):
        for after in (True, False):
            perm = None if transpose.is_erased else perm_of(transpose, transpose.graph)
            if perm is None or is_sorted(perm):
                continue
            seed = (transpose.output, shapes.inverse(perm)) if after else (transpose.input(0), perm)
            if seed not in tried and seed[0].shape is not None and not is_weights(seed[0]):
                region = Region(transpose.graph, *seed)
                tried.update(region.perms.items())
                changed += _improve(region)
    return changed


def _improve(region: Region) -> bool:
    staying = source_side(list(region.hyperedges())) if region.moves else None
    if staying is None:
        return False
    moves = {operation: move for operation, move in region.moves.items() if operation not in staying}
    sources = {
        operation: [each.producer for each in operation.reads() if each.producer in moves] for operation in moves
    }
    order = [operation for operation in TopologicalSorter(sources).static_order() if operation]
    moved: dict[TensorInfo, TensorInfo] = {}
    for operation in order:
        moved.update(zip(operation.outputs, _rebuild(moves[operation], moved, moves)))
    for operation in reversed(order):
        _retire(moves[operation], moved)
    return bool(moves)


def _rebuild(move: Move, moved: dict[TensorInfo, TensorInfo], moves: dict[OperationInfo, Move]) -> list[TensorInfo]:
    operation = move.operation
    b = Builder(operation.graph, operation.origin)
    inputs = list(operation.inputs)
    for index, operand in enumerate(inputs[: operand_count(operation)]):
        if operand is not None:
            ready = operand.producer in moves and moves[operand.producer].result_perm == move.operand_perm
            inputs[index] = moved[operand] if ready else _transposed_operand(b, operand, move.operand_perm)
    results = MOVERS[operation.kind].rebuild(b, move, inputs)
    for old, new in zip(operation.outputs, results):
        if new.constant is None and old.shape is not None:
            new.shape = permuted(old.shape, move.result_perm)
    return results


def _retire(move: Move, moved: dict[TensorInfo, TensorInfo]) -> None:
    """Serve whatever still reads a moved operation's old results from the new ones."""
    operation, back = move.operation, shapes.inverse(move.result_perm)
    b = Builder(operation.graph, operation.origin)
    for old in operation.outputs:
        for user in old.consumers:
            if perm := perm_of(user, operation.graph):
                replace(user, _transposed(b, moved[old], permuted(back, perm)))
    replace(operation, [_transposed(b, moved[old], back) if old.uses else None for old in operation.outputs])


def _transposed_operand(b: Builder, x: TensorInfo, perm: Permutation) -> TensorInfo:
    if x.rank < len(perm) and broadcasts_as_it_is(x.dims, perm):
        return x
    if x.constant is not None and moves_only_ones(sizes := (1,) * (len(perm) - x.rank) + x.sizes, perm):
        return b.constant(x.constant.reshaped(permuted(sizes, perm)))
    if x.rank < len(perm):
        dequantize = stored_weights(x)
        weights = dequantize and reshape_weights(b, dequantize, (1,) * (len(perm) - x.rank) + x.sizes)
        x = weights or b.Unsqueeze(x, list(range(len(perm) - x.rank)))
    dequantize = stored_weights(x)
    return transpose_weights(b, dequantize, perm) if dequantize else _transposed(b, x, perm)


def _transposed(b: Builder, x: TensorInfo, perm: Permutation) -> TensorInfo:
    """`x` in another layout, by at most one transpose, which may exist already."""
    if x.producer and (earlier := perm_of(x.producer, b.graph)):
        x, perm = x.producer.input(0), permuted(earlier, perm)
    if is_sorted(perm):
        return x
    users = reversed(x.uses) if x.constant is None else ()
    existing = (user.output for user, _ in users if perm_of(user, b.graph) == perm)
    return next(existing, None) or b.Transpose(x, perm=perm)
