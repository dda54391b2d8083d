"""Pools of any rank and dilation, one axis after another, from gathered windows. And LRN, which pools channels."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops import windows
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import END, count_to, padded, part, same_pads, size, trailing


class _Windows(NamedTuple):
    """Along one axis, each as [windows, kernel]: where to read, and whether that is data, or at least padding."""

    places: TensorInfo
    is_data: TensorInfo
    is_covered: TensorInfo


def _windows(b: Builder, x: TensorInfo, axis: int, attrs: Mapping[str, Any]) -> _Windows:
    index, length = axis - 2, size(b, x, axis)
    if "pads" in attrs:
        before, after = (b.constant(each) for each in attrs["pads"][index :: x.rank - 2])
    else:
        before, after = (b.Gather(same_pads(b, x, attrs), each) for each in (axis, x.rank + axis))
    stride, extent = attrs["strides"][index], windows.extents(attrs)[index]
    end = b.Add(b.Add(length, after), 1 - extent)
    if attrs["ceil_mode"] and "pads" in attrs:  # A last window may overhang, unless it starts in the padding.
        end = b.Min(b.Add(end, stride - 1), length)
    places = b.Add(
        trailing(b, b.Range(b.Neg(before), end, stride), 1), list(range(0, extent, attrs["dilations"][index]))
    )
    inside = b.Max(b.Min(places, b.Sub(length, 1)), 0)
    return _Windows(inside, b.Equal(inside, places), b.Less(places, b.Add(length, after)))


@expands("AveragePool")
def average_pool(b: Builder, x: TensorInfo, *, count_include_pad: int, **attrs: Any) -> TensorInfo:
    y = x
    for axis in range(2, x.rank):
        places, is_data, is_covered = _windows(b, x, axis, attrs)
        later = x.rank - axis - 1
        values = b.Where(trailing(b, is_data, later), b.Gather(y, places, axis=axis), 0)
        counts = b.ReduceSum(b.cast(is_covered if count_include_pad else is_data, x.dtype), [1], keepdims=0)
        y = b.Div(b.ReduceSum(values, [axis + 1], keepdims=0), trailing(b, counts, later))
    return y


def flat_indices(b: Builder, x: TensorInfo, storage_order: int) -> TensorInfo:
    """The index that MaxPool gives each element."""
    perm = (0, 1, *range(2, x.rank)[:: -1 if storage_order else 1])
    return b.Transpose(b.reshape(count_to(b, b.Size(x)), b.Gather(b.Shape(x), perm)), perm=perm)


@expands("MaxPool")
def max_pool(b: Builder, x: TensorInfo, *, storage_order: int, outputs: int, **attrs: Any) -> list[TensorInfo]:
    """The last axis goes first, so that the first of equal maxima is the one that comes first in memory."""
    y, indices = x, [flat_indices(b, x, storage_order)] if outputs > 1 else []
    lowest = -math.inf if dtypes.is_float(x.dtype) else dtypes.limits(x.dtype)[0]
    for axis in reversed(range(2, x.rank)):
        places, is_data, _ = _windows(b, x, axis, attrs)
        values = b.Where(trailing(b, is_data, x.rank - axis - 1), b.Gather(y, places, axis=axis), lowest)
        y, best = b.ReduceMax(values, [axis + 1], keepdims=0), b.ArgMax(values, axis=axis + 1)
        picked = [b.GatherElements(b.Gather(each, places, axis=axis), best, axis=axis + 1) for each in indices]
        indices = [b.Squeeze(each, [axis + 1]) for each in picked]
    return [y, *indices]


@expands("LRN")
def local_response(b: Builder, x: TensorInfo, *, alpha: float, beta: float, bias: float, **attrs: int) -> TensorInfo:
    count = attrs["size"]
    squares = padded(b, b.Mul(x, x), 1, (count - 1) // 2, count // 2)
    total = b.Sum(*[part(b, squares, 1, start, start + 1 - count or END) for start in range(count)])
    return b.Div(x, b.Pow(b.Add(b.Mul(total, alpha / count), bias), beta))
