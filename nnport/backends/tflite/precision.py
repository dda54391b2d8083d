"""The types in which TFLite computes: float32 for half precision, and int32 for indices and sizes."""

from typing import Any

import numpy as np

from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.integers import fits_int32
from nnport.ir.ops import families, schemas
from nnport.ir.rewriting import replace

_MOST_AXES = 4
_CASTS = ("BitCast", "Cast")
_ON_INDICES = (families.ELEMENTWISE | families.DATA_MOVEMENT | families.REDUCTIONS | {"Pad", "Range"}) - {"Cast"}


def _is_half(dtype: dtypes.DType) -> bool:
    return dtype.name in ("bfloat16", "float16")


def compute_in_single(graph: UGraph) -> None:
    """Only the model's ports and the results of casts stay in half precision."""
    operations = list(graph.walk())
    readers = [*operations, graph.sink, *[each.sink for op in operations for each in op.subgraphs]]
    narrowed = [
        (op, index, x.dtype) for op in (graph.sink, *graph.find("BitCast")) for index, x in enumerate(op.reads())
    ]
    kept = [*graph.plain_inputs, *[op.output for op in operations if op.kind in _CASTS]]
    for cast in graph.find("Cast"):
        if cast.input(0).constant is not None and _is_half(cast.input(0).dtype) and cast.output.dtype == np.float32:
            replace(cast, TensorInfo(constant=_widened(cast.input(0).constant)))
    for x in kept:
        if _is_half(x.dtype) and x.uses:
            b = Builder(x.producer.graph if x.producer else graph)
            _read_instead(x, b.Cast(x, to=dtypes.FLOAT32), b.created)
    for op in (op for op in readers if op.is_sink or not op.is_erased):
        _retype(op)
    for x in (state.input for state in graph.states if _is_half(state.input.dtype)):
        x.dtype = dtypes.FLOAT32
    graph.initial_states = list(map(_widened, graph.initial_states))
    for op, index, dtype in narrowed:
        if _is_half(dtype) and not (op.is_sink and index >= len(graph.plain_outputs)):
            x = op.input(index)
            op.set_input(index, half := _cast(op.graph, x, dtype))
            half.name, x.name = (x.name, "") if op.is_sink else ("", x.name)


def _cast(graph: UGraph, x: TensorInfo, dtype: dtypes.DType) -> TensorInfo:
    return Builder(graph).opaque("Cast", "", [x], {"to": dtype}, [x.type._replace(dtype=dtype)])[0]


def _read_instead(old: TensorInfo, new: TensorInfo, spared: list[OperationInfo]) -> None:
    if old.is_output:
        new.name, old.name = old.name, ""
    for user, index in list(old.uses):
        if user not in spared:
            user.set_input(index, new)


def _retype(op: OperationInfo) -> None:
    op.set_inputs(
        [
            TensorInfo(x.name, constant=_widened(x.constant)) if x and x.constant and _is_half(x.dtype) else x
            for x in op.inputs
        ]
    )
    if op.kind not in _CASTS:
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
    if (
        op.kind not in _ON_INDICES
        or data is None
        or data.dtype != dtypes.INT64
        or not (signature := schemas.signature(op.op_type))
    ):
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
