"""A sequence that is taken apart into its steps and put together again."""

from typing import NamedTuple

from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.pieces import bare, piece, with_unit_axes
from nnport.ir.ops.families import RESHAPES
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.steps import moved, part
from nnport.ir.patterns import op
from nnport.transforms.layout.reshapes import inferred_dim, reshape_to
from nnport.transforms.registry import rules

cancel_unstacking = rules("cancel_unstacking", "The steps of a sequence are not taken apart only to be joined again")
RECURRENT = ("GRU", "LSTM", "RNN")


class _Row(NamedTuple):
    """One of the equal steps in which an axis of the source is cut."""

    source: TensorInfo
    axis: int
    place: int
    width: int = 1


def _row(tensor: TensorInfo) -> _Row | None:
    tensor = bare(tensor)
    if gather := tensor.made_by("Gather"):
        source, axis, index = gather.input(0), gather.attrs["axis"], gather.input(1).value
        return _Row(source, axis, index.item() % source.size(axis)) if index.size == 1 else None
    if (found := piece(tensor)) is None or not (width := found.stop - found.start):
        return None
    is_regular = found.start % width == 0 and found.source.size(found.axis) % width == 0
    return _Row(found.source, found.axis, found.start // width, width) if is_regular else None


def _is_final_state(tensor: TensorInfo, every: TensorInfo) -> bool:
    """Whether a tensor is the last step of a recurrent operator's whole output."""
    layer = bare(every).made_by(*RECURRENT)
    if layer is None or layer.outputs[:2] != (bare(every), bare(tensor)):
        return False
    return layer.attrs["direction"] == "forward" and not layer.attrs["layout"] and not layer.optional_input(4)


@cancel_unstacking(op.Concat())
def restacked(b: Builder, root: OperationInfo) -> TensorInfo | None:
    axis, count = root.attrs["axis"], len(root.inputs)
    if count < 2 or root.output.dims[axis] != count or (first := _row(root.input(0))) is None:
        return None
    source = first.source
    rows = [_row(root.input(index)) for index in range(count)]
    if (first.axis, first.width) == (0, 1) and source.size(0) > 1 and _is_final_state(root.input(count - 1), source):
        rows[-1] = first._replace(place=source.size(0) - 1)
    step = -1 if rows[1] == first._replace(place=first.place - 1) else 1
    if rows != [first._replace(place=first.place + step * index) for index in range(count)]:
        return None
    if any(root.input(index).dims[axis] != 1 for index in range(count)):
        return None
    if first.width > 1:
        sizes = [source.size(axis) for axis in range(first.axis, source.rank)]
        source = b.Reshape(source, [*[0] * first.axis, sizes[0] // first.width, first.width, *sizes[1:]])
    if step < 0 or count != source.size(first.axis):
        stop = first.place + step * count
        source = part(b, source, first.axis, first.place, stop if stop >= 0 else -source.size(first.axis) - 1, step)
    if source.rank == root.output.rank and (y := moved(b, source, first.axis, axis)).dims == root.output.dims:
        return y
    rest = root.output.dims[:axis] + root.output.dims[axis + 1 :]
    source = moved(b, source, first.axis, 0)
    return moved(b, with_unit_axes(b, source, source.dims, (count, *rest)), 0, axis)


@cancel_unstacking(op.Gather("every", "index", axis=0) | op.Slice("every"))
def last_step(b: Builder, root: OperationInfo, every: TensorInfo, index: TensorInfo | None = None) -> TensorInfo | None:
    """Only the last step of a recurrent operator's whole output is read, which is its final state."""
    layer = bare(every).made_by(*RECURRENT)
    if layer is None or len(layer.outputs) < 2 or not _is_final_state(layer.outputs[1], every):
        return None
    length = layer.output.dims[0]
    if length == 1 or every.dims[0] != length:
        return None
    if index is None:
        is_last = _row(root.output) == _Row(every, 0, every.size(0) - 1)
    else:
        is_last = index.rank == 0 and _is_last(index, length)
    final = layer.outputs[1]
    return with_unit_axes(b, final, final.dims, root.output.dims) if is_last else None


@cancel_unstacking(op[RESHAPES](op[RECURRENT]().named("layer")), shared=True)
def only_step(b: Builder, root: OperationInfo, layer: OperationInfo) -> TensorInfo | None:
    """The whole output of a single step is the final state, which has one axis less."""
    if len(layer.outputs) < 2 or layer.output.dims[0] != 1 or not _is_final_state(layer.outputs[1], layer.output):
        return None
    return reshape_to(b, layer.outputs[1], root.output.dims, inferred_dim(root))


def _is_last(index: TensorInfo, length: shapes.Dim) -> bool:
    if index.constant is not None:
        return index.ints[0] == -1 or index.ints[0] + 1 == length
    found = next((op.Sub("count", 1) | op.Cast(op.Sub("count", 1))).match(index, {}), None)
    return found is not None and contents(found["count"]) == (length,)
