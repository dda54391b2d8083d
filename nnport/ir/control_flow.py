"""Building If, Loop and Scan from functions, and building a graph's operations again somewhere else."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from nnport.errors import InvalidOperation
from nnport.ir import dtypes, shapes
from nnport.ir.graph import OperationInfo, TensorInfo, TensorType, UGraph

if TYPE_CHECKING:
    from nnport.ir.builder import Builder, Operand

Body: TypeAlias = Callable[..., Sequence[TensorInfo]]


def subgraph(b: Builder, types: Sequence[TensorType], body: Body) -> UGraph:
    inner = b.nested()
    try:
        return inner.finish(*body(inner, *[inner.parameter("", each) for each in types]))
    except BaseException:
        inner.graph.clear()
        raise


def branch(b: Builder, condition: TensorInfo, then: Body, otherwise: Body) -> list[TensorInfo]:
    if condition.constant is not None:
        if condition.constant.size != 1:
            raise InvalidOperation("its condition is not a single value")
        return list(then(b) if condition.value.item() else otherwise(b))
    branches = {"then_branch": subgraph(b, [], then), "else_branch": subgraph(b, [], otherwise)}
    return b.apply("If", [condition], branches, len(branches["then_branch"].outputs))


def loop(b: Builder, count: Operand, condition: Operand, initial: Sequence[TensorInfo], body: Body) -> list[TensorInfo]:
    carried = [tensor.type for tensor in initial]
    while True:
        graph = subgraph(b, [TensorType(dtypes.INT64, ()), TensorType(dtypes.BOOL, ()), *carried], body)
        if len(graph.outputs) <= len(carried):
            raise InvalidOperation("the loop's body has too few outputs")
        looser = [
            before._replace(shape=shapes.common(before.shape, after.shape))
            for before, after in zip(carried, graph.outputs[1:])
        ]
        if looser == carried:
            return b.apply("Loop", [count, condition, *initial], {"body": graph}, len(graph.outputs) - 1)
        graph.clear()
        carried = looser


def scan(
    b: Builder, initial: Sequence[TensorInfo], scanned: Sequence[TensorInfo], body: Body, attrs: Mapping[str, Any]
) -> list[TensorInfo]:
    types = [tensor.type for tensor in initial]
    for tensor, axis in zip(scanned, attrs.get("scan_input_axes") or [0] * len(scanned)):
        if tensor.shape is None:
            types.append(tensor.type)
        else:
            axis = shapes.positive_axis(axis, tensor.rank)
            types.append(TensorType(tensor.dtype, tensor.shape[:axis] + tensor.shape[axis + 1 :]))
    graph = subgraph(b, types, body)
    attrs = {**attrs, "body": graph, "num_scan_inputs": len(scanned)}
    return b.apply("Scan", [*initial, *scanned], attrs, len(graph.outputs))


def inline(
    b: Builder, graph: UGraph, arguments: Sequence[TensorInfo], values: dict[TensorInfo, TensorInfo]
) -> list[TensorInfo]:
    """`values` holds what stands for each tensor met so far; any other tensor stands for itself."""
    values.update(zip(graph.inputs, arguments))
    origin = b.origin
    for operation in graph.topological_order():
        b.origin = operation.origin or origin
        for old, new in zip(operation.outputs, rebuild(b, operation, values)):
            new.name = new.name or old.name
            values[old] = new
    b.origin = origin
    return [values.get(tensor, tensor) for tensor in graph.outputs]


def rebuild(b: Builder, operation: OperationInfo, values: dict[TensorInfo, TensorInfo]) -> list[TensorInfo]:
    """An operation once more, subgraphs and all, reading what `values` puts in place of its tensors."""
    inputs: list[Any] = [None if tensor is None else values.get(tensor, tensor) for tensor in operation.inputs]
    if not operation.subgraphs:
        return b.repeat(operation, inputs)

    def again(graph: UGraph) -> Body:
        return lambda inner, *arguments: inline(inner, graph, arguments, values)

    attrs = operation.attrs
    match operation.kind:
        case "If":
            return branch(b, inputs[0], again(attrs["then_branch"]), again(attrs["else_branch"]))
        case "Loop":
            count, condition, *initial = inputs + [None] * (2 - len(inputs))
            return loop(b, count, condition, initial, again(attrs["body"]))
        case "Scan":
            carried = len(inputs) - attrs["num_scan_inputs"]
            return scan(b, inputs[:carried], inputs[carried:], again(attrs["body"]), attrs)
    graphs = {key: value for key, value in attrs.items() if isinstance(value, UGraph)}
    copies = {key: subgraph(b, [tensor.type for tensor in graph.inputs], again(graph)) for key, graph in graphs.items()}
    return b.repeat(operation, inputs, **copies)
