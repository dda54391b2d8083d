"""From TensorFlow's operators to core operators: the passes of `structure`, then each operator's lowering."""

from collections.abc import Sequence
from typing import Any

from nnport.errors import NnportError, Unsupported
from nnport.frontends.legalization import Legalization
from nnport.frontends.registry import lowerings
from nnport.frontends.tensorflow.advice import advice_for
from nnport.frontends.tensorflow.graph_def import LIKELY_SCALARS, TENSORFLOW, UNORDERED, expecting_sound_nodes
from nnport.frontends.tensorflow.operators import structural  # noqa: F401 (every graph has some of these)
from nnport.frontends.tensorflow.structure import editing, functions, guards, input_types, scheduling, variables
from nnport.frontends.tensorflow.structure.ragged import mark_ragged_lists
from nnport.frontends.tensorflow.structure.trimming import trim
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes, shapes

MOST_NESTED_STEPS = 2_000_000  # A body is lowered again whenever its types widen, and nesting multiplies that.
_STRUCTURAL = guards.OPERATORS | {*editing.CALLS, *editing.LOOPS, *editing.CONDITIONALS, *variables.VARIABLES}
_STRUCTURAL |= {*variables.ASSIGNMENTS, *variables.UPDATES}


def legalize(source: UGraph) -> UGraph:
    likely_scalars = source.metadata.pop(LIKELY_SCALARS, "").splitlines()
    with expecting_sound_nodes():
        op_types = {operation.op_type for operation in source.operations}
        if op_types & _STRUCTURAL or any(each.startswith(("TensorArray", "TensorList")) for each in op_types):
            _restructure(source)
        if any(tensor.shape is None or tensor.dtype == dtypes.UNKNOWN for tensor in source.inputs):
            source.prune()
            source.topological_order()  # It refuses a cycle, which the search for types would not leave.
            input_types.complete(source, likely_scalars)
    for logging in source.find("Print"):
        logging.set_inputs(logging.inputs[:1])
    return _Legalization().run(source)


def _restructure(graph: UGraph) -> None:
    scheduling.drop_unneeded(graph)
    functions.flatten(graph)
    states = trim(graph, variables.remove_assignments(graph))
    outputs = graph.outputs
    graph.set_outputs([*outputs, *[state.final for state in states]])
    graph.prune()
    variables.refuse_unfrozen(graph.find(*variables.VARIABLES))
    for variable, final in states:
        editing.remove(variable)
        initial, before, after = variable.attrs["value"], variable.output, TensorInfo(f"{variable.name}/next:0")
        before.dtype, before.shape = initial.dtype, initial.shape
        editing.alias(graph, after, final)
        graph.inputs.append(before)
        graph.initial_states.append(initial)
        outputs.append(after)
    graph.set_outputs(outputs)
    mark_ragged_lists(graph)


class _Legalization(Legalization):
    def __init__(self) -> None:
        super().__init__(lowerings(TENSORFLOW))
        self._nested_steps = 0

    def declare(self, b: Builder, tensor: TensorInfo) -> Any:
        if tensor.uses and tensor.dtype == dtypes.UNKNOWN:
            raise NnportError(
                f"the type of the input {tensor.label} is not known. Give it with --inputs, as in x{{f32}}."
            )
        return super().declare(b, tensor)

    def inline(self, b: Builder, graph: UGraph, arguments: Sequence[Any]) -> list[Any]:
        if graph.parent is not None:
            self._nested_steps += len(graph.operations)
            if self._nested_steps > MOST_NESTED_STEPS:
                raise Unsupported(f"its nested loops take more than {MOST_NESTED_STEPS:,} steps to convert")
        return super().inline(b, graph, arguments)

    def lower(self, b: Builder, op: OperationInfo, inputs: list[Any]) -> Sequence[Any]:
        if self.lowering(op) is None and (advice := advice_for(op.op_type, op.name)):
            raise Unsupported(advice)
        if op.attrs.get("bad_indices_policy") == "IGNORE":
            raise Unsupported("no target ignores an index that is out of range")
        results = super().lower(b, op, inputs)
        if UNORDERED in op.attrs:
            raise Unsupported("a function reads its results by name, and their order is not known")
        for result, tensor in zip(results, op.outputs):
            if tensor.shape is not None and type(result) is TensorInfo and result.shape is None and result.producer:
                result.shape = shapes.named([None] * tensor.rank)  # The file's sizes may be for other input shapes.
        return results

    def finish(self, b: Builder, source: UGraph, results: list[Any]) -> UGraph:
        for tensor, result in zip(source.outputs, results):
            if not isinstance(result, TensorInfo):
                raise NnportError(f"the output {tensor.label} is not a plain tensor. Choose others with --outputs.")
        return super().finish(b, source, results)
