"""The one spelling of each operator's attributes, on which rewrites and backends rely.

Defaults are filled in; lists are tuples; element types are dtypes; `axis` is not negative where the rank is known;
Transpose has its `perm`; convolutions and pools have `kernel_shape`, `strides` and `dilations`, and have `pads` unless
`auto_pad` has to stay because the padding depends on a dynamic size.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnport.errors import InvalidOperation
from nnport.ir import shapes
from nnport.ir.constants import Constant
from nnport.ir.graph import TensorInfo
from nnport.ir.ops import choices, type_codes, windows
from nnport.ir.ops.signatures import Signature

# The operators whose `axis` counts the axes of the first input.
_AXIS_OF_FIRST_INPUT = frozenset({
    "ArgMax", "ArgMin", "Compress", "Concat", "Gather", "GatherElements", "Hardmax", "LayerNormalization",
    "LogCumSumExp", "LogSoftmax", "LpNormalization", "RMSNormalization", "ScatterElements", "Softmax", "Split", "TopK",
    "Unique",
})  # fmt: skip
_PLAIN = frozenset({int, float, str})


def attributes(
    op_type: str, signature: Signature | None, inputs: Sequence[TensorInfo | None], given: Mapping[str, Any]
) -> dict[str, Any]:
    attrs = {name: _plain(value) for name, value in given.items() if value is not None} if given else {}
    if signature is None:
        return attrs
    if len(inputs) not in signature.input_counts:
        raise InvalidOperation(f"{op_type} does not take {len(inputs)} inputs")
    for index in signature.required_inputs:
        if inputs[index] is None:
            raise InvalidOperation(f"its input {signature.inputs[index].name} is missing")
    if not (attrs or signature.attribute_types):
        return attrs
    if not attrs.keys() <= signature.attribute_types.keys():
        raise InvalidOperation(f"{op_type} has no attribute {min(attrs.keys() - signature.attribute_types.keys())!r}")
    choices.check(op_type, attrs)
    attrs = signature.defaults | attrs
    for name in type_codes.TYPE_ATTRIBUTES.intersection(attrs):
        if not isinstance(value := attrs.pop(name), int):
            attrs[name] = np.dtype(value)
        elif value:
            attrs[name] = type_codes.dtype_of(value)
    shape = inputs[0].shape if inputs and inputs[0] is not None else None
    if op_type in windows.WEIGHTS_AT:
        windows.make_explicit(op_type, inputs, attrs)
    elif shape is None:
        pass
    elif op_type == "Transpose":
        attrs.setdefault("perm", tuple(reversed(range(len(shape)))))
    elif op_type in _AXIS_OF_FIRST_INPUT and "axis" in attrs:
        attrs["axis"] = shapes.positive_axis(attrs["axis"], len(shape))
    elif op_type in ("Flatten", "QuantizeLinear", "DequantizeLinear") and -len(shape) <= attrs["axis"] < 0:
        attrs["axis"] += len(shape)
    return attrs


def _plain(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if type(value) in (list, tuple, range):
        return tuple(value if _PLAIN.issuperset(map(type, value)) else map(_plain, value))
    if isinstance(value, np.ndarray):
        return Constant.of(value)
    if isinstance(value, bool | np.bool_):
        return int(value)
    return value.item() if isinstance(value, np.generic) else value
