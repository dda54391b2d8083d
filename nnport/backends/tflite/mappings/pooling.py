"""Pools."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, maps, maps_early
from nnport.backends.tflite.mappings.windows import padded_for, padding_of, reached_pads, strides_of
from nnport.ir import Array, Shape, TensorInfo, dtypes, shapes
from nnport.ir.analysis.values import lower_bound
from nnport.ir.ops import windows
from nnport.ir.ops.registry import expand_operation


@maps_early("AveragePool", "MaxPool")
def pool_by_other_means(b: BuiltinBuilder, x: TensorInfo, **attrs: Any) -> list[TensorInfo] | None:
    """The kernels work on one or two axes, without dilation, and give no indices."""
    fits = x.rank <= 4 and set(attrs["dilations"]) == {1} and not any(each.uses for each in b.op.outputs[1:])
    if b.op.kind == "AveragePool" and not shapes.is_static(x.dims[2:]):
        fits &= _is_plain_average(x.dims[2:], attrs) or (_counts_padding(attrs) and not attrs["ceil_mode"])
    return None if fits else expand_operation(b, b.op)


def _pool(b: BuiltinBuilder, op_type: str, x: TensorInfo, padding: str, attrs: Mapping[str, Any]) -> TensorInfo:
    height, width = attrs["kernel_shape"]
    return b.builtin(op_type, x, padding=padding, filter_height=height, filter_width=width, **strides_of(attrs))


@maps("NhwcMaxPool")
def max_pool(b: BuiltinBuilder, x: TensorInfo, **attrs: Any) -> TensorInfo:
    if (padding := padding_of(x.dims[1:3], attrs)) is None:
        lowest = -math.inf if dtypes.is_float(x.dtype) else dtypes.limits(x.dtype)[0]
        x = padded_for(b, x, attrs, None if lower_bound(x) >= 0 else lowest)  # XNNPACK pads only with zeros.
    return _pool(b, "MAX_POOL_2D", x, padding or "VALID", attrs)


def _counts_padding(attrs: Mapping[str, Any]) -> bool:
    return bool(attrs["count_include_pad"] and any(attrs.get("pads", [True])))


def _is_plain_average(sizes: Shape, attrs: Mapping[str, Any]) -> bool:
    """The kernel never counts its own padding."""
    padding = padding_of(sizes, attrs)
    return padding == "VALID" or (padding == "SAME" and not _counts_padding(attrs))


@maps("NhwcAveragePool")
def average_pool(b: BuiltinBuilder, x: TensorInfo, **attrs: Any) -> TensorInfo:
    sizes = x.dims[1:3]
    if _is_plain_average(sizes, attrs):
        return _pool(b, "AVERAGE_POOL_2D", x, padding_of(sizes, attrs) or "", attrs)
    y = _pool(b, "AVERAGE_POOL_2D", padded_for(b, x, attrs), "VALID", attrs)
    if not shapes.is_static(sizes):
        return y
    factors = np.outer(*[_corrections(axis, sizes, attrs) for axis in (0, 1)])
    return y if (factors == 1).all() else b.Mul(y, factors[..., np.newaxis].astype(x.dtype))


def _corrections(axis: int, sizes: tuple[int, ...], attrs: Mapping[str, Any]) -> Array:
    """For each window along an axis, its length over the number of its places that count."""
    extent, (before, after) = windows.extents(attrs)[axis], reached_pads(sizes, attrs)[axis]
    starts = np.arange(-before, sizes[axis] + after - extent + 1, attrs["strides"][axis])
    first, end = (-before, sizes[axis] + attrs["pads"][2 + axis]) if attrs["count_include_pad"] else (0, sizes[axis])
    return np.asarray(extent / np.maximum(np.minimum(starts + extent, end) - np.maximum(starts, first), 1))
