"""Resize, one axis after another, as a weighted sum of gathered neighbours."""

from collections.abc import Mapping, Sequence
from typing import Any

from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.steps import along, count_to, round_half_up, scalar, size, trailing, widened


def unchanged(x: TensorInfo, axes: Sequence[int], amounts: TensorInfo) -> list[bool]:
    """Which of the axes are certain to keep their size, given their scales or their new sizes."""
    if dtypes.is_integer(amounts.dtype):
        return [wanted == x.dims[axis] for axis, wanted in zip(axes, contents(amounts))]
    return _ones(amounts)


def _ones(scales: TensorInfo) -> list[bool]:
    if scales.constant is not None:
        return [each == 1 for each in scales.value.flat]
    if joined := scales.made_by("Concat"):
        return [one for each in joined.reads() for one in _ones(each)]
    return [False] * scales.size(0)


@expands("Resize")
def resize(
    b: Builder,
    x: TensorInfo,
    roi: TensorInfo | None = None,
    scales: TensorInfo | None = None,
    sizes: TensorInfo | None = None,
    **attrs: Any,
) -> TensorInfo:
    axes = [axis % x.rank for axis in attrs.get("axes") or range(x.rank)]
    amounts = sizes if sizes is not None and sizes.shape != (0,) else scales
    assert amounts is not None
    lengths = b.cast(b.Gather(b.Shape(x), axes), dtypes.FLOAT32)
    policy = attrs["keep_aspect_ratio_policy"] if amounts is sizes else "stretch"
    factors, counts = _factors_and_counts(b, lengths, amounts, policy)
    crops = attrs["coordinate_transformation_mode"] == "tf_crop_and_resize"
    skipped = [False] * len(axes) if crops or policy != "stretch" else unchanged(x, axes, amounts)

    y, outside = x if attrs["mode"] == "nearest" else widened(b, x), None
    # As Pillow does, onnxruntime filters 8-bit images from the last axis on, and stores each pass in 8 bits.
    rounds = attrs["antialias"] and attrs["mode"] != "nearest" and x.dtype.name in ("int8", "uint8")
    for index, axis in sorted(enumerate(axes), key=lambda pair: -pair[1] if rounds else 0):
        if skipped[index]:
            continue
        length, factor, count = (b.Gather(each, index) for each in (lengths, factors, counts))
        region = [b.cast(b.Gather(roi, i), dtypes.FLOAT32) for i in (index, index + len(axes))] if roi and crops else []
        places = _places(b, length, factor, count, region, attrs["coordinate_transformation_mode"])
        y = _sampled(b, y, axis, places, factor, attrs)
        if rounds:
            y = b.Clip(round_half_up(b, y), *dtypes.limits(x.dtype))
        if crops:
            beyond = along(b, b.Or(b.Less(places, 0), b.Greater(places, b.Sub(length, 1))), axis, x)
            outside = beyond if outside is None else b.Or(outside, beyond)
    if outside is not None:
        y = b.Where(outside, attrs["extrapolation_value"], y)
    return b.cast(y, x.dtype)


def _factors_and_counts(
    b: Builder, lengths: TensorInfo, amounts: TensorInfo, policy: str
) -> tuple[TensorInfo, TensorInfo]:
    """Each axis's scale and new size, both as floats."""
    if dtypes.is_float(amounts.dtype):
        return amounts, b.Floor(b.Mul(lengths, amounts))
    counts = b.cast(amounts, dtypes.FLOAT32)
    factors = b.Div(counts, lengths)
    if policy == "stretch":
        return factors, counts
    factors = b.Expand(b.ReduceMin(factors) if policy == "not_larger" else b.ReduceMax(factors), b.Shape(lengths))
    return factors, b.Floor(b.Add(b.Mul(factors, lengths), 0.5))


def _places(
    b: Builder, length: TensorInfo, factor: TensorInfo, count: TensorInfo, region: list[TensorInfo], mode: str
) -> TensorInfo:
    """Where each new element lies along the old axis."""
    new = count_to(b, count, dtypes.FLOAT32)
    last, intervals = b.Sub(length, 1), b.Max(b.Sub(count, 1), 1)
    if mode == "asymmetric":
        return b.Div(new, factor)
    if mode == "align_corners":
        return b.Div(b.Mul(new, last), intervals)
    if mode == "tf_crop_and_resize":
        start, end = region or (b.constant(0.0), b.constant(1.0))
        spread = b.Add(b.Mul(start, last), b.Div(b.Mul(b.Mul(new, b.Sub(end, start)), last), intervals))
        return b.Where(b.Greater(count, 1), spread, b.Mul(b.Add(start, end), b.Mul(last, 0.5)))
    centres = b.Div(b.Add(new, 0.5), factor)
    if mode == "half_pixel_symmetric":
        centres = b.Add(b.Mul(b.Div(length, 2), b.Sub(1, b.Div(count, b.Mul(factor, length)))), centres)
    places = b.Sub(centres, 0.5)
    return b.Where(b.Greater(count, 1), places, 0) if mode == "pytorch_half_pixel" else places


def _sampled(
    b: Builder, x: TensorInfo, axis: int, places: TensorInfo, factor: TensorInfo, attrs: Mapping[str, Any]
) -> TensorInfo:
    last = b.cast(b.Sub(size(b, x, axis), 1), dtypes.FLOAT32)
    if attrs["mode"] == "nearest":
        nearest = b.Clip(_rounded(b, places, attrs["nearest_mode"]), 0, last)
        return b.Gather(x, b.cast(nearest, dtypes.INT64), axis=axis)
    narrowing = b.Min(factor, 1) if attrs["antialias"] else b.constant(1.0)
    reach = scalar(b, b.Ceil(b.Div(1 if attrs["mode"] == "linear" else 2, narrowing)))
    places = trailing(b, places, 1)
    neighbours = b.Add(b.Floor(places), b.Range(b.Sub(1, reach), b.Add(reach, 1), 1))
    weights = _weights(b, b.Mul(b.Abs(b.Sub(neighbours, places)), narrowing), attrs)
    inside = b.Clip(neighbours, 0, last)
    if attrs["exclude_outside"]:
        weights = b.Where(b.Equal(inside, neighbours), weights, 0)
    if attrs["exclude_outside"] or attrs["antialias"]:
        weights = b.Div(weights, b.ReduceSum(weights, [1]))
    gathered = b.Gather(x, b.cast(inside, dtypes.INT64), axis=axis)
    weights = trailing(b, b.cast(weights, x.dtype), x.rank - axis - 1)
    return b.ReduceSum(b.Mul(gathered, weights), [axis + 1], keepdims=0)


def _rounded(b: Builder, places: TensorInfo, mode: str) -> TensorInfo:
    if mode == "round_prefer_floor":
        return b.Ceil(b.Sub(places, 0.5))
    if mode == "round_prefer_ceil":
        return b.Floor(b.Add(places, 0.5))
    return b.Floor(places) if mode == "floor" else b.Ceil(places)


def _weights(b: Builder, distances: TensorInfo, attrs: Mapping[str, Any]) -> TensorInfo:
    if attrs["mode"] == "linear":
        return b.Max(b.Sub(1, distances), 0)
    a, d = attrs["cubic_coeff_a"], b.Min(distances, 2)
    near = b.Add(b.Mul(b.Sub(b.Mul(d, a + 2), a + 3), b.Mul(d, d)), 1)
    far = b.Mul(b.Sub(b.Mul(b.Add(b.Mul(b.Sub(d, 5), d), 8), d), 4), a)
    return b.Where(b.Greater(d, 1), far, near)
