"""Convolutions, and images as columns of patches."""

from collections.abc import Callable, Sequence
from typing import Any

from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import casting, lowers, repeated
from nnport.frontends.pytorch.operators.shaping import flatten
from nnport.frontends.pytorch.operators.slicing import pad, windows
from nnport.ir import Builder, TensorInfo
from nnport.ir.calling import as_list
from nnport.ir.ops import weights
from nnport.ir.ops.steps import along, plus, size

Ints = Sequence[int] | int


def batched(b: Builder, x: TensorInfo, rank: int, layer: Callable[[TensorInfo], Any]) -> list[TensorInfo]:
    """A layer's results, where the input may be a lone sample."""
    if x.rank == rank:
        return as_list(layer(x))
    return [b.Squeeze(y, [0]) for y in as_list(layer(b.Unsqueeze(x, [0])))]


@lowers("conv1d", "conv2d", "conv3d", "_convolution_mode", by=casting)
def convolve(
    b: Builder,
    x: TensorInfo,
    weight: TensorInfo,
    bias: TensorInfo | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: Entry = 1,
) -> TensorInfo:
    count = weight.rank - 2
    strides, dilations = repeated(stride, count), repeated(dilation, count)
    if isinstance(padding, str):
        totals = [(weight.size(axis) - 1) * step if padding == "same" else 0 for axis, step in enumerate(dilations, 2)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    else:
        pads = _fixed(repeated(padding, count)) * 2
    attrs = {"strides": _fixed(strides), "dilations": _fixed(dilations), "pads": pads, "group": _fixed([groups])[0]}
    return batched(b, x, weight.rank, lambda images: b.Conv(images, weight, bias, **attrs))[0]


def _fixed(entries: Sequence[Entry]) -> list[int]:
    return [each if isinstance(each, int) else each.ints[0] for each in entries]


@lowers("conv_transpose1d", "conv_transpose2d", "conv_transpose3d", by=casting)
def convolve_transposed(
    b: Builder,
    x: TensorInfo,
    weight: TensorInfo,
    bias: TensorInfo | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Any = 0,
    groups: Entry = 1,
    dilation: Ints = 1,
) -> TensorInfo:
    count = weight.rank - 2
    strides, dilations, pads = (_fixed(repeated(each, count)) for each in (stride, dilation, padding))
    extra = repeated(output_padding, count)
    attrs = {"strides": strides, "dilations": dilations, "group": _fixed([groups])[0]}

    def layer(images: TensorInfo) -> TensorInfo:
        if all(isinstance(more, int) and more < step for more, step in zip(extra, strides)):
            return b.ConvTranspose(images, weight, bias, pads=pads * 2, output_padding=extra, **attrs)
        ends = [b.Sub(b.vector(more), cut) for more, cut in zip(extra, pads)]
        y = b.Pad(b.ConvTranspose(images, weight, **attrs), b.vector(0, 0, *[-cut for cut in pads], 0, 0, *ends))
        return plus(b, y, bias and along(b, bias, 1, y))

    return batched(b, x, weight.rank, layer)[0]


@lowers("convolution", "_convolution", by=casting)
def convolution(
    b: Builder,
    x: TensorInfo,
    weight: TensorInfo,
    bias: TensorInfo | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: Entry,
) -> TensorInfo:
    if transposed:
        return convolve_transposed(b, x, weight, bias, stride, padding, output_padding, groups, dilation)
    return convolve(b, x, weight, bias, stride, padding, dilation, groups)


@lowers("conv_tbc", by=casting)
def convolve_time_first(b: Builder, x: TensorInfo, weight: TensorInfo, bias: TensorInfo, pad: int = 0) -> TensorInfo:
    y = convolve(b, b.Transpose(x, perm=(1, 2, 0)), weights.transposed(b, weight, (2, 1, 0)), bias, padding=pad)
    return b.Transpose(y, perm=(2, 0, 1))


@lowers("im2col")
def image_to_columns(
    b: Builder, x: TensorInfo, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> TensorInfo:
    kernel, dilation, padding, stride = (repeated(each, 2) for each in (kernel, dilation, padding, stride))

    def layer(images: TensorInfo) -> TensorInfo:
        patches = pad(b, images, [padding[1], padding[1], padding[0], padding[0]])
        for at in (1, 0):
            places = windows(b, size(b, patches, 2 + at), kernel[at], stride[at], dilation[at])
            patches = b.Gather(patches, places, axis=2 + at)
        return flatten(b, flatten(b, b.Transpose(patches, perm=(0, 1, 3, 5, 2, 4)), 4), 1, 3)

    return batched(b, x, 4, layer)[0]


@lowers("col2im")
def columns_to_image(
    b: Builder, x: TensorInfo, sizes: Sequence[Entry], kernel: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> TensorInfo:
    attrs = {"dilations": repeated(dilation, 2), "pads": repeated(padding, 2) * 2, "strides": repeated(stride, 2)}
    shapes = b.vector(*repeated(sizes, 2)), repeated(kernel, 2)
    return batched(b, x, 3, lambda columns: b.Col2Im(columns, *shapes, **attrs))[0]
