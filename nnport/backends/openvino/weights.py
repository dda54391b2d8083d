"""The .bin file."""

import itertools
import struct
from collections.abc import Iterable
from typing import BinaryIO

from nnport.ir import Constant, dtypes

_ALIGNMENT = 8  # The runtime maps the file, and reads elements where they lie.


class Weights:
    """Streams each distinct constant to the file once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = 0
        self._places: dict[Constant, tuple[int, int]] = {}

    def place(self, constant: Constant) -> tuple[int, int]:
        """The offset and the size of a constant's bytes."""
        if (place := self._places.get(constant.contents)) is None:
            offset = self._size + self._file.write(bytes(-self._size % _ALIGNMENT))
            chunks = _packed_strings(constant) if constant.dtype == dtypes.STRING else constant.chunks()
            size = sum(map(self._file.write, chunks))
            self._size = offset + size
            place = self._places[constant.contents] = offset, size
        return place


def _packed_strings(constant: Constant) -> Iterable[bytes]:
    """Their count, where each begins and the last ends, and then their text."""
    strings = [each.encode() if isinstance(each, str) else each for each in constant.array().flat]
    bounds = itertools.accumulate(map(len, strings), initial=0)
    return [struct.pack(f"<{len(strings) + 2}i", len(strings), *bounds), *strings]
