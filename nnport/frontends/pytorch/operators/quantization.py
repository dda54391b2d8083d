"""Quantized tensors, as torch's quantizers for exported programs leave them, and fake quantization."""

from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.pytorch.operands import LOWERINGS, Number, lowers, typed
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import scalar


def _parameters(b: Builder, scale: Number, zero: Number | None, dtype: DType, axis: int | None) -> list[TensorInfo]:
    scales = typed(b, scale, dtypes.FLOAT32)
    zeros = b.full(b.Shape(scales), 0, dtype) if zero is None else typed(b, zero, dtype)
    return [scalar(b, each) if axis is None else each for each in (scales, zeros)]


def quantize(
    b: Builder, x: TensorInfo, scale: Number, zero: Number, axis: int | None, low: int, high: int, dtype: DType
) -> TensorInfo:
    y = b.QuantizeLinear(b.cast(x, dtypes.FLOAT32), *_parameters(b, scale, zero, dtype, axis), axis=axis)
    return y if (low, high) == dtypes.limits(dtype) else b.Clip(y, low, high)


def dequantize(
    b: Builder, x: TensorInfo, scale: Number, zero: Number | None, axis: int | None = None, **range_: Any
) -> TensorInfo:
    return b.DequantizeLinear(x, *_parameters(b, scale, zero, x.dtype, axis), axis=axis)


LOWERINGS.add("quantized_decomposed.quantize_per_channel", quantize)
LOWERINGS.add("quantized_decomposed.dequantize_per_channel", dequantize)
LOWERINGS.add("quantized_decomposed.dequantize_per_tensor", dequantize)


@LOWERINGS.register("quantized_decomposed.quantize_per_tensor")
def quantize_tensor(
    b: Builder, x: TensorInfo, scale: Number, zero: Number, low: int, high: int, dtype: DType
) -> TensorInfo:
    return quantize(b, x, scale, zero, None, low, high, dtype)


@lowers("fake_quantize_per_channel_affine")
def fake_quantize(
    b: Builder, x: TensorInfo, scale: Number, zero: Number, axis: int | None, low: int, high: int
) -> TensorInfo:
    for dtype in map(np.dtype, ("int8", "uint8", "int16", "uint16")):
        if dtypes.limits(dtype)[0] <= low and high <= dtypes.limits(dtype)[1]:
            return dequantize(b, quantize(b, x, scale, zero, axis, low, high, dtype), scale, zero, axis)
    raise Unsupported("its range has more than 16 bits")


lowers("fake_quantize_per_tensor_affine")(
    lambda b, x, scale, zero, low, high: fake_quantize(b, x, scale, zero, None, low, high)
)
