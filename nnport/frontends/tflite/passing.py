"""The operators that stay as they are when the target is TFLite again.

No builtin stands for a custom one. The recurrent ones have kernels for TFLite Micro and NPUs, which a loop would lose.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.formats.tflite_operators import BUILTINS
from nnport.frontends.tflite.quantization import recorded
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, shapes

_RECURRENT = {"SVDF": 1, "UNIDIRECTIONAL_SEQUENCE_LSTM": 2}  # With how many of the data's axes the result starts.
_ROLES = ("input", "intermediate", "output")


def passing(source: UGraph, is_lowered: Callable[[OperationInfo], object]) -> set[OperationInfo]:
    """Each keeps its state to itself: it no longer reads its variable tensors."""
    operations = list(source.walk())
    readers = Counter(x for op in (*operations, source.sink) for x in op.inputs)
    chosen = {op for op in operations if _is_custom(op) and not is_lowered(op)}
    recurrent = [op for op in operations if op.op_type in _RECURRENT and op.output.shape]
    for op in (op for op in (*chosen, *recurrent) if "sparse_inputs" not in op.attrs):
        variables = {index: op.input(index) for index in op.attrs.get("variable_inputs", ())}
        if variables and all(x.constant and readers[x] == 1 for x in variables.values()):
            op.set_inputs([None if index in variables else x for index, x in enumerate(op.inputs)])
            op.attrs["variables"] = tuple([(index, x.dtype, x.sizes) for index, x in variables.items()])
            del op.attrs["variable_inputs"]
            chosen.add(op)
    return chosen


def _is_custom(op: OperationInfo) -> bool:
    return op.op_type not in BUILTINS and not op.op_type.startswith(("BUILTIN_", "CUSTOM"))


def as_it_is(b: Builder, op: OperationInfo, inputs: Sequence[Any]) -> list[TensorInfo]:
    """Its results have the sizes that the file gives them, unless its inputs have others by now."""
    attrs = dict(op.attrs)
    if _is_custom(op):
        if "variable_inputs" in attrs:
            raise Unsupported("it shares a variable tensor with another operator")
        attrs = {"custom_options": attrs.get("custom_options", b""), "variables": attrs.get("variables", ())}
    for key, role in ((f"{role}_quantization", role) for role in _ROLES if f"{role}_quantization" in op.attrs):
        attrs[key] = tuple([recorded(op, role, index) for index in range(len(op.attrs[key]))])
    types = [y.type for y in op.outputs]
    if op.op_type in _RECURRENT:
        types = [types[0]._replace(shape=(*inputs[0].dims[: _RECURRENT[op.op_type]], op.output.dims[-1]))]
    elif any(x and x.shape != (new.shape and shapes.anonymous(new.shape)) for x, new in zip(op.inputs, inputs)):
        types = [each._replace(shape=each.shape and (None,) * len(each.shape)) for each in types]
    return b.opaque(op.op_type, "tflite", inputs, attrs, types)
