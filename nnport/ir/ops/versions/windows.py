"""Pools."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnport.ir.builder import Builder
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.ops import families, windows
from nnport.ir.ops.versions.rules import ALWAYS, Inexpressible, Spelling, decomposes, respells


@respells("AveragePool", before=ALWAYS)
@respells("LpPool", before=18)
def pool_without_dilations(node: Spelling) -> None:
    """Older opsets lack them, and so does the kernel that onnxruntime puts in place of a quantized AveragePool."""
    if set(node.attrs["dilations"]) == {1}:
        del node.attrs["dilations"]


@decomposes("AveragePool", before=19)
def dilated_average(b: Builder, op: OperationInfo) -> TensorInfo | None:
    """Each window's sum over its count, both by a convolution with ones."""
    x, attrs = op.input(0), op.attrs
    if max(attrs["dilations"]) == 1 or "pads" not in attrs:
        return None
    spatial = len(attrs["kernel_shape"])
    before, after = attrs["pads"][:spatial], attrs["pads"][spatial:]
    reach = [_reach(op, axis) for axis in range(spatial)] if attrs["ceil_mode"] else after
    ones = np.ones((1, 1, *attrs["kernel_shape"]), x.dtype)

    def sums(planes: TensorInfo, pads: list[int]) -> TensorInfo:
        return b.Conv(planes, ones, pads=pads, strides=attrs["strides"], dilations=attrs["dilations"])

    sizes = b.Shape(x, start=2)
    pads = [*before, *map(max, reach, after)]
    counted = b.full(b.vector(1, 1, sizes), 1, x.dtype)
    if attrs["count_include_pad"]:
        counted = b.Pad(counted, [0, 0, *before, 0, 0, *after], 1)
    uncounted = [all_ - own * attrs["count_include_pad"] for all_, own in zip(pads, attrs["pads"])]
    means = b.Div(sums(b.reshape(x, -1, 1, sizes), pads), sums(counted, uncounted))
    return b.reshape(means, b.Shape(x, end=2), b.Shape(means, start=2))


def _reach(op: OperationInfo, axis: int) -> int:
    """How far the last window reaches past the input along a spatial axis."""
    start = (op.output.size(2 + axis) - 1) * op.attrs["strides"][axis] - op.attrs["pads"][axis]
    return int(start + windows.extents(op.attrs)[axis] - op.input(0).size(2 + axis))


@respells(*families.POOLS, before=22)
def pool_that_keeps_every_window(node: Spelling) -> None:
    """With `ceil_mode`, the shapes of these opsets count a last window that starts in the padding."""
    if node.attrs.get("ceil_mode") and any(_drops_a_window(node.input(0), node.attrs)):
        raise Inexpressible(f"{node.op_type} whose last window starts in the padding")


@decomposes(*families.POOLS, before=22)
def pool_without_unread_padding(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    x, attrs = op.input(0), op.attrs
    drops = _drops_a_window(x, attrs) if attrs["ceil_mode"] else []
    if not any(drops):
        return None
    pads = list(attrs["pads"])
    for axis in np.flatnonzero(drops).tolist():
        reach = _reach(op, axis)
        pads[len(drops) + axis] = max(reach, 0)
        if reach < 0:
            if len(op.outputs) > 1:
                return None  # The indices would count the cropped input.
            x = b.Slice(x, [0], [reach], [2 + axis])
    return b.repeat(op, [x], pads=pads)


def _drops_a_window(x: TensorInfo | None, attrs: Mapping[str, Any]) -> list[bool]:
    if x is None or x.shape is None or "pads" not in attrs:
        return []
    may = windows.may_end_in_padding(x.shape[2:], {"dilations": [1] * (x.rank - 2), **attrs})  # They may be left out.
    return [isinstance(size, int) and each for size, each in zip(x.shape[2:], may)]
