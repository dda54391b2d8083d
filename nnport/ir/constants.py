"""Immutable values that take memory only while they are read."""

import gc
import math
import mmap
import os
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from nnport.errors import NnportError
from nnport.ir import dtypes
from nnport.ir.dtypes import Array, DType

EAGER_BYTES = 16 << 10  # Up to here, holding a value costs less than remembering how to get it.
CHUNK_BYTES = 4 << 20
_STRIP = 32
_MOST_DEFERRED_STEPS = 24  # Bounds both the recursion and the work repeated on each read.


class Constant:
    """A tensor's value. Two constants are equal when they are certain to hold the same bytes."""

    __slots__ = ("_hash", "dtype", "origins", "shape", "size")
    steps = 0  # How many computations a read takes.

    def __init__(self, dtype: DType, shape: Sequence[int]) -> None:
        self.dtype = dtype
        self.shape = tuple(shape)
        self.size = math.prod(self.shape)
        self.origins: tuple[Constant, ...] = ()  # If it was folded, the stored constants that it goes back to.
        self._hash: int | None = None

    @staticmethod
    def of(value: Any, dtype: Any = None) -> "Constant":
        """A value in memory. The caller hands an array over, and does not change it afterwards."""
        array = np.asarray(value, dtype)
        return _Held(array.astype(object) if array.dtype.kind in "SU" else array)

    @staticmethod
    def derived(
        compute: Callable[..., Array],
        sources: Sequence["Constant"],
        dtype: DType,
        shape: Sequence[int],
        recipe: Hashable = None,
    ) -> "Constant":
        """`compute(*arrays of the sources)`, put off until it is read if it is large.

        Equal recipes on equal sources give equal constants; the default recipe is the function itself.
        """
        lazy = _Derived(compute, sources, dtype, shape, compute if recipe is None else recipe)
        if lazy.nbytes > EAGER_BYTES and lazy.steps <= _MOST_DEFERRED_STEPS:
            return lazy
        held = _Held(np.array(lazy.array(), order="C"))
        lazy.release()
        return held

    def reshaped(self, shape: Sequence[int]) -> "Constant":
        if math.prod(shape) != self.size:
            raise NnportError(f"{self.size} values do not fill the shape {list(shape)}")
        return _Reshaped(self, shape) if self.nbytes > EAGER_BYTES else _Held(self.array().reshape(shape))

    @property
    def contents(self) -> "Constant":
        """One that is equal for all the shapes under which a large one is seen."""
        return self.reshaped([self.size]) if self.nbytes > EAGER_BYTES else self

    @property
    def nbytes(self) -> int:
        """The size in a file."""
        return (self.size * dtypes.bits(self.dtype) + 7) // 8

    def array(self) -> Array:
        """The value, which must not be written to. A large one is read or computed anew on each call."""
        raise NotImplementedError

    def release(self) -> None:
        """Give back the file's pages that `array` made resident."""

    def stored(self) -> list["Constant"]:
        """Those in a file or in memory from which it is computed, or else itself."""
        return [self]

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The bytes as files hold them: row-major, little-endian, and packed where elements are below a byte."""
        if dtypes.bits(self.dtype) < 8:
            each = np.ascontiguousarray(self.array()).reshape(-1, 1).view(np.uint8)
            spread = np.unpackbits(each, axis=1, count=dtypes.bits(self.dtype), bitorder="little")
            yield np.packbits(spread, bitorder="little").tobytes()
        else:
            array = self.array()
            for block in _blocks(array):
                yield block
                if array.strides[-1:] == (array.itemsize,):  # Otherwise the next block reads the same pages.
                    self.release()
        self.release()

    def _sketch(self) -> Hashable:
        """Something cheap on which equal constants agree."""
        array = self.array()
        head = array if array.nbytes <= EAGER_BYTES else array.flat[: EAGER_BYTES // array.itemsize]
        sketch = tuple(head.flat) if self.dtype == dtypes.STRING else head.tobytes()
        self.release()
        return sketch

    def _holds_the_same(self, other: "Constant") -> bool:
        if other.steps:
            return False
        if self.dtype == dtypes.STRING:
            return bool(np.array_equal(self.array(), other.array()))
        equal = all(bytes(a) == bytes(b) for a, b in zip(_blocks(self.array()), _blocks(other.array())))
        self.release()
        other.release()
        return equal

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.dtype, self.shape, self._sketch()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Constant):
            return NotImplemented
        alike = self.dtype == other.dtype and self.shape == other.shape and hash(self) == hash(other)
        return self is other or (alike and self._holds_the_same(other))

    def __repr__(self) -> str:
        return f"Constant({dtypes.describe(self.dtype)}{list(self.shape)})"


def _blocks(array: Array) -> Iterator[memoryview]:
    """An array's bytes in pieces, so that a transposed view is never copied whole."""
    if array.nbytes <= CHUNK_BYTES:
        yield _in_order(array).reshape(-1).view(np.uint8).data
    elif rows := CHUNK_BYTES // (array.nbytes // len(array)):
        for start in range(0, len(array), rows):
            yield from _blocks(array[start : start + rows])
    else:
        for row in array:
            yield from _blocks(row)


