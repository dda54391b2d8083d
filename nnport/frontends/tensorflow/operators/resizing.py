"""Resizing images."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from nnport.frontends.lowering.convolution import to_channels_first, to_channels_last
from nnport.frontends.lowering.special_functions import polynomial
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, Dim, TensorInfo, dtypes, shapes
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.steps import END, count_to, trailing

lowers = lowerings("tensorflow").register

_MOST_FACTOR = 32  # Up to here, TensorFlow's single-precision coordinates repeat each pixel evenly.
_CUBIC_TABLE_SIZE = 1024
_CUBIC_TAPS = (-1, 0, 1, 2)


def _whole_factor(before: Dim, after: Dim) -> int | None:
    factor = shapes.quotient(after, before)
    return factor if isinstance(factor, int) and 0 < factor <= _MOST_FACTOR else None


def _whole_factors(x: TensorInfo, size: TensorInfo) -> list[int | None]:
    if x.shape is None or size.shape != (2,):
        return [None, None]
    return list(map(_whole_factor, x.shape[1:3], contents(size)))


def _resize(b: Builder, x: TensorInfo, size: TensorInfo, **attrs: object) -> TensorInfo:
    planes = to_channels_first(b, x, 4)
    if shapes.is_static(factors := _whole_factors(x, size)):
        y = b.Resize(planes, None, np.array([1, 1, *factors], np.float32), **attrs)
    elif shapes.is_static(kept := planes.dims[:2]):
        y = b.Resize(planes, None, None, b.vector(*kept, size), **attrs)
    else:
        y = b.Resize(planes, None, None, b.vector(size), axes=(2, 3), **attrs)
    return to_channels_last(b, y, 4)


@lowers("ResizeBilinear")
def resize_bilinear(
    b: Builder, x: TensorInfo, size: TensorInfo, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> TensorInfo:
    coordinates = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    return _resize(b, b.cast(x, dtypes.FLOAT32), size, mode="linear", coordinate_transformation_mode=coordinates)


def _lengths(b: Builder, x: TensorInfo, size: TensorInfo, axis: int) -> tuple[TensorInfo, TensorInfo]:
    """An axis's length before and after resizing."""
    return b.dim(x, axis), b.Slice(b.vector(size), [axis - 1], [axis])


def _step(b: Builder, before: TensorInfo, after: TensorInfo, align_corners: bool) -> TensorInfo:
    """How many input pixels lie between two output pixels, with TensorFlow's rounding."""
    before, after = b.cast(before, dtypes.FLOAT32), b.cast(after, dtypes.FLOAT32)
    if align_corners:
        corner = b.cast(b.Greater(after, 1), dtypes.FLOAT32)
        before, after = b.Sub(before, corner), b.Sub(after, corner)
    return b.Div(before, after)


