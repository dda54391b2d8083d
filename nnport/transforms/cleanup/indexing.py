"""Slices, gathers and concatenations that one operation can do."""

from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.analysis.operands import same_shape, sole_producer
from nnport.ir.analysis.pieces import Piece, piece, slices, spans
from nnport.ir.ops import families
from nnport.ir.ops.steps import END, START
from nnport.ir.patterns import op
from nnport.transforms.layout.reshapes import any_reshape
from nnport.transforms.registry import rules

merge_indexing = rules(
    "merge_indexing",
    "Merge or cancel neighbouring Slices, Splits and Concats, and the reshapes and casts around a Gather",
)
_MOST_PARTS = 64  # Or a long chain of Concats would be rebuilt at every link, and a wide one read for every reader.


@merge_indexing(op.Slice(op.Slice("x").named("inner")), shared=True)
def slice_of_slice(b: Builder, x: TensorInfo, inner: OperationInfo, root: OperationInfo) -> TensorInfo | None:
    taken = slices(inner)
    for axis, later in slices(root).items():
        if axis not in taken:
            taken[axis] = later
        elif indices := range(x.size(axis))[taken[axis]][later]:
            taken[axis] = slice(indices.start, indices.stop if indices.stop >= 0 else START, indices.step)
        else:
            return None
    bounds = [(each.start, END if each.stop is None else each.stop, axis, each.step) for axis, each in taken.items()]
    return b.Slice(x, *zip(*bounds)) if bounds else x


def _parts(concat: OperationInfo) -> dict[tuple[int, int], TensorInfo]:
    """A Concat's inputs by where they start and stop."""
    parts = concat.reads() if len(concat.inputs) <= _MOST_PARTS else []
    return dict(zip(spans(parts, concat.attrs["axis"]), parts))


@merge_indexing(op[{"Slice", "Split"}](op.Concat().named("joined")), shared=True)
def part_of_concat(b: Builder, joined: OperationInfo, root: OperationInfo) -> list[TensorInfo | None] | None:
    axis, parts = joined.attrs["axis"], _parts(joined)
    if root.kind == "Split":
        return [parts.get(span) for span in spans(root.outputs, axis)] if root.attrs["axis"] == axis else None
    found = piece(root.output)
    return [parts.get((found.start, found.stop))] if found and found.axis == axis else None


@merge_indexing(op.Gather(op.Concat().named("stack"), op.constant("index")), shared=True)
def element_of_stack(b: Builder, stack: OperationInfo, index: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    axis = stack.attrs["axis"]
    if index.shape != () or root.attrs["axis"] != axis:
        return None
    place = index.ints[0] + (stack.output.size(axis) if index.ints[0] < 0 else 0)
    part = _parts(stack).get((place, place + 1))
    return b.Squeeze(part, [axis]) if part and part.made_by(*families.RESHAPES) else None


@merge_indexing(op.Concat())
def concat_of_pieces(b: Builder, root: OperationInfo) -> TensorInfo | None:
    if (first := piece(root.input(0))) is None or not same_shape(first.source, root.output):
        return None
    axis = root.attrs["axis"]
    places = zip(root.reads(), spans(root.reads(), axis))
    return first.source if all(piece(part) == Piece(first.source, axis, *span) for part, span in places) else None


@merge_indexing(op.Concat())
def concat_of_concat(b: Builder, root: OperationInfo) -> list[TensorInfo] | None:
    parts: list[TensorInfo] = []
    for part in root.reads():
        inner = sole_producer(part, "Concat")
        parts += inner.reads() if inner and inner.attrs == root.attrs else [part]
    return b.repeat(root, parts) if len(root.inputs) < len(parts) <= _MOST_PARTS else None


@merge_indexing(any_reshape(op.Gather("x", op.constant("index")).named("gather")))
def reshape_of_gather(
    b: Builder, x: TensorInfo, index: TensorInfo, gather: OperationInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    """One index keeps its axis as a vector, and drops it as a scalar."""
    if index.shape not in ((), (1,)):
        return None
    results = b.repeat(gather, [x, index.value.reshape(() if index.rank else (1,))])
    return results if shapes.same(results[0].shape, root.output.shape) else None


@merge_indexing(op.Gather("x", op.Cast("indices")), shared=True)
def cast_of_indices(b: Builder, x: TensorInfo, indices: TensorInfo, root: OperationInfo) -> list[TensorInfo] | None:
    """Gather takes int32 and int64 alike."""
    loop = root.graph.parent
    counts_iterations = loop is not None and loop.kind == "Loop" and indices is root.graph.inputs[0]
    return b.repeat(root, [x, indices]) if indices.dtype == dtypes.INT32 or counts_iterations else None
