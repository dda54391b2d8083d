"""Removing the results of branches and loops that nothing needs, such as what a loop records for its gradient."""

from collections import defaultdict
from collections.abc import Sequence

from nnport.frontends.tensorflow.structure import editing
from nnport.frontends.tensorflow.structure.variables import State
from nnport.ir import TensorInfo, UGraph
from nnport.ir.search import reachable


def trim(graph: UGraph, states: Sequence[State]) -> list[State]:
    """Gives the states that can reach an output, in this call or a later one."""
    needs: dict[TensorInfo, list[TensorInfo]] = defaultdict(list)
    for state in states:
        needs[state.variable.output].append(state.final)
    compound = graph.find(*editing.LOOPS, *editing.CONDITIONALS)
    for operation in compound:
        if operation.op_type in editing.LOOPS:
            cond, body = operation.attrs["cond"], operation.attrs["body"]
            for result, first, following, *parameters in zip(
                operation.outputs, operation.inputs, body.outputs, body.inputs, cond.inputs
            ):
                needs[result] += [first, following, *cond.outputs] if first else []
                needs.update({parameter: [result] for parameter in parameters})
        else:
            for result, *returned in zip(operation.outputs, *[branch.outputs for branch in operation.subgraphs]):
                needs[result] += [operation.input(0), *returned]

    live = set(reachable(graph.outputs, lambda x: needs[x] if x in needs or not x.producer else x.producer.reads()))
    for operation in compound:
        editing.keep_results(operation, [index for index, result in enumerate(operation.outputs) if result in live])
    return [state for state in states if state.variable.output in live]
