"""Convolutions, pools and the other operators that slide a window."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from nnport.errors import InvalidOperation, Unsupported
from nnport.frontends.lowering.convolution import (
    Padding,
    convolve,
    convolve_transposed,
    padding_attributes,
    pool,
    to_channels_first,
    to_channels_last,
)
from nnport.frontends.lowering.vectors import entries
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import END, count_to, trailing

lowers = lowerings("tensorflow").register


def _is_channels_last(data_format: str) -> bool:
    if data_format.endswith("VECT_C"):
        raise Unsupported(f"the layout {data_format} is not supported")
    return not data_format.startswith(("NC", "CHANNELS_FIRST"))


def _spatial(values: Sequence[int], data_format: str, neutral: int = 1) -> tuple[int, ...]:
    """The spatial part of an attribute that has a value for every axis."""
    last = _is_channels_last(data_format)
    if values[0] != neutral or values[-1 if last else 1] != neutral:
        raise Unsupported("a window can only move along the spatial axes")
    return tuple(values[1:-1] if last else values[2:])


def _padding(padding: str, explicit: Sequence[int], data_format: str) -> Padding:
    if padding != "EXPLICIT":
        return padding
    return _spatial(explicit[::2], data_format, 0) + _spatial(explicit[1::2], data_format, 0)


def _geometry(
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int] = (),
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NHWC",
    **_: object,
) -> dict[str, Any]:
    """A convolution's attributes, as the shared lowerings take them."""
    return {
        "strides": _spatial(strides, data_format),
        "dilations": _spatial(dilations or [1] * len(strides), data_format),
        "padding": _padding(padding, explicit_paddings, data_format),
        "channels_last": _is_channels_last(data_format),
    }


def _core_weights(b: Builder, kernel: TensorInfo, rank: int) -> TensorInfo:
    return b.Transpose(kernel, perm=(rank - 1, rank - 2, *range(rank - 2)))


def _depthwise_weights(b: Builder, kernel: TensorInfo) -> TensorInfo:
    height, width, channels, multiplier = kernel.sizes
    return _core_weights(b, b.reshape(kernel, height, width, 1, channels * multiplier), 4)


@lowers("Conv2D", "Conv3D")
def conv(b: Builder, x: TensorInfo, kernel: TensorInfo, **attrs: Any) -> TensorInfo:
    return convolve(b, x, _core_weights(b, kernel, len(attrs["strides"])), **_geometry(**attrs))


@lowers("Conv")
def conv_with_batch_axes(
    b: Builder, x: TensorInfo, kernel: TensorInfo, *, batch_dims: int = 1, **attrs: Any
) -> TensorInfo:
    if batch_dims == 1:
        return conv(b, x, kernel, **attrs)
    y = conv(b, b.reshape(x, -1, b.Shape(x, start=batch_dims)), kernel, **attrs)
    return b.reshape(y, b.Shape(x, end=batch_dims), b.Shape(y, start=1))


@lowers("DepthwiseConv2dNative")
def depthwise_conv(b: Builder, x: TensorInfo, kernel: TensorInfo, **attrs: Any) -> TensorInfo:
    return convolve(b, x, _depthwise_weights(b, kernel), group=kernel.size(2), **_geometry(**attrs))


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def conv_transpose(b: Builder, shape: TensorInfo, kernel: TensorInfo, x: TensorInfo, **attrs: Any) -> TensorInfo:
    rank, geometry = len(attrs["strides"]), _geometry(**attrs)
    weights = _core_weights(b, kernel, rank)
    channels = entries(b, shape)[-1 if geometry["channels_last"] else 1] if shape.shape == (rank,) else None
    group = channels // weights.size(1) if isinstance(channels, int) else 1
    return convolve_transposed(b, x, weights, shape, group=group, **geometry)


@lowers("DepthwiseConv2dNativeBackpropInput")
def depthwise_conv_transpose(
    b: Builder, shape: TensorInfo, kernel: TensorInfo, x: TensorInfo, **attrs: Any
) -> TensorInfo:
    return convolve_transposed(b, x, _depthwise_weights(b, kernel), shape, group=kernel.size(2), **_geometry(**attrs))


def _pool(b: Builder, op_type: str, x: TensorInfo, ksize: Sequence[int], **attrs: Any) -> TensorInfo:
    geometry = _geometry(**attrs)
    del geometry["dilations"]
    return pool(b, op_type, x, kernel=_spatial(ksize, attrs.get("data_format", "NHWC")), **geometry)


@lowers("AvgPool", "AvgPool3D")
def average_pool(b: Builder, x: TensorInfo, **attrs: Any) -> TensorInfo:
    return _pool(b, "AveragePool", x, **attrs)


