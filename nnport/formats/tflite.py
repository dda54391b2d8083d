"""TFLite's element types, and where a file keeps its weights."""

import ml_dtypes
import numpy as np

from nnport.formats.flatbuffer import Table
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


def buffer_span(buffer: Table) -> tuple[int, int]:
    """A flatbuffer ends at 2 GB, so larger models keep their buffers behind it."""
    start, length = buffer.span("data")
    return (buffer.offset, buffer.size) if not length and buffer.offset > 1 else (start, length)
