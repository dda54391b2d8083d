"""Upsampling and pixel shuffles that are spelled with reshapes."""

import math
from collections.abc import Sequence

import numpy as np

from nnport.ir import Builder, Dim, OperationInfo, Shape, TensorInfo, shapes
from nnport.ir.analysis.operands import is_fusable
from nnport.ir.ops.families import RESHAPES
from nnport.ir.patterns import op, uniform_value
from nnport.transforms.registry import rules

fuse_upsampling = rules(
    "fuse_upsampling",
    "Pixels that are repeated by Tile, Expand or a Mul by ones between reshapes become a nearest-neighbour Resize",
)
fuse_pixel_shuffle = rules("fuse_pixel_shuffle", "A Reshape, Transpose and Reshape become DepthToSpace or SpaceToDepth")
_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def _nearest(b: Builder, x: TensorInfo, scales: Sequence[int]) -> TensorInfo:
    y = b.Resize(x, None, np.array(scales, np.float32), **_NEAREST)
    y.shape = shapes.named(map(shapes.product, zip(x.dims, scales)))
    return y


def _is_spatial(scales: Sequence[int]) -> bool:
    """Whether only the axes between batch and channels, or only those after them, grow."""
    return scales[0] == 1 and (scales[1] == 1 or scales[-1] == 1) and max(scales) > 1


def _split_repeats(before: Shape, repeated: Shape, merged: Shape) -> tuple[list[Dim], list[int]] | None:
    """Each merged axis as a size and how often its elements repeat, if the repeats come last in each."""
    pending = [(dim, grown) for dim, grown in zip(before, repeated) if grown != 1][::-1]
    sizes, scales = [], []
    for wanted in merged:
        size: Dim = 1
        scale = 1
        while shapes.product([size, scale]) != wanted:
            if not pending:
                return None
            dim, grown = pending.pop()
            if dim == 1 and isinstance(grown, int):
                scale *= grown
            elif dim == grown and scale == 1:
                size = shapes.product([size, dim])
            else:
                return None
        sizes.append(size)
        scales.append(scale)
    return None if pending else (sizes, scales)


_REPEATED = op.Mul("x", op.constant("ones")) | op["Expand", "Tile"]("x") | op.Concat("x", "x").named("copies")


@fuse_upsampling(op.Reshape(op.tensor("repeated", _REPEATED)))
def repeated_pixels(
    b: Builder,
    root: OperationInfo,
    repeated: TensorInfo,
    x: TensorInfo,
    ones: TensorInfo | None = None,
    copies: OperationInfo | None = None,
) -> TensorInfo | None:
    if not is_fusable(x) or root.output.rank not in (4, 5) or x.rank != repeated.rank or x.shape == repeated.shape:
        return None
    if (ones and uniform_value(ones) != 1) or (copies and set(copies.inputs) != {x}):
        return None
    merged = root.output.dims
    # The reshape may have been merged with one that adds an axis for the next repetition.
    spare = [axis for axis in range(1, 5) if merged[axis] == 1][-1:] if len(merged) == 5 else []
    found = _split_repeats(x.dims, repeated.dims, tuple([dim for axis, dim in enumerate(merged) if axis not in spare]))
    if found is None or not _is_spatial(scales := found[1]):
        return None
    if repeated.made_by("Expand") and max(scales[2:]) == 1:  # An attention layer's heads, which are no pixels.
        return None
    sizes, spread = found[0], x.made_by(*RESHAPES)
    if spread and shapes.same(spread.input(0).shape, sizes):
        x = spread.input(0)
    elif sum(not isinstance(size, int) for size in sizes) <= 1:
        x = b.reshape(x, *[size if isinstance(size, int) else -1 for size in sizes])
    else:
        return None
    y = _nearest(b, x, scales)
    return b.Unsqueeze(y, spare) if spare else y


def _whole_scales(resize: OperationInfo) -> list[int] | None:
    scales = resize.optional_input(2)
    if scales is None or "axes" in resize.attrs or not scales.value.size or np.any(scales.value % 1):
        return None
    return scales.ints


@fuse_upsampling(op.Resize(op.Resize("x", **_NEAREST).named("first"), **_NEAREST))
def merge_upsamplings(b: Builder, root: OperationInfo, first: OperationInfo, x: TensorInfo) -> TensorInfo | None:
    """Keras repeats the rows, and then the columns."""
    early, late = _whole_scales(first), _whole_scales(root)
    if early is None or late is None or not _is_spatial(scales := [m * n for m, n in zip(early, late)]):
        return None
    return _nearest(b, x, scales)


@fuse_pixel_shuffle(op.Reshape(op.Transpose(op.Reshape("x")).named("transpose")))
def pixel_shuffle(b: Builder, root: OperationInfo, transpose: OperationInfo, x: TensorInfo) -> TensorInfo | None:
    y = root.output
    if not is_fusable(x) or x.rank != 4 or y.rank != 4 or x.size(1) == y.size(1) or not x.size(1) * y.size(1):
        return None
    shallow, deep = sorted((x, y), key=lambda each: each.size(1))
    block, channels = math.isqrt(deep.size(1) // shallow.size(1)), shallow.size(1)
    batch, _, height, width = deep.dims
    spread = (batch, channels, shapes.product([height, block]), shapes.product([width, block]))
    if channels * block**2 != deep.size(1) or not shapes.same(shallow.shape, spread):
        return None
    found = shapes.lowest_terms(transpose.input(0).dims, transpose.attrs["perm"])
    if x is shallow:
        is_standard = found == shapes.lowest_terms((batch, channels, height, block, width, block), (0, 3, 5, 1, 2, 4))
        return b.SpaceToDepth(x, blocksize=block) if is_standard else None
    if found == shapes.lowest_terms((batch, block, block, channels, height, width), (0, 3, 4, 1, 5, 2)):
        return b.DepthToSpace(x, blocksize=block, mode="DCR")
    if found == shapes.lowest_terms((batch, channels, block, block, height, width), (0, 1, 4, 2, 5, 3)):
        return b.DepthToSpace(x, blocksize=block, mode="CRD")
    return None
