"""Choosing among boxes, and cutting them out of images."""

import math
from collections.abc import Callable

from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, scalar, trailing

lowers = lowerings("tensorflow").register


def _suppress(
    b: Builder, boxes: TensorInfo, scores: TensorInfo, most: TensorInfo, *thresholds: TensorInfo
) -> TensorInfo:
    """The core operator's rows of batch, class and box."""
    boxes, scores = b.cast(boxes, dtypes.FLOAT32), b.cast(scores, dtypes.FLOAT32)
    limits = [b.reshape(b.cast(each, dtypes.FLOAT32), 1) for each in thresholds]
    return b.NonMaxSuppression(boxes, scores, b.vector(most), *limits)


@lowers("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def non_max_suppression(b: Builder, boxes: TensorInfo, scores: TensorInfo, *limits: TensorInfo) -> TensorInfo:
    rows = _suppress(b, b.Unsqueeze(boxes, [0]), b.Unsqueeze(scores, [0, 1]), *limits)
    return b.cast(b.Gather(rows, 2, axis=1), dtypes.INT32)


@lowers("NonMaxSuppression")
def non_max_suppression_v1(b: Builder, *inputs: TensorInfo, iou_threshold: float = 0.5) -> TensorInfo:
    return non_max_suppression(b, *inputs, b.constant(iou_threshold))


def counted(b: Builder, results: list[TensorInfo], most: TensorInfo, pad: bool) -> list[TensorInfo]:
    count = b.dim(results[0], 0)
    if pad:
        results = [b.reshape(b.Pad(each, b.vector(0, b.Sub(b.vector(most), count))), most) for each in results]
    return [*results, scalar(b, count, dtypes.INT32)]


@lowers("NonMaxSuppressionV4")
def non_max_suppression_v4(b: Builder, *inputs: TensorInfo, pad_to_max_output_size: bool = False) -> list[TensorInfo]:
    return counted(b, [non_max_suppression(b, *inputs)], inputs[2], pad_to_max_output_size)


@lowers("NonMaxSuppressionV5")
def non_max_suppression_v5(b: Builder, *inputs: TensorInfo, pad_to_max_output_size: bool = False) -> list[TensorInfo]:
    boxes, scores, most, iou_threshold, score_threshold, sigma = inputs

    def hard(b: Builder) -> list[TensorInfo]:
        chosen = non_max_suppression(b, boxes, scores, most, iou_threshold, score_threshold)
        return [chosen, b.Gather(scores, chosen)]

    def decayed(b: Builder, scores: TensorInfo, best: TensorInfo) -> TensorInfo:
        overlaps = overlaps_with(b, boxes, best)
        return b.Mul(scores, b.Exp(b.Mul(b.Mul(overlaps, overlaps), b.Div(-0.5, sigma))))

    results = b.branch(b.Greater(sigma, 0), lambda b: pick_greedily(b, scores, most, score_threshold, decayed), hard)
    return counted(b, results, most, pad_to_max_output_size)


@lowers("NonMaxSuppressionWithOverlaps")
def non_max_suppression_with_overlaps(b: Builder, *inputs: TensorInfo) -> TensorInfo:
    overlaps, scores, most, overlap_threshold, score_threshold = inputs

    def suppressed(b: Builder, scores: TensorInfo, best: TensorInfo) -> TensorInfo:
        return b.Where(b.Greater(b.Gather(overlaps, best, axis=1), overlap_threshold), -math.inf, scores)

    return pick_greedily(b, scores, most, score_threshold, suppressed)[0]


def overlaps_with(b: Builder, boxes: TensorInfo, index: TensorInfo) -> TensorInfo:
    """Each box's intersection over union with one of them."""
    corners = b.Slice(boxes, [0], [2], [1]), b.Slice(boxes, [2], [4], [1])
    starts, ends = b.Min(*corners), b.Max(*corners)
    areas = b.ReduceProd(b.Sub(ends, starts), [1], keepdims=0)
    sides = b.Sub(b.Min(ends, b.Gather(ends, index)), b.Max(starts, b.Gather(starts, index)))
    shared = b.ReduceProd(b.Relu(sides), [1], keepdims=0)
    return b.Where(b.Greater(shared, 0), b.Div(shared, b.Sub(b.Add(areas, b.Gather(areas, index)), shared)), 0)


def pick_greedily(
    b: Builder,
    scores: TensorInfo,
    most: TensorInfo,
    threshold: TensorInfo,
    rescore: Callable[[Builder, TensorInfo, TensorInfo], TensorInfo],
) -> list[TensorInfo]:
    """The indices and scores that come of taking the best box and rescoring the others, over and over."""
    indices = count_to(b, b.dim(scores, 0))

    def any_left(b: Builder, scores: TensorInfo) -> TensorInfo:
        return b.Greater(b.ReduceSum(b.cast(b.Greater(scores, threshold), dtypes.INT32), keepdims=0), 0)

    def pick(b: Builder, _: TensorInfo, __: TensorInfo, scores: TensorInfo) -> list[TensorInfo]:
        best = b.ArgMax(scores, keepdims=0)
        out = b.Or(b.Equal(indices, best), b.LessOrEqual(scores, threshold))
        rest = b.Where(out, -math.inf, rescore(b, scores, best))
        return [any_left(b, rest), rest, b.cast(best, dtypes.INT32), b.Gather(scores, best)]

    return b.loop(scalar(b, most, dtypes.INT64), any_left(b, scores), [scores], pick)[1:]


@lowers("CombinedNonMaxSuppression")
def combined_non_max_suppression(
    b: Builder, *inputs: TensorInfo, pad_per_class: bool = False, clip_boxes: bool = True
) -> list[TensorInfo]:
    boxes, scores, most_per_class, most, *thresholds = inputs
    batch, count, classes = (b.dim(scores, axis) for axis in range(3))
    most = b.Min(b.vector(most), b.Mul(b.vector(most_per_class), classes)) if pad_per_class else b.vector(most)
    # Each class of each image becomes an image of its own, as classes may have different boxes.
    boxes = b.Expand(b.Transpose(boxes, perm=(0, 2, 1, 3)), b.vector(1, classes, 1, 1))
    scores = b.reshape(b.Transpose(scores, perm=(0, 2, 1)), b.Mul(batch, classes), 1, count)
    rows = _suppress(b, b.reshape(boxes, b.Mul(batch, classes), count, 4), scores, most_per_class, *thresholds)
    kept = b.ScatterND(b.full(b.Shape(scores), -math.inf, scores.dtype), rows, b.GatherND(scores, rows))
    candidates = b.Pad(b.reshape(kept, batch, b.Mul(classes, count)), b.vector(0, 0, 0, most), -math.inf)
    best, places = b.apply("TopK", [candidates, most], {"axis": 1}, 2)
    valid = b.Greater(best, -math.inf)
    places = b.Where(valid, places, 0)
    chosen = b.GatherND(b.reshape(boxes, batch, b.Mul(classes, count), 4), b.Unsqueeze(places, [2]), batch_dims=1)
    return [
        b.Where(b.Unsqueeze(valid, [2]), b.Clip(chosen, 0, 1) if clip_boxes else chosen, 0),
        b.Where(valid, best, 0),
        b.cast(b.Div(places, count), dtypes.FLOAT32),
        b.ReduceSum(b.cast(valid, dtypes.INT32), [1], keepdims=0),
    ]


def _sample_places(b: Builder, boxes: TensorInfo, axis: int, last: TensorInfo, count: TensorInfo) -> TensorInfo:
    """Where each box is sampled along an axis, in pixels."""
    start, end = (b.Slice(boxes, [column], [column + 1], [1]) for column in (axis, axis + 2))
    step = b.Div(b.Mul(b.Sub(end, start), last), b.cast(b.Max(b.Sub(count, 1), 1), dtypes.FLOAT32))
    first = b.Where(b.Greater(count, 1), start, b.Mul(b.Add(start, end), 0.5))
    return b.Add(b.Mul(first, last), b.Mul(count_to(b, count, dtypes.FLOAT32), step))


@lowers("CropAndResize")
def crop_and_resize(
    b: Builder,
    image: TensorInfo,
    boxes: TensorInfo,
    box_images: TensorInfo,
    size: TensorInfo,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> TensorInfo:
    height, width = b.dim(image, 1), b.dim(image, 2)
    pixels = b.reshape(b.cast(image, dtypes.FLOAT32), -1, b.dim(image, 3))
    first_rows = trailing(b, b.Mul(b.cast(box_images, dtypes.INT64), height), 2)
    places, outside = [], []
    for axis, length in enumerate((height, width)):
        last = b.cast(b.Sub(length, 1), dtypes.FLOAT32)
        wanted = _sample_places(b, boxes, axis, last, b.Slice(b.vector(size), [axis], [axis + 1]))
        wanted = b.Unsqueeze(wanted, [2 - axis])
        outside.append(b.Or(b.Less(wanted, 0), b.Greater(wanted, last)))
        places.append(b.Where(b.And(b.GreaterOrEqual(wanted, 0), b.LessOrEqual(wanted, last)), wanted, 0))

    def sample(place: TensorInfo, at: Callable[[TensorInfo], TensorInfo]) -> TensorInfo:
        if method == "nearest":
            return at(b.cast(b.Floor(b.Add(place, 0.5)), dtypes.INT64))
        before, after = at(b.cast(b.Floor(place), dtypes.INT64)), at(b.cast(b.Ceil(place), dtypes.INT64))
        return b.Add(before, b.Mul(b.Sub(after, before), b.Unsqueeze(b.Sub(place, b.Floor(place)), [3])))

    def sample_row(row: TensorInfo) -> TensorInfo:
        start = b.Mul(b.Add(first_rows, row), width)
        return sample(places[1], lambda column: b.Gather(pixels, b.Add(start, column)))

    return b.Where(b.Unsqueeze(b.Or(*outside), [3]), extrapolation_value, sample(places[0], sample_row))
