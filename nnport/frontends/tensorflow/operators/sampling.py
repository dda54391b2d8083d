"""Random operators. The distributions are TensorFlow's; the numbers that a seed gives are each runtime's own."""

from collections.abc import Sequence
from typing import Any

from nnport.frontends.lowering.randomness import drawn
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.calling import keywords_for

lowers = lowerings("tensorflow").register

_REDRAWS = 6  # A draw falls outside two deviations once in 22 times, so all of these do once in 2.5 billion.


@lowers("RandomUniform")
def random_uniform(b: Builder, shape: TensorInfo, *, dtype: DType) -> TensorInfo:
    return drawn(b, "RandomUniform", shape, dtype)


@lowers("RandomStandardNormal")
def random_normal(b: Builder, shape: TensorInfo, *, dtype: DType) -> TensorInfo:
    return drawn(b, "RandomNormal", shape, dtype)


@lowers("TruncatedNormal")
def truncated_normal(b: Builder, shape: TensorInfo, *, dtype: DType) -> TensorInfo:
    x = random_normal(b, shape, dtype=dtype)
    for _ in range(_REDRAWS):
        x = b.Where(b.Less(b.Abs(x), 2), x, random_normal(b, shape, dtype=dtype))
    return b.Clip(x, -2, 2)


@lowers("RandomUniformInt")
def random_uniform_int(b: Builder, shape: TensorInfo, low: TensorInfo, high: TensorInfo) -> TensorInfo:
    offsets = b.Mul(random_uniform(b, shape, dtype=dtypes.FLOAT64), b.cast(b.Sub(high, low), dtypes.FLOAT64))
    return b.Min(b.Add(b.cast(b.Floor(offsets), low.dtype), low), b.Sub(high, 1))


@lowers("RandomShuffle")
def random_shuffle(b: Builder, x: TensorInfo) -> TensorInfo:
    if x.shape == ():
        return x
    count = b.dim(x, 0)
    return b.Gather(x, b.apply("TopK", [random_uniform(b, count, dtype=dtypes.FLOAT32), count], {}, 2)[1])


@lowers("Multinomial")
def multinomial(b: Builder, logits: TensorInfo, count: TensorInfo, *, output_dtype: DType = dtypes.INT64) -> TensorInfo:
    logits = b.cast(logits, dtypes.FLOAT32)
    if count.constant is not None:
        return b.Multinomial(logits, sample_size=count.ints[0], dtype=output_dtype)
    # The largest logit after adding Gumbel noise is a sample.
    uniform = random_uniform(b, b.vector(b.dim(logits, 0), count, b.dim(logits, 1)), dtype=logits.dtype)
    noisy = b.Sub(b.Unsqueeze(logits, [1]), b.Log(b.Neg(b.Log(uniform))))
    return b.cast(b.ArgMax(noisy, axis=2, keepdims=0), output_dtype)


@lowers("SampleDistortedBoundingBoxV2")
def sample_crop(
    b: Builder,
    image_size: TensorInfo,
    boxes: TensorInfo,
    least_cover: TensorInfo,
    *,
    aspect_ratio_range: Sequence[float] = (0.75, 1.33),
    area_range: Sequence[float] = (0.05, 1.0),
    max_attempts: int = 100,
) -> list[TensorInfo]:
    """All attempts are made at once, as rows of (y, x); a last row with the whole image is chosen if none fits."""
    image = b.cast(b.Slice(image_size, [0], [2]), dtypes.FLOAT32)
    sizes, fits = _crop_sizes(b, image, aspect_ratio_range, area_range, max_attempts)
    starts = b.Floor(b.Mul(random_uniform(b, b.Shape(sizes), dtype=image.dtype), b.Sub(image, sizes)))
    fits = b.And(fits, _covers_a_box(b, starts, b.Add(starts, sizes), boxes, image, least_cover))
    chosen = b.ArgMax(b.Pad(b.cast(fits, dtypes.INT32), [0, 0, 1, 0], 1), axis=0, keepdims=0)
    start = b.Gather(b.Pad(starts, [0, 0, 1, 0]), chosen)
    size = b.Gather(b.Concat(sizes, b.Unsqueeze(image, [0]), axis=0), chosen)
    box = b.Concat(b.Div(start, image), b.Div(b.Add(start, size), image), axis=1)
    begin, extent = b.vector(b.reshape(start, 2), 0), b.vector(b.reshape(size, 2), -1)
    return [b.cast(begin, image_size.dtype), b.cast(extent, image_size.dtype), b.reshape(box, 1, 1, 4)]


@lowers("SampleDistortedBoundingBox")
def sample_crop_v1(
    b: Builder, image_size: TensorInfo, boxes: TensorInfo, *, min_object_covered: float = 0.1, **attrs: Any
) -> list[TensorInfo]:
    return sample_crop(b, image_size, boxes, b.constant(min_object_covered), **keywords_for(sample_crop, attrs))


def _crop_sizes(
    b: Builder, image: TensorInfo, aspects: Sequence[float], shares: Sequence[float], count: int
) -> tuple[TensorInfo, TensorInfo]:
    """Random heights and widths, and whether each has an allowed area."""
    height, width = b.Gather(image, 0), b.Gather(image, 1)
    least, most = (b.Mul(b.Mul(height, width), share) for share in shares)
    aspect = b.RandomUniform(shape=(count, 1), low=aspects[0], high=aspects[1])
    tallest = b.Min(b.Round(b.Sqrt(b.Div(most, aspect))), b.Min(b.Floor(b.Div(b.Add(width, 0.49), aspect)), height))
    shortest = b.Min(b.Round(b.Sqrt(b.Div(least, aspect))), tallest)
    heights = b.Add(shortest, b.Floor(b.Mul(b.RandomUniform(shape=(count, 1)), b.Add(b.Sub(tallest, shortest), 1))))
    widths = b.Round(b.Mul(heights, aspect))
    areas = b.Mul(heights, widths)
    return b.Concat(heights, widths, axis=1), b.And(
        b.GreaterOrEqual(areas, b.Max(least, 1)), b.LessOrEqual(areas, most)
    )


def _covers_a_box(
    b: Builder, starts: TensorInfo, ends: TensorInfo, boxes: TensorInfo, image: TensorInfo, least: TensorInfo
) -> TensorInfo:
    count = b.Max(b.Div(b.vector(b.Size(boxes)), 4), 1)  # Without boxes, the image is the one.
    listed = b.Slice(b.Concat(b.reshape(boxes, b.Size(boxes)), [0, 0, 1, 1], axis=0), [0], b.Mul(count, 4))
    corners = b.Floor(b.Mul(b.reshape(listed, count, 2, 2), image))
    first, last = b.Gather(corners, 0, axis=1), b.Gather(corners, 1, axis=1)
    sides = b.Relu(b.Sub(b.Min(b.Unsqueeze(ends, [1]), last), b.Max(b.Unsqueeze(starts, [1]), first)))
    shared, areas = (b.ReduceProd(each, [-1], keepdims=0) for each in (sides, b.Sub(last, first)))
    covered = b.And(b.Greater(areas, 0), b.GreaterOrEqual(shared, b.Mul(areas, least)))
    return b.Greater(b.ReduceSum(b.cast(covered, dtypes.INT32), [1]), 0)
