"""The numbers by which ONNX's files and operators name element types."""

import ml_dtypes
import numpy as np

from nnport.errors import InvalidOperation, Unsupported
from nnport.ir.dtypes import DType

# The attributes of standard operators that name an element type. In a core operation, they hold a dtype.
TYPE_ATTRIBUTES = frozenset({"dtype", "output_datatype", "output_dtype", "output_type", "to"})
_NAMES = """
    void float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64 complex64 complex128
    bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn float8_e8m0fnu
    uint2 int2 float6_e2m3fn float6_e3m2fn
"""
_DTYPES = {code: np.dtype(getattr(ml_dtypes, name, name)) for code, name in enumerate(_NAMES.split())}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def dtype_of(code: int) -> DType:
    if code not in _DTYPES:
        raise InvalidOperation(f"{code} is not one of ONNX's element types")
    return _DTYPES[code]


def code_of(dtype: DType) -> int:
    if dtype not in _CODES:
        raise Unsupported(f"ONNX has no element type {dtype}")
    return _CODES[dtype]
