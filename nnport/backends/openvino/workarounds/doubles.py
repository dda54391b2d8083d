"""float64, which the CPU plugin computes in float32."""

import numpy as np

from nnport.backends.openvino.layers import convert
from nnport.backends.openvino.outputs import passes_through
from nnport.backends.openvino.workarounds.remedies import on_layers
from nnport.ir import Array, Builder, OperationInfo, TensorInfo, UGraph, dtypes

_LARGEST = np.finfo(np.float32).max


def _doubles(tensors: list[TensorInfo]) -> list[TensorInfo]:
    return [x for x in tensors if x.dtype == dtypes.FLOAT64]


def _as_singles(values: Array) -> Array:
    """A finite number stays finite, as in the runtime."""
    return np.where(np.isinf(values), values, values.clip(-_LARGEST, _LARGEST)).astype(np.float32)


def _retype(op: OperationInfo) -> None:
    types = {name: value for name, value in op.attrs.items() if isinstance(value, np.dtype)}
    op.attrs |= {name: dtypes.FLOAT32 for name, value in types.items() if value == dtypes.FLOAT64}
    for x in _doubles([*op.outputs, *[each for body in op.subgraphs for each in body.inputs]]):
        x.dtype = dtypes.FLOAT32


def _in_single_precision(model: UGraph) -> None:
    """Only the model's inputs and outputs keep their type."""
    b, outputs = Builder(model), [y for y in _doubles(model.outputs) if not passes_through(y)]
    layers = set(model.walk()) - {y.producer for y in model.outputs if passes_through(y)}
    for op in layers:
        _retype(op)
    for x in _doubles([*model.inputs, *model.constants()]):
        if readers := [(op, index) for op, index in x.uses if op in layers and op.op_type != "Convert"]:
            single = b.constant(_as_singles(x.value)) if x.constant else convert(b, x, dtypes.FLOAT32)
            for op, index in readers:
                op.set_input(index, single)
    for y in outputs:
        model.redirect(y, convert(b, y, dtypes.FLOAT64), spare=y.consumers)
        y.name = ""


@on_layers(stage="precision", remedy=_in_single_precision)
def infinite_double(model: UGraph) -> bool:
    """An infinity in a float64 constant becomes the largest float32."""
    return any(np.isinf(x.value).any() for x in _doubles(model.constants()))
