"""Rewrites towards the operators that accelerators run best."""

import itertools
from typing import Any

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.analysis.operands import is_fusable
from nnport.ir.analysis.pieces import slices
from nnport.ir.ops.steps import moved
from nnport.ir.patterns import op
from nnport.transforms.linear.affine import as_affine, batch_normalization
from nnport.transforms.registry import rules

scale_to_layer = rules(
    "scale_to_layer", "A Mul and an Add per channel become BatchNormalization, or Gemm on a matrix", "npu"
)
focus_to_conv = rules("focus_to_conv", "Four stride-2 Slices and their Concat, YOLO's Focus layer, become one Conv")
_LARGEST_DIAGONAL = 1024


@scale_to_layer(op["Add", "Sub"](op["Div", "Mul"]().named("scaling"), op.constant("offset")))
def scale_and_shift(b: Builder, scaling: OperationInfo, root: OperationInfo) -> TensorInfo | None:
    scale, shift = as_affine(scaling), as_affine(root)
    if scale is None or shift is None or not is_fusable(x := scale.x) or x.rank not in (2, 4):
        return None
    if (step := shift.after(scale).along(1)) is None:
        return None
    if x.rank == 4:
        return batch_normalization(b, step)
    if x.size(1) > _LARGEST_DIAGONAL:
        return None
    return b.Gemm(x, np.diag(step.scale.astype(x.dtype)), step.shift.astype(x.dtype))


def _phase(tensor: TensorInfo, axes: tuple[int, int]) -> tuple[TensorInfo, tuple[Any, ...]] | None:
    """The tensor of which this one is every second row and column, and the first row and column that it takes."""
    starts: dict[int, int] = {}
    while len(starts) < 2 and (cut := tensor.made_by("Slice")):
        for axis, taken in slices(cut).items():
            size = cut.input(0).dims[axis]
            if axis not in axes or axis in starts or taken.step != 2 or taken.start not in (0, 1):
                return None
            if isinstance(size, int) and len(range(size)[taken]) != size // 2:
                return None
            if not isinstance(size, int) and taken.stop is not None:
                return None
            starts[axis] = taken.start
        tensor = cut.input(0)
    return (tensor, tuple([starts[axis] for axis in axes])) if len(starts) == 2 else None


@focus_to_conv(op.Concat(op.Slice(), op.Slice(), op.Slice(), op.Slice()))
def focus(b: Builder, root: OperationInfo) -> TensorInfo | None:
    axis = root.attrs["axis"]
    if len(root.inputs) != 4 or root.output.rank != 4 or axis not in (1, 3) or not is_fusable(root.output):
        return None
    phases = [each for index in range(4) if (each := _phase(root.input(index), (2, 3) if axis == 1 else (1, 2)))]
    corners = [corner for _, corner in phases]
    if len({source for source, _ in phases}) != 1 or sorted(corners) != list(itertools.product((0, 1), repeat=2)):
        return None
    x = phases[0][0]
    channels = x.size(axis)
    if channels > _LARGEST_DIAGONAL // 4:
        return None
    picks = np.zeros((4, channels, channels, 2, 2), x.dtype)
    for index, (row, column) in enumerate(corners):
        picks[index, :, :, row, column] = np.eye(channels)
    weights = picks.reshape(-1, channels, 2, 2)
    return moved(b, b.Conv(moved(b, x, axis, 1), weights, strides=(2, 2)), 1, axis)
