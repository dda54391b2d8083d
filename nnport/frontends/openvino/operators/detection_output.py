"""The last step of an SSD detector."""

from typing import NamedTuple

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.openvino.attributes import Ints
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.steps import padded, part, refuse

_MOST_IMAGES = 256


class Coding(NamedTuple):
    """How a box is predicted from a prior."""

    code_type: str = "caffe.PriorBoxParameter.CORNER"
    variance_encoded_in_target: bool = False
    normalized: bool = False
    input_height: int = 1
    input_width: int = 1
    clip_before_nms: bool = False


class Suppression(NamedTuple):
    nms_threshold: float
    keep_top_k: Ints
    confidence_threshold: float = 0
    background_label_id: int = 0
    top_k: int = -1
    clip_after_nms: bool = False


@lowers("DetectionOutput")
def detection_output(
    b: Builder,
    offsets: TensorInfo,
    scores: TensorInfo,
    priors: TensorInfo,
    *refinements: TensorInfo,
    coding: Coding,
    how: Suppression,
    share_location: bool = True,
    decrease_label_id: bool = False,
) -> TensorInfo:
    """Rows of image, class, score and corners. After the last detection comes a row for the image -1, then zeros."""
    refuse(refinement=refinements, decrease_label_id=decrease_label_id)
    batch, count = scores.size(0), priors.size(2) // (4 if coding.normalized else 5)
    if batch > _MOST_IMAGES:
        raise Unsupported(f"it is spelled out for each image, and takes at most {_MOST_IMAGES}")
    classes = scores.size(1) // count
    boxes = _decoded(b, b.reshape(offsets, batch, count, 1 if share_location else classes, 4), priors, coding)
    scores = b.Transpose(b.reshape(scores, batch, count, classes), perm=(0, 2, 1))
    rows = [_detections(b, image, b.Gather(boxes, image), b.Gather(scores, image), how) for image in range(batch)]
    total = batch * (how.keep_top_k[0] if how.keep_top_k[0] > 0 else classes * (how.top_k if how.top_k > 0 else count))
    ended = b.Concat(*rows, b.constant([[-1.0, 0, 0, 0, 0, 0, 0]]), axis=0)
    return b.reshape(part(b, padded(b, ended, 0, 0, total), 0, 0, total), 1, 1, total, 7)


def _decoded(b: Builder, offsets: TensorInfo, priors: TensorInfo, coding: Coding) -> TensorInfo:
    """Corners as [image, prior, class or 1, 4]."""
    batch, count = priors.size(0), offsets.size(1)
    corners = b.reshape(b.Gather(priors, 0, axis=1), batch, count, 1, -1)
    if not coding.normalized:
        corners = b.Div(part(b, corners, 3, 1), [coding.input_width, coding.input_height] * 2)
    if not coding.variance_encoded_in_target:
        offsets = b.Mul(offsets, b.reshape(part(b, b.Gather(priors, 1, axis=1), 1, 0, 4 * count), batch, count, 1, 4))
    if coding.code_type.upper().endswith("CENTER_SIZE"):
        (low, high), (shifts, log_ratios) = _halves(b, corners), _halves(b, offsets)
        sizes = b.Sub(high, low)
        centres = b.Add(b.Mul(shifts, sizes), b.Mul(b.Add(low, high), 0.5))
        reach = b.Mul(b.Exp(log_ratios), b.Mul(sizes, 0.5))
        boxes = b.Concat(b.Sub(centres, reach), b.Add(centres, reach), axis=-1)
    else:
        boxes = b.Add(corners, offsets)
    return b.Clip(boxes, 0, 1) if coding.clip_before_nms else boxes


def _halves(b: Builder, boxes: TensorInfo) -> list[TensorInfo]:
    return b.apply("Split", [boxes, [2, 2]], {"axis": -1}, 2)


def _detections(b: Builder, image: int, boxes: TensorInfo, scores: TensorInfo, how: Suppression) -> TensorInfo:
    """One image's, by class and then by score. Each class is an image of its own to NonMaxSuppression."""
    labels = [label for label in range(scores.size(0)) if label != how.background_label_id]
    scores, count = b.Gather(scores, labels), scores.size(1)
    scores, priors = b.apply("TopK", [scores, [min(how.top_k, count) if how.top_k >= 0 else count]], {}, 2)
    by_class = b.Transpose(boxes, perm=(1, 0, 2))
    if by_class.dims[0] == 1:
        boxes = b.Gather(b.Squeeze(by_class, [0]), priors)
    else:
        boxes = b.GatherND(b.Gather(by_class, labels), b.Unsqueeze(priors, [2]), batch_dims=1)
    low, high = _halves(b, boxes)
    upright = b.Concat(low, b.Max(low, high), axis=-1)  # A box that is inside out overlaps nothing.
    limits = [count], [float(how.nms_threshold)], [float(how.confidence_threshold)]
    places = b.Gather(b.NonMaxSuppression(upright, b.Unsqueeze(scores, [1]), *limits), [0, 2], axis=1)
    if how.keep_top_k[0] >= 0:
        most = b.Min(b.dim(places, 0), how.keep_top_k[0])
        _, kept = b.apply("TopK", [b.GatherND(scores, places), most], {}, 2)
        places = b.Gather(places, b.apply("TopK", [kept, most], {"largest": 0}, 2)[0])
    heads = b.Gather(np.array([[image, label] for label in labels], np.float32), b.Gather(places, 0, axis=1))
    corners = b.GatherND(b.Clip(boxes, 0, 1) if how.clip_after_nms else boxes, places)
    return b.Concat(heads, b.Unsqueeze(b.GatherND(scores, places), [1]), corners, axis=1)
