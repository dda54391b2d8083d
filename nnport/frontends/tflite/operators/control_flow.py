"""Operators with subgraphs, and resource variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nnport.frontends.tensorflow import carrying
from nnport.frontends.tflite.operators.shared import lowers
from nnport.frontends.tflite.variables import Resource, resource_of
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.ops.steps import scalar

if TYPE_CHECKING:
    from nnport.frontends.tflite.legalizer import TFLiteLegalization


@lowers("VAR_HANDLE")
def var_handle(b: Builder, *, op: OperationInfo) -> Resource:
    return resource_of(op)


@lowers("READ_VARIABLE")
def read_variable(b: Builder, handle: Resource, *, legalization: TFLiteLegalization) -> TensorInfo:
    return legalization.variables.read(handle)


@lowers("ASSIGN_VARIABLE")
def assign_variable(b: Builder, handle: Resource, value: TensorInfo, *, legalization: TFLiteLegalization) -> list[Any]:
    legalization.variables.current[handle] = value
    return []


@lowers("CALL_ONCE")
def call_once(b: Builder, *, init_subgraph: UGraph, legalization: TFLiteLegalization) -> list[Any]:
    legalization.variables.initialize(lambda: legalization.inline(b, init_subgraph, []))
    return []


@lowers("STABLEHLO_COMPOSITE")
def composite(b: Builder, *inputs: Any, decomposition_subgraph: UGraph, legalization: TFLiteLegalization) -> list[Any]:
    return legalization.inline(b, decomposition_subgraph, inputs)


@lowers("IF")
def if_else(
    b: Builder,
    condition: TensorInfo,
    *inputs: Any,
    then_subgraph: UGraph,
    else_subgraph: UGraph,
    op: OperationInfo,
    legalization: TFLiteLegalization,
) -> list[Any]:
    """The variables that a branch changes leave it as further results."""
    variables = legalization.variables
    changed, before = variables.written(op), dict(variables.current)

    def branch(graph: UGraph) -> Callable[[Builder], list[Any]]:
        def body(inner: Builder) -> list[Any]:
            variables.current = dict(before)
            return [*legalization.inline(inner, graph, inputs), *map(variables.read, changed)]

        return body

    results = carrying.branch(b, scalar(b, condition, dtypes.BOOL), branch(then_subgraph), branch(else_subgraph))
    variables.current = before | dict(zip(changed, results[len(op.outputs) :], strict=True))
    return results[: len(op.outputs)]


@lowers("WHILE")
def while_loop(
    b: Builder,
    *inputs: Any,
    cond_subgraph: UGraph,
    body_subgraph: UGraph,
    op: OperationInfo,
    legalization: TFLiteLegalization,
) -> list[Any]:
    """The loop carries the values and the variables that it changes. It reads the rest from outside, constants too."""
    variables = legalization.variables
    changed = variables.written(op)
    ends = zip(body_subgraph.inputs, body_subgraph.outputs, strict=True)
    varying = [index for index, (first, last) in enumerate(ends) if first is not last]

    def test_and_pack(b: Builder, values: list[Any]) -> list[Any]:
        (condition,) = legalization.inline(b, cond_subgraph, values)
        return [scalar(b, condition, dtypes.BOOL), *[values[index] for index in varying], *map(variables.read, changed)]

    def unpack(carried: list[Any]) -> list[Any]:
        variables.current = before | dict(zip(changed, carried[len(varying) :], strict=True))
        values = dict(enumerate(inputs)) | dict(zip(varying, carried))
        return list(values.values())

    def body(inner: Builder, _iteration: TensorInfo, _condition: TensorInfo, *carried: Any) -> list[Any]:
        return test_and_pack(inner, legalization.inline(inner, body_subgraph, unpack(list(carried))))

    condition, *initial = test_and_pack(b, list(inputs))
    before = dict(variables.current)
    return unpack(carrying.loop(b, None, condition, initial, body) if initial else [])
