"""Quantization as arithmetic, and quantized operators as float ones between DequantizeLinear and QuantizeLinear."""

import math
from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.analysis.operands import is_single
from nnport.ir.ops import type_codes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import along, converted, count_to, plus, scalar, widened

_EXACT_IN_FLOAT32 = 2**24


def dequantized(b: Builder, x: TensorInfo, scale: TensorInfo, zero: TensorInfo | None, axis: int = 1) -> TensorInfo:
    """DequantizeLinear, from parameters as quantized operators take them: either may be single, or broadcast."""
    if scale.rank > 1 and not is_single(scale):
        return b.Mul(b.cast(centred(b, x, zero, axis), scale.dtype), scale)
    if is_single(scale) and (zero is None or is_single(zero)):
        return b.DequantizeLinear(x, scalar(b, scale), zero and scalar(b, zero))
    if zero is not None and zero.shape != scale.shape:
        scale, zero = b.Expand(scale, b.dim(x, axis)), b.Expand(zero, b.dim(x, axis))
    return b.DequantizeLinear(x, scale, zero, axis=axis)


def quantized(b: Builder, x: TensorInfo, scale: TensorInfo, zero: TensorInfo | None, dtype: DType) -> TensorInfo:
    """QuantizeLinear with one scale; the type is for where there is no zero point."""
    return b.QuantizeLinear(x, scalar(b, scale), b.constant(0, dtype) if zero is None else scalar(b, zero))


def centred(b: Builder, x: TensorInfo, zero: TensorInfo | None, axis: int) -> TensorInfo:
    """Less the zero point, in int32. A vector of zero points lies along the axis."""
    wide = b.cast(x, dtypes.INT32)
    if zero is None:
        return wide
    if is_single(zero):
        zero = scalar(b, zero)
    return b.Sub(wide, b.cast(along(b, zero, axis, x) if zero.rank == 1 else zero, dtypes.INT32))


def spread(b: Builder, parameter: TensorInfo, x: TensorInfo, axis: int, block_size: int) -> TensorInfo:
    """A scale or zero point, shaped to broadcast against `x`."""
    if is_single(parameter):
        return scalar(b, parameter)
    if block_size:
        return b.Gather(parameter, b.Div(count_to(b, b.dim(x, axis)), block_size), axis=axis)
    return along(b, parameter, axis, x)


def _as_float(b: Builder, x: TensorInfo) -> TensorInfo:
    """Few targets have the narrowest types, so a constant leaves them first."""
    if x.constant is not None and not dtypes.is_native(x.dtype):
        x = converted(b, x, np.dtype(np.int8) if dtypes.is_integer(x.dtype) else dtypes.FLOAT32)
    return b.cast(x, dtypes.FLOAT32)


@expands("DequantizeLinear")
def dequantize(
    b: Builder,
    x: TensorInfo,
    scale: TensorInfo,
    zero: TensorInfo | None = None,
    *,
    axis: int,
    block_size: int,
    output_dtype: DType | None = None,
) -> TensorInfo:
    y = _as_float(b, x)
    if zero is not None:
        y = b.Sub(y, spread(b, _as_float(b, zero), x, axis, block_size))
    y = b.Mul(y, spread(b, _as_float(b, scale), x, axis, block_size))
    return b.cast(y, scale.dtype if output_dtype is None else output_dtype)


@expands("QuantizeLinear")
def quantize(
    b: Builder,
    x: TensorInfo,
    scale: TensorInfo,
    zero: TensorInfo | None = None,
    *,
    axis: int,
    block_size: int,
    saturate: int,
    precision: int = 0,
    output_dtype: DType = dtypes.UINT8,
) -> TensorInfo:
    dtype = output_dtype if zero is None else zero.dtype
    divided_in = type_codes.dtype_of(precision) if precision else scale.dtype
    if divided_in.itemsize < 2 or not dtypes.is_float(divided_in):
        divided_in = dtypes.FLOAT32
    y = b.Div(b.cast(x, divided_in), spread(b, b.cast(scale, divided_in), x, axis, block_size))
    offset = zero and spread(b, _as_float(b, zero), x, axis, block_size)
    y = b.cast(y, dtypes.FLOAT32)
    if not dtypes.is_integer(dtype):
        return b.Cast(plus(b, y, offset), to=dtype, saturate=saturate)
    return b.Cast(b.Clip(plus(b, b.Round(y), offset), *dtypes.limits(dtype)), to=dtype)


@expands("DynamicQuantizeLinear")
def dynamic_quantize(b: Builder, x: TensorInfo) -> list[TensorInfo]:
    low, high = b.Min(b.ReduceMin(x, keepdims=0), 0), b.Max(b.ReduceMax(x, keepdims=0), 0)
    scale = b.Where(b.Equal(low, high), 1, b.Div(b.Sub(high, low), 255))
    zero = b.Round(b.Clip(b.Div(b.Neg(low), scale), 0, 255))
    y = b.Clip(b.Add(b.Round(b.Div(x, scale)), zero), 0, 255)
    return [b.cast(y, dtypes.UINT8), scale, b.cast(zero, dtypes.UINT8)]


@expands("QLinearConv")
def quantized_conv(b: Builder, *inputs: TensorInfo, **attrs: Any) -> TensorInfo:
    x, x_scale, x_zero, weights, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    biases = [dequantized(b, each, b.Mul(x_scale, w_scale), None, 0) for each in bias]
    y = b.Conv(dequantized(b, x, x_scale, x_zero), dequantized(b, weights, w_scale, w_zero, 0), *biases, **attrs)
    return quantized(b, y, y_scale, y_zero, x.dtype)


@expands("QLinearMatMul")
def quantized_matmul(b: Builder, *inputs: TensorInfo) -> TensorInfo:
    left, left_scale, left_zero, right, right_scale, right_zero, scale, zero = inputs
    left = dequantized(b, left, widened(b, left_scale), left_zero, -2)
    right = dequantized(b, right, widened(b, right_scale), right_zero, -1)
    if not is_single(scale):
        raise Unsupported("the result must have a single scale")
    return quantized(b, b.MatMul(left, right), widened(b, scale), zero, zero.dtype)


@expands("MatMulInteger")
def integer_matmul(
    b: Builder,
    left: TensorInfo,
    right: TensorInfo,
    left_zero: TensorInfo | None = None,
    right_zero: TensorInfo | None = None,
) -> TensorInfo:
    return b.MatMul(centred(b, left, left_zero, -2), centred(b, right, right_zero, -1))


@expands("ConvInteger")
def integer_conv(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    x_zero: TensorInfo | None = None,
    w_zero: TensorInfo | None = None,
    **attrs: Any,
) -> TensorInfo:
    """Conv is only for floats, so the input goes through it in digits so small that every sum is exact."""
    base = _EXACT_IN_FLOAT32 // (255 * max(math.prod(weights.sizes[1:]), 1)) + 1
    if base < 2:
        raise Unsupported("its sums are too long to be exact in float32")
    kernel = b.cast(centred(b, weights, w_zero, 0), dtypes.FLOAT32)

    def convolved(digit: TensorInfo) -> TensorInfo:
        return b.cast(b.Conv(b.cast(digit, dtypes.FLOAT32), kernel, **attrs), dtypes.INT32)

    rest, unit, total = centred(b, x, x_zero, 1), 1, None
    while unit * base <= 255:
        higher = b.Div(rest, base)
        total = plus(b, b.Mul(convolved(b.Sub(rest, b.Mul(higher, base))), unit), total)
        rest, unit = higher, unit * base
    return convolved(rest) if total is None else b.Add(b.Mul(convolved(rest), unit), total)
