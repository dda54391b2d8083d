"""torchvision's operators, on cases whose results follow from their definitions.

torchvision does not import beside every build of torch. So the programs are traced with operators of the same schemas,
which are then renamed.
"""

import io
import zipfile

import numpy as np
import torch
import torch.nn.functional as F

from tests.frontends.pytorch.exports import archive
from tests.harness import WITH_OPEN_SIZES, check, floats

WINDOW = "int stride_h, int stride_w, int pad_h, int pad_w, int dilation_h, int dilation_w"
traced = torch.library.Library("traced_vision", "DEF")
traced.define("nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
traced.define("roi_align(Tensor x, Tensor rois, float scale, int height, int width, int ratio, bool aligned) -> Tensor")
traced.define(
    f"deform_conv2d(Tensor x, Tensor weight, Tensor offset, Tensor mask, Tensor bias, {WINDOW}, "
    "int groups, int offset_groups, bool use_mask) -> Tensor"
)
fake = torch.library.register_fake
fake("traced_vision::nms", lambda x, *_: x.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64))
fake("traced_vision::roi_align", lambda x, rois, _, *rest: x.new_empty(len(rois), x.shape[1], *rest[:2]))
fake("traced_vision::deform_conv2d", lambda x, w, offset, *_: x.new_empty(len(x), len(w), *offset.shape[2:]))
vision = torch.ops.traced_vision


def check_vision(function, *arrays, want):
    old = zipfile.ZipFile(io.BytesIO(archive(function, *arrays)))
    with zipfile.ZipFile(source := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"traced_vision", b"torchvision"))
    check(source.getvalue(), list(arrays), want=[[want]], targets=WITH_OPEN_SIZES)


def test_suppression_keeps_the_best_of_boxes_that_overlap():
    boxes = np.float32([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30], [6, 0, 16, 10]])
    scores = np.float32([0.5, 0.7, -0.2, 0.6])
    check_vision(lambda boxes, scores: vision.nms(boxes, scores, 0.5), boxes, scores, want=np.int64([1, 3, 2]))


def test_a_region_of_a_ramp_has_the_values_at_the_centres_of_its_bins():
    ramp = np.float32(np.add.outer(10 * np.arange(8), np.arange(8)))
    images, regions = np.stack([ramp, ramp + 100])[:, None], np.float32([[1, 2, 4, 14, 12]])
    want = np.float32(100 + np.add.outer([25, 45], [1.5, 3.5, 5.5]))[None, None]
    check_vision(lambda x, rois: vision.roi_align(x, rois, 0.5, 2, 3, 2, True), images, regions, want=want)


def test_a_convolution_whose_offsets_are_one_row_is_that_of_the_shifted_image():
    x, weight, bias = floats(1, 4, 7, 6), torch.tensor(floats(2, 2, 2, 3)), torch.tensor(floats(2))
    want = F.conv2d(F.pad(torch.tensor(x), (1, 1, -1, 1)) / 2, weight, bias, (2, 1), groups=2).numpy()
    offset, mask = np.zeros((1, 12, 3, 6), np.float32), np.full((1, 6, 3, 6), 0.5, np.float32)
    offset[:, ::2] = 1

    def deformed(x, offset, mask):
        return vision.deform_conv2d(x, weight, offset, mask, bias, 2, 1, 0, 1, 1, 1, 2, 1, True)

    check_vision(deformed, x, offset, mask, want=want)
