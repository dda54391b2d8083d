"""Computing in float32 what a model has in half precision."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.rewriting import replace

_CASTS = ("BitCast", "Cast")


def _is_half(dtype: dtypes.DType) -> bool:
    return dtype.name in ("bfloat16", "float16")


def compute_in_single(graph: UGraph, is_custom: Callable[[OperationInfo], bool] = lambda op: False) -> None:
    """Only the model's ports, the results of casts and the tensors of custom operators stay in half precision."""
    casts = {op: None for op in graph.walk() if op.kind in _CASTS or is_custom(op)}
    outputs = [(graph.sink, index, x.dtype) for index, x in enumerate(graph.plain_outputs)]
    bits = [
        (op, at, x.dtype) for op in casts if op.kind != "Cast" for at, x in enumerate(op.inputs) if x and not x.constant
    ]
    for x in (*graph.plain_inputs, *[x for op in casts for x in op.outputs]):
        if _is_half(x.dtype) and x.uses:
            _read_widened(x.producer.graph if x.producer else graph, x)
    for op in (*graph.walk(), graph.sink):
        _retype(op, op.kind in _CASTS or op in casts)
    for state in graph.states:
        state.input.dtype = _widened(state.input.dtype)
    graph.initial_states = list(map(_widened, graph.initial_states))
    for op, index, dtype in (each for each in (*outputs, *bits) if _is_half(each[2])):
        x = op.input(index)
        op.set_input(index, half := _cast(op.graph, x, dtype))
        half.name, x.name = (x.name, "") if op.is_sink else ("", x.name)
    for cast in (op for op in casts if op.kind == "Cast" and op.input(0).dtype == op.output.dtype):
        replace(cast, cast.input(0))


def _cast(graph: UGraph, x: TensorInfo, dtype: dtypes.DType) -> TensorInfo:
    return Builder(graph).opaque("Cast", "", [x], {"to": dtype}, [x.type._replace(dtype=dtype)])[0]


def _read_widened(graph: UGraph, half: TensorInfo) -> None:
    uses, single = list(half.uses), _cast(graph, half, dtypes.FLOAT32)
    if half.is_output:
        single.name, half.name = half.name, ""
    for user, index in uses:
        user.set_input(index, single)


def _retype(op: OperationInfo, keeps_its_types: bool) -> None:
    for index, x in enumerate(op.inputs):
        if x and x.constant and _is_half(x.dtype) and (op.kind == "Cast" or not keeps_its_types):
            op.set_input(index, TensorInfo(x.name, constant=_widened(x.constant)))
    if not keeps_its_types:
        op.attrs = {name: _widened(value) for name, value in op.attrs.items()}
        for x in (*op.outputs, *[x for subgraph in op.subgraphs for x in subgraph.inputs]):
            x.dtype = _widened(x.dtype)


def _widened(value: Any) -> Any:
    """A constant or a type; anything else stays."""
    if isinstance(value, Constant) and _is_half(value.dtype):
        return Constant.derived(np.asarray, [value], dtypes.FLOAT32, value.shape)
    return dtypes.FLOAT32 if isinstance(value, np.dtype) and _is_half(value) else value
