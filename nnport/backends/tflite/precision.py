"""The types in which TFLite computes: float32 for half precision, and int32 for indices and sizes."""

from typing import Any

import numpy as np

from nnport.backends.tflite.builtins import is_custom
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.integers import fits_int32
from nnport.ir.ops import families, schemas
from nnport.ir.rewriting import replace

_MOST_AXES = 4
_ON_INDICES = (families.ELEMENTWISE | families.DATA_MOVEMENT | families.REDUCTIONS | {"Pad", "Range"}) - {"Cast"}


def _is_half(dtype: dtypes.DType) -> bool:
    return dtype.name in ("bfloat16", "float16")


def compute_in_single(graph: UGraph) -> None:
    """Only the model's ports, the results of casts and the tensors of custom operators stay in half precision."""
    casts = list(filter(_keeps_its_types, graph.walk()))
    outputs = [(graph.sink, index, x.dtype) for index, x in enumerate(graph.plain_outputs)]
    bits = [
        (op, at, x.dtype) for op in casts if op.kind != "Cast" for at, x in enumerate(op.inputs) if x and not x.constant
    ]
    for x in (*graph.plain_inputs, *[x for op in casts for x in op.outputs]):
        if _is_half(x.dtype) and x.uses:
            _read_widened(x.producer.graph if x.producer else graph, x)
    for op in (*graph.walk(), graph.sink):
        _retype(op)
    for state in graph.states:
        state.input.dtype = _widened(state.input.dtype)
    graph.initial_states = list(map(_widened, graph.initial_states))
    for op, index, dtype in (each for each in (*outputs, *bits) if _is_half(each[2])):
        x = op.input(index)
        op.set_input(index, half := _cast(op.graph, x, dtype))
        half.name, x.name = (x.name, "") if op.is_sink else ("", x.name)
    for cast in (op for op in casts if op.kind == "Cast" and op.input(0).dtype == op.output.dtype):
        replace(cast, cast.input(0))


def _keeps_its_types(op: OperationInfo) -> bool:
    return op.kind in ("BitCast", "Cast") or is_custom(op)


def _cast(graph: UGraph, x: TensorInfo, dtype: dtypes.DType) -> TensorInfo:
    return Builder(graph).opaque("Cast", "", [x], {"to": dtype}, [x.type._replace(dtype=dtype)])[0]


def _read_widened(graph: UGraph, half: TensorInfo) -> None:
    uses, single = list(half.uses), _cast(graph, half, dtypes.FLOAT32)
    if half.is_output:
        single.name, half.name = half.name, ""
    for user, index in uses:
        user.set_input(index, single)


def _retype(op: OperationInfo) -> None:
    for index, x in enumerate(op.inputs):
        if x and x.constant and _is_half(x.dtype) and (op.kind == "Cast" or not _keeps_its_types(op)):
            op.set_input(index, TensorInfo(x.name, constant=_widened(x.constant)))
    if not _keeps_its_types(op):
        op.attrs = {name: _widened(value) for name, value in op.attrs.items()}
        for x in (*op.outputs, *[x for subgraph in op.subgraphs for x in subgraph.inputs]):
            x.dtype = _widened(x.dtype)


def _widened(value: Any) -> Any:
    """A constant or a type; anything else stays."""
    if isinstance(value, Constant) and _is_half(value.dtype):
        return Constant.derived(np.asarray, [value], dtypes.FLOAT32, value.shape)
    return dtypes.FLOAT32 if isinstance(value, np.dtype) and _is_half(value) else value


def in_32_bits(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    """An operation on int64 values that are known to fit. Delegates and TFLite Micro take few on int64."""
    data = op.optional_input(1 if op.kind == "Where" else 0)
    signature = schemas.signature(op.op_type) if op.kind in _ON_INDICES else None
    if signature is None or data is None or data.dtype != dtypes.INT64:
        return None
    if len(data.shape or ()) > _MOST_AXES or len(op.output.shape or ()) > _MOST_AXES:  # Its casts would be reshaped.
        return None
    alike = signature.input_type(op.inputs.index(data))
    chosen = {index: x for index, x in enumerate(op.inputs) if x and signature.input_type(index) == alike}
    if not all(map(fits_int32, (*op.outputs, *chosen.values()))):
        return None
    inputs = [b.cast(x, dtypes.INT32) if x and index in chosen else x for index, x in enumerate(op.inputs)]
    results = b.repeat(op, inputs)
    for new, old in zip(results, op.outputs):
        new.shape = new.shape if new.constant else old.shape
    return [b.cast(new, old.dtype) for new, old in zip(results, op.outputs)]
