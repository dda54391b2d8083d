"""The layers with which detectors end."""

import numpy as np
import pytest

from tests.frontends.openvino.models import check_ir, layer
from tests.harness import floats

IMAGE, REGIONS = floats(2, 2, 8, 8), np.float32([[0.5, 1, 9, 12], [3, 2, 14, 7.5]])
CORNERS = np.concatenate([floats(2, 12, 2, low=0, high=0.4), floats(2, 12, 2, low=0.5, high=1, seed=1)], 2)


@pytest.mark.parametrize("aligned", ["asymmetric", "half_pixel_for_nn", "half_pixel"])
def test_roi_align(aligned):
    attrs = {"pooled_h": 2, "pooled_w": 3, "sampling_ratio": 2, "spatial_scale": 0.5, "mode": "avg"}
    check_ir(lambda *xs: layer("ROIAlign", *xs, aligned_mode=aligned, **attrs), IMAGE, REGIONS, np.int32([1, 0]))


def test_roi_pooling():
    attrs = {"pooled_h": 2, "pooled_w": 3, "output_size": [2, 3], "spatial_scale": 0.5, "method": "max"}
    check_ir(lambda *xs: layer("ROIPooling", *xs, **attrs), IMAGE, np.insert(REGIONS, 0, [1, 0], 1))


@pytest.mark.parametrize(
    ("opset", "is_sorted", "encoding"), [(4, True, "corner"), (5, False, "center"), (9, True, "corner")]
)
def test_suppression(opset, is_sorted, encoding):
    attrs = {"opset": opset, "sort_result_descending": is_sorted, "box_encoding": encoding, "output_type": "i32"}
    check_ir(lambda *xs: layer("NonMaxSuppression", *xs, 4, 0.5, -0.2, **attrs), CORNERS, floats(2, 3, 12))


def test_an_overlap_that_equals_the_threshold_suppresses():
    boxes, scores = np.float32([[[0, 0, 1, 1], [0, 0, 1, 2]]]), np.float32([[[0.9, 0.8]]])
    check_ir(lambda *xs: layer("NonMaxSuppression", *xs, 4, 0.5, 0.0), boxes, scores)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"keep_top_k": [40], "top_k": 5, "background_label_id": -1, "clip_after_nms": True},
        {"code_type": "caffe.PriorBoxParameter.CORNER", "clip_before_nms": True},
        {"variance_encoded_in_target": True, "keep_top_k": [-1], "background_label_id": 2},
        {"share_location": False},
        {"confidence_threshold": 2.0},
    ],
)
def test_detection_output(changes):
    attrs = {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "keep_top_k": [7], "nms_threshold": 0.45}
    attrs |= {"normalized": True, "confidence_threshold": 0.3, "top_k": -1, "background_label_id": 0} | changes
    priors = np.stack([CORNERS[0].ravel(), np.tile(np.float32([0.1, 0.1, 0.2, 0.2]), 12)])[None]
    priors = priors[:, :1] if "variance_encoded_in_target" in changes else priors
    offsets, scores = floats(2, 48 * (3 if "share_location" in changes else 1)), floats(2, 36, low=0)
    check_ir(lambda *xs: layer("DetectionOutput", *xs, priors, **attrs), offsets, scores, targets=["onnx", "openvino"])


@pytest.mark.parametrize(
    ("kind", "attrs"),
    [
        ("PriorBox", {"min_size": [8.0, 12.0], "max_size": [16.0, 20.0], "aspect_ratio": [2.0, 3.0], "flip": True}),
        (
            "PriorBox",
            {"min_size": [8.0], "max_size": [16.0], "aspect_ratio": [2.0], "min_max_aspect_ratios_order": False},
        ),
        ("PriorBox", {"min_size": [0.2, 0.4], "aspect_ratio": [2.0], "scale_all_sizes": False, "step": -1.0}),
        ("PriorBox", {"fixed_size": [9.0, 16.0], "density": [2.0, 1.0], "fixed_ratio": [2.0], "step": 8.0}),
        ("PriorBoxClustered", {"width": [5.0, 30.0], "height": [9.0, 20.0], "step_w": 9.0, "step_h": 7.0}),
        ("PriorBoxClustered", {"width": [5.0, 30.0], "height": [9.0, 20.0], "clip": False}),
    ],
)
def test_priors(kind, attrs):
    def build(x):
        return layer("Add", x, layer(kind, [3, 4], [24, 40], offset=0.4, variance=[0.1, 0.1, 0.2, 0.2], **attrs))

    check_ir(build, np.float32(0))


@pytest.mark.parametrize("softmax", [True, False])
def test_region_yolo(softmax):
    attrs = {"coords": 4, "classes": 3, "num": 2, "mask": [0, 1], "anchors": [1.0] * 4, "axis": 1, "end_axis": 3}
    check_ir(lambda x: layer("RegionYolo", x, do_softmax=softmax, **attrs), floats(2, 16, 3, 3))
