"""The geometry of convolutions and pools, for which TFLite knows two kinds of padding."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from nnport.backends.tflite.builtins import BuiltinBuilder, maps_early
from nnport.errors import NotKnown
from nnport.ir import Builder, Dim, Operand, TensorInfo
from nnport.ir.ops import windows
from nnport.ir.ops.steps import moved, same_pads
from nnport.ir.ops.weights import unsqueezed

_PER_AXIS = {"dilations": 1, "kernel_shape": 1, "output_padding": 0, "strides": 1}


def axes_of(attrs: Mapping[str, Any]) -> str:
    """The letters by which options name the spatial axes."""
    if "kernel_shape" not in attrs:
        raise NotKnown("the kernel's size must be known")
    return "dhw"[-len(attrs["kernel_shape"]) :]


def strides_of(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {f"stride_{axis}": stride for axis, stride in zip(axes_of(attrs), attrs["strides"])}


@maps_early("NhwcAveragePool", "NhwcConv", "NhwcConvTranspose", "NhwcMaxPool")
def over_two_axes(b: BuiltinBuilder, x: TensorInfo, *others: TensorInfo, **attrs: Any) -> TensorInfo | None:
    """A sequence is an image of one row."""
    if len(axes_of(attrs)) != 1:
        return None
    attrs |= {name: (first, *attrs[name]) for name, first in _PER_AXIS.items() if name in attrs}
    if "pads" in attrs:
        attrs["pads"] = (0, attrs["pads"][0], 0, attrs["pads"][1])
    weights = [unsqueezed(b, each, 2) for each in others[:1]]
    return b.Squeeze(b.apply(b.op.op_type, [b.Unsqueeze(x, [1]), *weights, *others[1:]], attrs)[0], [1])


def reached_pads(sizes: Sequence[Dim], attrs: Mapping[str, Any]) -> list[tuple[int, int]]:
    """For each axis, how far the windows reach before and after the data."""
    pads, reached = attrs["pads"], []
    axes = zip(sizes, windows.output_sizes(tuple(sizes), attrs), windows.extents(attrs), attrs["strides"])
    for (size, count, extent, stride), before, after in zip(axes, pads, pads[len(sizes) :]):
        if isinstance(size, int) and isinstance(count, int):
            after = max((count - 1) * stride + extent - size - before, 0)
        elif attrs.get("ceil_mode"):
            after = min(after + stride - 1, extent - 1)  # No window starts in the padding.
        reached.append((before, after))
    return reached


def padding_of(sizes: Sequence[Dim], attrs: Mapping[str, Any]) -> str | None:
    """VALID or SAME, if one of them places the windows so."""
    if "pads" not in attrs:
        return "SAME" if attrs["auto_pad"] == "SAME_UPPER" else None
    pads = reached_pads(sizes, attrs)
    if not any(map(any, pads)):
        return "VALID"
    totals = map(windows.same_padding, sizes, windows.extents(attrs), attrs["strides"])
    return "SAME" if pads == [total is not None and (total // 2, math.ceil(total / 2)) for total in totals] else None


def padded_for(b: Builder, x: TensorInfo, attrs: Mapping[str, Any], value: Operand = None) -> TensorInfo:
    """The data on which VALID places the windows as the attributes do."""
    axes = list(range(1, len(attrs["strides"]) + 1))
    if "pads" not in attrs:
        pads = same_pads(b, moved(b, x, -1, 1), attrs)
        return b.Pad(x, pads, value, [0, x.rank - 1, *axes])
    before, after = zip(*reached_pads(x.dims[1:-1], attrs))
    return b.Pad(x, [*before, *after], value, axes)