def _poolable(b: Builder, x: TensorInfo) -> TensorInfo:
    """The core MaxPool takes no integers wider than a byte."""
    return b.cast(x, dtypes.FLOAT64) if dtypes.is_integer(x.dtype) and x.dtype.itemsize > 1 else x


@lowers("MaxPool", "MaxPool3D")
def max_pool(b: Builder, x: TensorInfo, **attrs: Any) -> TensorInfo:
    *others, depth = attrs["ksize"]
    if depth > 1 and max(others) == 1 and _is_channels_last(attrs.get("data_format", "NHWC")):
        if tuple(attrs["strides"]) != tuple(attrs["ksize"]):
            raise InvalidOperation("a pool across channels must have strides equal to its window")
        return b.ReduceMax(b.reshape(x, b.Shape(x, end=-1), b.Div(b.dim(x, -1), depth), depth), [-1], keepdims=0)
    return b.cast(_pool(b, "MaxPool", _poolable(b, x), **attrs), x.dtype)


@lowers("MaxPoolV2")
def max_pool_v2(b: Builder, x: TensorInfo, ksize: TensorInfo, strides: TensorInfo, **attrs: Any) -> TensorInfo:
    return max_pool(b, x, ksize=ksize.ints, strides=strides.ints, **attrs)


def _taps(
    b: Builder,
    x: TensorInfo,
    kernel: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    fill: float = 0,
) -> list[TensorInfo]:
    """For each place in a window, in row-major order, what all the windows over a channels-last tensor hold there."""
    axes = list(range(1, len(kernel) + 1))
    reach = [(size - 1) * rate for size, rate in zip(kernel, rates)]
    if padding == "SAME":
        sizes = b.Shape(x, start=1, end=len(kernel) + 1)
        total = b.Max(b.Sub(reach, b.Mod(b.Sub(sizes, 1), strides)), 0)
        x = b.Pad(x, b.vector(b.Div(total, 2), b.Sub(total, b.Div(total, 2))), fill, axes)
    taps = []
    for starts in itertools.product(*[range(0, last + 1, rate) for last, rate in zip(reach, rates)]):
        ends = [start - last or END for start, last in zip(starts, reach)]
        taps.append(b.Slice(x, starts, ends, axes, strides))
    return taps


@lowers("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(
    b: Builder, x: TensorInfo, *, ksizes: Sequence[int], strides: Sequence[int], padding: str, rates: Sequence[int] = ()
) -> TensorInfo:
    kernel, steps, gaps = (_spatial(each, "NHWC") for each in (ksizes, strides, rates or [1] * len(ksizes)))
    return b.Concat(*_taps(b, x, kernel, steps, gaps, padding), axis=-1)


@lowers("Dilation2D")
def dilation(
    b: Builder, x: TensorInfo, kernel: TensorInfo, *, strides: Sequence[int], rates: Sequence[int], padding: str
) -> TensorInfo:
    floats = x if dtypes.is_float(x.dtype) else b.cast(x, dtypes.FLOAT64)  # Only these have an infinity to pad with.
    taps = _taps(b, floats, kernel.sizes[:2], _spatial(strides, "NHWC"), _spatial(rates, "NHWC"), padding, -math.inf)
    offsets = b.reshape(b.cast(kernel, floats.dtype), len(taps), kernel.size(2))
    sums = [b.Add(tap, b.Gather(offsets, index)) for index, tap in enumerate(taps)]
    return b.cast(functools.reduce(b.Max, sums), x.dtype)


@lowers("MaxPoolWithArgmax")
def max_pool_with_argmax(
    b: Builder,
    x: TensorInfo,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    Targmax: DType = dtypes.INT64,
    include_batch_in_index: bool = False,
) -> list[TensorInfo]:
    attrs = {"kernel_shape": _spatial(ksize, "NHWC"), "strides": _spatial(strides, "NHWC")}
    planes = to_channels_first(b, _poolable(b, x), 4)
    results = b.apply("MaxPool", [planes], attrs | padding_attributes(padding), 2)
    y, indices = (to_channels_last(b, each, 4) for each in results)
    # The core operator counts in the channels-first layout.
    channels, area = b.dim(planes, 1), b.Mul(b.dim(planes, 2), b.dim(planes, 3))
    flat = b.Add(b.Mul(b.Mod(indices, area), channels), count_to(b, channels))
    if include_batch_in_index:
        firsts = b.Mul(count_to(b, b.dim(planes, 0)), b.Mul(area, channels))
        flat = b.Add(flat, trailing(b, firsts, 3))
    return [b.cast(y, x.dtype), b.cast(flat, Targmax)]
