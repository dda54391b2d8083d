"""State, as the variables that ReadValue reads and Assign writes."""

import json

import numpy as np

from nnport.backends.openvino.layers import add_layer, convert, shape_of
from nnport.errors import NnportError
from nnport.formats.openvino_state import BEAM_INPUT, CACHES_KEY
from nnport.ir import Builder, Operand, TensorInfo, TensorType, UGraph, dtypes
from nnport.ir.graph import State

# The CPU plugin has no variables of these types, and computes them in 32 bits anyway. Beside integer kernels, release
# 2024.6 loses a state of int32 that is converted from 16 bits.
_HELD_AS = dict.fromkeys(("uint32", "int64", "uint64"), dtypes.INT32)
_HELD_AS |= dict.fromkeys(("int16", "uint16", "float64"), dtypes.FLOAT32)


def keep_state_in_variables(graph: UGraph) -> None:
    states, inputs, outputs = graph.states, graph.plain_inputs, graph.plain_outputs
    names, caches = set[str](), json.loads(graph.metadata.get(CACHES_KEY, "{}"))
    for index, state in enumerate(states):
        if state.input.uses:
            name = state.input.name
            name = name if name and name not in names else f"{name}:state{index}"
            names.add(name)
            b = Builder(graph)
            first = _empty_cache(b, state, caches[name][1]) if name in caches else _initial_value(state, name)
            _add_variable(b, state, name, first)
    graph.inputs, graph.initial_states = inputs, []
    graph.sink.set_inputs(outputs)
    if states:
        graph.prune(lambda op: op.op_type == "Assign")


def _held_as(x: TensorInfo) -> dtypes.DType:
    return _HELD_AS.get(x.dtype.name, x.dtype)


def _initial_value(state: State, name: str) -> Operand:
    first = state.initial.array().astype(_held_as(state.input), copy=False)
    if first.dtype == dtypes.INT32 and not np.array_equal(first, state.initial.array()):
        raise NnportError(f"OpenVINO computes in 32 bits, which do not hold the state {name!r}. Convert to ONNX.")
    return first


def _empty_cache(b: Builder, state: State, batch_axis: int) -> Operand:
    """With a row for each sample of the first call. The CPU plugin would take a constant length of 0 for good."""
    dims, dtype = state.input.dims, _held_as(state.input)
    batch = shape_of(b, next(x for x in b.graph.inputs if x.name == BEAM_INPUT))
    (zero,) = add_layer(b, "Subtract", [batch, batch], [batch.type], {})
    sizes = [batch if axis == batch_axis else [dim] if isinstance(dim, int) else zero for axis, dim in enumerate(dims)]
    (shape,) = add_layer(b, "Concat", sizes, [TensorType(dtypes.INT64, (len(sizes),))], {"axis": 0})
    like = TensorType(dtype, state.input.shape)
    return add_layer(b, "Broadcast", [np.zeros((), dtype), shape], [like], {"mode": "numpy"})[0]


def _add_variable(b: Builder, state: State, name: str, first: Operand) -> None:
    before, after, _ = state
    dtype = _held_as(before)
    held = before.type._replace(dtype=dtype)
    attrs = {"variable_id": name, "variable_type": dtype, "variable_shape": held}
    (value,) = add_layer(b, "ReadValue", [first], [held], attrs)
    b.graph.redirect(before, value if dtype == before.dtype else convert(b, value, before.dtype))
    add_layer(b, "Assign", [after if dtype == after.dtype else convert(b, after, dtype)], [held], {"variable_id": name})
