"""State, as the variables that ReadValue reads and Assign writes."""

import numpy as np

from nnport.backends.openvino.layers import add_layer, convert
from nnport.errors import NnportError
from nnport.ir import Builder, UGraph, dtypes
from nnport.ir.graph import State

# The CPU plugin has no variables of these types, and computes them in 32 bits anyway.
_HELD_AS = dict.fromkeys(("int16", "uint16", "uint32", "int64", "uint64"), dtypes.INT32) | {"float64": dtypes.FLOAT32}


def keep_state_in_variables(graph: UGraph) -> None:
    states, inputs, outputs = graph.states, graph.plain_inputs, graph.plain_outputs
    names: set[str] = set()
    for index, state in enumerate(states):
        if state.input.uses:
            name = state.input.name
            name = name if name and name not in names else f"{name}:state{index}"
            names.add(name)
            _add_variable(Builder(graph), state, name)
    graph.inputs, graph.initial_states = inputs, []
    graph.sink.set_inputs(outputs)
    if states:
        graph.prune(lambda op: op.op_type == "Assign")


def _add_variable(b: Builder, state: State, name: str) -> None:
    before, after, initial = state
    dtype = _HELD_AS.get(before.dtype.name, before.dtype)
    first = initial.array().astype(dtype, copy=False)
    if dtype == dtypes.INT32 and not np.array_equal(first, initial.array()):
        raise NnportError(f"OpenVINO computes in 32 bits, which do not hold the state {name!r}. Convert to ONNX.")
    held = before.type._replace(dtype=dtype)
    attrs = {"variable_id": name, "variable_type": dtype, "variable_shape": held}
    (value,) = add_layer(b, "ReadValue", [first], [held], attrs)
    b.graph.redirect(before, value if dtype == before.dtype else convert(b, value, before.dtype))
    add_layer(b, "Assign", [after if dtype == after.dtype else convert(b, after, dtype)], [held], {"variable_id": name})
