"""Pickles of stored graphs, written and read without holding their weights in memory."""

import io
import pickle
import pickletools
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from nnport.errors import NnportError
from nnport.ir import Constant, MappedFile, UGraph, stored
from nnport.ir.constants import EAGER_BYTES

_FRAME_BYTES = 64 << 10  # From this size on, a pickler hands a bytes object to its file as it is.


class _Filling:
    """A file that writes a constant in the place of its blank. Zeros that nothing touches take no memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.unwritten: dict[int, Constant] = {}

    def blank(self, constant: Constant) -> bytes:
        if constant.nbytes < _FRAME_BYTES:
            return stored.bytes_of(constant)
        zeros = bytes(constant.nbytes)
        self.unwritten[id(zeros)] = constant
        return zeros

    def write(self, data: Any) -> None:
        constant = self.unwritten.pop(id(data), None)
        self._file.writelines([data] if constant is None else constant.chunks())


def dump(graph: UGraph, file: BinaryIO) -> None:
    filling = _Filling(file)
    pickler = pickle.Pickler(filling, protocol=4)
    pickler.dispatch_table = {UGraph: lambda graph: (stored.restore, (stored.store(graph, filling.blank),))}
    pickler.fast = True  # Without a memo, the bytes do not depend on which equal objects happen to be one.
    pickler.dump(graph)
    if filling.unwritten:
        raise NnportError("This Python's pickle module does not stream. Store the graph with pickle.dump instead.")


class _DataOnly(pickle.Unpickler):
    """Admits one function, the one that builds a graph from plain data."""

    def __init__(self, program: bytes, bulks: list[stored.Bulk]) -> None:
        super().__init__(io.BytesIO(program))
        self._bulks = bulks

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != (stored.restore.__module__, stored.restore.__name__):
            raise NnportError(
                f"This pickle is not a graph that nnport stored: it asks for {module}.{name}. Nothing in it was run."
            )
        return lambda data: stored.restore(data)  # A pickle can set attributes of what it gets, so it gets a throwaway.

    def persistent_load(self, number: int) -> stored.Bulk:
        return self._bulks[number]


def load(file: MappedFile) -> object:
    """Raises anything at all on bad data."""
    pieces, copied, bulks = list[bytes](), 0, list[stored.Bulk]()
    memo = _Memo()
    for opcode, argument, start, end in _opcodes(file):
        memo.check(opcode, argument)
        if opcode == "FRAME":  # It is optional, and its length would no longer be right.
            pieces.append(file.data[copied:start])
            copied = end
        elif opcode in ("BINBYTES", "BINBYTES8") and len(argument) > EAGER_BYTES:
            pieces += [file.data[copied:start], pickle.BININT + struct.pack("<i", len(bulks)) + pickle.BINPERSID]
            bulks.append(stored.Bulk(file, end - len(argument), len(argument)))
            copied = end
            file.release()
    return _DataOnly(b"".join([*pieces, file.data[copied:end]]), bulks).load()


def _opcodes(file: MappedFile) -> Iterator[tuple[str, Any, int, int]]:
    """Each with its argument, and where it starts and ends."""
    stream: Any = io.BytesIO(file.data) if isinstance(file.data, bytes) else file.data
    for opcode, argument, start in pickletools.genops(stream):
        yield opcode.name, argument, start or 0, stream.tell()


class _Memo:
    """A stored graph repeats only text. By repeating containers, a tiny file could stand for a boundless value."""

    def __init__(self) -> None:
        self._is_text: list[bool] = []  # For each object that the pickle has remembered.
        self._last = ""

    def check(self, opcode: str, argument: Any) -> None:
        if opcode == "MEMOIZE" or opcode.endswith("PUT"):
            if argument not in (None, len(self._is_text)):  # The unpickler would allocate a table that long.
                raise pickle.UnpicklingError("it refers to more objects than it holds")
            self._is_text.append("BYTES" in self._last or "UNICODE" in self._last)
        elif opcode == "DUP" or (opcode.endswith("GET") and not self._is_text[argument]):
            raise pickle.UnpicklingError("it repeats a container")
        elif opcode.endswith("PERSID"):
            raise pickle.UnpicklingError("it refers to objects outside itself")
        self._last = self._last if opcode == "FRAME" else opcode
