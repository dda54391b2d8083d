"""Branches, loops and variables."""

from collections.abc import Sequence
from typing import Any

from nnport.errors import InvalidOperation, Unsupported
from nnport.frontends.openvino import markup
from nnport.frontends.openvino.bodies import Link
from nnport.frontends.openvino.legalizer import OpenVinoLegalization, computed_as, lowers
from nnport.ir import Body, Builder, OperationInfo, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.ops.steps import moved, reversed_along, scalar, with_rank


def _links(op: OperationInfo, name: str) -> list[Link]:
    return [Link(*row) for row in op.attrs[name]]


@lowers("If")
def branch(b: Builder, *inputs: TensorInfo, op: OperationInfo, legalization: OpenVinoLegalization) -> list[TensorInfo]:
    def body(side: str) -> Body:
        graph = op.attrs[f"{side}_body"]
        given = {link.inner: inputs[link.outer] for link in _links(op, f"{side}_inputs")}

        def build(b: Builder) -> list[TensorInfo]:
            results = legalization.inline(b, graph, [given[index] for index in range(len(graph.inputs))])
            return [results[link.inner] for link in _links(op, f"{side}_outputs")]

        return build

    return b.branch(scalar(b, inputs[0]), body("then"), body("else"))


@lowers("TensorIterator", "Loop")
def loop(
    b: Builder,
    *inputs: TensorInfo,
    body: UGraph,
    back_edges: Sequence[tuple[int, int]],
    current_iteration: int | None = None,
    execution_condition: int | None = None,
    op: OperationInfo,
    legalization: OpenVinoLegalization,
) -> list[TensorInfo]:
    """What goes from one iteration to the next is carried, and so is each result of which the last value is wanted."""
    sources, outputs = {link.inner: link for link in _links(op, "inputs")}, _links(op, "outputs")
    counts = [_count(b, inputs[link.outer], link) for link in sources.values() if link.axis is not None]
    count, condition = _limits(b, inputs, counts) if op.op_type == "Loop" else (counts[0], b.constant(True))
    fed_back = dict(back_edges)
    first = [inputs[sources[parameter].outer] for parameter in fed_back]
    joined = [link for link in outputs if link.axis is not None]

    def results_of(b: Builder, iteration: TensorInfo, *carried: TensorInfo) -> list[TensorInfo]:
        given = {index: _part(b, inputs[link.outer], link, iteration) for index, link in sources.items()}
        given |= dict(zip(fed_back, carried))
        if current_iteration is not None:
            counter = body.inputs[current_iteration]
            given[current_iteration] = with_rank(b, b.cast(iteration, counter.dtype), len(counter.shape or ()))
        return legalization.inline(b, body, [given[index] for index in range(len(body.inputs))])

    kept = list(fed_back.values())
    if others := sorted({link.inner for link in outputs if link.axis is None}.difference(kept)):
        trial = b.subgraph([b.constant(0).type], lambda b, iteration: results_of(b, iteration, *first))
        kept, first = kept + others, first + [_stand_in(b, trial.outputs[index]) for index in others]
        trial.clear()

    def iterate(b: Builder, iteration: TensorInfo, _: TensorInfo, *carried: TensorInfo) -> list[TensorInfo]:
        results = results_of(b, iteration, *carried)
        again = b.constant(True) if execution_condition is None else scalar(b, results[execution_condition])
        return [again, *[results[index] for index in kept], *[results[link.inner] for link in joined]]

    finals = b.loop(count, condition, first, iterate)
    last, stacks = dict(zip(kept, finals)), dict(zip(joined, finals[len(kept) :]))
    return [last[link.inner] if link.axis is None else _joined(b, stacks[link], link) for link in outputs]


def _limits(b: Builder, inputs: Sequence[TensorInfo], counts: list[TensorInfo]) -> tuple[Any, TensorInfo]:
    """A Loop's count, which is -1 for none, and its first condition."""
    count = scalar(b, inputs[0], dtypes.INT64)
    if count.constant is None and not all(isinstance(each, str) for each in count.elements or [None]):
        count = b.Where(b.Less(count, 0), 2**31 - 1, count)
    limits = counts if count.constant is not None and count.ints[0] < 0 else [count, *counts]
    return b.Min(*limits) if len(limits) > 1 else next(iter(limits), None), scalar(b, inputs[1])


def _bounds(b: Builder, x: TensorInfo, link: Link) -> list[TensorInfo]:
    """Where the parts start and end. A negative place counts from behind the last element."""
    assert link.axis is not None
    return [b.Add(b.dim(x, link.axis), at + 1) if at < 0 else b.vector(at) for at in (link.start, link.end)]


def _count(b: Builder, x: TensorInfo, link: Link) -> TensorInfo:
    if not link.stride:
        raise InvalidOperation("it cuts an input with a stride of 0")
    assert link.axis is not None
    if sorted([link.start, link.end]) == [-1, 0] and abs(link.stride) == 1:
        return scalar(b, b.dim(x, link.axis))
    start, end = _bounds(b, x, link)
    return scalar(b, b.Div(b.Sub(end, start), link.stride))


def _part(b: Builder, x: TensorInfo, link: Link, iteration: TensorInfo) -> TensorInfo:
    if link.axis is None:
        return x
    offsets = list(range(min(link.stride, 0), max(link.stride, 0)))
    places = b.Add(b.Add(b.Mul(iteration, link.stride), _bounds(b, x, link)[0]), offsets)
    return b.Gather(x, places, axis=link.axis)


def _stand_in(b: Builder, result: TensorInfo) -> TensorInfo:
    """What a result is before anything has computed it."""
    return b.full([dim if isinstance(dim, int) else 0 for dim in result.dims], 0, result.dtype)


def _joined(b: Builder, stack: TensorInfo, link: Link) -> TensorInfo:
    """The parts of all iterations, which lie along a first axis, joined along one of their own."""
    assert link.axis is not None
    axis = shapes.positive_axis(link.axis, stack.rank - 1)
    stack = reversed_along(b, stack, 0) if link.stride < 0 else stack
    if stack.dims[axis + 1] == 1:
        return moved(b, b.Squeeze(stack, [axis + 1]), 0, axis)
    stack = moved(b, stack, 0, axis)
    length = b.Mul(b.dim(stack, axis), b.dim(stack, axis + 1))
    return b.reshape(stack, b.Shape(stack, end=axis), length, b.Shape(stack, start=axis + 2))


def _require_top_level(op: OperationInfo) -> None:
    if op.graph.parent is not None:
        raise Unsupported("a variable in a branch or a loop is not supported")


@lowers("ReadValue")
def read_value(
    b: Builder,
    first: TensorInfo | None = None,
    *,
    variable_id: str,
    variable_shape: str = "...",
    op: OperationInfo,
    legalization: OpenVinoLegalization,
) -> TensorInfo:
    _require_top_level(op)
    shape = markup.shape_of(variable_shape)
    if first is None:
        first = _stand_in(b, TensorInfo(variable_id, computed_as(op.output.dtype), shape))
    return legalization.variables.read(b, variable_id, first, shape)


@lowers("Assign")
def assign(
    b: Builder, value: TensorInfo, *, variable_id: str, op: OperationInfo, legalization: OpenVinoLegalization
) -> TensorInfo:
    _require_top_level(op)
    legalization.variables.assign(variable_id, value)
    return value
