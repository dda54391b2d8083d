"""Choosing the best of many boxes."""

import math
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from nnport.backends.tflite.builtins import BuiltinBuilder, add_builtin, maps
from nnport.ir import Builder, TensorInfo, TensorType, dtypes
from nnport.ir.ops.steps import count_to, part, scalar, size, trailing

_JUST_ABOVE_ONE = 1 + 2.0**-23
_TINY = 1e-30


@maps("DetectionPostProcess")
def detection_post_process(b: BuiltinBuilder, *inputs: TensorInfo, **attrs: Any) -> list[TensorInfo]:
    options = flexbuffers.Dumps(attrs | {"use_regular_nms": bool(attrs.get("use_regular_nms"))})
    types = [tensor.type for tensor in b.op.outputs]
    return b.builtins("TFLite_Detection_PostProcess", inputs, types, custom_options=bytes(options))


@maps("NonMaxSuppression")
def non_max_suppression(
    b: BuiltinBuilder,
    boxes: TensorInfo,
    scores: TensorInfo,
    most: TensorInfo | None = None,
    iou_threshold: TensorInfo | None = None,
    score_threshold: TensorInfo | None = None,
    *,
    center_point_box: int,
) -> TensorInfo:
    """The kernel takes one image and one class, and drops a box whose overlap equals the threshold too."""
    if center_point_box:
        centres, reach = part(b, boxes, 2, 0, 2), b.Mul(part(b, boxes, 2, 2), 0.5)
        boxes = b.Concat(b.Sub(centres, reach), b.Add(centres, reach), axis=2)
    most = b.index(b.Max(b.Min(scalar(b, most or 0), size(b, boxes, 1)), 0))
    overlap = b.Add(b.Mul(scalar(b, iou_threshold or b.constant(0.0)), _JUST_ABOVE_ONE), _TINY)
    boxes = _set_apart(b, boxes, b.Greater(overlap, 1))
    limits = most, b.Min(overlap, 1), scalar(b, score_threshold or b.constant(-math.inf))
    classes = size(b, scores, 1)

    def rows(b: Builder, pair: TensorInfo) -> TensorInfo:
        image, kind = b.Div(pair, classes), b.Mod(pair, classes)
        chosen = _survivors(b, b.Gather(boxes, image), b.Gather(b.Gather(scores, image), kind), *limits)
        return b.Concat(b.Expand(b.vector(image, kind), b.vector(b.Shape(chosen), 2)), trailing(b, chosen, 1), axis=1)

    def step(b: Builder, pair: TensorInfo, going: TensorInfo, earlier: TensorInfo) -> list[TensorInfo]:
        return [going, b.Concat(earlier, rows(b, pair), axis=0)]

    if scores.dims[:2] == (1, 1):
        return rows(b, b.constant(0))
    return b.loop(b.Mul(size(b, scores, 0), classes), True, [b.constant(np.zeros((0, 3), np.int64))], step)[0]


def _set_apart(b: Builder, boxes: TensorInfo, spares_all: TensorInfo) -> TensorInfo:
    """Boxes that are to overlap nothing are replaced by ones in a row beyond all others.

    The kernel would pick a box without area again and again, and takes no threshold that spares every box.
    """
    area = b.Abs(b.ReduceProd(b.Sub(part(b, boxes, 2, 2), part(b, boxes, 2, 0, 2)), [2]))
    unit = b.ReduceMax(b.Concat(b.reshape(b.Abs(boxes), -1), [1.0], axis=0), keepdims=0)
    places = trailing(b, count_to(b, b.dim(boxes, 1), dtypes.FLOAT32), 1)
    apart = b.Mul(b.Add(b.Mul(places, [2.0, 0, 2, 0]), [2.0, 0, 3, 1]), unit)
    return b.Where(b.Or(b.Equal(area, 0), spares_all), apart, boxes)


def _survivors(
    b: Builder, boxes: TensorInfo, scores: TensorInfo, most: TensorInfo, overlap: TensorInfo, least: TensorInfo
) -> TensorInfo:
    """The kernel breaks ties between scores at will, so it gets their ranks, by which the first of equals wins."""
    scores, order = b.apply("TopK", [scores, b.Shape(scores)], {}, 2)
    ranks = b.cast(b.Sub(b.Shape(scores), count_to(b, b.Shape(scores))), dtypes.FLOAT32)
    inputs = [b.Gather(boxes, order), b.Where(b.Greater(scores, least), ranks, 0), most, overlap, b.constant(0.5)]
    types = [TensorType(dtypes.INT32, (most.ints[0] if most.constant else None,)), TensorType(dtypes.INT32, ())]
    chosen, count = add_builtin(b, "NON_MAX_SUPPRESSION_V4", inputs, types, {})
    return b.Gather(order, part(b, chosen, 0, 0, count))
