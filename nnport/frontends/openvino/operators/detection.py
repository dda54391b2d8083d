"""Regions of interest, suppression, and YOLO's activations."""

from typing import Literal

from nnport.frontends.openvino.attributes import Ints
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import part, refuse


@lowers("ROIAlign")
def roi_align(
    b: Builder,
    x: TensorInfo,
    regions: TensorInfo,
    images: TensorInfo,
    *,
    pooled_h: int,
    pooled_w: int,
    sampling_ratio: int,
    spatial_scale: float,
    mode: Literal["avg"],
    aligned_mode: Literal["asymmetric", "half_pixel_for_nn", "half_pixel"] = "asymmetric",
) -> TensorInfo:
    return b.RoiAlign(
        x,
        b.Add(regions, 0.5) if aligned_mode == "half_pixel" else regions,
        b.cast(images, dtypes.INT64),
        coordinate_transformation_mode="output_half_pixel" if aligned_mode == "asymmetric" else "half_pixel",
        output_height=pooled_h,
        output_width=pooled_w,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


@lowers("ROIPooling")
def roi_pooling(
    b: Builder, *inputs: TensorInfo, pooled_h: int, pooled_w: int, spatial_scale: float, method: Literal["max"] = "max"
) -> TensorInfo:
    return b.MaxRoiPool(*inputs, pooled_shape=(pooled_h, pooled_w), spatial_scale=spatial_scale)


@lowers("NonMaxSuppression")
def non_max_suppression(
    b: Builder,
    boxes: TensorInfo,
    scores: TensorInfo,
    *limits: TensorInfo,
    box_encoding: Literal["corner", "center"] = "corner",
    sort_result_descending: bool = True,
    output_type: DType = dtypes.INT64,
) -> list[TensorInfo]:
    defaults = [b.constant(each) for each in (0, 0.0, 0.0, 0.0)]
    most, overlap, threshold, softness = (b.reshape(each, 1) for each in (*limits, *defaults[len(limits) :]))
    refuse(soft_nms_sigma=softness.constant is None or softness.value.any())
    overlap = b.Mul(overlap, 1 - 2**-24)  # OpenVINO also suppresses an overlap that equals the threshold.
    rows = b.NonMaxSuppression(
        boxes, scores, b.vector(most), overlap, threshold, center_point_box=box_encoding == "center"
    )
    if sort_result_descending:
        rows = b.Gather(rows, b.apply("TopK", [b.GatherND(scores, rows), b.dim(rows, 0)], {}, 2)[1])
    classes, chosen = b.cast(part(b, rows, 1, 0, 2), scores.dtype), b.Unsqueeze(b.GatherND(scores, rows), [1])
    return [b.cast(rows, output_type), b.Concat(classes, chosen, axis=1), b.cast(b.dim(rows, 0), output_type)]


@lowers("RegionYolo")
def region_yolo(
    b: Builder,
    x: TensorInfo,
    *,
    coords: int,
    classes: int,
    num: int,
    do_softmax: bool = True,
    mask: Ints = (),
    axis: int = 1,
    end_axis: int = 3,
) -> TensorInfo:
    """The activations of each anchor's centre, objectness and classes."""
    anchors = b.reshape(x, b.dim(x, 0), num if do_softmax else len(mask), coords + 1 + classes, b.Shape(x, start=2))
    centre, size, objectness, scores = b.apply("Split", [anchors, [2, coords - 2, 1, classes]], {"axis": 2}, 4)
    scores = b.Softmax(scores, axis=2) if do_softmax else b.Sigmoid(scores)
    y = b.Concat(b.Sigmoid(centre), size, b.Sigmoid(objectness), scores, axis=2)
    return (
        b.reshape(y, b.Shape(x, end=axis), -1, b.Shape(x, start=end_axis % 4 + 1))
        if do_softmax
        else b.reshape(y, b.Shape(x))
    )
