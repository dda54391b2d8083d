"""Arithmetic, comparisons and casts."""

import functools
import math

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, map_directly, maps
from nnport.errors import Unsupported
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.analysis.operands import fits_into
from nnport.ir.ops.registry import expand_operation
from nnport.ir.patterns import uniform_value

map_directly({"Add": "ADD", "Mul": "MUL", "Neg": "NEG", "Sub": "SUB", "Where": "SELECT_V2"})
map_directly({"Cos": "COS", "Exp": "EXP", "Log": "LOG", "Sin": "SIN", "Sqrt": "SQRT"})
map_directly({"Ceil": "CEIL", "Floor": "FLOOR", "Round": "ROUND"})
map_directly({"Equal": "EQUAL", "Greater": "GREATER", "GreaterOrEqual": "GREATER_EQUAL"})
map_directly({"Less": "LESS", "LessOrEqual": "LESS_EQUAL"})
map_directly({"And": "LOGICAL_AND", "Or": "LOGICAL_OR", "Xor": "NOT_EQUAL", "BitwiseXor": "BITWISE_XOR"})

_WIDE = (np.int64, np.uint32)  # These are computed in int64, for which several kernels are missing.
_JUST_BELOW_ONE = 1 - 2.0**-20
_DIVISION_ROUNDS = 4


@maps("Not")
def negation(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    equal = x.made_by("Equal")
    return b.builtin("NOT_EQUAL", *equal.inputs) if equal else b.builtin("LOGICAL_NOT", x)


@maps("Max", "Min")
def extreme(b: BuiltinBuilder, *inputs: TensorInfo) -> TensorInfo:
    if len(inputs) == 2:
        return b.builtin("MAXIMUM" if b.op.kind == "Max" else "MINIMUM", *inputs)
    return functools.reduce(lambda x, y: b.repeat(b.op, [x, y])[0], inputs)


@maps("Abs")
def absolute(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    return x if x.dtype.kind == "u" else b.Max(x, b.Neg(x)) if x.dtype == dtypes.INT64 else b.builtin("ABS", x)


@maps("Sign")
def sign(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    if x.dtype in _WIDE:
        return b.Sub(b.cast(b.Greater(x, 0), x.dtype), b.cast(b.Less(x, 0), x.dtype))
    return b.builtin("SIGN", x)


@maps("Reciprocal")
def reciprocal(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    return b.Div(1, x)


@maps("Div")
def divide(b: BuiltinBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if x.dtype in _WIDE:
        return b.cast(_long_division(b, b.cast(x, dtypes.INT64), b.cast(y, dtypes.INT64)), x.dtype)
    return b.builtin("DIV", x, y)


def _long_division(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    """Each round finds 19 more bits of the quotient in float32, from below. At the end, at most 1 is missing."""
    divisor, quotient, rest = b.Div(b.cast(y, dtypes.FLOAT32), _JUST_BELOW_ONE), b.constant(0), x
    for _ in range(_DIVISION_ROUNDS):
        quotient = b.Add(quotient, b.cast(b.Div(b.cast(rest, dtypes.FLOAT32), divisor), dtypes.INT64))
        rest = b.Sub(x, b.Mul(quotient, y))
    fits = b.LessOrEqual(*[b.Min(each, b.Neg(each)) for each in (rest, y)])  # Every magnitude has a negative.
    return b.Add(quotient, b.Where(fits, b.Where(b.Xor(b.Less(x, 0), b.Less(y, 0)), -1, 1), 0))


@maps("Mod")
def remainder(b: BuiltinBuilder, x: TensorInfo, y: TensorInfo, *, fmod: int) -> TensorInfo:
    if not fmod or x.dtype.kind == "u":
        return b.builtin("FLOOR_MOD", x, y)
    if dtypes.is_integer(x.dtype):
        return b.Sub(x, b.Mul(b.Div(x, y), y))
    return b.Mul(b.Sign(x), b.builtin("FLOOR_MOD", b.Abs(x), b.Abs(y)))


@maps("Pow")
def power(b: BuiltinBuilder, x: TensorInfo, exponent: TensorInfo) -> TensorInfo:
    """Delegates and TFLite Micro lack POW, so small whole powers are products."""
    number = uniform_value(exponent) if fits_into(exponent, x) else None
    if number in (2, 3, 4):
        square = b.Mul(x, x)
        return square if number == 2 else b.Mul(square, x if number == 3 else square)
    if dtypes.is_float(x.dtype):
        return b.Sqrt(x) if number == 0.5 else b.builtin("POW", x, b.cast(exponent, x.dtype))
    if exponent.constant is not None and not (exponent.value % 1).any():
        exponent = b.cast(exponent, dtypes.INT64)
    if dtypes.is_float(exponent.dtype):
        raise Unsupported("an integer's power by a float is computed in float64, for which TFLite has no kernel")
    return _by_squaring(b, x, b.cast(exponent, dtypes.INT64))


def _by_squaring(b: Builder, x: TensorInfo, exponent: TensorInfo) -> TensorInfo:
    """Only -1, 0 and 1 have a power beyond the 63rd that fits, or a negative one that is not rounded to 0."""
    size = b.Abs(exponent)
    rest = b.cast(b.Min(size, b.Add(b.Mod(size, 2), 62)), dtypes.INT32)
    result, square = b.constant(1, x.dtype), x
    for _ in range(6 if rest.constant is None else max(int(rest.value.max(initial=0)).bit_length(), 1)):
        result = b.Mul(result, b.Where(b.Equal(b.Mod(rest, 2), 1), square, 1))
        rest, square = b.Div(rest, 2), b.Mul(square, square)
    return b.Where(b.And(b.Less(exponent, 0), b.Greater(b.Abs(x), 1)), 0, result)


@maps("Log1p")
def log1p(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    """XNNPACK's logarithm of infinity, and of a NaN, is a number."""
    return b.Where(b.Less(x, math.inf), expand_operation(b, b.op)[0], x)


@maps("Atan")
def arctangent(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    return b.builtin("ATAN2", x, b.full(b.Shape(x), 1, x.dtype))


@maps("Cast")
def cast(b: BuiltinBuilder, x: TensorInfo, *, to: DType) -> TensorInfo:
    if x.dtype == to:
        return x
    if not (dtypes.is_native(to) or to.name == "bfloat16") or to == np.uint64:
        raise Unsupported(f"TFLite's CAST has no kernel for {dtypes.describe(to)}")
    return b.builtin("CAST", x)


@maps("BitCast")
def bit_cast(b: BuiltinBuilder, x: TensorInfo, *, to: DType) -> TensorInfo:
    return b.builtin("BITCAST", x)
