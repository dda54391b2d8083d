"""An operator's options as plain attributes, under the schema's own names."""

import functools
import re
import struct
from collections.abc import Callable
from typing import Any

import flatbuffers
import tflite
from flatbuffers import flexbuffers

from nnport.formats.tflite import bytes_span, dtype_of, text, union, vector
from nnport.formats.tflite_operators import ENUMS, TYPE_FIELDS, table_of
from nnport.ir import MappedFile

# With zeros for options, these mean nothing.
_NEED_OPTIONS = frozenset({
    "ARG_MAX", "ARG_MIN", "AVERAGE_POOL_2D", "CALL_ONCE", "CONV_2D", "CONV_3D", "CONV_3D_TRANSPOSE", "DEPTH_TO_SPACE",
    "DEPTHWISE_CONV_2D", "FAKE_QUANT", "IF", "L2_POOL_2D", "LSTM", "MAX_POOL_2D", "MIRROR_PAD", "PACK", "REDUCE_WINDOW",
    "REVERSE_SEQUENCE", "SHAPE", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V", "STABLEHLO_COMPOSITE", "SVDF", "TRANSPOSE_CONV",
    "UNIQUE", "UNPACK", "WHILE",
})  # fmt: skip
_EMPTY_TABLE = flatbuffers.table.Table(struct.pack("<HHi", 4, 4, 4), 4)
_NOT_FIELDS = re.compile(r"_.*|Init|GetRootAs.*|.*(BufferHasIdentifier|AsNumpy|Length|IsNone)")


def builtin(operator: Any, op_type: str) -> dict[str, Any]:
    """Where the table is missing or is another operator's, LiteRT takes zeros, and not the schema's defaults."""
    if (table := table_of(op_type)) is None:
        return {}
    kind, field, number = table
    member = getattr(operator, field)() if getattr(operator, field + "Type")() == number else None
    if member is not None:
        return _attributes(kind, member)
    if op_type in _NEED_OPTIONS:
        return {"lacks_options": True}
    # Of the other operators' defaults, only some flags are not zero.
    return {name: False if value is True else value for name, value in _attributes(kind, _EMPTY_TABLE).items()}


def _attributes(kind: type, member: Any) -> dict[str, Any]:
    table = union(kind, member)
    attrs = {name: _plain(name, read(table)) for name, read in _fields(kind).items()}
    if kind is tflite.FullyConnectedOptions and bytes_span(table, 5)[1]:  # Newer than the package.
        attrs["has_quant_spec"] = True
    return attrs


@functools.cache
def _fields(kind: type) -> dict[str, Callable[[Any], Any]]:
    """How to read each field of an options table."""

    def reader(field: str) -> Any:
        is_vector = hasattr(kind, field + "AsNumpy")
        return (lambda table: tuple(vector(table, field).tolist())) if is_vector else getattr(kind, field)

    fields = [field for field in vars(kind) if not _NOT_FIELDS.fullmatch(field)]
    return {re.sub(r"(?<!^)(?=[A-Z])", "_", field).lower(): reader(field) for field in fields}


def _plain(name: str, value: Any) -> Any:
    if name in ENUMS:
        return ENUMS[name][value]
    if name in TYPE_FIELDS:
        return dtype_of(value)
    return text(value) if value is None or isinstance(value, bytes) else value


def custom(operator: Any, file: MappedFile) -> dict[str, Any]:
    """The bytes as `custom_options`, and their entries too where they are a FlexBuffers map, as most are."""
    start, length = bytes_span(operator, 5)
    if not length and operator.LargeCustomOptionsOffset() > 1:
        start, length = operator.LargeCustomOptionsOffset(), operator.LargeCustomOptionsSize()
    if not length:
        return {}
    data = bytes(file.data[start : start + length])
    return _entries(data) | {"custom_options": data}


def _entries(data: bytes) -> dict[str, Any]:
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
