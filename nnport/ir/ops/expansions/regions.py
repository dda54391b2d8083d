"""Pooling regions of interest."""

from collections.abc import Mapping
from typing import Any

from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import count_to, size, trailing, widened


@expands("RoiAlign")
def roi_align(b: Builder, x: TensorInfo, regions: TensorInfo, images: TensorInfo, **attrs: Any) -> TensorInfo:
    """One region after another, as each may have its own number of samples."""
    wide, corners = widened(b, x), b.Mul(widened(b, regions), attrs["spatial_scale"])
    bins = attrs["output_height"], attrs["output_width"]

    def pool(b: Builder, index: TensorInfo, going: TensorInfo) -> list[TensorInfo]:
        left, top, right, bottom = (b.Gather(b.Gather(corners, index), each) for each in range(4))
        rows, row_weights = _taps(b, top, bottom, bins[0], size(b, x, 2), attrs)
        columns, column_weights = _taps(b, left, right, bins[1], size(b, x, 3), attrs)
        values = b.Gather(b.Gather(b.Gather(wide, b.Gather(images, index)), rows, axis=1), columns, axis=3)
        weighted = b.Mul(values, b.Mul(trailing(b, row_weights, 2), column_weights))
        return [going, (b.ReduceSum if attrs["mode"] == "avg" else b.ReduceMax)(weighted, [2, 4], keepdims=0)]

    return b.cast(b.loop(size(b, regions, 0), True, [], pool)[0], x.dtype)


def _taps(
    b: Builder, start: TensorInfo, end: TensorInfo, bins: int, length: TensorInfo, attrs: Mapping[str, Any]
) -> tuple[TensorInfo, TensorInfo]:
    """For each bin along an axis, the two pixels around each of its samples, and their weights."""
    is_centred = attrs["coordinate_transformation_mode"] == "half_pixel"
    width = b.Div(b.Sub(end, start) if is_centred else b.Max(b.Sub(end, start), 1), bins)
    wanted = b.constant(attrs["sampling_ratio"], width.dtype) if attrs["sampling_ratio"] > 0 else b.Ceil(width)
    samples, length = b.Max(wanted, 1), b.cast(length, width.dtype)
    offsets = b.Div(b.Add(count_to(b, samples, width.dtype), 0.5), samples)
    places = b.Add(
        b.Sub(start, 0.5 * is_centred), b.Mul(b.Add(trailing(b, count_to(b, bins, width.dtype), 1), offsets), width)
    )
    counts = b.And(b.And(b.GreaterOrEqual(places, -1), b.LessOrEqual(places, length)), b.Greater(wanted, 0))
    share = b.Div(b.cast(counts, width.dtype), samples if attrs["mode"] == "avg" else 1)
    inside = b.Min(b.Max(places, 0), b.Sub(length, 1))
    fraction = b.Sub(inside, b.Floor(inside))
    pixels = b.cast(b.Concat(b.Floor(inside), b.Ceil(inside), axis=1), dtypes.INT64)
    return pixels, b.Concat(b.Mul(b.Sub(1, fraction), share), b.Mul(fraction, share), axis=1)
