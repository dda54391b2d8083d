"""Computing a loop nest's result where another reads it, so that it is never in memory."""

from collections.abc import Sequence

from nnport.backends.c import formulas
from nnport.backends.c.formulas import Formula
from nnport.backends.c.kernel import ALIAS, kernel_of, storage
from nnport.backends.c.nests import Nest, Nests, View, contiguous, is_one_number
from nnport.ir import OperationInfo, TensorInfo, UGraph
from nnport.ir.rewriting import joined_origins

_LARGEST_FORMULA = 12

_Part = tuple[Nest, list[TensorInfo]]  # With the tensors that it reads.


def fuse(graph: UGraph) -> None:
    for op in list(graph.walk(in_order=True)):
        if isinstance(kernel := kernel_of(op), Nests) and not op.is_erased:
            before = [x.producer for x in op.reads() if x.producer]
            parts = [_with_producers(op, part) for part in kernel.operands(op)]
            op.attrs = {"kernel": Nests([nest for nest, _ in parts])}
            op.set_inputs([x for _, inputs in parts for x in inputs])
            for producer in before:
                producer.graph.erase(producer)


def _with_producers(op: OperationInfo, part: _Part) -> _Part:
    for index in reversed(range(len(part[1]))):
        x = storage(part[1][index])
        if is_one_number(x) and x.dtype == part[1][index].dtype:
            part = _inlined(part, index, formulas.number(x.value.item(), x.dtype), [], [])
        elif (producer := _sole_source(op, part[1][index])) and (fused := _fused(part, index, producer)):
            part = fused
            op.origin = joined_origins([producer, op])
            op.op_type = producer.op_type if op.op_type == "Copy" else op.op_type
    return part


def _sole_source(op: OperationInfo, x: TensorInfo) -> OperationInfo | None:
    """The operation that computes a tensor for this one use."""
    while len(x.uses) == 1 and (producer := x.producer) and producer.graph is op.graph:
        if producer.kind != ALIAS:
            return producer
        if producer.input(0).dtype != x.dtype:
            break
        x = producer.input(0)
    return None


def _fused(part: _Part, index: int, producer: OperationInfo) -> _Part | None:
    kernel, (nest, inputs) = kernel_of(producer), part
    if not isinstance(kernel, Nests) or len(kernel.nests) != 1:
        return None
    inner = kernel.nests[0]
    if inner.reduction or inner.write != contiguous(inner.sizes) or 0 in (*inner.sizes, *nest.sizes):
        return None
    is_repeated = any(size > 1 and not stride for size, stride in zip(nest.sizes, nest.reads[index].strides))
    if (is_repeated and not inner.formula.is_cheap) or inner.formula.size + nest.formula.size > _LARGEST_FORMULA:
        return None
    nest = _split_like(nest, index, inner.write)
    if (steps := _coordinates(nest, nest.reads[index], inner)) is None:
        return None
    views = [
        View(tuple([_dot(step, view.strides) for step in steps[1:]]), view.offset + _dot(steps[0], view.strides))
        for view in inner.reads
    ]
    return _inlined((nest, inputs), index, inner.formula, views, producer.reads())


def _dot(left: Sequence[int], right: Sequence[int]) -> int:
    return sum(a * b for a, b in zip(left, right))


def _split_like(nest: Nest, index: int, layout: View) -> Nest:
    """With two loops for each one in which a read runs across several axes of that layout."""
    for boundary in layout.strides:
        for axis, (size, stride) in enumerate(zip(nest.sizes, nest.reads[index].strides)):
            if 0 < stride < boundary < size * stride and not boundary % stride and not size * stride % boundary:
                nest = nest.split(axis, size * stride // boundary)
                break
    return nest


def _coordinates(nest: Nest, view: View, inner: Nest) -> list[list[int]] | None:
    """In the inner nest's loops: where a view of its result starts, and how far each of its strides goes."""
    units = inner.write.strides
    steps = [[view.offset // unit % size for unit, size in zip(units, inner.sizes)]]
    for stride in view.strides:
        chosen = next((axis for axis, unit in enumerate(units) if not stride % unit), None)
        steps.append([stride // unit if axis == chosen else 0 for axis, unit in enumerate(units)])
    for size, (start, *strides) in zip(inner.sizes, zip(*steps)):
        low, high = nest.span(View(tuple(strides), start))
        if low < 0 or high >= size:
            return None
    return steps


def _inlined(part: _Part, index: int, formula: Formula, views: list[View], tensors: list[TensorInfo]) -> _Part:
    """With a formula and its reads in the place of one read."""
    nest, inputs = part
    inner = formula.substituted(lambda read: read + index)

    def renumbered(read: int) -> Formula | int:
        if read == index:
            return inner.operands[0] if inner.is_copy else inner
        return read + (len(views) - 1) * (read > index)

    reads = (*nest.reads[:index], *views, *nest.reads[index + 1 :])
    fused = nest._replace(formula=nest.formula.substituted(renumbered), reads=reads)
    return fused, [*inputs[:index], *tensors, *inputs[index + 1 :]]
