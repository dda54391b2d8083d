"""Convolutions."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, maps, maps_early
from nnport.backends.tflite.mappings.windows import axes_of, padded_for, padding_of, strides_of
from nnport.ir import TensorInfo
from nnport.ir.ops.registry import expand_operation
from nnport.ir.ops.steps import END, part, plus
from nnport.ir.ops.weights import transposed


def _or_zeros(b: BuiltinBuilder, bias: TensorInfo | None, weights: TensorInfo, axis: int) -> TensorInfo:
    """The kernels do not run without a bias."""
    return bias or b.full(b.dim(weights, axis), 0, weights.dtype)


@maps("NhwcConv")
def conv(
    b: BuiltinBuilder, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None, *, group: int, **attrs: Any
) -> TensorInfo:
    padding = padding_of(x.dims[1:-1], attrs)
    if x.rank > (4 if group > 1 else 5):
        return plus(b, _plane_by_plane(b, padded_for(b, x, attrs), weights, group, attrs), bias)
    if padding is None:
        x, padding = padded_for(b, x, attrs), "VALID"
    dilations = {f"dilation_{axis}_factor": each for axis, each in zip(axes_of(attrs), attrs["dilations"])}
    options: dict[str, Any] = {"padding": padding, **strides_of(attrs), **dilations}
    bias = _or_zeros(b, bias, weights, 0)
    if x.rank == 5:
        return b.builtin("CONV_3D", x, transposed(b, weights, (2, 3, 4, 1, 0)), bias, **options)
    if group > 1 and weights.dims[1] == 1:
        options["depth_multiplier"] = weights.size(0) // group
        return b.builtin("DEPTHWISE_CONV_2D", x, transposed(b, weights, (1, 2, 3, 0)), bias, **options)
    return b.builtin("CONV_2D", x, transposed(b, weights, (0, 2, 3, 1)), bias, **options)


def _plane_by_plane(
    b: BuiltinBuilder, x: TensorInfo, weights: TensorInfo, group: int, attrs: Mapping[str, Any]
) -> TensorInfo:
    """The sum of a convolution over the other axes for each place of the kernel along the first, on padded data."""
    (stride, *strides), (dilation, *dilations) = attrs["strides"], attrs["dilations"]
    depth, terms = attrs["kernel_shape"][0], []
    for place in range(depth):
        planes = part(b, x, 1, place * dilation, (place + 1 - depth) * dilation or END, stride)
        images = b.Transpose(b.reshape(planes, -1, b.Shape(x, start=2)), perm=(0, x.rank - 2, *range(1, x.rank - 2)))
        kernel = b.Gather(weights, place, axis=2)
        terms.append(b.Conv(images, kernel, group=group, strides=strides, dilations=dilations))
    total = b.Transpose(functools.reduce(b.Add, terms), perm=(0, *range(2, x.rank - 1), 1))
    return b.reshape(total, b.Shape(planes, end=2), b.Shape(total, start=1))


@maps_early("ConvTranspose")
def conv_transpose_by_other_means(
    b: BuiltinBuilder, *_: TensorInfo, group: int, **attrs: Any
) -> list[TensorInfo] | None:
    """The kernels have no groups and no dilation, and add less than a stride to their result."""
    is_plain = (
        group == 1
        and "pads" in attrs
        and "kernel_shape" in attrs
        and "output_shape" not in attrs
        and set(attrs["dilations"]) == {1}
    )
    fits = is_plain and len(attrs["strides"]) <= 3 and all(map(int.__lt__, attrs["output_padding"], attrs["strides"]))
    return None if fits else expand_operation(b, b.op)


@maps("NhwcConvTranspose")
def conv_transpose(
    b: BuiltinBuilder, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None, **attrs: Any
) -> TensorInfo:
    strides, pads, count = attrs["strides"], attrs["pads"], len(attrs["strides"])
    before, after = pads[:count], [pad - extra for pad, extra in zip(pads[count:], attrs["output_padding"])]
    is_same = all(map(_is_same, attrs["kernel_shape"], strides, before, after))
    if not is_same and max(*before, *after) > 0:
        (whole,) = b.repeat(b.op, pads=(0,) * 2 * count, output_padding=[max(-each, 0) for each in after])
        return b.Slice(whole, before, [-each if each > 0 else END for each in after], list(range(1, count + 1)))
    overhangs = np.subtract(attrs["kernel_shape"], strides) - before - after
    sizes = b.Mul(b.Shape(x, start=1, end=-1), strides)
    shape = b.vector(b.dim(x, 0), b.Add(sizes, overhangs) if overhangs.any() else sizes, b.dim(weights, 1))
    op_type, order = ("TRANSPOSE_CONV", (1, 2, 3, 0)) if count == 2 else ("CONV_3D_TRANSPOSE", (2, 3, 4, 1, 0))
    inputs = b.index(shape), transposed(b, weights, order), x, _or_zeros(b, bias, weights, 1)
    return b.builtin(op_type, *inputs, padding="SAME" if is_same else "VALID", **strides_of(attrs))


def _is_same(extent: int, stride: int, before: int, after: int) -> bool:
    """Whether SAME cuts this off the whole result: it leaves up to a stride for a place, and cuts the ends alike."""
    return after >= 0 and 0 <= before + after - (extent - stride) < stride and before == (before + after) // 2
