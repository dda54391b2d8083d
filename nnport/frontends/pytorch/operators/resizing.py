"""Interpolation: to another size, or at the points of a grid."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import casting, lowers
from nnport.frontends.pytorch.operators import rationals
from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.steps import count_to, scalar, size

Scales = Sequence[float | None]  # Where torch is given one, it takes the positions from that, and not from the sizes.
_LONGEST_CHECKED = 1 << 14


def _scaled_size(b: Builder, x: TensorInfo, axis: int, scale: float) -> Entry:
    if isinstance(length := x.dims[axis], int):
        return math.floor(length * scale)
    if quotient := rationals.product(b, b.dim(x, axis), scale):
        return quotient[0] if quotient[1].ints[0] == 1 else b.Div(*quotient)
    return b.cast(b.Floor(b.Mul(b.cast(b.dim(x, axis), dtypes.FLOAT64), scale)), dtypes.INT64)


def _targets(b: Builder, x: TensorInfo, sizes: Any, factors: Any, **scales: float | None) -> tuple[list[Entry], Scales]:
    """Each spatial axis's new size and scale, from the arguments of either overload."""
    if sizes is None:
        return [_scaled_size(b, x, axis, scale) for axis, scale in enumerate(factors, 2)], factors
    names = ["scales"] if x.rank == 3 else ["scales_d", "scales_h", "scales_w"][5 - x.rank :]
    return sizes, [scales.get(name) for name in names]


def _multiples(b: Builder, x: TensorInfo, sizes: Sequence[Entry]) -> list[Any]:
    """How many times the old size each new one is, where that is certain to be a whole number."""
    quotients = [shapes.quotient(contents(b.vector(new))[0], old) for old, new in zip(x.dims[2:], sizes)]
    return [each if isinstance(each, int) else None for each in quotients]


def nearest(
    offset: float, b: Builder, x: TensorInfo, output_size: Any, scale_factors: Any = None, **given: Any
) -> TensorInfo:
    """Runtimes round a position that falls on a border either way, so only whole multiples are left to them."""
    sizes, scales = _targets(b, x, output_size, scale_factors, **given)
    multiples = _multiples(b, x, sizes)
    if all(times and scale in (None, times) and _repeats(times, offset) for times, scale in zip(multiples, scales)):
        attrs = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return b.Resize(x, None, np.array([1, 1, *multiples], np.float32), **attrs)
    for axis, (count, scale) in enumerate(zip(sizes, scales), 2):
        length, count = size(b, x, axis), scalar(b, count)
        step = b.Div(b.cast(length, dtypes.FLOAT32), b.cast(count, dtypes.FLOAT32))
        if scale:
            # With a scale too, torch takes its shortcuts for the same size and for twice the size.
            is_plain = b.Or(b.Equal(count, length), b.Equal(count, b.Mul(length, 2)))
            step = b.Where(is_plain, step, 1 / scale) if x.rank == 4 and not offset else b.constant(1 / scale)
        places = b.Floor(b.Mul(b.Add(count_to(b, count, dtypes.FLOAT32), offset), step))
        x = b.Gather(x, b.Min(b.cast(places, dtypes.INT64), b.Sub(length, 1)), axis=axis)
    return x


@functools.cache
def _repeats(times: int, offset: float) -> bool:
    """Whether torch's positions, in single precision, repeat each element equally often."""
    index = np.arange(_LONGEST_CHECKED)
    return np.array_equal(np.floor(np.float32(index + offset) * np.float32(1 / times)), index // times)


def interpolated(
    mode: str,
    antialias: bool,
    b: Builder,
    x: TensorInfo,
    output_size: Any,
    align_corners: bool,
    scale_factors: Any = None,
    **given: Any,
) -> TensorInfo:
    if antialias and align_corners:
        raise Unsupported("no target smooths with its corners aligned")
    if not dtypes.is_float(x.dtype):
        raise Unsupported("torch interpolates integers in a fixed point of its own; convert them to float first")
    sizes, scales = _targets(b, x, output_size, scale_factors, **given)
    attrs = {"mode": mode, "coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel"}
    if antialias:
        attrs |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}  # type: ignore[dict-item]
    multiples = _multiples(b, x, sizes)
    if all(times and scale in (None, times) for times, scale in zip(multiples, scales)):
        return b.Resize(x, None, np.array([1, 1, *multiples], np.float32), **attrs)
    is_exact = [
        scale is None or (isinstance(old, int) and old * scale == new)
        for old, new, scale in zip(x.dims[2:], sizes, scales)
    ]
    if align_corners or all(is_exact):
        return b.Resize(x, None, None, b.vector(b.Shape(x, end=2), *sizes), **attrs)
    if output_size and sizes != [scale and _scaled_size(b, x, axis, scale) for axis, scale in enumerate(scales, 2)]:
        raise Unsupported("it is given sizes and scales, which need not agree")
    copies = mode == "linear" and not antialias
    factors = [
        1 if copies and old == new else _rounded_up(scale or 1) for old, new, scale in zip(x.dims[2:], sizes, scales)
    ]
    y = b.Resize(x, None, np.array([1, 1, *factors], np.float32), **attrs)
    has_its_size = y.dims[2:] == tuple(sizes) or (output_size is None and factors == list(scales))
    return y if has_its_size else b.Slice(y, [0] * len(sizes), b.vector(*sizes), list(range(2, x.rank)))


def _rounded_up(scale: float) -> float:
    """The scale in single precision, rounded up so that no runtime gets a smaller size from it."""
    near = np.float32(scale)
    return scale if float(near) == scale else float(np.nextafter(near, np.inf))


for _count, _name in enumerate(("linear1d", "bilinear2d", "trilinear3d"), 1):
    lowers(f"upsample_nearest{_count}d")(functools.partial(nearest, 0))
    lowers(f"_upsample_nearest_exact{_count}d")(functools.partial(nearest, 0.5))
    lowers(f"upsample_{_name}")(functools.partial(interpolated, "linear", False))

lowers("upsample_bicubic2d")(functools.partial(interpolated, "cubic", False))
lowers("_upsample_bilinear2d_aa")(functools.partial(interpolated, "linear", True))
lowers("_upsample_bicubic2d_aa")(functools.partial(interpolated, "cubic", True))


@lowers("grid_sampler", "grid_sampler_2d", "grid_sampler_3d", by=casting)
def grid_sample(
    b: Builder, x: TensorInfo, grid: TensorInfo, mode: int, padding: int, align_corners: bool
) -> TensorInfo:
    modes, paddings = ("linear", "nearest", "cubic"), ("zeros", "border", "reflection")
    return b.GridSample(x, grid, mode=modes[mode], padding_mode=paddings[padding], align_corners=align_corners)


@lowers("affine_grid_generator")
def affine_grid(b: Builder, theta: TensorInfo, sizes: Sequence[Entry], align_corners: bool) -> TensorInfo:
    return b.AffineGrid(theta, b.vector(*sizes), align_corners=align_corners)
