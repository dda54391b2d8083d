"""Leaving the weights of a protobuf message in its file.

Parsing a message copies all of it. `without_bulk` walks the wire format instead, enters only the fields that are large,
and puts a short reference in place of each large byte field. protobuf parses the rest, and `locate` reads a reference.
"""

import os
import struct
from collections.abc import Mapping
from typing import TypeAlias

from google.protobuf.message import DecodeError

from nnport.formats.protobuf import field_header, read_varint
from nnport.ir.constants import EAGER_BYTES, MappedFile

# By field number: the route through a nested message, or the number of the bytes field that is to hold the reference.
# That is usually the field's own; a packed float array can name a bytes field, as it holds the same bytes.
Route: TypeAlias = Mapping[int, "Route | int"]

_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_DEEPEST = 100  # protobuf's own limit.
_MARK = os.urandom(16)  # No file's own data can pass for a reference.
_SPAN = struct.Struct("<QQ")


def without_bulk(file: MappedFile, route: Route) -> bytes:
    """The file's message with references for the large fields on the route. Raises DecodeError, as protobuf would."""
    try:
        return _lighten(file, 0, len(file.data), route, 0)
    except IndexError:
        raise DecodeError("the message is truncated") from None
    finally:
        file.release()


def locate(content: bytes) -> tuple[int, int] | None:
    """The offset and length in the file that a field refers to, or None if the field holds its own data."""
    if len(content) == len(_MARK) + _SPAN.size and content.startswith(_MARK):
        return _SPAN.unpack_from(content, len(_MARK))
    return None


def _lighten(file: MappedFile, position: int, end: int, route: Route, depth: int) -> bytes:
    if depth > _DEEPEST:
        raise DecodeError("the message is nested too deeply")
    data, pieces, copied = file.data, [], position
    while position < end:
        field = position
        tag, position = read_varint(data, position)
        if tag & 7 == _VARINT:
            _, position = read_varint(data, position)
        elif tag & 7 in _FIXED_WIDTHS:
            position += _FIXED_WIDTHS[tag & 7]
        elif tag & 7 == _DELIMITED:
            length, start = read_varint(data, position)
            position = start + length
            if length > EAGER_BYTES and position <= end and (step := route.get(tag >> 3)) is not None:
                if isinstance(step, int):
                    number, content = step, _MARK + _SPAN.pack(start, length)
                else:
                    number, content = tag >> 3, _lighten(file, start, position, step, depth + 1)
                pieces += [data[copied:field], field_header(number, len(content)), content]
                copied = position
                file.release()  # Reading one byte may have mapped megabytes.
        else:
            raise DecodeError("this is not a protobuf message")
        if position > end or tag < 8:
            raise DecodeError("the message is truncated or corrupt")
    return b"".join([*pieces, data[copied:end]])
