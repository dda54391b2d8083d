"""State, as resource variables that a subgraph sets before the first call."""

from nnport.backends.names import Namespace
from nnport.backends.tflite.builtins import RESOURCE, add_builtin
from nnport.errors import NnportError
from nnport.ir import Builder, TensorInfo, UGraph, shapes
from nnport.ir.analysis.traversal import source_of

_EFFECTS = ("ASSIGN_VARIABLE", "CALL_ONCE")


def keep_state_in_variables(graph: UGraph) -> None:
    states, inputs, outputs = (
        [each for each in graph.states if each.input.uses],
        graph.plain_inputs,
        graph.plain_outputs,
    )
    graph.inputs, graph.initial_states = inputs, []
    graph.sink.set_inputs(outputs)
    if states:
        b, setup, names = Builder(graph), Builder(graph.new_subgraph()), Namespace()
        computing = dict(graph.operations)
        graph.operations.clear()  # They run in the order of their creation: every read before any assignment.
        add_builtin(b, "CALL_ONCE", [], [], {"init_subgraph": setup.graph})
        handles, values = [], {}
        for before, _, initial in states:
            if not initial.size and not shapes.is_static(before.shape):
                raise NnportError(
                    f"The state {before.label} is {before.type} and starts empty, and LiteRT crashes on a variable "
                    "that grows. Convert to ONNX or OpenVINO IR."
                )
            name = names.claim(before.name, "state")
            add_builtin(setup, "ASSIGN_VARIABLE", [_handle(setup, name), initial], [], {})
            handles.append(_handle(b, name))
            (values[before],) = add_builtin(b, "READ_VARIABLE", handles[-1:], [before.type], {})
            values[before].name = before.name
            graph.redirect(before, values[before])
        graph.operations.update(computing)
        for handle, state in zip(handles, states):
            add_builtin(b, "ASSIGN_VARIABLE", [handle, source_of(state.output, ["Identity"])], [], {})
    graph.prune(lambda op: op.op_type in _EFFECTS)


def _handle(b: Builder, name: str) -> TensorInfo:
    return add_builtin(b, "VAR_HANDLE", [], [RESOURCE], {"container": "", "shared_name": name})[0]
