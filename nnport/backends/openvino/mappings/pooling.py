"""Pools."""

from collections.abc import Mapping
from typing import Any

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.convolution import geometry
from nnport.ir import TensorInfo, TensorType, dtypes
from nnport.ir.ops import windows
from nnport.ir.ops.expansions.pooling import flat_indices


def _window(x: TensorInfo, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Without the dilations, which only the newer layers have."""
    window = geometry(attrs) | {"kernel": attrs["kernel_shape"], "rounding_type": _rounding(x, attrs)}
    del window["dilations"]
    return window


def _rounding(x: TensorInfo, attrs: Mapping[str, Any]) -> str:
    """The core operators drop a last window that holds only padding. Of the layers, only the newer ones can."""
    if not attrs["ceil_mode"] or attrs["auto_pad"] != "NOTSET":
        return "floor"
    sizes = x.shape[2:] if x.shape else (None,) * len(attrs["strides"])
    if (
        windows.output_sizes(sizes, attrs) == windows.output_sizes(sizes, {**attrs, "ceil_mode": 0})
        and None not in sizes
    ):
        return "floor"
    return "ceil_torch" if any(windows.may_end_in_padding(sizes, attrs)) else "ceil"


@maps("MaxPool")
def max_pool(b: LayerBuilder, x: TensorInfo, *, storage_order: int, **attrs: Any) -> list[TensorInfo]:
    window = _window(x, attrs)
    if not b.wants(1) and max(attrs["dilations"]) == 1 and window["rounding_type"] != "ceil_torch":
        return [b.layer("MaxPool", x, **window)]
    window |= {"dilations": attrs["dilations"], "index_element_type": dtypes.INT64, "axis": 0}
    y, indices = b.layers("MaxPool", [x], [b.op.output.type, TensorType(dtypes.INT64, b.op.output.shape)], **window)
    if storage_order and b.wants(1):
        indices = b.Gather(b.reshape(flat_indices(b, x, storage_order), -1), indices)
    return [y, indices]


@maps("AveragePool")
def average_pool(b: LayerBuilder, x: TensorInfo, *, count_include_pad: int, **attrs: Any) -> TensorInfo | None:
    if max(attrs["dilations"]) > 1:
        return None
    if count_include_pad and attrs["ceil_mode"] and any(attrs.get("pads", ())):
        # OpenVINO would also count what the last window reaches beyond the padding.
        pads, strides, axes = attrs["pads"], attrs["strides"], spatial_axes(b, x)
        (y,) = b.repeat(b.op, [b.Pad(x, pads, None, axes)], pads=(0,) * len(pads), count_include_pad=0)
        starts = b.Add(b.Shape(x, start=2), [before + stride - 1 for before, stride in zip(pads, strides)])
        return b.Slice(y, [0] * len(strides), b.Div(starts, strides), axes)
    window = _window(x, attrs)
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
