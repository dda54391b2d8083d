"""Reading the tables of a flatbuffer whose schema is declared as text.

Nothing is checked ahead: a wrong offset raises struct.error, IndexError or ValueError where it is followed.
"""

import functools
import mmap
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_CODES = {
    "bool": "?", "int8": "b", "uint8": "B", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q", "uint64": "Q",
    "float32": "f",
}  # fmt: skip
SCALARS = {kind: struct.Struct(f"<{code}") for kind, code in _CODES.items()}
_UINT16, _INT32, _UINT32 = (SCALARS[kind].unpack_from for kind in ("uint16", "int32", "uint32"))
_MOST_SLOTS = 32


class Field(NamedTuple):
    slot: int
    kind: str  # A scalar type, "string", "union" or a table's name. A * after it makes a vector.
    default: Any


class Schema:
    """A table is declared by its fields in the order of their slots: "name kind", or "name kind=default"."""

    def __init__(self, tables: Mapping[str, str]) -> None:
        self.tables = tables
        self.fields = functools.cache(self._fields)

    def _fields(self, table: str) -> dict[str, Field]:
        """A retired field is declared as "-"."""
        fields = {}
        for slot, declaration in enumerate(self.tables[table].split(", ")):
            if declaration not in ("", "-"):
                name, kind, *default = declaration.replace("=", " ").split()
                fields[name] = Field(slot, kind, np.array(int(*default), kind).item() if kind in SCALARS else None)
        return fields

    def root(self, table: str, data: bytes | mmap.mmap) -> "Table":
        return Table(self, table, data, _UINT32(data, 0)[0])

    def defaults(self, table: str) -> "Table":
        """One that stores no field."""
        return self.root(table, struct.pack("<IHHi", 8, 4, 4, 4))


class Table:
    """Its fields are attributes. A vector of numbers is a view of the file, and a missing table is None."""

    __slots__ = ("_data", "_fields", "_offsets", "_position", "_schema")

    def __init__(self, schema: Schema, table: str, data: bytes | mmap.mmap, position: int) -> None:
        self._schema, self._fields, self._data, self._position = schema, schema.fields(table), data, position
        if (vtable := position - _INT32(data, position)[0]) < 0:
            raise IndexError(vtable)
        slots = min(_UINT16(data, vtable)[0] // 2 - 2, _MOST_SLOTS)
        self._offsets: tuple[int, ...] = struct.unpack_from(f"<{slots}H", data, vtable + 4)

    def __getattr__(self, name: str) -> Any:
        slot, kind, default = self._fields[name]
        if kind in SCALARS:
            return SCALARS[kind].unpack_from(self._data, at)[0] if (at := self._place(slot)) else default
        if kind != "string" and kind[-1] != "*":
            return self.member(name, kind)
        start, length = self.span(name)
        if kind == "string":
            return self._data[start : start + length].decode(errors="replace")
        if kind[:-1] in SCALARS:
            return np.frombuffer(self._data, kind[:-1], length, start)
        offsets = enumerate(np.frombuffer(self._data, np.uint32, length, start).tolist())
        return [Table(self._schema, kind[:-1], self._data, start + 4 * index + offset) for index, offset in offsets]

    def member(self, name: str, table: str) -> Any:
        """What a union holds, as this kind of table."""
        target = self._target(name)
        return Table(self._schema, table, self._data, target) if target else None

    def span(self, name: str) -> tuple[int, int]:
        """Where the elements of a vector or a string start in the file, and how many there are."""
        target = self._target(name)
        return (target + 4, _UINT32(self._data, target)[0]) if target else (0, 0)

    def _place(self, slot: int) -> int:
        """Where a field is stored, or 0."""
        offset = self._offsets[slot] if slot < len(self._offsets) else 0
        return offset and self._position + offset

    def _target(self, name: str) -> int:
        at = self._place(self._fields[name].slot)
        return at and at + _UINT32(self._data, at)[0]
