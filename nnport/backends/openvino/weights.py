"""The .bin file."""

from typing import BinaryIO

from nnport.backends import strings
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
            stored = strings.packed(constant, counts_the_head=False) if constant.dtype == dtypes.STRING else constant
            size = sum(map(self._file.write, stored.chunks()))
            self._size = offset + size
            place = self._places[constant.contents] = offset, size
        return place
