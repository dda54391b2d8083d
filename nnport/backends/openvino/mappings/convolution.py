"""Convolutions."""

from collections.abc import Mapping
from typing import Any

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.weights import rearranged, without_zero_point
from nnport.errors import NotKnown
from nnport.ir import TensorInfo
from nnport.ir.ops.expansions.convolution import cropped_conv_transpose


def geometry(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """A window's strides, dilations and padding, as OpenVINO names them."""
    if "kernel_shape" not in attrs:
        raise NotKnown("the kernel's size must be known")
    count = len(attrs["kernel_shape"])
    pads = attrs.get("pads") or (0,) * 2 * count
    auto_pad = attrs.get("auto_pad", "")
    return {
        "strides": attrs.get("strides") or (1,) * count,
        "dilations": attrs.get("dilations") or (1,) * count,
        "pads_begin": pads[:count],
        "pads_end": pads[count:],
        "auto_pad": auto_pad.lower() if auto_pad.startswith("SAME") else "explicit",
    }


def _add_bias(b: LayerBuilder, y: TensorInfo, bias: TensorInfo | None, spatial_axes: int) -> TensorInfo:
    return y if bias is None else b.Add(y, rearranged(b, bias, lambda x: b.Reshape(x, [1, -1] + [1] * spatial_axes)))


def _in_groups(b: LayerBuilder, weights: TensorInfo, groups: int) -> TensorInfo:
    return rearranged(b, weights, lambda x: b.reshape(x, 1 if x.dims[0] == 1 else groups, -1, b.Shape(x, start=1)))


@maps("Conv")
def conv(
    b: LayerBuilder, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None, *, group: int, **attrs: Any
) -> TensorInfo:
    window = geometry(attrs)
    count = len(window["strides"])
    if group != 1:
        return _add_bias(b, b.layer("GroupConvolution", x, _in_groups(b, weights, group), **window), bias, count)
    weights, offsets = without_zero_point(b, x, weights)
    y = _add_bias(b, b.layer("Convolution", x, weights, **window), bias, count)
    if offsets is None:
        return y
    one_channel = y.type._replace(shape=y.shape and (y.shape[0], 1, *y.shape[2:]))
    return b.Sub(y, b.layer("Convolution", x, offsets, like=one_channel, **window))


@maps("ConvTranspose")
def conv_transpose(
    b: LayerBuilder, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None, *, group: int, **attrs: Any
) -> TensorInfo:
    window = geometry(attrs) | {"output_padding": attrs["output_padding"]}
    count = len(window["strides"])
    if "output_shape" in attrs or attrs["auto_pad"] != "NOTSET":
        y = cropped_conv_transpose(b, x, weights, group, attrs)
    elif group == 1:
        y = b.layer("ConvolutionBackpropData", x, weights, **window)
    else:
        y = b.layer("GroupConvolutionBackpropData", x, _in_groups(b, weights, group), **window)
    return _add_bias(b, y, bias, count)


@maps("DeformConv")
def deform_conv(
    b: LayerBuilder,
    x: TensorInfo,
    weights: TensorInfo,
    offsets: TensorInfo,
    bias: TensorInfo | None = None,
    mask: TensorInfo | None = None,
    *,
    group: int,
    offset_group: int,
    **attrs: Any,
) -> TensorInfo:
    window = geometry({"kernel_shape": weights.dims[2:]} | attrs)
    window |= {"group": group, "deformable_group": offset_group}
    y = b.layer("DeformableConvolution", x, offsets, weights, mask, bilinear_interpolation_pad=True, **window)
    return _add_bias(b, y, bias, 2)
