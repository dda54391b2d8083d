"""Resizing and transposed convolutions."""

import math
from collections.abc import Sequence

from nnport.backends.c.kernel import add_kernel
from nnport.backends.c.resizing import Bilinear, is_bilinear
from nnport.backends.c.tables import maps, maps_early
from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.ops.registry import expand_operation
from nnport.ir.ops.steps import reversed_along


@maps_early("Resize")
def without_kernel(b: Builder, *_: TensorInfo, op: OperationInfo) -> list[TensorInfo] | None:
    return None if is_bilinear(op) else expand_operation(b, op)


@maps("Resize")
def bilinear(b: Builder, x: TensorInfo, *_: TensorInfo, op: OperationInfo) -> TensorInfo:
    return add_kernel(b, "Resize", Bilinear(op), [x], x.dtype, op.output.sizes)


@maps_early("ConvTranspose")
def in_phases(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    bias: TensorInfo | None = None,
    *,
    strides: Sequence[int],
    group: int,
    op: OperationInfo,
) -> TensorInfo | None:
    """A convolution with channels for each phase within a stride, which then interleave. It multiplies no gaps."""
    pads, count, (channels, outputs, *kernel) = op.attrs.get("pads"), len(strides), weights.sizes
    if pads is None or min(pads) < 0 or max(op.attrs["dilations"]) > 1:
        return None
    taps, spatial = [-(-size // stride) for size, stride in zip(kernel, strides)], range(count)
    filling = [each * stride - size for each, stride, size in zip(taps, strides, kernel)]
    weights = b.Pad(weights, [*[0] * (count + 4), *filling]) if any(filling) else weights
    weights = b.reshape(weights, group, channels // group, outputs, *[n for pair in zip(taps, strides) for n in pair])
    weights = b.Transpose(weights, perm=(0, *[4 + 2 * at for at in spatial], 2, 1, *[3 + 2 * at for at in spatial]))
    weights = reversed_along(b, b.reshape(weights, -1, channels // group, *taps), *range(2, 2 + count))
    if bias is not None:
        bias = b.reshape(b.Tile(b.reshape(bias, group, outputs), [1, math.prod(strides)]), -1)
    ends = [before + size for before, size in zip(pads, op.output.sizes[2:])]
    after = [max(-(-end // stride) - size, 0) for end, stride, size in zip(ends, strides, x.sizes[2:])]
    y = b.Conv(x, weights, bias, group=group, pads=[*[each - 1 for each in taps], *after])
    batch, _, *sizes = y.sizes
    y = b.reshape(b.Transpose(y, perm=(0, *range(2, 2 + count), 1)), batch, *sizes, group, *strides, outputs)
    interleaved = [axis for at in spatial for axis in (1 + at, 2 + count + at)]
    y = b.Transpose(y, perm=(0, *interleaved, 1 + count, 2 + 2 * count))
    y = b.reshape(y, batch, *[size * stride for size, stride in zip(sizes, strides)], group * outputs)
    return b.Transpose(b.Slice(y, pads[:count], ends, range(1, 1 + count)), perm=(0, count + 1, *range(1, 1 + count)))
