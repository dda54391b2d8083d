"""Pools."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.convolution import geometry
from nnport.ir import TensorInfo, TensorType, dtypes
from nnport.ir.ops import windows


def _window(attrs: Mapping[str, Any]) -> dict[str, Any]:
    ceil = attrs["ceil_mode"] and attrs["auto_pad"] == "NOTSET"
    return geometry(attrs) | {"kernel": attrs["kernel_shape"], "rounding_type": "ceil_torch" if ceil else "floor"}


@maps("MaxPool")
def max_pool(b: LayerBuilder, x: TensorInfo, *, storage_order: int, **attrs: Any) -> list[TensorInfo]:
    if b.wants(1) and attrs["auto_pad"] != "NOTSET":
        return _padded_max_pool(b, x, attrs, storage_order)
    types = [b.op.output.type, TensorType(dtypes.INT64, b.op.output.shape)]
    y, indices = b.layers("MaxPool", [x], types, index_element_type=dtypes.INT64, axis=0, **_window(attrs))
    if storage_order and b.wants(1):
        indices = b.Gather(b.reshape(_positions(b, x, storage_order), -1), indices)
    return [y, indices]


def _positions(b: LayerBuilder, x: TensorInfo, storage_order: int) -> TensorInfo:
    """The index that MaxPool gives each element."""
    perm = (0, 1, *range(2, x.rank)[:: -1 if storage_order else 1])
    return b.Transpose(b.reshape(b.Range(0, b.Size(x), 1), b.Gather(b.Shape(x), perm)), perm=perm)


def _padded_max_pool(b: LayerBuilder, x: TensorInfo, attrs: Mapping[str, Any], storage_order: int) -> list[TensorInfo]:
    """With indices, the CPU plugin leaves out the padding that depends on a dynamic size."""
    sizes, strides = b.Shape(x, start=2), attrs["strides"]
    total = b.Max(b.Sub(b.Sub(windows.extents(attrs), 1), b.Mod(b.Sub(sizes, 1), strides)), 0)
    before = b.Div(total if attrs["auto_pad"] == "SAME_UPPER" else b.Add(total, 1), 2)
    pads = b.vector(0, 0, before, 0, 0, b.Sub(total, before))
    lowest = -math.inf if dtypes.is_float(x.dtype) else np.iinfo(x.dtype).min
    y, indices = b.repeat(b.op, [b.Pad(x, pads, lowest)], auto_pad="VALID", storage_order=0, ceil_mode=0)
    return [y, b.Gather(b.reshape(b.Pad(_positions(b, x, storage_order), pads, mode="edge"), -1), indices)]


@maps("AveragePool")
def average_pool(b: LayerBuilder, x: TensorInfo, *, count_include_pad: int, **attrs: Any) -> TensorInfo:
    if count_include_pad and attrs["ceil_mode"] and any(attrs.get("pads", ())):
        # OpenVINO would also count what the last window reaches beyond the padding.
        pads, strides, axes = attrs["pads"], attrs["strides"], spatial_axes(b, x)
        (y,) = b.repeat(b.op, [b.Pad(x, pads, None, axes)], pads=(0,) * len(pads), count_include_pad=0)
        starts = b.Add(b.Shape(x, start=2), [before + stride - 1 for before, stride in zip(pads, strides)])
        return b.Slice(y, [0] * len(strides), b.Div(starts, strides), axes)
    window = _window(attrs)
    window["exclude-pad"] = not count_include_pad
    return b.layer("AvgPool", x, **window)


def spatial_axes(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    if x.shape is None:
        return b.Range(2, b.Size(b.Shape(x)), 1)
    return b.constant(list(range(2, x.rank)))


@maps("GlobalAveragePool")
def global_average_pool(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    return b.ReduceMean(x, spatial_axes(b, x))


@maps("GlobalMaxPool")
def global_max_pool(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    return b.layer("ReduceMax", x, spatial_axes(b, x), keep_dims=True)
