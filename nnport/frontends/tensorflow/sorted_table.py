"""LevelDB's table format, in which a checkpoint's index is written."""

from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError

from nnport.errors import NnportError
from nnport.formats.protobuf import read_varint
from nnport.frontends.tensorflow.checksums import masked_crc32c

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_SNAPPY = 1
MOST_BYTES = 256 << 20  # Compression, shared prefixes and repeated blocks can all multiply a small file.


def read_table(path: Path) -> dict[bytes, bytes]:
    try:
        return _Table(path.read_bytes()).entries()
    except (DecodeError, IndexError, ValueError) as failure:
        raise NnportError(f"{path} is damaged: {failure}.") from None


class _Table:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._unpacked = 0

    def entries(self) -> dict[bytes, bytes]:
        if len(self.data) < _FOOTER_BYTES or not self.data.endswith(_MAGIC):
            raise ValueError("it does not end as an index does")
        footer = self.data[-_FOOTER_BYTES:]
        _, position = _varints(footer, 0, 2)
        return dict(entry for _, handle in self._block(footer[position:]) for entry in self._block(handle))

    def _count(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > MOST_BYTES:
            raise ValueError(f"it unpacks to more than {MOST_BYTES >> 20} MiB")

    def _block(self, handle: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The entries of the block at the offset and size that a handle gives. A key shares a start with the last."""
        (start, size), _ = _varints(handle, 0, 2)
        block, trailer = self.data[start : start + size], self.data[start + size : start + size + 5]
        if masked_crc32c([block, trailer[:1]]) != int.from_bytes(trailer[1:], "little"):
            raise ValueError("a block's checksum is wrong")
        if trailer[0] == _SNAPPY:
            block = _uncompressed(block)
        self._count(len(block))
        restarts = int.from_bytes(block[-4:], "little")
        key, position = b"", 0
        while position < len(block) - 4 * (restarts + 1):
            (shared, own, length), position = _varints(block, position, 3)
            key = key[:shared] + block[position : position + own]
            self._count(len(key) + 64)  # What an entry costs to keep.
            position += own + length
            yield key, block[position - length : position]


def _uncompressed(data: bytes) -> bytes:
    """Snappy: after the size, each element is a run of literal bytes or a copy of earlier output."""
    size, position = read_varint(data, 0)
    output = bytearray()
    while position < len(data):
        kind, length = data[position] & 3, (data[position] >> 2) + 1
        width = (max(length - 60, 0), 1, 2, 4)[kind]
        operand = int.from_bytes(data[position + 1 : position + 1 + width], "little")
        position += 1 + width
        if kind == 0:
            length = operand + 1 if width else length
            output += data[position : position + length]
            position += length
            continue
        if kind == 1:
            operand, length = operand + ((length - 1) >> 3 << 8), 4 + (length - 1) % 8
        if not 0 < operand <= len(output):
            raise ValueError("a compressed block refers to data before its start")
        start = len(output) - operand
        output += (output[start : start + length] * (length // operand + 1))[:length]
    if len(output) != size:
        raise ValueError("a compressed block is cut short")
    return bytes(output)


def _varints(data: bytes, position: int, count: int) -> tuple[list[int], int]:
    numbers = []
    for _ in range(count):
        number, position = read_varint(data, position)
        numbers.append(number)
    return numbers, position
