"""TensorFlow 1's eight-bit operators, in which integer codes travel with the float range that they span."""

import functools
import math
from typing import Any, NamedTuple

from nnport.errors import InvalidOperation
from nnport.frontends.registry import lowerings
from nnport.frontends.tensorflow.operators.convolution import average_pool, conv, max_pool
from nnport.frontends.tensorflow.operators.fake_quantization import (
    along_axis,
    symmetric_scale,
)
from nnport.frontends.tensorflow.operators.matrices import matmul
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import round_half_away, round_half_up, scalar

lowers = lowerings("tensorflow").register

_HIGHEST_INT32 = 2**31 - 128  # The last one that single precision holds.
_SUM_HEADROOM = 2**17


class _Coded(NamedTuple):
    codes: TensorInfo
    low: TensorInfo
    high: TensorInfo


def _saturated(b: Builder, codes: TensorInfo, dtype: DType) -> TensorInfo:
    first, last = dtypes.limits(dtype)
    return b.cast(b.Clip(codes, first, min(last, _HIGHEST_INT32)), dtype)


def _step(b: Builder, low: TensorInfo, high: TensorInfo, dtype: DType) -> TensorInfo:
    return b.Div(b.Sub(high, low), 2 ** dtypes.bits(dtype) - 1)


def _scale(b: Builder, low: TensorInfo, high: TensorInfo, dtype: DType) -> TensorInfo:
    return b.Where(b.Equal(low, high), 0, b.Div(2 ** dtypes.bits(dtype) - 1, b.Sub(high, low)))


def _zero(b: Builder, low: TensorInfo, high: TensorInfo, dtype: DType) -> TensorInfo:
    """The code of 0.0, as a float, which may lie outside the type."""
    return b.Sub(dtypes.limits(dtype)[0], round_half_away(b, b.Mul(low, _scale(b, low, high, dtype))))


def _encoded(b: Builder, x: TensorInfo, low: TensorInfo, high: TensorInfo, dtype: DType) -> TensorInfo:
    return _saturated(
        b, b.Add(round_half_away(b, b.Mul(x, _scale(b, low, high, dtype))), _zero(b, low, high, dtype)), dtype
    )


def _centred(b: Builder, x: _Coded, dtype: DType) -> TensorInfo:
    """The codes less that of 0.0."""
    return b.Sub(b.cast(x.codes, dtype), b.cast(_zero(b, x.low, x.high, x.codes.dtype), dtype))


def _decoded(b: Builder, x: _Coded) -> TensorInfo:
    step = _step(b, x.low, x.high, x.codes.dtype)
    if x.codes.dtype == dtypes.INT32:  # Single precision cannot tell which of these codes is zero's.
        return b.Add(b.Mul(b.cast(x.codes, dtypes.FLOAT32), step), b.Mul(b.Add(x.low, x.high), 0.5))
    return b.Add(b.Mul(_centred(b, x, dtypes.FLOAT32), step), b.Where(b.Equal(x.low, x.high), x.low, 0))


def _coded(b: Builder, codes: TensorInfo, low: TensorInfo, high: TensorInfo) -> _Coded:
    return _Coded(codes, scalar(b, low), scalar(b, high))


@lowers("QuantizeV2")
def quantize(
    b: Builder,
    x: TensorInfo,
    low: TensorInfo,
    high: TensorInfo,
    *,
    T: DType,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    axis: int = -1,
    ensure_minimum_range: float = 0.01,
) -> list[TensorInfo]:
    first, last = dtypes.limits(T)
    least = b.Mul(b.Max(b.Max(b.Abs(low), b.Abs(high)), 1), ensure_minimum_range)
    low = b.Min(low, 0)
    high = b.Max(b.Max(high, b.Add(low, least)), 0)
    if mode == "MIN_FIRST":
        return [_encoded(b, x, along_axis(b, low, x, axis), along_axis(b, high, x, axis), T), low, high]
    if mode == "MIN_COMBINED":
        scaled = b.Mul(b.Sub(x, along_axis(b, low, x, axis)), along_axis(b, _scale(b, low, high, T), x, axis))
        return [_saturated(b, round_half_away(b, b.Add(scaled, first)), T), low, high]
    first += narrow_range
    scale = symmetric_scale(b, low, high, first, last)
    scaled = b.Max(b.Mul(x, along_axis(b, scale, x, axis)), first)
    codes = _saturated(b, b.Round(scaled) if round_mode == "HALF_TO_EVEN" else round_half_away(b, scaled), T)
    return [codes, b.Div(first, scale), b.Div(last, scale)]


@lowers("Dequantize")
def dequantize(
    b: Builder,
    x: TensorInfo,
    low: TensorInfo,
    high: TensorInfo,
    *,
    mode: str = "MIN_COMBINED",
    narrow_range: bool = False,
    axis: int = -1,
    dtype: DType = dtypes.FLOAT32,
) -> TensorInfo:
    first, last = dtypes.limits(x.dtype)
    low, high, codes = along_axis(b, low, x, axis), along_axis(b, high, x, axis), b.cast(x, dtypes.FLOAT32)
    match mode:
        case "MIN_FIRST":
            y = _decoded(b, _Coded(x, low, high))
        case "MIN_COMBINED":
            y = b.Add(b.Mul(b.Sub(codes, first), _step(b, low, high, x.dtype)), low)
        case "SCALED":
            step = b.Div(high, last)
            y = b.Mul(codes, b.Max(b.Div(low, first + narrow_range), step) if first else step)
        case _:
            raise InvalidOperation(f"{mode!r} is no mode of quantization")
    return b.cast(y, dtype)


@lowers("RequantizationRange")
def requantization_range(b: Builder, *inputs: TensorInfo) -> list[TensorInfo]:
    values = _decoded(b, _coded(b, *inputs))
    return [b.Min(b.ReduceMin(values, keepdims=0), 0), b.ReduceMax(values, keepdims=0)]


