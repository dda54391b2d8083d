"""Element types are numpy's, with ml_dtypes' for the narrow ones and `object` for strings."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = npt.NDArray[Any]

UNKNOWN: DType = np.dtype("V")
STRING: DType = np.dtype(object)
BOOL: DType = np.dtype(bool)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

_PACKED_BITS = {
    "int2": 2,
    "uint2": 2,
    "int4": 4,
    "uint4": 4,
    "float4_e2m1fn": 4,
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
}


def bits(dtype: DType) -> int:
    """The width of an element in a file. In memory, the types narrower than a byte take a whole one."""
    return _PACKED_BITS.get(dtype.type.__name__, 8 * dtype.itemsize)


def limits(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    lowest = 0 if dtype.type.__name__.startswith("u") else -(1 << bits(dtype) - 1)
    return lowest, lowest + (1 << bits(dtype)) - 1


def extremes(dtype: DType) -> tuple[float, float]:
    """The least and the greatest value of any type, with the infinities."""
    return (-np.inf, np.inf) if is_float(dtype) else (0, 1) if dtype == BOOL else limits(dtype)


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or "float" in dtype.type.__name__


def is_half(dtype: DType) -> bool:
    """Whether it is a float of less than single precision."""
    return is_float(dtype) and dtype.itemsize < 4


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu" or "int" in dtype.type.__name__


def is_native(dtype: DType) -> bool:
    """Whether numpy itself computes in this type."""
    return dtype.isbuiltin != 2 and dtype.kind in "biufc"


def describe(dtype: DType) -> str:
    return {UNKNOWN: "unknown", STRING: "string"}.get(dtype, dtype.name)