def _in_order(array: Array) -> Array:
    """It in row-major order. Transposed weights are copied in strips, which stay in the processor's cache."""
    if (
        array.flags.c_contiguous
        or array.ndim < 2
        or min(array.shape[:2]) < _STRIP
        or array.strides[0] > array.strides[1]
    ):
        return np.ascontiguousarray(array)
    copy = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[1], _STRIP):
        copy[:, start : start + _STRIP] = array[:, start : start + _STRIP]
    return copy


class _Held(Constant):
    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        super().__init__(array.dtype, array.shape)
        self._array = array.view()
        self._array.flags.writeable = False

    def array(self) -> Array:
        return self._array


class _Derived(Constant):
    __slots__ = ("_compute", "_recipe", "_sources", "steps")

    def __init__(
        self,
        compute: Callable[..., Array],
        sources: Sequence[Constant],
        dtype: DType,
        shape: Sequence[int],
        recipe: Hashable,
    ) -> None:
        super().__init__(dtype, shape)
        self._compute, self._sources, self._recipe = compute, tuple(sources), recipe
        self.steps = 1 + sum(source.steps for source in sources)

    def array(self) -> Array:
        with np.errstate(all="ignore"):
            array = np.asarray(self._compute(*[source.array() for source in self._sources]), self.dtype)
        if array.shape != self.shape:
            raise NnportError(f"a constant of shape {list(self.shape)} was computed with shape {list(array.shape)}")
        return array

    def release(self) -> None:
        for source in self._sources:
            source.release()

    def stored(self) -> list[Constant]:
        return [each for source in self._sources for each in source.stored()]

    def _sketch(self) -> Hashable:
        return self._recipe, self._sources

    def _holds_the_same(self, other: Constant) -> bool:
        return self._sketch() == other._sketch()


class _Reshaped(_Derived):
    __slots__ = ()

    def __init__(self, source: Constant, shape: Sequence[int]) -> None:
        super().__init__(lambda array: array.reshape(shape), [source], source.dtype, shape, "reshape")

    def reshaped(self, shape: Sequence[int]) -> Constant:
        return self._sources[0].reshaped(shape)

    def chunks(self) -> Iterator[bytes | memoryview]:
        return self._sources[0].chunks()


class MappedFile:
    """A model's bytes, from a file or from memory, of which constants are views."""

    _open: ClassVar[weakref.WeakKeyDictionary["MappedFile", os.stat_result]] = weakref.WeakKeyDictionary()

    def __init__(self, source: Path | bytes) -> None:
        self.data: mmap.mmap | bytes
        if isinstance(source, bytes):
            self.data = source
        else:
            with source.open("rb") as file:  # An empty file cannot be mapped.
                self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if source.stat().st_size else b""
                self._open[self] = os.fstat(file.fileno())

    @classmethod
    def unmap(cls, path: Path) -> None:
        """Windows does not replace a file that is mapped. A graph that still needs its bytes gets them in memory."""

        def mappings() -> list[MappedFile]:
            return [each for each, status in cls._open.items() if os.path.samestat(status, path.stat())]

        if mappings():
            gc.collect()  # A graph's objects link to each other, so only this frees one that is done with.
        for each in mappings():
            each.data = each.data[:]
            del cls._open[each]

    def constant(self, offset: int, length: int, dtype: DType, shape: Sequence[int]) -> Constant:
        """The value stored in `length` bytes from `offset`, laid out as `Constant.chunks` says."""
        view = _Mapped(self, offset, dtype, shape)
        if min(shape, default=0) < 0 or length != view.nbytes:
            raise NnportError(f"{length} bytes of data do not fit {dtypes.describe(dtype)}{list(shape)}")
        if offset < 0 or offset + length > len(self.data):
            raise NnportError("the data lies past the end of the file, which may be truncated")
        return view if length > EAGER_BYTES else _Held(view.array().copy())

    def release(self, offset: int = 0, length: int | None = None) -> None:
        """Mapped pages count as resident memory until they are given back."""
        if isinstance(self.data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            slack = offset % mmap.PAGESIZE
            self.data.madvise(mmap.MADV_DONTNEED, offset - slack, len(self.data) if length is None else length + slack)


class _Mapped(Constant):
    __slots__ = ("_file", "_offset")

    def __init__(self, file: MappedFile, offset: int, dtype: DType, shape: Sequence[int]) -> None:
        super().__init__(dtype, shape)
        self._file, self._offset = file, offset

    def array(self) -> Array:
        stored = np.frombuffer(self._file.data, np.uint8, self.nbytes, self._offset)
        if (bits := dtypes.bits(self.dtype)) < 8:
            spread = np.unpackbits(stored, count=self.size * bits, bitorder="little").reshape(-1, bits)
            stored = np.packbits(spread, axis=1, bitorder="little")
        return stored.view(self.dtype).reshape(self.shape)

    def release(self) -> None:
        self._file.release(self._offset, self.nbytes)

    def chunks(self) -> Iterator[bytes | memoryview]:
        end = self._offset + self.nbytes
        for start in range(self._offset, end, CHUNK_BYTES):
            length = min(CHUNK_BYTES, end - start)
            yield memoryview(self._file.data)[start : start + length]
            self._file.release(start, length)
