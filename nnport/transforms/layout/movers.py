"""The table of operators that can work on transposed tensors, and of what each must change to do so."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from nnport.errors import NotKnown
from nnport.ir import Builder, OperationInfo, Shape, TensorInfo
from nnport.ir.analysis.quantization import is_per_tensor
from nnport.ir.analysis.statistics import reduced_axes
from nnport.ir.ops import families
from nnport.transforms.layout.permutations import Labels, Permutation, permuted, reshape_labels
from nnport.transforms.layout.reshapes import inferred_dim, reshape_to, spell_reshape

Inputs: TypeAlias = list[TensorInfo | None]


class Move(NamedTuple):
    """An operation, to be done on transposed operands so that it gives transposed results."""

    operation: OperationInfo
    operand_perm: Permutation
    result_perm: Permutation

    def axes(self, axes: Sequence[int]) -> list[int]:
        """Where these axes of an operand go."""
        return [self.operand_perm.index(axis % len(self.operand_perm)) for axis in axes]

    def reorder(self, b: Builder, vector: TensorInfo | None, rounds: int = 1) -> TensorInfo | None:
        """A vector that goes over all axes so many times, in their new order."""
        if vector is None or vector.shape == (0,):
            return vector
        rank = len(self.operand_perm)
        return b.Gather(vector, [each * rank + axis for each in range(rounds) for axis in self.operand_perm])


def _same_axes(operation: OperationInfo) -> tuple[Labels, Labels]:
    labels = tuple(range(operation.output.rank))
    return labels, labels


class Mover(NamedTuple):
    """Any of the functions may raise NotKnown; but where `allows` did not, `rebuild` must not."""

    rebuild: Callable[[Builder, Move, Inputs], list[TensorInfo]]
    labels: Callable[[OperationInfo], tuple[Labels, Labels] | None] = _same_axes  # The operands' and the results'.
    allows: Callable[[Move], bool] = lambda move: True
    variadic: bool = False  # Whether every input is an operand, or only the first.


def _as_it_is(b: Builder, move: Move, inputs: Inputs) -> list[TensorInfo]:
    return b.repeat(move.operation, inputs)


def _with_axis(b: Builder, move: Move, inputs: Inputs) -> list[TensorInfo]:
    return b.repeat(move.operation, inputs, axis=move.axes([move.operation.attrs["axis"]])[0])


def _quantization(b: Builder, move: Move, inputs: Inputs) -> list[TensorInfo]:
    return (_as_it_is if is_per_tensor(move.operation) else _with_axis)(b, move, inputs)


def _axes_of(operation: OperationInfo, position: int) -> list[int]:
    """The axes that an input lists, or those that are meant where it is left out."""
    if operation.kind in families.REDUCTIONS:
        return reduced_axes(operation)
    if (axes := operation.optional_input(position)) is not None:
        return [axis % operation.input(0).rank for axis in axes.ints]
    return list(range(operation.input(1).size(0) if operation.kind == "Slice" else operation.input(0).rank))


def _listing_axes_at(position: int) -> Mover:
    def rebuild(b: Builder, move: Move, inputs: Inputs) -> list[TensorInfo]:
        given = move.operation.optional_input(position)
        like = move.operation.input(1) if move.operation.kind == "Slice" else given
        axes = b.constant(move.axes(_axes_of(move.operation, position)), like and like.dtype)
        axes = b.Squeeze(axes) if given is not None and given.shape == () else axes
        return b.repeat(move.operation, [*[*inputs, None][:position], axes, *inputs[position + 1 :]])

    return Mover(rebuild, allows=lambda move: bool(_axes_of(move.operation, position)))


def _labels_of_reduction(operation: OperationInfo) -> tuple[Labels, Labels] | None:
    labels = tuple(range(operation.input(0).rank))
    if operation.output.rank == len(labels):
        return labels, labels
    dropped = [operation.attrs["axis"]] if "axis" in operation.attrs else _axes_of(operation, 1)
    kept = tuple([axis for axis in labels if axis not in dropped])
    return (labels, kept) if len(kept) == operation.output.rank else None


def _pad(b: Builder, move: Move, inputs: Inputs) -> list[TensorInfo]:
    if move.operation.optional_input(3) is not None:
        return _listing_axes_at(3).rebuild(b, move, inputs)
    return b.repeat(move.operation, [inputs[0], move.reorder(b, inputs[1], rounds=2), *inputs[2:]])


def _with_size_per_axis(b: Builder, move: Move, inputs: Inputs) -> list[TensorInfo]:
    return b.repeat(move.operation, [inputs[0], move.reorder(b, inputs[1])])


def _has_size_per_axis(move: Move) -> bool:
    return move.operation.input(1).shape == (move.operation.input(0).rank,)


def _resize(b: Builder, move: Move, inputs: Inputs) -> list[TensorInfo]:
    if "axes" in move.operation.attrs:
        return b.repeat(move.operation, inputs, axes=move.axes(move.operation.attrs["axes"]))
    x, region, *targets = inputs
    return b.repeat(move.operation, [x, move.reorder(b, region, 2), *[move.reorder(b, each) for each in targets]])


def _becomes_channels_first(move: Move) -> bool:
    """Runtimes resize only the axes after the first two in every mode."""
    resize = move.operation
    if resize.attrs["coordinate_transformation_mode"] == "tf_crop_and_resize":
        return False
    x, scales = resize.input(0), resize.optional_input(2)
    if "axes" in resize.attrs:
        return min(move.axes(resize.attrs["axes"])) >= 2
    if scales is not None and scales.shape != (0,):
        return all(scales.value[axis] == 1 for axis in move.operand_perm[:2])
    return all(x.dims[axis] == resize.output.dims[axis] for axis in move.operand_perm[:2])


def _reshape(b: Builder, move: Move, inputs: Inputs) -> list[TensorInfo]:
    x, (before, after) = inputs[0], _moved_shapes(move)
    assert x is not None
    return [reshape_to(b, x, after, inferred_dim(move.operation), before)]


def _moved_shapes(move: Move) -> tuple[Shape, Shape]:
    reshape = move.operation
    return permuted(reshape.input(0).dims, move.operand_perm), permuted(reshape.output.dims, move.result_perm)


def _can_be_spelled(move: Move) -> bool:
    return spell_reshape(*_moved_shapes(move), inferred_dim(move.operation)) is not None


def _keeps_the_last_axis(move: Move) -> bool:
    """What works on each row alone does not mind the order of the rows."""
    operation, last = move.operation, len(move.operand_perm) - 1
    if operation.kind == "MatMul":
        by_rows = operation.input(1).rank == 2
    else:
        by_rows = operation.attrs["axis"] == last and all(each.rank <= 1 for each in operation.reads()[1:])
    return by_rows and move.operand_perm[last] == last


_BY_ROWS = Mover(_as_it_is, allows=_keeps_the_last_axis)
_ALONG_AXIS = Mover(_with_axis)
_TO_INDICES = Mover(_with_axis, _labels_of_reduction)
_QUANTIZATION = Mover(_quantization, allows=lambda move: not move.operation.attrs.get("block_size"))
_RESHAPE = Mover(_reshape, lambda each: reshape_labels(each.input(0).dims, each.output.dims), _can_be_spelled)

MOVERS: dict[str, Mover] = {
    **dict.fromkeys(families.ELEMENTWISE - {"Identity"}, Mover(_as_it_is, variadic=True)),
    **dict.fromkeys(families.REDUCTIONS, _listing_axes_at(1)._replace(labels=_labels_of_reduction)),
    **dict.fromkeys(families.RESHAPES, _RESHAPE),
    **dict.fromkeys(["Hardmax", "LogSoftmax", "LpNormalization", "Softmax", "Split", "TopK"], _ALONG_AXIS),
    **dict.fromkeys(["LayerNormalization", "MatMul", "RMSNormalization"], _BY_ROWS),
    "ArgMax": _TO_INDICES,
    "ArgMin": _TO_INDICES,
    "Concat": Mover(_with_axis, variadic=True),
    "CumSum": _listing_axes_at(1),
    "DequantizeLinear": _QUANTIZATION,
    "Expand": Mover(_with_size_per_axis, allows=_has_size_per_axis),
    "Gather": _TO_INDICES._replace(allows=lambda move: move.operation.input(1).rank <= 1),
    "Pad": _listing_axes_at(3)._replace(rebuild=_pad),
    "QuantizeLinear": _QUANTIZATION,
    "Resize": Mover(_resize, allows=_becomes_channels_first),
    "Slice": _listing_axes_at(3),
    "Tile": Mover(_with_size_per_axis, allows=_has_size_per_axis),
}


def operand_count(operation: OperationInfo) -> int:
    """How many of an operation's first inputs are transposed when it moves."""
    return len(operation.inputs) if MOVERS[operation.kind].variadic else 1


