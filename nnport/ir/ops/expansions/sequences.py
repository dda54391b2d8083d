"""Sequences and optionals. Each read is traced back to the tensors that went in."""

from nnport.errors import Unsupported
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.ops.registry import expands

_UNKNOWN = "the target has no sequences or optionals, and what this one holds is only known at run time"


def _source(container: TensorInfo) -> OperationInfo:
    """The operation that made a sequence or an optional."""
    while (producer := container.producer) is not None:
        if producer.kind == "Identity":
            container = producer.input(0)
        elif producer.kind == "OptionalGetElement":
            container = _content(producer.input(0))
        else:
            return producer
    raise Unsupported(_UNKNOWN)


def _content(optional: TensorInfo) -> TensorInfo:
    if optional.container[:1] != ("optional",):
        return optional
    source = _source(optional)
    if source.kind != "Optional" or not source.inputs:
        raise Unsupported(_UNKNOWN)
    return source.input(0)


def _items(b: Builder, sequence: TensorInfo) -> list[TensorInfo]:
    edits = []
    while (source := _source(sequence)).kind in ("SequenceInsert", "SequenceErase"):
        edits.append(source)
        sequence = source.input(0)
    items = _first_items(b, source)
    for edit in reversed(edits):
        if edit.kind == "SequenceInsert":
            position = edit.optional_input(2)
            items.insert(position.ints[0] if position else len(items), edit.input(1))
        else:
            position = edit.optional_input(1)
            del items[_index(position.ints[0] if position else -1, items)]
    return items


def _index(position: int, items: list[TensorInfo]) -> int:
    if not -len(items) <= position < len(items):
        raise Unsupported(f"a sequence of {len(items)} has no position {position}")
    return position


def _first_items(b: Builder, source: OperationInfo) -> list[TensorInfo]:
    if source.kind in ("SequenceConstruct", "SequenceEmpty"):
        return source.reads()
    if source.kind != "SplitToSequence":
        raise Unsupported(_UNKNOWN)
    x, split, axis = source.input(0), source.optional_input(1), source.attrs["axis"]
    if split is not None and split.rank:
        return b.apply("Split", [x, b.cast(split, dtypes.INT64)], {"axis": axis}, split.size(0))
    size, each = x.size(axis), split.ints[0] if split else 1
    sizes = [min(each, size - start) for start in range(0, size, each)]
    parts = b.apply("Split", [x, sizes], {"axis": axis}, len(sizes)) if sizes else []
    return parts if split or source.attrs["keepdims"] else [b.Squeeze(part, [axis]) for part in parts]


def _unstacking(sequence: TensorInfo) -> OperationInfo | None:
    """The SplitToSequence into single slices that made a sequence. Its length need not be known."""
    source = _source(sequence)
    return source if source.kind == "SplitToSequence" and len(source.inputs) == 1 else None


@expands("SequenceAt")
def sequence_at(b: Builder, sequence: TensorInfo, position: TensorInfo) -> TensorInfo:
    if split := _unstacking(sequence):
        indices = b.vector(position) if split.attrs["keepdims"] else b.reshape(position)
        return b.Gather(split.input(0), indices, axis=split.attrs["axis"])
    items = _items(b, sequence)
    if position.constant is not None or not items:
        return items[_index(position.ints[0], items)]
    if all(shapes.same(each.shape, items[0].shape) for each in items):
        return b.Gather(b.Concat(*[b.Unsqueeze(each, [0]) for each in items], axis=0), b.reshape(position))
    chosen, position = items[0], b.Mod(b.reshape(position), len(items))
    for index, item in enumerate(items[1:], 1):
        chosen = _either(b, b.Equal(position, index), item, chosen)
    return chosen


def _either(b: Builder, condition: TensorInfo, then: TensorInfo, otherwise: TensorInfo) -> TensorInfo:
    return b.branch(condition, lambda _: [then], lambda _: [otherwise])[0]


@expands("SequenceLength")
def sequence_length(b: Builder, sequence: TensorInfo) -> TensorInfo:
    if split := _unstacking(sequence):
        return b.reshape(b.dim(split.input(0), split.attrs["axis"]))
    return b.constant(len(_items(b, sequence)))


@expands("ConcatFromSequence")
def concat_from_sequence(b: Builder, sequence: TensorInfo, *, axis: int, new_axis: int) -> TensorInfo:
    items = _items(b, sequence)
    return b.Concat(*[b.Unsqueeze(each, [axis]) if new_axis else each for each in items], axis=axis)


@expands("OptionalGetElement")
def optional_get_element(b: Builder, optional: TensorInfo) -> TensorInfo:
    return _content(optional)


@expands("OptionalHasElement")
def optional_has_element(b: Builder, optional: TensorInfo | None = None) -> TensorInfo:
    if optional is None or optional.container[:1] != ("optional",):
        return b.constant(optional is not None)
    if (source := _source(optional)).kind != "Optional":
        raise Unsupported(_UNKNOWN)
    return b.constant(bool(source.inputs))
