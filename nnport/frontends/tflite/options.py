"""An operator's options as plain attributes, under the schema's own names."""

import struct
from typing import Any

import numpy as np

from nnport.formats.flatbuffer import Table
from nnport.formats.tflite import dtype_of
from nnport.formats.tflite_operators import ENUMS, TYPE_FIELDS, table_of
from nnport.formats.tflite_schema import SCHEMA
from nnport.ir import MappedFile

# With zeros for options, these mean nothing.
_NEED_OPTIONS = frozenset({
    "ARG_MAX", "ARG_MIN", "AVERAGE_POOL_2D", "CALL_ONCE", "CONV_2D", "CONV_3D", "CONV_3D_TRANSPOSE", "DEPTH_TO_SPACE",
    "DEPTHWISE_CONV_2D", "FAKE_QUANT", "IF", "L2_POOL_2D", "LSTM", "MAX_POOL_2D", "MIRROR_PAD", "PACK", "REDUCE_WINDOW",
    "REVERSE_SEQUENCE", "SHAPE", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V", "STABLEHLO_COMPOSITE", "SVDF", "TRANSPOSE_CONV",
    "UNIQUE", "UNPACK", "WHILE",
})  # fmt: skip


def builtin(operator: Table, op_type: str) -> dict[str, Any]:
    """Where the table is missing or is another operator's, LiteRT takes zeros, and not the schema's defaults."""
    if (table := table_of(op_type)) is None:
        return {}
    kind, union, number = table
    if getattr(operator, f"{union}_type") == number and (member := operator.member(union, kind)):
        return _attributes(kind, member)
    if op_type in _NEED_OPTIONS:
        return {"lacks_options": True}
    # Of the other operators' defaults, only some flags are not zero.
    defaults = _attributes(kind, SCHEMA.defaults(kind))
    return {name: False if value is True else value for name, value in defaults.items()}


def _attributes(kind: str, table: Table) -> dict[str, Any]:
    attrs = {name: _plain(name, getattr(table, name)) for name in SCHEMA.fields(kind)}
    if attrs.pop("quant_spec", ()):
        attrs["has_quant_spec"] = True
    return attrs


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return tuple(value.tolist())
    if name in ENUMS:
        return dict(enumerate(ENUMS[name]))[value]  # Unlike a tuple, it refuses a negative number.
    return dtype_of(value) if name in TYPE_FIELDS else value


def custom(operator: Table, file: MappedFile) -> dict[str, Any]:
    """The bytes as `custom_options`, and their entries too where they are a FlexBuffers map, as most are."""
    start, length = operator.span("custom_options")
    if not length and operator.large_custom_options_offset > 1:
        start, length = operator.large_custom_options_offset, operator.large_custom_options_size
    if not length:
        return {}
    data = bytes(file.data[start : start + length])
    return _entries(data) | {"custom_options": data}


def _entries(data: bytes) -> dict[str, Any]:
    from flatbuffers import flexbuffers

    try:
        root = flexbuffers.GetRoot(data)
        if not root.IsMap or len(root.AsMap) > len(data):
            return {}
        entries = root.AsMap
        return {entries.Keys[index].AsKey: _entry(entries.Values[index], len(data)) for index in range(len(entries))}
    except (struct.error, LookupError, TypeError, ValueError):  # The format is each operator's own choice.
        return {}


def _entry(value: Any, limit: int) -> Any:
    if value.IsMap:
        return None
    if value.IsString or value.IsBlob or not (value.IsVector or value.IsTypedVector or value.IsFixedTypedVector):
        return value.Value
    items = (
        value.AsVector if value.IsVector else value.AsTypedVector if value.IsTypedVector else value.AsFixedTypedVector
    )
    elements = [items[index] for index in range(min(len(items), limit))]
    return tuple([each.Value for each in elements if each.IsNumeric or each.IsBool or each.IsString])
