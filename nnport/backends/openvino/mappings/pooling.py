"""Pools."""

from collections.abc import Mapping
from typing import Any

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.convolution import geometry
from nnport.ir import TensorInfo, TensorType, dtypes
from nnport.ir.ops.expansions.pooling import flat_indices


def _window(attrs: Mapping[str, Any]) -> dict[str, Any]:
    ceil = attrs["ceil_mode"] and attrs["auto_pad"] == "NOTSET"
    return geometry(attrs) | {"kernel": attrs["kernel_shape"], "rounding_type": "ceil_torch" if ceil else "floor"}


@maps("MaxPool")
def max_pool(b: LayerBuilder, x: TensorInfo, *, storage_order: int, **attrs: Any) -> list[TensorInfo]:
    types = [b.op.output.type, TensorType(dtypes.INT64, b.op.output.shape)]
    y, indices = b.layers("MaxPool", [x], types, index_element_type=dtypes.INT64, axis=0, **_window(attrs))
    if storage_order and b.wants(1):
        indices = b.Gather(b.reshape(flat_indices(b, x, storage_order), -1), indices)
    return [y, indices]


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
