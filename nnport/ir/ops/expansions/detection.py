"""The last step of an SSD detector, which TFLite has as one operator."""

from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import END


@expands("DetectionPostProcess")
def detection_post_process(
    b: Builder,
    encodings: TensorInfo,
    scores: TensorInfo,
    anchors: TensorInfo,
    *,
    num_classes: int,
    max_detections: int,
    nms_iou_threshold: float,
    nms_score_threshold: float,
    max_classes_per_detection: int = 1,
    detections_per_class: int = 100,
    use_regular_nms: bool = False,
    **options: Any,
) -> list[TensorInfo]:
    """The boxes, classes and scores of one image's detections, padded with zeros, and their number."""
    if not 0 < max_classes_per_detection <= num_classes:
        raise Unsupported(f"{max_classes_per_detection} classes for each detection do not fit {num_classes} classes")
    boxes = _decoded(b, encodings, anchors, [options[f"{axis}_scale"] for axis in "yxhw"])
    # The background comes first, if at all.
    scores = b.Squeeze(b.Slice(scores, [-num_classes], [END], [2]), [0])
    thresholds = np.float32(nms_iou_threshold), _just_below(nms_score_threshold)
    if use_regular_nms:
        limits = min(detections_per_class, max_detections), *thresholds
        rows, count = _best_of_each_class(b, boxes, scores, limits, max_detections)
    else:
        rows, count = _best_of_any_class(b, boxes, scores, (max_detections, *thresholds), max_classes_per_detection)
    total = max_detections * max_classes_per_detection
    rows = b.Slice(b.Pad(rows, [0, 0, total, 0]), [0], [total])
    corners, classes, scores = b.apply("Split", [b.reshape(rows, 1, total, 6), [4, 1, 1]], {"axis": 2}, 3)
    return [corners, b.Squeeze(classes, [2]), b.Squeeze(scores, [2]), b.cast(count, dtypes.FLOAT32)]


def _decoded(b: Builder, encodings: TensorInfo, anchors: TensorInfo, scales: list[float]) -> TensorInfo:
    """Corners, from offsets to the anchors' centres and logarithms of size ratios. Keypoints may follow those four."""

    def halves(pairs: TensorInfo) -> list[TensorInfo]:
        return b.apply("Split", [pairs, [2, 2]], {"axis": -1}, 2)

    offsets, log_ratios = halves(b.Div(b.Slice(encodings, [0], [4], [2]), scales))
    anchor_centres, anchor_sizes = halves(anchors)
    centres = b.Add(b.Mul(offsets, anchor_sizes), anchor_centres)
    reach = b.Mul(b.Exp(log_ratios), b.Mul(anchor_sizes, 0.5))
    return b.Concat(b.Sub(centres, reach), b.Add(centres, reach), axis=2)


def _just_below(threshold: float) -> np.float32:
    """TFLite keeps a score that equals its threshold, and the core operator does not. Runtimes flush tiny numbers."""
    return np.float32(min(np.nextafter(np.float32(threshold), np.float32(-np.inf)), threshold - 1e-30))


def _survivors(b: Builder, boxes: TensorInfo, scores: TensorInfo, limits: tuple[Any, ...]) -> TensorInfo:
    """A row of image, class and box for each, given a column of scores for each class."""
    by_class = b.Unsqueeze(b.Transpose(scores, perm=(1, 0)), [0])
    return b.NonMaxSuppression(boxes, by_class, *[np.array([limit]) for limit in limits])


def _rows(b: Builder, boxes: TensorInfo, chosen: TensorInfo, classes: TensorInfo, scores: TensorInfo) -> TensorInfo:
    """Four corners, the class and the score of each detection."""
    columns = [b.reshape(column, -1, 1) for column in (b.cast(classes, dtypes.FLOAT32), scores)]
    return b.Concat(b.Gather(b.Squeeze(boxes, [0]), chosen), *columns, axis=1)


def _best_of_any_class(
    b: Builder, boxes: TensorInfo, scores: TensorInfo, limits: tuple[Any, ...], classes_each: int
) -> tuple[TensorInfo, TensorInfo]:
    """Boxes compete with their best score, and each survivor is reported with its best classes."""
    # Of every box, as most releases of onnxruntime crash in a TopK of no survivors.
    best, classes = b.apply("TopK", [scores, [classes_each]], {"axis": 1}, 2)
    chosen = b.Gather(_survivors(b, boxes, b.Slice(best, [0], [1], [1]), limits), 2, axis=1)
    best, classes = b.Gather(best, chosen), b.Gather(classes, chosen)
    repeated = chosen if classes_each == 1 else b.reshape(b.Tile(b.Unsqueeze(chosen, [1]), [1, classes_each]), -1)
    return _rows(b, boxes, repeated, classes, best), b.Shape(chosen)


def _best_of_each_class(
    b: Builder, boxes: TensorInfo, scores: TensorInfo, limits: tuple[Any, ...], most: int
) -> tuple[TensorInfo, TensorInfo]:
    """Boxes compete within each class, and the best survivors of all are reported."""
    survivors = _survivors(b, boxes, scores, limits)
    count = b.Min(b.dim(survivors, 0), most)
    best, order = b.apply("TopK", [b.GatherND(scores, b.Gather(survivors, [2, 1], axis=1)), count], {"axis": 0}, 2)
    survivors = b.Gather(survivors, order)
    return _rows(b, boxes, b.Gather(survivors, 2, axis=1), b.Gather(survivors, 1, axis=1), best), count
