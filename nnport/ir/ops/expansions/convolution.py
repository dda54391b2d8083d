"""Transposed convolutions, by simpler ones and by Conv."""

from collections.abc import Mapping
from typing import Any

from nnport.errors import NotKnown
from nnport.ir import Builder, TensorInfo
from nnport.ir.ops import windows
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import along, count_to, padded, plus, reversed_along, size


@expands("ConvTranspose")
def conv_transpose(
    b: Builder, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None, *, group: int, **attrs: Any
) -> TensorInfo:
    """A convolution with the mirrored kernel, of the data with zeros between its elements."""
    if "kernel_shape" not in attrs:
        raise NotKnown("the kernel's size must be known")
    if "output_shape" in attrs or attrs["auto_pad"] != "NOTSET":
        y = cropped_conv_transpose(b, x, weights, group, attrs)
        return plus(b, y, bias and along(b, bias, 1, weights))
    count, (channels, outputs, *kernel) = len(attrs["strides"]), weights.sizes
    for index, (stride, extent, extra) in enumerate(
        zip(attrs["strides"], windows.extents(attrs), attrs["output_padding"])
    ):
        before, after = (extent - 1 - pad for pad in attrs["pads"][index::count])
        x = _spread(b, x, 2 + index, stride, before, after + extra)
    grouped = b.reshape(reversed_along(b, weights, *range(2, 2 + count)), group, channels // group, outputs, -1)
    mirrored = b.reshape(b.Transpose(grouped, perm=(0, 2, 1, 3)), group * outputs, channels // group, *kernel)
    return b.Conv(x, mirrored, bias, group=group, dilations=attrs["dilations"])


def _spread(b: Builder, x: TensorInfo, axis: int, stride: int, before: int, after: int) -> TensorInfo:
    """With the elements of an axis a stride apart, and so many zeros around them. A negative number cuts."""
    if stride == 1:
        return padded(b, x, axis, before, after)
    length = size(b, x, axis)
    span = b.Add(b.Mul(b.Sub(length, 1), stride), 1)
    places = b.Sub(count_to(b, b.Add(span, before + after)), before)
    is_data = b.And(b.Equal(b.Mod(places, stride), 0), b.And(b.Greater(places, -1), b.Less(places, span)))
    return b.Gather(padded(b, x, axis, 0, 1), b.Where(is_data, b.Div(b.Abs(places), stride), length), axis=axis)


def cropped_conv_transpose(
    b: Builder, x: TensorInfo, weights: TensorInfo, group: int, attrs: Mapping[str, Any]
) -> TensorInfo:
    """The whole result, cut or extended to a size from which the padding could not be worked out beforehand."""
    strides, count = attrs["strides"], len(attrs["strides"])
    whole = b.ConvTranspose(x, weights, group=group, strides=strides, dilations=attrs["dilations"])
    sizes = b.Shape(x, start=2)
    wanted = b.constant(attrs["output_shape"]) if "output_shape" in attrs else b.Mul(sizes, strides)
    reached = b.Add(b.Mul(b.Sub(sizes, 1), strides), windows.extents(attrs))
    excess = b.Max(b.Sub(b.Add(reached, attrs["output_padding"]), wanted), 0)
    before = b.Div(excess if attrs["auto_pad"] == "SAME_UPPER" else b.Add(excess, 1), 2)
    after = b.Sub(b.Add(wanted, before), reached)
    return b.Pad(whole, b.Concat(b.Neg(before), after, axis=0), None, list(range(2, 2 + count)))