@lowers("ResizeNearestNeighbor")
def resize_nearest(
    b: Builder, x: TensorInfo, size: TensorInfo, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> TensorInfo:
    if not align_corners and None not in _whole_factors(x, size):
        return _resize(b, x, size, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    # Which pixel wins a tie depends on the last bit of a coordinate, and each runtime's Resize has its own arithmetic.
    for axis in (1, 2):
        before, after = _lengths(b, x, size, axis)
        places = count_to(b, after, dtypes.FLOAT32)
        places = b.Mul(b.Add(places, 0.5) if half_pixel_centers else places, _step(b, before, after, align_corners))
        nearest = b.cast(b.Floor(b.Add(places, 0.5) if align_corners else places), dtypes.INT64)
        x = b.Gather(x, b.Min(nearest, b.Sub(before, 1)), axis=axis)
    return x


def _cubic(b: Builder, distance: TensorInfo, a: float) -> TensorInfo:
    """Keys's kernel."""
    return _piecewise_cubic(b, distance, (a + 2, -a - 3, 0, 1), (a, -5 * a, 8 * a, -4 * a))


def _piecewise_cubic(b: Builder, distance: TensorInfo, near: Sequence[float], far: Sequence[float]) -> TensorInfo:
    outer = b.Where(b.Less(distance, 2), polynomial(b, distance, far), 0)
    return b.Where(b.Less(distance, 1), polynomial(b, distance, near), outer)


@lowers("ResizeBicubic")
def resize_bicubic(
    b: Builder, x: TensorInfo, size: TensorInfo, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> TensorInfo:
    """Not the core Resize: TensorFlow looks its weights up in a table, which moves them by up to a thousandth."""
    x = b.cast(x, dtypes.FLOAT32)
    for axis in (1, 2):
        before, after = _lengths(b, x, size, axis)
        shift = 0.5 if half_pixel_centers else 0
        places = b.Add(b.Unsqueeze(count_to(b, after, dtypes.FLOAT32), [1]), shift)
        places = b.Sub(b.Mul(places, _step(b, before, after, align_corners)), shift)
        fraction = b.Div(b.Round(b.Mul(b.Sub(places, b.Floor(places)), _CUBIC_TABLE_SIZE)), _CUBIC_TABLE_SIZE)
        weights = _cubic(b, b.Abs(b.Sub(fraction, _CUBIC_TAPS)), -0.5 if half_pixel_centers else -0.75)
        wanted = b.Add(b.cast(b.Floor(places), dtypes.INT64), _CUBIC_TAPS)
        taps = b.Min(b.Max(wanted, 0), b.Sub(before, 1))
        if half_pixel_centers:
            weights = b.Where(b.Equal(taps, wanted), weights, 0)
            weights = b.Div(weights, b.ReduceSum(weights, [1]))
        terms = b.Mul(b.Gather(x, taps, axis=axis), trailing(b, weights, 3 - axis))
        x = b.ReduceSum(terms, [axis + 1], keepdims=0)
    return x


def _resampled(b: Builder, x: TensorInfo, matrix_of: Callable[[int], TensorInfo]) -> TensorInfo:
    """Each of the two axes has a matrix with a row of weights for each output pixel."""
    planes = b.MatMul(matrix_of(1), to_channels_first(b, b.cast(x, dtypes.FLOAT32), 4))
    return to_channels_last(b, b.MatMul(planes, b.Transpose(matrix_of(2), perm=(1, 0))), 4)


@lowers("ResizeArea")
def resize_area(b: Builder, x: TensorInfo, size: TensorInfo, *, align_corners: bool = False) -> TensorInfo:
    def shares(axis: int) -> TensorInfo:
        before, after = _lengths(b, x, size, axis)
        step = _step(b, before, after, align_corners)
        cells, pixels = b.Unsqueeze(count_to(b, after, dtypes.FLOAT32), [1]), count_to(b, before, dtypes.FLOAT32)
        # The last pixel also covers whatever lies beyond the image.
        pixel_ends = b.Concat(b.Slice(pixels, [1], [END]), [math.inf], axis=0)
        overlaps = b.Sub(b.Min(b.Mul(b.Add(cells, 1), step), pixel_ends), b.Max(b.Mul(cells, step), pixels))
        return b.Div(b.Relu(overlaps), step)

    return _resampled(b, x, shares)


def _lanczos(b: Builder, distance: TensorInfo, radius: int) -> TensorInfo:
    angle = b.Mul(distance, math.pi)
    lobes = b.Div(b.Mul(b.Mul(b.Sin(angle), b.Sin(b.Div(angle, radius))), radius), b.Mul(angle, angle))
    return b.Where(b.Greater(distance, radius), 0, b.Where(b.Greater(distance, 1e-3), lobes, 1))


_KERNELS: dict[str, Callable[[Builder, TensorInfo], TensorInfo]] = {
    "box": lambda b, x: b.Mul(b.Add(b.Sign(b.Sub(0.5, x)), 1), 0.5),
    "gaussian": lambda b, x: b.Where(b.Less(x, 1.5), b.Exp(b.Mul(b.Mul(x, x), -2)), 0),
    "keyscubic": lambda b, x: _cubic(b, x, -0.5),
    "lanczos1": lambda b, x: _lanczos(b, x, 1),
    "lanczos3": lambda b, x: _lanczos(b, x, 3),
    "lanczos5": lambda b, x: _lanczos(b, x, 5),
    "mitchellcubic": lambda b, x: _piecewise_cubic(b, x, (7 / 6, -2, 0, 8 / 9), (-7 / 18, 2, -10 / 3, 16 / 9)),
    "triangle": lambda b, x: b.Relu(b.Sub(1, x)),
}


@lowers("ScaleAndTranslate")
def scale_and_translate(
    b: Builder,
    x: TensorInfo,
    size: TensorInfo,
    scales: TensorInfo,
    translations: TensorInfo,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> TensorInfo:
    def weights(axis: int) -> TensorInfo:
        before, after = _lengths(b, x, size, axis)
        step = b.Div(1, b.Gather(scales, axis - 1))
        centres = b.Mul(b.Add(b.Unsqueeze(count_to(b, after, dtypes.FLOAT32), [1]), 0.5), step)
        centres = b.Sub(centres, b.Mul(step, b.Gather(translations, axis - 1)))
        distances = b.Abs(b.Sub(b.Add(count_to(b, before, dtypes.FLOAT32), 0.5), centres))
        raw = _KERNELS[kernel_type.lower()](b, b.Mul(distances, b.Div(1, b.Max(step, 1))) if antialias else distances)
        total = b.ReduceSum(raw, [1])
        outside = b.Or(b.Less(centres, 0), b.Greater(centres, b.cast(before, dtypes.FLOAT32)))
        return b.Where(b.Or(outside, b.Equal(total, 0)), 0, b.Div(raw, total))

    return _resampled(b, x, weights)