@lowers("Requantize")
def requantize(b: Builder, *inputs: TensorInfo, out_type: DType) -> list[TensorInfo]:
    """Unlike the other operators, this one does not round the new range's start to a step."""
    _, low, high = _coded(b, inputs[0], *inputs[3:])
    scaled = b.Mul(b.Sub(_decoded(b, _coded(b, *inputs[:3])), low), _scale(b, low, high, out_type))
    return [_saturated(b, b.Add(round_half_up(b, scaled), dtypes.limits(out_type)[0]), out_type), low, high]


@lowers("QuantizeDownAndShrinkRange")
def quantize_down_and_shrink_range(b: Builder, *inputs: TensorInfo, out_type: DType) -> list[TensorInfo]:
    return requantize(b, *inputs, *requantization_range(b, *inputs), out_type=out_type)


def _operands(b: Builder, inputs: tuple[TensorInfo, ...]) -> tuple[_Coded, _Coded]:
    x, y, *ranges = inputs
    return _coded(b, x, *ranges[:2]), _coded(b, y, *ranges[2:])


def _with_product_range(b: Builder, product: TensorInfo, x: _Coded, y: _Coded) -> list[TensorInfo]:
    step = b.Mul(_step(b, x.low, x.high, x.codes.dtype), _step(b, y.low, y.high, y.codes.dtype))
    return [b.cast(product, dtypes.INT32), *(b.Mul(step, end) for end in dtypes.limits(dtypes.INT32))]


@lowers("QuantizedMatMul")
def quantized_matmul(
    b: Builder, *inputs: TensorInfo, transpose_a: bool = False, transpose_b: bool = False
) -> list[TensorInfo]:
    x, y = _operands(b, inputs)
    left, right = _centred(b, x, dtypes.INT32), _centred(b, y, dtypes.INT32)
    return _with_product_range(b, matmul(b, left, right, transpose_a=transpose_a, transpose_b=transpose_b), x, y)


@lowers("QuantizedConv2D")
def quantized_conv(b: Builder, *inputs: TensorInfo, **attrs: Any) -> list[TensorInfo]:
    x, kernel = _operands(b, inputs)
    sums = conv(b, _centred(b, x, dtypes.FLOAT32), _centred(b, kernel, dtypes.FLOAT32), **attrs)
    return _with_product_range(b, b.Round(sums), x, kernel)


@lowers("QuantizedMul")
def quantized_mul(b: Builder, *inputs: TensorInfo) -> list[TensorInfo]:
    x, y = _operands(b, inputs)
    return _with_product_range(b, b.Mul(_centred(b, x, dtypes.INT32), _centred(b, y, dtypes.INT32)), x, y)


@lowers("QuantizedAdd", "QuantizedBiasAdd")
def quantized_add(b: Builder, *inputs: TensorInfo) -> list[TensorInfo]:
    x, y = _operands(b, inputs)
    high = b.Mul(b.Max(b.Max(x.high, b.Neg(x.low)), b.Max(y.high, b.Neg(y.low))), _SUM_HEADROOM)
    low = b.Neg(high)
    return [b.Add(*[_encoded(b, _decoded(b, each), low, high, dtypes.INT32) for each in (x, y)]), low, high]


def _clamped(b: Builder, x: _Coded, *bounds: float) -> list[TensorInfo]:
    codes = [_encoded(b, b.constant(bound), x.low, x.high, x.codes.dtype) for bound in bounds]
    return [b.Clip(x.codes, *codes), x.low, x.high]


@lowers("QuantizedRelu")
def quantized_relu(b: Builder, *inputs: TensorInfo) -> list[TensorInfo]:
    return _clamped(b, _coded(b, *inputs), 0.0)


@lowers("QuantizedRelu6")
def quantized_relu6(b: Builder, *inputs: TensorInfo) -> list[TensorInfo]:
    return _clamped(b, _coded(b, *inputs), 0.0, 6.0)


@lowers("QuantizedMaxPool")
def quantized_max_pool(b: Builder, x: TensorInfo, *bounds: TensorInfo, **attrs: Any) -> list[TensorInfo]:
    return [max_pool(b, x, **attrs), *bounds]


@lowers("QuantizedAvgPool")
def quantized_average_pool(b: Builder, x: TensorInfo, *bounds: TensorInfo, **attrs: Any) -> list[TensorInfo]:
    # The mean is rounded down; half of the least fraction that it can have keeps a whole one from slipping below.
    means = b.Add(average_pool(b, b.cast(x, dtypes.FLOAT32), **attrs), 0.5 / math.prod(attrs["ksize"]))
    return [b.cast(b.Floor(means), x.dtype), *bounds]


@lowers("QuantizedReshape")
def quantized_reshape(b: Builder, x: TensorInfo, shape: TensorInfo, *bounds: TensorInfo) -> list[TensorInfo]:
    return [b.reshape(x, shape), *bounds]


@lowers("QuantizedConcat")
def quantized_concat(b: Builder, axis: TensorInfo, *inputs: TensorInfo) -> list[TensorInfo]:
    count, dtype = len(inputs) // 3, inputs[0].dtype
    parts = [_coded(b, *inputs[index::count]) for index in range(count)]
    low = b.Min(functools.reduce(b.Min, [part.low for part in parts]), 0)
    high = functools.reduce(b.Max, [part.high for part in parts])
    if dtype.kind == "i":
        high = b.Max(b.Abs(low), b.Abs(high))
        low = b.Neg(high)
    codes = [_encoded(b, _decoded(b, part), low, high, dtype) for part in parts]
    return [b.Concat(*codes, axis=axis.ints[0]), low, high]
