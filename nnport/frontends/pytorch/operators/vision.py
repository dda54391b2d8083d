"""torchvision's operators, of which detectors are made."""

from nnport.frontends.pytorch.operands import LOWERINGS
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import part


@LOWERINGS.register("torchvision.nms")
def non_maximum_suppression(b: Builder, boxes: TensorInfo, scores: TensorInfo, iou_threshold: float) -> TensorInfo:
    boxes, scores = b.Unsqueeze(b.cast(boxes, dtypes.FLOAT32), [0]), b.Unsqueeze(b.cast(scores, dtypes.FLOAT32), [0, 1])
    return b.Gather(b.NonMaxSuppression(boxes, scores, b.dim(boxes, 1), [iou_threshold]), 2, axis=1)


@LOWERINGS.register("torchvision.roi_align")
def roi_align(
    b: Builder, x: TensorInfo, regions: TensorInfo, scale: float, height: int, width: int, samples: int, aligned: bool
) -> TensorInfo:
    """Each region starts with the number of its image."""
    return b.RoiAlign(
        x,
        part(b, regions, 1, 1),
        b.cast(b.Gather(regions, 0, axis=1), dtypes.INT64),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=max(samples, 0),
        spatial_scale=scale,
    )


@LOWERINGS.register("torchvision.deform_conv2d")
def deformable_convolution(
    b: Builder, x: TensorInfo, weight: TensorInfo, offset: TensorInfo, mask: TensorInfo, bias: TensorInfo, *window: int
) -> TensorInfo:
    *_, groups, offset_groups, has_mask = window
    attrs = {"strides": window[:2], "pads": window[2:4] * 2, "dilations": window[4:6]}
    return b.DeformConv(
        x, weight, offset, bias, mask if has_mask else None, group=groups, offset_group=offset_groups, **attrs
    )
