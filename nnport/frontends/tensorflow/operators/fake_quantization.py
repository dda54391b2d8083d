"""Quantization that a float graph simulates."""

from typing import Any

import numpy as np

from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.calling import keywords_for
from nnport.ir.ops.steps import round_half_up, trailing

lowers = lowerings("tensorflow").register


def along_axis(b: Builder, values: TensorInfo, x: TensorInfo, axis: int) -> TensorInfo:
    """One value for each index of an axis, shaped to broadcast against `x`. Axis -1 means one value for all."""
    return values if axis == -1 else trailing(b, values, x.rank - 1 - axis)


@lowers("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quant(
    b: Builder, x: TensorInfo, low: TensorInfo, high: TensorInfo, *, num_bits: int = 8, narrow_range: bool = False
) -> TensorInfo:
    first, last = int(narrow_range), 2**num_bits - 1
    is_empty = b.And(b.Equal(low, 0), b.Equal(high, 0))
    scale = b.Where(is_empty, 1, b.Div(b.Sub(high, low), last - first))
    inverse = b.Where(is_empty, 1, b.Div(last - first, b.Sub(high, low)))
    # The range is nudged until zero is one of its steps.
    exact_zero = b.Clip(b.Sub(first, b.Div(low, scale)), first, last)
    zero = round_half_up(b, exact_zero)
    low, high = b.Mul(b.Sub(first, zero), scale), b.Where(is_empty, 0, b.Mul(b.Sub(last, zero), scale))
    clamped = b.Max(b.Min(x, high), low)
    steps = round_half_up(b, b.Sub(b.Mul(b.Sub(clamped, low), inverse), b.Sub(zero, first)))
    # QuantizeLinear rounds a tie to even, not up. That is only worth it for the eight bits that integer kernels take.
    if (num_bits != 8 and x.constant is None) or num_bits > 8 or scale.constant is None or is_empty.value.any():
        return b.Mul(steps, scale)
    zero_point, axis = b.cast(zero, dtypes.UINT8), -1 if scale.rank else None
    # A range such as -1 to 1 moves by half a step. Its ends are then ties, and so is every saturated value.
    if x.constant is not None or np.isclose(exact_zero.value % 1, 0.5, atol=1e-3).any():
        codes = b.cast(b.Add(steps, zero), dtypes.UINT8)
    else:
        codes = b.QuantizeLinear(x if (first, last) == (0, 255) else clamped, scale, zero_point, axis=axis)
    return b.DequantizeLinear(codes, scale, zero_point, axis=axis)


@lowers("FakeQuantWithMinMaxArgs")
def fake_quant_with_args(
    b: Builder, x: TensorInfo, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> TensorInfo:
    low, high = b.constant(min, x.dtype), b.constant(max, x.dtype)
    return fake_quant(b, x, low, high, num_bits=num_bits, narrow_range=narrow_range)


def symmetric_scale(b: Builder, low: TensorInfo, high: TensorInfo, first: int, last: int) -> TensorInfo:
    """The largest factor that keeps a range within the codes from `first` to `last`."""
    largest = b.constant(np.finfo(low.dtype).max, low.dtype)
    sides = [(first, low), (last, high)]
    return b.Min(*[b.Where(b.Greater(b.Mul(end, code), 0), b.Div(code, end), largest) for code, end in sides])


@lowers("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    b: Builder,
    x: TensorInfo,
    low: TensorInfo,
    high: TensorInfo,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> TensorInfo:
    last = 2 ** (num_bits - signed_input) - 1
    first = -last - (not narrow_range) if signed_input else 0
    if range_given:
        low, high = along_axis(b, low, x, axis), along_axis(b, high, x, axis)
    else:
        others = None if axis == -1 else [each for each in range(x.rank) if each != axis]
        low, high = (
            b.apply(op, [x, others], {"noop_with_empty_axes": axis != -1})[0] for op in ("ReduceMin", "ReduceMax")
        )
    scale = symmetric_scale(b, low, high, first, last)
    scaled = b.Clip(b.Mul(x, scale), first, last) if range_given else b.Mul(x, scale)
    return b.Div(b.Round(scaled) if round_mode == "HALF_TO_EVEN" else round_half_up(b, scaled), scale)


@lowers("QuantizeAndDequantizeV3")
def quantize_and_dequantize_v3(
    b: Builder, x: TensorInfo, low: TensorInfo, high: TensorInfo, num_bits: TensorInfo, **attrs: Any
) -> TensorInfo:
    given = keywords_for(quantize_and_dequantize, {"range_given": True, **attrs}, num_bits=num_bits.ints[0])
    return quantize_and_dequantize(b, x, low, high, **given)


@lowers("QuantizeAndDequantize")
def quantize_and_dequantize_v1(
    b: Builder, x: TensorInfo, *, input_min: float = 0.0, input_max: float = 0.0, **attrs: Any
) -> TensorInfo:
    low, high = b.constant(input_min, x.dtype), b.constant(input_max, x.dtype)
    return quantize_and_dequantize(b, x, low, high, **keywords_for(quantize_and_dequantize, attrs))
