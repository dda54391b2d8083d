"""The geometry of convolutions and pools."""

from collections.abc import Mapping, Sequence
from typing import Any

from nnport.errors import InvalidOperation, NotKnown
from nnport.ir import shapes
from nnport.ir.graph import TensorInfo
from nnport.ir.shapes import Dim, Shape

# The operators that slide a window, each with the position of its weights.
WEIGHTS_AT = {
    "AveragePool": None,
    "Conv": 1,
    "ConvInteger": 1,
    "ConvTranspose": 1,
    "LpPool": None,
    "MaxPool": None,
    "QLinearConv": 3,
}


def extents(attrs: Mapping[str, Any]) -> list[int]:
    """How far the dilated kernel reaches along each axis."""
    return [dilation * (size - 1) + 1 for size, dilation in zip(attrs["kernel_shape"], attrs["dilations"])]


def same_padding(size: Dim, extent: int, stride: int) -> int | None:
    """The padding in all that gives ceil(size / stride) windows; None if it depends on an unknown size."""
    if isinstance(size, int):
        return max(extent - (size % stride or stride), 0)
    return extent - 1 if stride == 1 or extent == 1 else None


def make_explicit(op_type: str, inputs: Sequence[TensorInfo | None], attrs: dict[str, Any]) -> None:
    if attrs["auto_pad"] not in ("", "NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID"):
        raise InvalidOperation(f"{attrs['auto_pad']!r} is no kind of auto_pad")
    position = WEIGHTS_AT[op_type]
    weights = None if position is None else inputs[position]
    if weights is not None and weights.shape is not None and shapes.is_static(weights.shape[2:]):
        attrs["kernel_shape"] = weights.shape[2:]
    if "kernel_shape" not in attrs:
        return
    count = len(attrs["kernel_shape"])
    for name in ("strides", "dilations"):
        attrs[name] = attrs.get(name) or (1,) * count
    if any(
        len(attrs[name]) != count or min(attrs[name], default=0) < 1
        for name in ("kernel_shape", "strides", "dilations")
    ):
        raise InvalidOperation("the kernel, strides and dilations must be positive, and one for each spatial axis")
    shape = inputs[0].shape if inputs[0] is not None else None
    if shape is not None and len(shape) != count + 2:
        raise InvalidOperation(f"a kernel with {count} axes does not fit an input of rank {len(shape)}")
    sizes = (None,) * count if shape is None else shape[2:]
    if op_type == "ConvTranspose":
        _make_transposed_pads_explicit(sizes, attrs)
    elif attrs["auto_pad"].startswith("SAME"):
        _set_pads(attrs, list(map(same_padding, sizes, extents(attrs), attrs["strides"])))
    if not attrs["auto_pad"].startswith("SAME") and "output_shape" not in attrs:
        explicit = attrs["auto_pad"] != "VALID" and attrs.get("pads")
        attrs.update(auto_pad="NOTSET", pads=explicit or (0,) * 2 * count)


def _make_transposed_pads_explicit(sizes: Shape, attrs: dict[str, Any]) -> None:
    attrs["output_padding"] = attrs.get("output_padding") or (0,) * len(sizes)
    overhangs = [e + extra - s for e, extra, s in zip(extents(attrs), attrs["output_padding"], attrs["strides"])]
    if "output_shape" in attrs:
        wanted = attrs["output_shape"] = attrs["output_shape"][-len(sizes) :]
        if shapes.is_static(sizes):
            totals = [size * s + over - out for size, s, over, out in zip(sizes, attrs["strides"], overhangs, wanted)]
            if min(totals) >= 0:
                del attrs["output_shape"]
                _set_pads(attrs, totals)
    elif attrs["auto_pad"].startswith("SAME") and min(overhangs) >= 0:
        _set_pads(attrs, overhangs)


def _set_pads(attrs: dict[str, Any], totals: Sequence[int | None]) -> None:
    if shapes.is_static(totals):
        smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
        pads = smaller + larger if attrs["auto_pad"] == "SAME_UPPER" else larger + smaller
        attrs.update(auto_pad="NOTSET", pads=tuple(pads))
        if "ceil_mode" in attrs:
            attrs["ceil_mode"] = 0  # SAME fixes the number of windows.
    else:
        attrs.pop("pads", None)


def output_sizes(sizes: Shape, attrs: Mapping[str, Any]) -> Shape:
    """How many windows fit along each spatial axis."""
    if "kernel_shape" not in attrs:
        raise NotKnown("the kernel's size must be known")
    if attrs["auto_pad"] != "NOTSET":
        return tuple([_window_count(size, 1, stride, 0, 0, False) for size, stride in zip(sizes, attrs["strides"])])
    pads, ceil = attrs["pads"], bool(attrs.get("ceil_mode"))
    if len(pads) != 2 * len(sizes):
        raise InvalidOperation(f"{len(pads)} pads do not fit {len(sizes)} spatial axes")
    axes = zip(sizes, extents(attrs), attrs["strides"], pads, pads[len(sizes) :])
    return tuple([_window_count(*axis, ceil) for axis in axes])


def _window_count(size: Dim, extent: int, stride: int, before: int, after: int, ceil: bool) -> Dim:
    slack = before + after - extent
    if not isinstance(size, int):
        if stride == 1 and not ceil:
            return shapes.total([size, slack + 1])
        return shapes.derived("windows", size, slack, stride, ceil and (before,))
    count = (size + slack + (stride - 1 if ceil else 0)) // stride + 1
    if ceil and (count - 1) * stride >= size + before:  # A last window that starts in the padding is dropped.
        count -= 1
    if count < 0:
        raise InvalidOperation(f"a window of {extent} does not fit an axis of {size}")
    return count or None  # Runtimes disagree on a window that is larger than its input.


def may_end_in_padding(sizes: Shape, attrs: Mapping[str, Any]) -> list[bool]:
    """For each axis, whether rounding the number of windows up may add one that starts behind the data."""
    axes = zip(sizes, extents(attrs), attrs["strides"], attrs["pads"], attrs["pads"][len(sizes) :])
    return [
        -((extent - size - before - after) // stride) * stride >= size + before
        if isinstance(size, int)
        else after + stride > extent
        for size, extent, stride, before, after in axes
    ]


def transposed_output_sizes(sizes: Shape, attrs: Mapping[str, Any]) -> Shape:
    if "pads" not in attrs or "output_shape" in attrs or "kernel_shape" not in attrs:
        raise NotKnown("the padding must be known")
    pads = attrs["pads"]
    axes = zip(sizes, extents(attrs), attrs["strides"], attrs["output_padding"], pads, pads[len(sizes) :])
    return tuple([
        shapes.total([shapes.product([size, stride]), extent + extra - stride - before - after])
        for size, extent, stride, extra, before, after in axes
    ])  # fmt: skip
