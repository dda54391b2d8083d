"""protobuf's wire format, for the fields that are too large to pass through its library."""

import mmap

from google.protobuf.message import DecodeError


def field_header(number: int, length: int) -> bytes:
    """What protobuf writes before a nested message or a byte field of this length."""
    header = bytearray()
    for value in (number << 3 | 2, length):
        while value >= 0x80:
            header.append(value & 0x7F | 0x80)
            value >>= 7
        header.append(value)
    return bytes(header)


def read_varint(data: mmap.mmap | bytes, position: int) -> tuple[int, int]:
    """A number, and the position after it."""
    if (value := data[position]) < 0x80:
        return value, position + 1
    value &= 0x7F
    for count in range(1, 10):
        byte = data[position + count]
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    raise DecodeError("a number is too long")
