"""The variables of a checkpoint: an index in LevelDB's table format, and shards that hold the values."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from nnport.errors import NnportError
from nnport.frontends.files import lies_beside
from nnport.frontends.tensorflow import decoding
from nnport.frontends.tensorflow.checksums import masked_crc32c
from nnport.frontends.tensorflow.sorted_table import read_table
from nnport.ir import Array, Constant, MappedFile, dtypes


class Checkpoint:
    """The one beside a saved_model.pb."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self._shards: dict[int, MappedFile] = {}

    @functools.cached_property
    def _entries(self) -> dict[bytes, bytes]:
        return read_table(self._file(".index"))

    @functools.cached_property
    def _header(self) -> Any:
        header = decoding.parse_binary("BundleHeaderProto", self._entries.get(b"", b""))
        if header.endianness:
            raise NnportError("the checkpoint is big-endian, which is not supported.")
        return header

    def _file(self, suffix: str) -> Path:
        location = f"variables/variables{suffix}"
        path = self._model.parent / location
        if not lies_beside(self._model, location):
            raise NnportError(f"{path} is a link that leads out of the model's folder. Copy the file there instead.")
        if not path.is_file():
            raise NnportError(f"{path} is missing. It holds the model's variables; copy the whole folder.")
        return path

    def value(self, name: str, part: str = "") -> Constant | None:
        """A saved variable, if it is there and holds numbers. `part` is a slice as RestoreV2 spells it."""
        key = name.encode(errors="surrogateescape")
        if key not in self._entries:
            return None
        entry = decoding.parse_binary("BundleEntryProto", self._entries[key])
        if decoding.dtype_of(entry.dtype) in (dtypes.UNKNOWN, dtypes.STRING):
            return None
        try:
            value = self._assembled(key, entry) if entry.slices else self._stored(entry)
            return _part_of(value, part) if part else value
        except (NnportError, LookupError, ValueError) as failure:
            raise NnportError(f"the variable {name!r} cannot be read: {failure}") from None

    def _stored(self, entry: Any) -> Constant:
        if entry.shard_id not in self._shards:
            suffix = f".data-{entry.shard_id:05}-of-{self._header.num_shards:05}"
            self._shards[entry.shard_id] = MappedFile(self._file(suffix))
        sizes = [dim.size for dim in entry.shape.dim]
        value = self._shards[entry.shard_id].constant(entry.offset, entry.size, decoding.dtype_of(entry.dtype), sizes)
        if masked_crc32c(value.chunks()) != entry.crc32c:
            raise NnportError("its checksum is wrong, so the checkpoint is damaged. Copy or download it again.")
        return value

    def _assembled(self, key: bytes, entry: Any) -> Constant:
        """A variable that was saved in slices."""
        dtype, sizes = decoding.dtype_of(entry.dtype), [dim.size for dim in entry.shape.dim]
        stored = [self._entries[_slice_key(key, each.extent)] for each in entry.slices]
        pieces = [self._stored(decoding.parse_binary("BundleEntryProto", each)) for each in stored]
        starts = [[extent.start for extent in each.extent] for each in entry.slices]
        places = [tuple(slice(at, at + n) for at, n in zip(start, piece.shape)) for start, piece in zip(starts, pieces)]
        inside = all(0 <= span.start <= span.stop <= size for place in places for span, size in zip(place, sizes))
        if not inside or sum(piece.size for piece in pieces) != Constant(dtype, sizes).size:
            raise NnportError("its slices do not add up to the whole.")

        def assemble(*arrays: Array) -> Array:
            whole = np.zeros(sizes, dtype)
            for place, array in zip(places, arrays):
                whole[place] = array
            return whole

        return Constant.derived(assemble, pieces, dtype, sizes)


def _part_of(value: Constant, spelling: str) -> Constant:
    """A spelling is the whole shape, then `start,length` or `-` for each axis, as in `8 3 4,4:-`."""
    spans = [each.split(",") for each in spelling.split()[-1].split(":")]
    place = tuple(slice(None) if span == ["-"] else slice(int(span[0]), int(span[0]) + int(span[1])) for span in spans)
    sizes = np.broadcast_to(0, value.shape)[place].shape
    return Constant.derived(lambda whole: whole[place], [value], value.dtype, sizes)


def _slice_key(name: bytes, extents: Any) -> bytes:
    """The key of a slice, in the encoding whose bytes sort as its values do."""
    numbers = [number for each in extents for number in (each.start, each.length if each.HasField("length") else -1)]
    return b"\0" + name + b"\0\1" + bytes([1, len(extents)]) + b"".join(map(_ordered_number, numbers))


def _ordered_number(number: int) -> bytes:
    """Two's complement, with as many leading bits flipped as there are bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    flipped = ((1 << size) - 1) << (7 * size)
    return (number % (1 << 8 * size) ^ flipped).to_bytes(size, "big")
