"""The detection post-processing, MediaPipe's operators, and the builtins that fit no table."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

import nnport
from tests.frontends.tflite.building import Model, Tensor, const, grid_for, options, quantized, result, single
from tests.harness import DEFAULT, floats

F32 = np.float32
SAME, VALID = 1, 2
IMAGE = floats(1, 6, 4, 3)


def detection(background=1, keypoints=0, dtype=None, **changed):
    anchors = np.concatenate([floats(20, 2, low=0.2, high=0.8), floats(20, 2, low=0.3, high=0.5, seed=1)], axis=1)
    # Distinct even as 8-bit numbers, as LiteRT leaves the order of equal scores open.
    scores = np.argsort(floats(20 * (3 + background))).reshape(1, 20, -1).astype(F32) / 80
    inputs = [Tensor(floats(1, 20, 4 + keypoints)), Tensor(scores), const(anchors)]
    inputs = [quantized(each, dtype, *grid_for([each.value], dtype)) if dtype else each for each in inputs]
    fields = {"num_classes": 3, "max_detections": 5, "max_classes_per_detection": 1, "detections_per_class": 2}
    fields |= {"nms_iou_threshold": 0.3, "nms_score_threshold": 0.25}
    fields |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    return single("TFLite_Detection_PostProcess", inputs, flexbuffers.Dumps(fields | changed), [F32] * 4)


DETECTIONS = {
    "fast": detection(),
    "regular": detection(use_regular_nms=True),
    "uint8": detection(dtype=np.uint8),
    "keypoints and no background": detection(background=0, keypoints=2),
    "two classes each": detection(max_classes_per_detection=2),
    "fewer than the most": detection(use_regular_nms=True, nms_score_threshold=0.95),
}


@pytest.mark.parametrize("name", DETECTIONS)
def test_detection(name):
    feed = DETECTIONS[name].main.feed
    nothing = {port: np.full_like(value, value.min()) for port, value in feed.items()}
    DETECTIONS[name].check(feed, nothing)


def test_a_count_that_is_always_the_most_does_not_keep_a_detector_from_being_verified(tmp_path):
    model = detection(nms_score_threshold=-1e9, nms_iou_threshold=1.0).bytes()
    assert nnport.convert(model, tmp_path / "model.onnx", verify=True).verification.status == "passed"


def transposed_convolution(padding, stride, kernel, sizes):
    inputs = [IMAGE, const(floats(5, *kernel, 3)), const(floats(5))]
    fields = struct.pack("<3i", padding, *stride[::-1])
    return single("Convolution2DTransposeBias", inputs, fields, result(shape=(1, *sizes, 5)))


def pool_and_unpool(window):
    model, pooled = Model(), (1, 6 // window[0], 4 // window[1], 3)
    fields = struct.pack("<10i", VALID, *window[::-1] * 2, *[0] * 5)
    maxima, places = model.main.op("MaxPoolingWithArgmax2D", [IMAGE], fields, [result(shape=pooled) for _ in range(2)])
    spread = model.main.op("MaxUnpooling2D", [maxima, places], fields, result(shape=IMAGE.shape))
    model.main.finish(maxima, spread)
    return model


MEDIAPIPE = {
    "doubling": transposed_convolution(SAME, (2, 2), (2, 2), (12, 8)),
    "overlapping": transposed_convolution(SAME, (2, 2), (3, 4), (12, 8)),
    "valid": transposed_convolution(VALID, (2, 1), (3, 2), (13, 5)),
    "pooling": pool_and_unpool((2, 2)),
    "pooling in oblongs": pool_and_unpool((3, 2)),
}


@pytest.mark.parametrize("name", MEDIAPIPE)
def test_mediapipe(name):
    """Of LiteRT's kernels, only XNNPACK's have these."""
    MEDIAPIPE[name].check(kernels=[DEFAULT])


def complex_parts(name, rows=4):
    model = Model()
    spectrum = model.main.op("RFFT2D", [floats(2, 3, 7), const([rows, 8])], outputs=np.complex64)
    model.main.finish(model.main.op(name, [spectrum]))
    return model


COMPLEX = {name: complex_parts(name) for name in ["REAL", "IMAG", "COMPLEX_ABS"]}


def test_the_spectrum_of_one_row_takes_one_transform():
    assert len(complex_parts("REAL", rows=1).check().find("DFT")) == 1


@pytest.mark.parametrize("name", COMPLEX)
def test_spectrum(name):
    COMPLEX[name].check()


def moments(name, inputs, dtype=F32):
    """The mean and the mean square of many draws, since no two runtimes draw the same."""
    model, mean = Model(), options("Reducer")
    draws = model.main.op(name, inputs, options("Random", seed=1, seed2=2), dtype)
    draws = model.main.op("CAST", [draws])
    powers = draws, model.main.op("SQUARE", [draws])
    model.main.finish(*[model.main.op("MEAN", [each, const([0, 1])], mean) for each in powers])
    return model


RANDOM = {
    "uniform": moments("RANDOM_UNIFORM", [np.array([300, 200], np.int32)]),
    "normal": moments("RANDOM_STANDARD_NORMAL", [np.array([300, 200], np.int32)]),
    "multinomial": moments("MULTINOMIAL", [floats(2, 3), const(30000)], np.int64),
}


@pytest.mark.parametrize("name", RANDOM)
def test_random_numbers(name):
    RANDOM[name].check(atol=0.05)