def plan(operation: OperationInfo, tensor: TensorInfo, perm: Permutation) -> Move | None:
    """The move in which one of an operation's operands or results is transposed by `perm`, if there is one."""
    mover = MOVERS.get(operation.kind)
    try:
        if mover is None or (labels := mover.labels(operation)) is None:
            return None
        side = int(tensor.producer is operation)
        if len(labels[side]) != len(perm):
            return None
        if labels[0] is labels[1]:
            move = Move(operation, perm, perm)
        else:
            order = _order_of_labels({*labels[0], *labels[1]}, permuted(labels[side], perm))
            move = Move(operation, *[_sorted_by(each, order) for each in labels])
        ranked = None not in [each.shape for each in operation.reads()[: operand_count(operation)]]
        return move if ranked and move[1 + side] == perm and mover.allows(move) else None
    except NotKnown:
        return None


def _order_of_labels(labels: set[int], ordered: Labels) -> list[int]:
    """All labels: those that are ordered in that order, and the others in their old places."""
    moving = iter(dict.fromkeys(ordered))
    return [next(moving) if label in ordered else label for label in sorted(labels)]


def _sorted_by(labels: Labels, order: list[int]) -> Permutation:
    return tuple(sorted(range(len(labels)), key=lambda axis: order.index(labels[axis])))
