"""Convolutions and pools over one to three spatial axes, with TensorFlow's layouts and paddings.

Weights are in the core layout, and strides and dilations are those of the spatial axes only.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from nnport.errors import InvalidOperation
from nnport.frontends.lowering.vectors import entries
from nnport.ir import Builder, Dim, TensorInfo, shapes
from nnport.ir.ops import windows
from nnport.ir.ops.shape_rules import contents

Padding: TypeAlias = str | tuple[int, ...]  # "SAME", "VALID", or every axis's start and then every axis's end.


def to_channels_first(b: Builder, x: TensorInfo, rank: int, channels_last: bool = True) -> TensorInfo:
    return b.Transpose(x, perm=(0, rank - 1, *range(1, rank - 1))) if channels_last else x


def to_channels_last(b: Builder, x: TensorInfo, rank: int, channels_last: bool = True) -> TensorInfo:
    return b.Transpose(x, perm=(0, *range(2, rank), 1)) if channels_last else x


def padding_attributes(padding: Padding) -> dict[str, Any]:
    if not isinstance(padding, str):
        return {"pads": padding}
    if padding not in ("SAME", "VALID"):
        raise InvalidOperation(f"{padding!r} is no kind of padding")
    return {"auto_pad": "SAME_UPPER" if padding == "SAME" else "VALID"}


def flat_bias(b: Builder, bias: TensorInfo | None) -> TensorInfo | None:
    """LiteRT reads a bias of any rank as a list, and its converter writes some with the rank of the result."""
    return bias if bias is None or len(bias.shape or ()) == 1 else b.reshape(bias, -1)


def convolve(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    bias: TensorInfo | None = None,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    group: int | None = None,
    channels_last: bool = True,
) -> TensorInfo:
    """Without a `group`, it follows from the channels of the input and of the weights."""
    rank = len(strides) + 2
    x = to_channels_first(b, x, rank, channels_last)
    if group is None:
        channels = (x.shape[1] if x.shape else None, weights.dims[1])
        group = max(channels[0] // channels[1], 1) if shapes.is_static(channels) else 1
    attrs = padding_attributes(padding)
    y = b.Conv(x, weights, flat_bias(b, bias), strides=tuple(strides), dilations=tuple(dilations), group=group, **attrs)
    return to_channels_last(b, y, rank, channels_last)


def pool(
    b: Builder,
    op_type: str,
    x: TensorInfo,
    *,
    kernel: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    channels_last: bool = True,
) -> TensorInfo:
    rank = len(kernel) + 2
    attrs = {"kernel_shape": tuple(kernel), "strides": tuple(strides), **padding_attributes(padding)}
    y = b.apply(op_type, [to_channels_first(b, x, rank, channels_last)], attrs)[0]
    return to_channels_last(b, y, rank, channels_last)


def convolve_transposed(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    output_shape: TensorInfo,
    bias: TensorInfo | None = None,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    group: int = 1,
    channels_last: bool = True,
) -> TensorInfo:
    """The gradient of a convolution whose input has the `output_shape`, which may list the spatial sizes alone."""
    count = len(strides)
    x, bias = to_channels_first(b, x, count + 2, channels_last), flat_bias(b, bias)
    first = 0 if output_shape.shape == (count,) else 1 if channels_last else 2
    wanted = b.Slice(b.vector(output_shape), [first], [first + count])
    if shapes.is_static(output_shape.shape):
        wanted = b.vector(*entries(b, output_shape)[first : first + count])
    attrs = {"strides": tuple(strides), "dilations": tuple(dilations), "group": group}
    extents = windows.extents({"kernel_shape": [weights.size(2 + axis) for axis in range(count)], **attrs})
    explicit = (0,) * 2 * count if isinstance(padding, str) else padding
    surplus = list(map(_surplus, x.dims[2:], contents(wanted), strides, extents))
    if padding == "SAME":
        surplus = [extent - 1 if stride == 1 else each for each, stride, extent in zip(surplus, strides, extents)]
    if shapes.is_static(surplus):
        before = [max(each, 0) // 2 for each in surplus] if padding == "SAME" else explicit[:count]
        after = [each - start for each, start in zip(surplus, before)]
        pads = [*before, *(max(each, 0) for each in after)]
        y = b.ConvTranspose(x, weights, bias, pads=pads, output_padding=[max(-each, 0) for each in after], **attrs)
    else:
        # Compute the largest result that any size may ask for, and cut the wanted one out of it.
        spare = [stride - 1 for stride in strides]
        y = b.ConvTranspose(x, weights, bias, output_padding=spare, **attrs)
        starts = b.vector(*explicit[:count])
        if padding == "SAME":
            starts = b.Div(b.Max(b.Sub(b.Sub(b.Shape(y, start=2), spare), wanted), 0), 2)
        y = b.Slice(y, starts, b.Add(starts, wanted), list(range(2, count + 2)))
    return to_channels_last(b, y, count + 2, channels_last)


def _surplus(size: Dim, wanted: Dim, stride: int, extent: int) -> int | None:
    """By how much an unpadded transposed convolution exceeds the wanted size, if that is the same for every input."""
    scaled = shapes.product([size, stride])
    if isinstance(scaled, int) and isinstance(wanted, int):
        return scaled + extent - stride - wanted
    for offset in range(extent + stride):
        if wanted is not None and wanted == shapes.total([scaled, offset]):
            return extent - stride - offset
    return None
