"""Choosing the best of many boxes."""

import math
from typing import Any

from nnport.frontends.tensorflow.operators.detection import counted, non_max_suppression, overlaps_with, pick_greedily
from nnport.frontends.tflite.operators.shared import lowers
from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.steps import scalar

_JUST_BELOW_ONE = 1 - 2.0**-24


@lowers("NON_MAX_SUPPRESSION_V4")
def non_max_suppression_v4(b: Builder, *inputs: TensorInfo) -> list[TensorInfo]:
    chosen, _, count = non_max_suppression_v5(b, *inputs, b.constant(0.0))
    return [chosen, count]


@lowers("NON_MAX_SUPPRESSION_V5")
def non_max_suppression_v5(b: Builder, *inputs: TensorInfo) -> list[TensorInfo]:
    """Unlike TensorFlow's, it drops a box whose overlap equals the threshold, and drops boxes in its soft form too."""
    boxes, scores, *limits = inputs
    most, iou_threshold, score_threshold, sigma = [scalar(b, each) for each in limits]

    def hard(b: Builder) -> list[TensorInfo]:
        chosen = non_max_suppression(b, boxes, scores, most, b.Mul(iou_threshold, _JUST_BELOW_ONE), score_threshold)
        return [chosen, b.Gather(scores, chosen)]

    def decayed(b: Builder, scores: TensorInfo, best: TensorInfo) -> TensorInfo:
        overlaps = overlaps_with(b, boxes, best)
        rate = b.Where(b.Greater(sigma, 0), b.Div(-0.5, sigma), 0)
        rest = b.Mul(scores, b.Exp(b.Mul(b.Mul(overlaps, overlaps), rate)))
        return b.Where(b.Less(overlaps, iou_threshold), rest, -math.inf)

    is_hard = b.And(b.LessOrEqual(sigma, 0), b.Greater(iou_threshold, 0))
    results = b.branch(is_hard, hard, lambda b: pick_greedily(b, scores, most, score_threshold, decayed))
    return counted(b, results, most, pad=True)


@lowers("TFLite_Detection_PostProcess")
def detection_post_process(b: Builder, *inputs: TensorInfo, **options: Any) -> list[TensorInfo]:
    numbers = {name: value for name, value in options.items() if isinstance(value, int | float)}
    return b.apply("DetectionPostProcess", inputs, numbers, 4)
