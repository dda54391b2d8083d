"""Pools, and the operators that scatter patches or sample at computed places."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops import windows
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import count_to, moved, plus, size, trailing, widened

_Tap = tuple[TensorInfo, TensorInfo]  # Along one axis: where to read, and with what weight.


@expands("GlobalLpPool")
def global_lp_pool(b: Builder, x: TensorInfo, *, p: int) -> TensorInfo:
    return b.Pow(b.ReduceSum(b.Pow(b.Abs(x), p), list(range(2, x.rank))), 1 / p)


@expands("LpPool")
def lp_pool(b: Builder, x: TensorInfo, **attrs: Any) -> TensorInfo:
    p, kernel = attrs.pop("p"), attrs["kernel_shape"]
    powers = b.Pow(b.Abs(widened(b, x)), p)
    if attrs.pop("ceil_mode") and "pads" in attrs:  # More padding makes room for the last windows.
        counts = b.Shape(b.MaxPool(x, ceil_mode=1, **attrs), start=2)
        reach = b.Add(b.Mul(b.Sub(counts, 1), attrs["strides"]), windows.extents(attrs))
        starts = attrs.pop("pads")[: len(kernel)]
        ends = b.Max(b.Sub(b.Sub(reach, b.Shape(x, start=2)), starts), 0)
        powers = b.Pad(powers, b.vector(0, 0, *starts, 0, 0, ends))
    planes = b.reshape(powers, -1, 1, b.Shape(powers, start=2))
    sums = b.Conv(planes, b.full([1, 1, *kernel], 1, powers.dtype), **attrs)
    sums = b.reshape(sums, b.Shape(x, end=2), b.Shape(sums, start=2))
    return b.cast(b.Pow(sums, 1 / p), x.dtype)


@expands("MaxUnpool")
def max_unpool(
    b: Builder,
    x: TensorInfo,
    indices: TensorInfo,
    shape: TensorInfo | None = None,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    pads: Sequence[int] = (),
) -> TensorInfo:
    if shape is None:
        extra = np.array(kernel_shape) - np.reshape(pads or [0] * 2 * len(kernel_shape), (2, -1)).sum(0)
        sizes = b.Add(b.Mul(b.Sub(b.Shape(x, start=2), 1), strides or 1), extra)
        shape = b.vector(b.Shape(x, end=2), sizes)
    zeros = b.full(b.ReduceProd(shape), 0, x.dtype)
    return b.Reshape(b.ScatterElements(zeros, b.reshape(indices, -1), b.reshape(x, -1)), shape)


@expands("Col2Im")
def columns_to_image(
    b: Builder,
    x: TensorInfo,
    image: TensorInfo,
    block: TensorInfo,
    *,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> TensorInfo:
    """For each pixel and each place in a block, gather from the one block that puts that place on that pixel."""
    count = image.size(0)
    dilations, strides, pads = dilations or [1] * count, strides or [1] * count, pads or [0] * 2 * count
    index, valid, blocks = b.constant(0), b.constant(True), b.constant(1)
    for axis in range(count):
        length, width = b.Gather(image, axis), b.Gather(block, axis)
        last = b.Sub(b.Add(length, pads[axis] + pads[count + axis] - 1), b.Mul(b.Sub(width, 1), dilations[axis]))
        pixels = trailing(b, b.Add(count_to(b, length), pads[axis]), count - axis - 1)
        start = b.Sub(pixels, trailing(b, b.Mul(count_to(b, width), dilations[axis]), 2 * count - axis - 1))
        fits = b.And(b.Greater(start, -1), b.Not(b.Greater(start, last)))
        valid = b.And(valid, b.And(fits, b.Equal(b.Mod(start, strides[axis]), 0)))
        steps = b.Add(b.Div(last, strides[axis]), 1)
        index, blocks = b.Add(b.Mul(index, steps), b.Div(start, strides[axis])), b.Mul(blocks, steps)
    places = b.ReduceProd(block)
    index, valid = b.reshape(index, places, image), b.reshape(valid, places, image)
    index = b.Add(index, trailing(b, b.Mul(count_to(b, places), blocks), count))
    channels = b.reshape(x, b.dim(x, 0), b.Div(b.dim(x, 1), places), -1)
    return b.ReduceSum(b.Where(valid, b.Gather(channels, b.Where(valid, index, 0), axis=2), 0), [2], keepdims=0)


@expands("AffineGrid")
def affine_grid(b: Builder, theta: TensorInfo, shape: TensorInfo, *, align_corners: int) -> TensorInfo:
    count, matrix = shape.size(0) - 2, widened(b, theta)
    matrix = b.Unsqueeze(matrix, list(range(1, count + 1)))
    grid = b.Gather(matrix, count, axis=-1)
    for axis in range(count):
        length = b.Gather(shape, axis + 2)
        doubled = b.cast(b.Sub(b.Mul(count_to(b, length), 2), b.Sub(length, 1)), matrix.dtype)
        extent = b.cast(length, matrix.dtype)
        if align_corners:  # A lone point lies at the first corner.
            places = b.Where(b.Equal(length, 1), -1, b.Div(doubled, b.Sub(extent, 1)))
        else:
            places = b.Div(doubled, extent)
        grid = b.Add(grid, b.Mul(trailing(b, places, count - axis), b.Gather(matrix, count - axis - 1, axis=-1)))
    return b.cast(grid, theta.dtype)


def _cubic_weight(b: Builder, distance: TensorInfo, near: bool) -> TensorInfo:
    first, *coefficients = (1.25, -2.25, 0, 1) if near else (-0.75, 3.75, -6, 3)
    weight = b.constant(first, distance.dtype)
    for coefficient in coefficients:
        weight = b.Add(b.Mul(weight, distance), coefficient)
    return weight


def _taps(b: Builder, place: TensorInfo, mode: str) -> list[_Tap]:
    if mode == "nearest":
        return [(b.Round(place), b.constant(1, place.dtype))]
    floor = b.Floor(place)
    fraction = b.Sub(place, floor)
    if mode == "linear":
        return [(floor, b.Sub(1, fraction)), (b.Add(floor, 1), fraction)]
    return [(b.Add(floor, k), _cubic_weight(b, b.Abs(b.Sub(fraction, k)), k in (0, 1))) for k in range(-1, 3)]


def _reflected(b: Builder, place: TensorInfo, length: TensorInfo, align_corners: int) -> TensorInfo:
    low, span = (0, b.Max(b.Sub(length, 1), 1)) if align_corners else (-0.5, length)
    period, distance = b.Mul(span, 2), b.Abs(b.Sub(place, low))
    phase = b.Sub(distance, b.Mul(b.Floor(b.Div(distance, period)), period))
    return b.Add(b.Min(phase, b.Sub(period, phase)), low)


def _sampled(b: Builder, x: TensorInfo, axes: Sequence[Sequence[_Tap]], zero_outside: bool) -> TensorInfo:
    """The weighted sum over every combination of taps, which are [batch, 1, points], as [batch, channels, points]."""
    reads = []
    for axis, taps in enumerate(axes, 2):
        last = b.cast(b.Sub(size(b, x, axis), 1), x.dtype)
        stride = b.ReduceProd(b.vector(1, b.Shape(x, start=axis + 1)))
        inside = [b.Min(b.Max(place, 0), last) for place, _ in taps]
        weights = [b.Where(b.Equal(a, p), w, 0) if zero_outside else w for a, (p, w) in zip(inside, taps)]
        reads.append([(b.Mul(b.cast(a, dtypes.INT64), stride), w) for a, w in zip(inside, weights)])
    flat, total = b.Reshape(x, [0, 0, -1]), None
    for combination in itertools.product(*reads):
        index = functools.reduce(b.Add, [offset for offset, _ in combination])
        weight = functools.reduce(b.Mul, [weight for _, weight in combination])
        values = b.GatherElements(flat, b.Expand(index, b.vector(1, b.dim(x, 1), 1)), axis=2)
        total = plus(b, b.Mul(values, weight), total)
    assert total is not None
    return total


@expands("GridSample")
def grid_sample(
    b: Builder, x: TensorInfo, grid: TensorInfo, *, mode: str, padding_mode: str, align_corners: int
) -> TensorInfo:
    wide, count = widened(b, x), x.rank - 2
    points = b.Reshape(b.cast(grid, wide.dtype), [0, 1, -1, count])
    axes = []
    for axis in range(count):
        length = b.cast(size(b, x, axis + 2), wide.dtype)
        shifted = b.Add(b.Gather(points, count - axis - 1, axis=3), 1)
        place = b.Div(b.Mul(shifted, b.Sub(length, 1)) if align_corners else b.Sub(b.Mul(shifted, length), 1), 2)
        taps = _taps(b, place, mode)
        if padding_mode == "reflection":
            taps = [(_reflected(b, tap, length, align_corners), weight) for tap, weight in taps]
        axes.append(taps)
    y = _sampled(b, wide, axes, padding_mode == "zeros")
    return b.cast(b.reshape(y, b.Shape(x, end=2), b.Shape(grid, start=1, end=-1)), x.dtype)


@expands("DeformConv")
def deformable_conv(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    offsets: TensorInfo,
    bias: TensorInfo | None = None,
    mask: TensorInfo | None = None,
    *,
    group: int,
    offset_group: int,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> TensorInfo:
    """Sample what each place of the kernel reads into channels, for a pointwise convolution."""
    filters, depth, *kernel = weights.sizes
    count, places, sizes = len(kernel), math.prod(kernel), b.Shape(offsets, start=2)
    dilations, strides, pads = dilations or [1] * count, strides or [1] * count, pads or [0] * count
    batch = b.Mul(b.dim(x, 0), offset_group)
    shifts = moved(b, b.reshape(widened(b, offsets), batch, places, count, sizes), 2, 0)
    axes = []
    for axis, steps in enumerate(np.indices(kernel).reshape(count, places, *[1] * count)):
        origins = trailing(b, b.Mul(count_to(b, b.dim(offsets, axis + 2)), strides[axis]), count - axis - 1)
        regular = b.cast(b.Add(origins, steps * dilations[axis] - pads[axis]), shifts.dtype)
        axes.append(_taps(b, b.Reshape(b.Add(b.Gather(shifts, axis), regular), [0, 1, -1]), "linear"))
    groups = b.reshape(widened(b, x), batch, depth * group // offset_group, b.Shape(x, start=2))
    read = b.cast(_sampled(b, groups, axes, zero_outside=True), x.dtype)
    if mask is not None:
        read = b.Mul(read, b.reshape(mask, batch, 1, -1))
    columns = b.reshape(read, b.dim(x, 0), depth * group * places, sizes)
    return b.Conv(columns, b.reshape(weights, filters, -1, *[1] * count), bias, group=group)
