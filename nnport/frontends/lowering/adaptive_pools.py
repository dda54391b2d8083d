"""Pools that are given the sizes of their result, and choose their windows to fit."""

from collections.abc import Sequence
from typing import Any

from nnport.frontends.lowering.vectors import Entry
from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.steps import count_to, scalar, size, trailing


def plane_size(b: Builder, images: TensorInfo) -> TensorInfo:
    return b.ReduceProd(b.Shape(images, start=2), keepdims=0)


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


def _windows(b: Builder, length: TensorInfo, count: Entry) -> tuple[TensorInfo, TensorInfo]:
    """As [window, position]: where to read, and whether that is a new position or the window's last once more."""
    count, index = scalar(b, count), trailing(b, count_to(b, count), 1)
    starts = b.Div(b.Mul(index, length), count)
    lasts = b.Div(b.Sub(b.Mul(b.Add(index, 1), length), 1), count)
    places = b.Add(starts, count_to(b, b.Add(b.ReduceMax(b.Sub(lasts, starts)), 1)))
    return b.Min(places, lasts), b.LessOrEqual(places, lasts)


def average(b: Builder, x: TensorInfo, sizes: Sequence[Entry]) -> TensorInfo:
    if all(each == 1 for each in sizes):
        return b.GlobalAveragePool(x)
    if attrs := _even_windows(x, sizes):
        return b.AveragePool(x, **attrs) if max(attrs["kernel_shape"]) > 1 else x
    for axis, wanted in enumerate(sizes, 2):
        places, is_new = _windows(b, size(b, x, axis), wanted)
        later = x.rank - axis - 1
        values = b.Where(trailing(b, is_new, later), b.Gather(x, places, axis=axis), 0)
        counts = b.ReduceSum(b.cast(is_new, x.dtype), [1], keepdims=0)
        x = b.Div(b.ReduceSum(values, [axis + 1], keepdims=0), trailing(b, counts, later))
    return x


def maximum(b: Builder, x: TensorInfo, sizes: Sequence[Entry], needs_indices: bool) -> list[TensorInfo]:
    """The last axis goes first, so that the first of equal maxima is the one that comes first in memory."""
    if not needs_indices and all(each == 1 for each in sizes):
        return [b.GlobalMaxPool(x)]
    if not needs_indices and (attrs := _even_windows(x, sizes)):
        return [b.MaxPool(x, **attrs)]
    indices = b.Expand(b.reshape(count_to(b, plane_size(b, x)), b.Shape(x, start=2)), b.Shape(x))
    for axis, wanted in reversed(list(enumerate(sizes, 2))):
        places, _ = _windows(b, size(b, x, axis), wanted)
        values = b.Gather(x, places, axis=axis)
        x, best = b.ReduceMax(values, [axis + 1], keepdims=0), b.ArgMax(values, axis=axis + 1)
        indices = b.Squeeze(b.GatherElements(b.Gather(indices, places, axis=axis), best, axis=axis + 1), [axis + 1])
    return [x, indices]
