"""Resizing and sampling images."""

from typing import Any, Literal, NamedTuple

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.openvino.attributes import Ints
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.ops.expansions.resize import unchanged
from nnport.ir.ops.versions import up

_SLACK = np.float32(1e-6)  # What OpenVINO adds to a scale before it rounds the new size down.


class Interpolation(NamedTuple):
    mode: Literal["nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"]
    coordinate_transformation_mode: Literal[
        "half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"
    ] = "half_pixel"
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"] = "round_prefer_floor"
    antialias: bool = False
    cube_coeff: float = -0.75

    @property
    def attrs(self) -> dict[str, Any]:
        """As Resize has them."""
        attrs: dict[str, Any] = {"coordinate_transformation_mode": self.coordinate_transformation_mode}
        if self.mode == "nearest":
            return attrs | {"mode": "nearest", "nearest_mode": self.nearest_mode}
        attrs |= {"mode": "linear"} if "linear" in self.mode else {"mode": "cubic", "cubic_coeff_a": self.cube_coeff}
        if self.mode.endswith("pillow"):
            return attrs | {"coordinate_transformation_mode": "half_pixel", "antialias": 1, "exclude_outside": 1}
        if self.antialias and self.mode == "linear":
            raise Unsupported(
                "OpenVINO's definition filters a linear resize with antialias, and its CPU plugin does not"
            )
        return attrs


@lowers("Interpolate")
def interpolate(
    b: Builder,
    x: TensorInfo,
    *inputs: TensorInfo,
    how: Interpolation,
    shape_calculation_mode: Literal["sizes", "scales"] = "sizes",
    pads_begin: Ints = (),
    pads_end: Ints = (),
    axes: Ints = (),
    align_corners: bool = True,
    opset: int,
) -> TensorInfo:
    by_sizes = shape_calculation_mode == "sizes"
    if opset < 4:
        amounts = inputs[0]
        how = how._replace(coordinate_transformation_mode="align_corners" if align_corners else "asymmetric")
        how = how._replace(mode="linear_onnx" if how.mode == "linear" else how.mode, nearest_mode="simple")
    else:
        amounts, *listed = inputs if opset >= 11 else (inputs[0 if by_sizes else 1], *inputs[2:])
        axes = tuple(listed[0].ints if listed else range(x.rank))
    if any(pads_begin + pads_end):
        x = b.Pad(x, [pad for side in (pads_begin, pads_end) for pad in (*side, *[0] * (x.rank - len(side)))])
    axes = tuple([shapes.positive_axis(axis, x.rank) for axis in axes])
    amounts = b.reshape(b.vector(amounts) if by_sizes else b.cast(amounts, dtypes.FLOAT32), len(axes))
    given, amounts = amounts, amounts if by_sizes else _scales_for_the_same_sizes(b, x, axes, amounts)
    if how.mode != "nearest" or how.nearest_mode != "simple":
        return _resized(b, x, axes, amounts, how.attrs)
    # It rounds up where it shrinks an axis, and down elsewhere.
    lengths = b.Gather(b.Shape(x), axes) if by_sizes else b.constant(1.0)
    shrinks = b.Less(given, lengths).value
    for rounding, chosen in (("ceil", np.flatnonzero(shrinks)), ("floor", np.flatnonzero(~shrinks))):
        if chosen.size:
            attrs = how.attrs | {"nearest_mode": rounding}
            x = _resized(b, x, tuple([axes[index] for index in chosen]), b.Gather(amounts, chosen), attrs)
    return x


def _scales_for_the_same_sizes(b: Builder, x: TensorInfo, axes: Ints, scales: TensorInfo) -> TensorInfo:
    """A size that falls short of a whole number by a rounding error is that number."""
    if scales.constant is not None and not (scales.value * 256 % 1).any():
        return scales
    lengths = b.cast(b.Gather(b.Shape(x), axes), dtypes.FLOAT32)
    sizes = b.Floor(b.Mul(lengths, b.Add(scales, _SLACK)))
    return b.Where(b.Less(b.Mul(lengths, scales), sizes), b.Mul(b.Div(sizes, lengths), 1 + 2**-23), scales)


def _resized(b: Builder, x: TensorInfo, axes: Ints, amounts: TensorInfo, attrs: dict[str, Any]) -> TensorInfo:
    changed = sorted((axis, at) for at, (axis, same) in enumerate(zip(axes, unchanged(x, axes, amounts))) if not same)
    if not changed:
        return x
    if not dtypes.is_float(x.dtype) and attrs["mode"] != "nearest":
        raise Unsupported("runtimes round interpolated integers each in their own way")
    # An entry for every axis is what all runtimes take.
    entries = [b.dim(x, axis) if amounts.dtype == dtypes.INT64 else b.constant([1.0]) for axis in range(x.rank)]
    for axis, at in changed:
        entries[axis] = b.Gather(amounts, [at])
    whole = b.Concat(*entries, axis=0)
    inputs = [x, None, None, whole] if amounts.dtype == dtypes.INT64 else [x, None, whole]
    if attrs["coordinate_transformation_mode"] == "tf_half_pixel_for_nn":
        return up.upgrade(b, "Resize", 11, inputs, attrs, 1)[0]
    return b.Resize(*inputs, **attrs)


@lowers("GridSample")
def grid_sample(
    b: Builder,
    x: TensorInfo,
    grid: TensorInfo,
    *,
    align_corners: bool = False,
    mode: Literal["bilinear", "bicubic", "nearest"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> TensorInfo:
    return b.GridSample(x, grid, align_corners=align_corners, mode=mode.removeprefix("bi"), padding_mode=padding_mode)
