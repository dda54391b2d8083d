"""Pools of a fixed window, and adaptive ones."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import lowers, repeated
from nnport.frontends.pytorch.operators.convolution import Ints, batched
from nnport.frontends.pytorch.operators.shaping import flatten, unflatten
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, scalar, size, trailing


def window(count: int, kernel: Ints, stride: Ints, padding: Ints, ceil_mode: bool) -> dict[str, Any]:
    """Without a stride, the windows touch."""
    strides, pads = repeated(stride or kernel, count), repeated(padding, count) * 2
    return {"kernel_shape": repeated(kernel, count), "strides": strides, "pads": pads, "ceil_mode": ceil_mode}


def _plane_size(b: Builder, images: TensorInfo) -> TensorInfo:
    return b.ReduceProd(b.Shape(images, start=2), keepdims=0)


def max_pool(
    count: int,
    b: Builder,
    x: TensorInfo,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    op: OperationInfo,
) -> list[TensorInfo]:
    """torch's indices count within each channel."""
    attrs = window(count, kernel, stride, padding, ceil_mode) | {"dilations": repeated(dilation, count)}

    def layer(images: TensorInfo) -> list[TensorInfo]:
        y, *indices = b.apply("MaxPool", [images], attrs, 1 + any(each.uses for each in op.outputs[1:]))
        return [y, *[b.Mod(each, _plane_size(b, images)) for each in indices]]

    return batched(b, x, count + 2, layer)


def average_pool(
    count: int,
    b: Builder,
    x: TensorInfo,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> TensorInfo:
    if not dtypes.is_float(x.dtype):
        raise Unsupported("it is not supported on integers")
    attrs = window(count, kernel, stride, padding, ceil_mode)

    def layer(images: TensorInfo) -> TensorInfo:
        y = b.AveragePool(images, count_include_pad=count_include_pad and any(attrs["pads"]), **attrs)
        if divisor_override is None:
            return y
        # With zeros wherever a window may reach, each mean is one of a whole window.
        after = [before + (step - 1) * ceil_mode for before, step in zip(attrs["pads"], attrs["strides"])]
        spacious = b.Pad(images, [0, 0, *attrs["pads"][:count], 0, 0, *after])
        means = b.AveragePool(spacious, kernel_shape=attrs["kernel_shape"], strides=attrs["strides"])
        return b.Mul(b.Slice(means, [0] * y.rank, b.Shape(y)), math.prod(attrs["kernel_shape"]) / divisor_override)

    return batched(b, x, count + 2, layer)[0]


def _even_windows(images: TensorInfo, sizes: Sequence[Entry]) -> dict[str, Any] | None:
    """A plain pool's attributes, if the adaptive windows are all alike and equally far apart."""
    kernel, strides = [], []
    for length, count in zip(images.dims[2:], sizes):
        if not isinstance(length, int) or not isinstance(count, int) or not 0 < count <= length <= 1 << 20:
            return None
        bounds = [(index * length // count, -(-(index + 1) * length // count)) for index in range(count)]
        kernel.append(bounds[0][1])
        strides.append(bounds[1][0] if count > 1 else 1)
        if bounds != [(index * strides[-1], index * strides[-1] + kernel[-1]) for index in range(count)]:
            return None
    return {"kernel_shape": kernel, "strides": strides}


def adaptive_windows(b: Builder, length: TensorInfo, count: Entry) -> tuple[TensorInfo, TensorInfo]:
    """As [window, position]: where to read, and whether that is a new position or the window's last once more."""
    count, index = scalar(b, count), trailing(b, count_to(b, count), 1)
    starts = b.Div(b.Mul(index, length), count)
    lasts = b.Div(b.Sub(b.Mul(b.Add(index, 1), length), 1), count)
    places = b.Add(starts, count_to(b, b.Add(b.ReduceMax(b.Sub(lasts, starts)), 1)))
    return b.Min(places, lasts), b.LessOrEqual(places, lasts)


def adaptive_average_pool(count: int, b: Builder, x: TensorInfo, output_size: Any) -> TensorInfo:
    sizes = repeated(output_size, count)

    def layer(y: TensorInfo) -> TensorInfo:
        if all(each == 1 for each in sizes):
            return b.GlobalAveragePool(y)
        if attrs := _even_windows(y, sizes):
            return b.AveragePool(y, **attrs) if max(attrs["kernel_shape"]) > 1 else y
        for axis, wanted in enumerate(sizes, 2):
            places, is_new = adaptive_windows(b, size(b, y, axis), wanted)
            later = y.rank - axis - 1
            values = b.Where(trailing(b, is_new, later), b.Gather(y, places, axis=axis), 0)
            counts = b.ReduceSum(b.cast(is_new, y.dtype), [1], keepdims=0)
            y = b.Div(b.ReduceSum(values, [axis + 1], keepdims=0), trailing(b, counts, later))
        return y

    return batched(b, x, count + 2, layer)[0]


def adaptive_max_pool(
    count: int, b: Builder, x: TensorInfo, output_size: Any, *, op: OperationInfo
) -> list[TensorInfo]:
    """The last axis goes first, so that the first of equal maxima is the one that comes first in memory."""
    sizes, needs_indices = repeated(output_size, count), any(each.uses for each in op.outputs[1:])

    def layer(y: TensorInfo) -> list[TensorInfo]:
        if not needs_indices and all(each == 1 for each in sizes):
            return [b.GlobalMaxPool(y)]
        if not needs_indices and (attrs := _even_windows(y, sizes)):
            return [b.MaxPool(y, **attrs)]
        indices = b.Expand(b.reshape(count_to(b, _plane_size(b, y)), b.Shape(y, start=2)), b.Shape(y))
        for axis, wanted in reversed(list(enumerate(sizes, 2))):
            places, _ = adaptive_windows(b, size(b, y, axis), wanted)
            values = b.Gather(y, places, axis=axis)
            y, best = b.ReduceMax(values, [axis + 1], keepdims=0), b.ArgMax(values, axis=axis + 1)
            indices = b.Squeeze(b.GatherElements(b.Gather(indices, places, axis=axis), best, axis=axis + 1), [axis + 1])
        return [y, indices]

    return batched(b, x, count + 2, layer)


def unpool(
    b: Builder, x: TensorInfo, indices: TensorInfo, sizes: Sequence[Entry], reduction: str = "none"
) -> TensorInfo:
    rows, places = flatten(b, x, -len(sizes)), flatten(b, indices, -len(sizes))
    plane = functools.reduce(b.Mul, map(b.vector, sizes))
    zeros = b.full(b.vector(b.Shape(rows, end=-1), plane), 0, x.dtype)
    return unflatten(b, b.ScatterElements(zeros, places, rows, axis=-1, reduction=reduction), -1, sizes)


lowers("max_unpool2d", "max_unpool3d")(lambda b, x, indices, sizes, stride=(), padding=(): unpool(b, x, indices, sizes))

for _count in (1, 2, 3):
    lowers(f"max_pool{_count}d", f"max_pool{_count}d_with_indices")(functools.partial(max_pool, _count))
    lowers(f"avg_pool{_count}d")(functools.partial(average_pool, _count))
    lowers(f"adaptive_max_pool{_count}d")(functools.partial(adaptive_max_pool, _count))
    lowers(f"adaptive_avg_pool{_count}d", f"_adaptive_avg_pool{_count}d")(
        functools.partial(adaptive_average_pool, _count)
    )
