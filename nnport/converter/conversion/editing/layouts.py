"""Layouts such as `nhwc`, and finding the channels of a tensor whose layout nobody declared."""

import re
import string

from nnport.errors import NnportError, UsageError
from nnport.ir import OperationInfo, TensorInfo
from nnport.ir.analysis.traversal import uses_through
from nnport.ir.ops import families

_KEEP_AXES = families.ELEMENTWISE | {"DequantizeLinear", "Pad", "QuantizeLinear", "Resize", "Slice", "SpaceToBatch"}
_CHANNELS_SECOND = families.POOLS | {"BatchNormalization", "Conv", "ConvTranspose", "FusedConv", "QLinearConv"}


def parse(text: str, tensor: TensorInfo) -> tuple[str, tuple[int, ...] | None]:
    """The model's layout in `nhwc` or `nhwc->nchw`, and the order of its axes after the change, if there is one."""
    parts = re.sub(r"[\s,\[\]]", "", text.lower()).split("->")
    if len(parts) > 2 or not all(re.fullmatch(r"[a-z?]*(\.\.\.)?[a-z?]*", part) and part for part in parts):
        raise UsageError(f"{text!r} is no layout. Write one as nhwc, or a change as nhwc->nchw.")
    source, target = (_with_every_axis(part, tensor) for part in (parts[0], parts[-1]))
    if sorted(source) != sorted(target) or len(set(source)) != len(source):
        raise UsageError(f"The layout {text!r} must name each axis once, and the same axes on both sides.")
    return source, None if source == target else tuple(map(source.index, target))


def _with_every_axis(layout: str, tensor: TensorInfo) -> str:
    """Unnamed axes get capitals, so that they keep their order."""
    if "..." in layout:
        layout = layout.replace("...", "?" * (tensor.rank - len(layout) + 3))
    if tensor.shape is not None and len(layout) != tensor.rank:
        raise NnportError(f"The layout {layout!r} has {len(layout)} axes, but {tensor.label} is {tensor.type}.")
    capitals = iter(string.ascii_uppercase)
    return "".join(next(capitals) if letter == "?" else letter for letter in layout)


def channel_axis(tensor: TensorInfo, layout: str | None, count: int) -> int | None:
    """As declared, or else as the first convolution has it, or else the one axis of `count` elements."""
    if layout is not None:
        return layout.index("c") if "c" in layout else None
    if tensor.shape is None:
        return None
    candidates = _axes_convolved_over(tensor) or _axes_of_size(tensor, count)
    return candidates.pop() if len(candidates) == 1 else None


def may_have_channels(tensor: TensorInfo, layout: str | None, count: int) -> bool:
    axis = channel_axis(tensor, layout, count)
    if axis is None:
        return bool(_axes_of_size(tensor, count))
    return not isinstance(size := tensor.dims[axis], int) or size == count


def require_channel_axis(tensor: TensorInfo, layout: str | None, count: int, option: str) -> int:
    axis = channel_axis(tensor, layout, count)
    if axis is None:
        raise NnportError(
            f"{option}: cannot tell which axis of {tensor.label}, {tensor.type}, holds {count} channels. "
            f"Declare it, as in --layout '{tensor.name}(nhwc)'."
        )
    if not may_have_channels(tensor, layout, count):
        raise NnportError(f"{option} has {count} values, but {tensor.label} has {tensor.dims[axis]} channels.")
    return axis


def _axes_of_size(tensor: TensorInfo, count: int) -> set[int]:
    dims = tensor.shape or ()
    return {axis for axis, dim in enumerate(dims) if dim == count and (axis or len(dims) in (1, 3))}


def _axes_convolved_over(start: TensorInfo) -> set[int]:
    origins = {start: tuple(range(start.rank))}  # For each tensor, the axis of `start` that each of its axes is.

    def passes(user: OperationInfo, index: int) -> bool:
        keeps_axes = user.kind in _KEEP_AXES | {"Transpose"} and len(user.output.shape or ()) == start.rank
        if keeps_axes:
            axes = origins[user.input(index)]
            origins.setdefault(user.output, tuple(axes[axis] for axis in user.attrs.get("perm", range(start.rank))))
        return keeps_axes

    layers = (user for user, index in uses_through(start, passes) if user.op_type in _CHANNELS_SECOND and index == 0)
    return {origins[layer.input(0)][1] for layer in layers}
