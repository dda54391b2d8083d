"""Operators that rearrange elements in ways that are known beforehand."""

import itertools
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from nnport.backends.c import formulas
from nnport.backends.c.kernel import alias
from nnport.backends.c.nests import Nest, View, add_nests, broadcast, contiguous, viewed
from nnport.backends.c.tables import maps
from nnport.errors import Unsupported
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, dtypes
from nnport.ir.ops import families, kernels


@maps(*families.RESHAPES, "BitCast")
def reshape(b: Builder, x: TensorInfo, *_: TensorInfo, op: OperationInfo) -> TensorInfo:
    return alias(b, x, op.output.sizes, op.output.dtype)


@maps(*families.RANDOM - {"Bernoulli", "Dropout"})
def draw(b: Builder, *_: TensorInfo) -> NoReturn:
    raise Unsupported("generated C draws no random numbers")


@maps("Dropout")
def dropout(
    b: Builder, x: TensorInfo, ratio: TensorInfo | None = None, training: TensorInfo | None = None
) -> list[TensorInfo]:
    if training is not None and training.value.any() and (ratio is None or ratio.value.any()):
        draw(b)
    return [x, b.full(x.sizes, True, dtypes.BOOL)]


@maps("Transpose")
def transpose(b: Builder, x: TensorInfo, *, perm: Sequence[int], op: OperationInfo) -> TensorInfo:
    strides = contiguous(x.sizes).strides
    return viewed(b, x, op.output.sizes, View(tuple([strides[axis] for axis in perm])))


@maps("Expand")
def expand(b: Builder, x: TensorInfo, _: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    return viewed(b, x, op.output.sizes, broadcast(x.sizes, op.output.sizes))


@maps("ConstantOfShape")
def fill(b: Builder, shape: TensorInfo, *, value: Constant | None = None) -> TensorInfo:
    return viewed(b, b.constant(value or 0.0), shape.ints, broadcast((), shape.ints))


@maps("Range")
def count(b: Builder, start: TensorInfo, _: TensorInfo, delta: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    return b.Add(start, b.Mul(np.arange(op.output.size(0), dtype=start.dtype), delta))


@maps("Tile")
def tile(b: Builder, x: TensorInfo, repeats: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    loops = [size for pair in zip(repeats.ints, x.sizes) for size in pair]
    strides = [each for stride in contiguous(x.sizes).strides for each in (0, stride)]
    return viewed(b, x, loops, View(tuple(strides)), op.output.sizes)


@maps("Slice")
def strided_slice(
    b: Builder,
    x: TensorInfo,
    starts: TensorInfo,
    ends: TensorInfo,
    axes: TensorInfo | None = None,
    steps: TensorInfo | None = None,
    *,
    op: OperationInfo,
) -> TensorInfo:
    strides, offset, count = list(contiguous(x.sizes).strides), 0, starts.size(0)
    bounds = zip(axes.ints if axes else range(count), starts.ints, ends.ints, steps.ints if steps else [1] * count)
    for axis, start, end, step in bounds:
        taken = kernels.ON_ANY_TYPE["Slice"](np.arange(x.size(axis)), *np.array([[start], [end], [0], [step]]))
        offset += int(taken[0]) * strides[axis]
        strides[axis] *= step if taken.size > 1 else 0
    return viewed(b, x, op.output.sizes, View(tuple(strides), offset))


@maps("Split")
def split(b: Builder, x: TensorInfo, *_: TensorInfo, axis: int, op: OperationInfo) -> list[TensorInfo]:
    strides = contiguous(x.sizes).strides
    starts = itertools.accumulate([y.size(axis) for y in op.outputs], initial=0)
    return [viewed(b, x, y.sizes, View(strides, start * strides[axis])) for y, start in zip(op.outputs, starts)]


def _placed(x: TensorInfo, sizes: Sequence[int], y: TensorInfo, corner: Sequence[int]) -> Nest:
    """Writes a box of the result."""
    strides = contiguous(y.sizes).strides
    offset = sum(start * stride for start, stride in zip(corner, strides))
    return Nest(tuple(sizes), formulas.copy(x.dtype), (broadcast(x.sizes, sizes),), View(strides, offset))


@maps("Concat")
def concat(b: Builder, *parts: TensorInfo, axis: int, op: OperationInfo) -> TensorInfo:
    filled = [x for x in parts if x.size(axis)]
    starts = itertools.accumulate([x.size(axis) for x in filled], initial=0)
    nests = [_placed(x, x.sizes, op.output, [*[0] * axis, start]) for x, start in zip(filled, starts)]
    return add_nests(b, "Concat", nests, filled, op.output.dtype, op.output.sizes)


@maps("Pad")
def pad(
    b: Builder,
    x: TensorInfo,
    pads: TensorInfo,
    value: TensorInfo | None = None,
    axes: TensorInfo | None = None,
    *,
    mode: str,
    op: OperationInfo,
) -> TensorInfo:
    widths = np.zeros((x.rank, 2), int)
    widths[axes.ints if axes else slice(None)] = pads.value.reshape(2, -1).T
    if widths.min(initial=0) < 0:
        cut, added = np.minimum(widths, 0), np.maximum(widths, 0).T.reshape(-1)
        if mode != "constant":  # What is cut off is not there to be repeated.
            return b.Pad(b.Slice(x, -cut[:, 0], x.sizes + cut[:, 1]), added, mode=mode)
        return b.Slice(b.Pad(x, added, value), -cut[:, 0], op.output.sizes - cut[:, 0])
    if mode != "constant":
        for axis in np.flatnonzero(widths.any(axis=1)).tolist():
            x = b.Gather(x, np.pad(np.arange(x.size(axis)), widths[axis], mode), axis=axis)  # type: ignore[call-overload]
        return x
    y, value, corner = op.output, b.reshape(value or b.constant(0, x.dtype)), widths[:, 0].tolist()
    nests = [_placed(x, x.sizes, y, corner)]
    for axis, (before, after) in enumerate(widths.tolist()):
        for start, size in ((0, before), (y.size(axis) - after, after)):
            if size:
                nests.append(_placed(value, [*x.sizes[:axis], size, *y.sizes[axis + 1 :]], y, [*corner[:axis], start]))
    return add_nests(b, "Pad", nests, [x, *[value] * (len(nests) - 1)], x.dtype, y.sizes)
