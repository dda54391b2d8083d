"""A region: the connected operations that could all work in another layout, and what it costs if only some do."""

import functools
import math
from collections.abc import Hashable, Iterator

from nnport.ir import OperationInfo, Shape, TensorInfo, UGraph, shapes
from nnport.ir.analysis.quantization import stored_weights
from nnport.ir.ops import families, windows
from nnport.transforms.layout.min_cut import SINK, SOURCE, Hyperedge
from nnport.transforms.layout.movers import Move, operand_count, plan
from nnport.transforms.layout.permutations import Permutation, is_reshape, is_sorted, permuted

# Costs, from what matters most to what only breaks ties.
_TRANSPOSE = 10_000
_RESHAPE = 1_000
_PER_DOUBLING = 8  # Of the transposed bytes. This also puts a transpose on the integer side of a quantization.
_OFF_THE_LAST_AXIS = 4
_BESIDE_A_LAYER = 2  # There a transpose keeps a bias, a padding or an activation from being folded or fused.

_LAYERS = frozenset({*windows.WEIGHTS_AT, "BatchNormalization", "InstanceNormalization", "MatMul"})
_FASTEST_ON_THE_LAST_AXIS = frozenset({"Hardmax", "LogSoftmax", "LpNormalization", "Softmax", "TopK"})
_READ_ONLY_THE_SHAPE = frozenset({"Shape", "Size"})


def perm_of(operation: OperationInfo | None, graph: UGraph) -> Permutation | None:
    """The permutation, if this is a transpose in the graph."""
    if operation is None or operation.kind != "Transpose" or operation.graph is not graph:
        return None
    return operation.attrs.get("perm") if operation.input(0).shape is not None else None


def is_weights(tensor: TensorInfo) -> bool:
    """Whether a tensor can be transposed at conversion time."""
    return tensor.constant is not None or stored_weights(tensor) is not None


def padded(shape: Shape, rank: int) -> Shape:
    """A shape as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape


@functools.lru_cache(maxsize=1024)
def broadcasts_as_it_is(shape: Shape, perm: Permutation) -> bool:
    """Whether an operand of a lower rank needs no change when the others are transposed."""
    return all(dim == 1 or perm[axis] == axis for axis, dim in enumerate(padded(shape, len(perm))))


class Region:
    """Grows from one tensor's new layout in all directions, up to transposes and operators that cannot move."""

    def __init__(self, graph: UGraph, seed: TensorInfo, perm: Permutation) -> None:
        self.graph = graph
        self.perms = {seed: perm}
        self.moves: dict[OperationInfo, Move] = {}
        self._by_origin = {self._origin(seed): seed}
        pending = [seed]
        for tensor in pending:
            for operation in (tensor.producer, *[user for user, _ in tensor.uses]):
                if operation is not None and operation.graph is graph and operation not in self.moves:
                    move = plan(operation, tensor, self.perms[tensor])
                    pending += self._admit(move, tensor) if move else ()

    def _origin(self, tensor: TensorInfo) -> TensorInfo:
        return tensor.producer.input(0) if tensor.producer and perm_of(tensor.producer, self.graph) else tensor

    def _admit(self, move: Move, reached_by: TensorInfo) -> list[TensorInfo]:
        """Add a move if it agrees with those so far, and return the tensors that are new.

        Costs add up only while no two of the region's tensors are transposes of each other.
        """
        operation = move.operation
        wanted = {}
        for each in operation.inputs[: operand_count(operation)] if not is_sorted(move.operand_perm) else ():
            if each is not None and not is_weights(each) and each.rank == len(move.operand_perm):
                wanted[each] = move.operand_perm
        if not is_sorted(move.result_perm):
            wanted |= dict.fromkeys(operation.outputs, move.result_perm)
        origins = {self._origin(tensor): tensor for tensor in wanted}
        if reached_by not in wanted or len(origins) < len(wanted):
            return []
        for origin, tensor in origins.items():
            perm = wanted[tensor]
            if self._by_origin.get(origin, tensor) is not tensor or self.perms.get(tensor, perm) != perm:
                return []
        new = [tensor for tensor in wanted if tensor not in self.perms]
        self.moves[operation] = move
        self.perms.update(wanted)
        self._by_origin.update(origins)
        return new

    def hyperedges(self) -> Iterator[Hyperedge]:
        for tensor, perm in self.perms.items():
            yield self._edge(tensor, perm)
        for move in self.moves.values():
            if cost := _cost_of_moving(move):
                yield Hyperedge({move.operation, SOURCE}, cost)

    def _edge(self, tensor: TensorInfo, perm: Permutation) -> Hyperedge:
        """All that give or take a tensor: unless they agree on its layout, it needs a transpose."""
        members: set[Hashable] = set()
        neighbours = [self._origin(tensor).producer]
        producer = tensor.producer
        if producer and (made := perm_of(producer, self.graph)):
            members |= _preference(tensor.dims, shapes.inverse(made), perm)
        else:
            members.add(producer if producer in self.moves and self.moves[producer].result_perm == perm else SOURCE)
        for user, index in tensor.uses:
            if taken := perm_of(user, self.graph):
                members |= _preference(tensor.dims, taken, perm)
                neighbours += user.output.consumers
            elif user.kind not in _READ_ONLY_THE_SHAPE:
                follows = user in self.moves and self.moves[user].operand_perm == perm and index < operand_count(user)
                members.add(user if follows else SOURCE)
                neighbours.append(user)
        cost = _cost(tensor.dims, perm)
        if cost == _TRANSPOSE:
            size = math.prod([dim for dim in tensor.dims if isinstance(dim, int)]) * tensor.dtype.itemsize
            cost += _PER_DOUBLING * size.bit_length()
        is_beside_a_layer = not _LAYERS.isdisjoint([each.kind for each in neighbours if each])
        return Hyperedge(members, cost + _BESIDE_A_LAYER * is_beside_a_layer)


@functools.lru_cache(maxsize=1024)
def _cost(shape: Shape, perm: Permutation) -> int:
    return 0 if is_sorted(perm) else _RESHAPE if is_reshape(shape, perm) else _TRANSPOSE


@functools.lru_cache(maxsize=1024)
def _preference(shape: Shape, other: Permutation, perm: Permutation) -> frozenset[Hashable]:
    """The side from which it is cheaper to get to another layout, in which a tensor also exists."""
    if other == perm:
        return frozenset({SINK})
    old, new = _cost(shape, other), _cost(permuted(shape, perm), permuted(shapes.inverse(perm), other))
    return frozenset(() if old == new else {SOURCE} if old < new else {SINK})


def _cost_of_moving(move: Move) -> int:
    operation, perm = move.operation, move.operand_perm
    if operation.kind in _FASTEST_ON_THE_LAST_AXIS:
        return _OFF_THE_LAST_AXIS * (operation.attrs["axis"] == len(perm) - 1 != perm[-1])
    cost = 0
    for operand in operation.reads() if operation.kind in families.ELEMENTWISE else ():
        if operand.rank < len(perm) and not is_weights(operand) and not broadcasts_as_it_is(operand.dims, perm):
            cost += _RESHAPE + _cost(padded(operand.dims, len(perm)), perm)
    return cost
