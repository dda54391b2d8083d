"""Plain values out of the classes that the `tflite` package generates from TFLite's schema."""

from typing import Any

import ml_dtypes
import numpy as np
from flatbuffers import number_types

from nnport.ir import DType, dtypes

IDENTIFIER = b"TFL3"
BLOCKWISE = 2  # Of the union QuantizationDetails.
# By TensorType's numbers. Resources (13) and variants (14) are not tensors of numbers.
_DTYPES = {
    0: np.float32, 1: np.float16, 2: np.int32, 3: np.uint8, 4: np.int64, 5: object, 6: bool, 7: np.int16,
    8: np.complex64, 9: np.int8, 10: np.float64, 11: np.complex128, 12: np.uint64, 15: np.uint32, 16: np.uint16,
    17: ml_dtypes.int4, 18: ml_dtypes.bfloat16, 19: ml_dtypes.int2, 20: ml_dtypes.uint4, 21: ml_dtypes.float8_e4m3fn,
    22: ml_dtypes.float8_e5m2,
}  # fmt: skip
TYPE_NUMBERS = {np.dtype(dtype): number for number, dtype in _DTYPES.items()}


def dtype_of(number: int) -> DType:
    return np.dtype(_DTYPES[number]) if number in _DTYPES else dtypes.UNKNOWN


def enum_names(enum: type) -> dict[int, str]:
    return {number: name for name, number in vars(enum).items() if not name.startswith("_")}


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def vector(table: Any, field: str) -> dtypes.Array:
    """A vector of numbers, as a view of the file."""
    array = getattr(table, field + "AsNumpy")()
    return array if isinstance(array, np.ndarray) else np.zeros(0, np.int32)


def integers(table: Any, field: str) -> list[int]:
    values: list[int] = vector(table, field).tolist()
    return values


def tables(table: Any, field: str) -> list[Any]:
    """A vector of tables."""
    count = getattr(table, field + "Length")()
    if 4 * count > len(table._tab.Bytes):
        raise IndexError(count)
    return list(map(getattr(table, field), range(count)))


def union(kind: type, member: Any) -> Any:
    """A union's member, as an instance of its class."""
    table = kind()
    table.Init(member.Bytes, member.Pos)
    return table


def int32_field(raw: Any, slot: int) -> int:
    """A field of a raw table, for those that the package lacks or misreads."""
    return int(raw.GetSlot(4 + 2 * slot, 0, number_types.Int32Flags))


def bytes_span(table: Any, slot: int) -> tuple[int, int]:
    """Where a vector of bytes starts in the file, and its length."""
    offset = table._tab.Offset(4 + 2 * slot)
    return (table._tab.Vector(offset), table._tab.VectorLen(offset)) if offset else (0, 0)


def buffer_span(buffer: Any) -> tuple[int, int]:
    """A flatbuffer ends at 2 GB, so larger models keep their buffers behind it."""
    start, length = bytes_span(buffer, 0)
    return (buffer.Offset(), buffer.Size()) if not length and buffer.Offset() > 1 else (start, length)
