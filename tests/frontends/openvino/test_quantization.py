"""Weights that are stored narrow, and FakeQuantize."""

from pathlib import Path

import numpy as np
import openvino as ov
import pytest

import nnport
from tests.frontends.openvino.models import check_ir, layer, op, saved
from tests.harness import TARGETS, check, convolution_kernels, floats, ints, ops

X, IMAGE = floats(3, 64), floats(1, 4, 6, 6, low=-2, high=2)
WINDOW = {"strides": [1, 1], "dilations": [1, 1], "pads_begin": [1, 1], "pads_end": [1, 1]}


def packed(kind, *shape):
    tensor = ov.Tensor(getattr(ov.Type, kind), shape)
    tensor.data.view(np.uint8)[:] = ints(*tensor.data.shape, low=0, high=119, dtype=np.uint8)  # No float8 is NaN.
    return ov.op.Constant(tensor)


def fake_quantize(x, low, high, levels=256, outputs=None):
    return layer("FakeQuantize", x, *map(np.float32, (low, high, *(outputs or (low, high)))), levels=levels)


def test_float16_weights_stay_so(tmp_path):
    def build(x):
        return layer("MatMul", x, floats(64, 512), transpose_a=False, transpose_b=False)

    check_ir(build, X, half=True, targets=TARGETS)
    (file,) = nnport.convert(saved(tmp_path, build, X, half=True), tmp_path / "model.onnx").files
    assert Path(file).stat().st_size < 1.1 * 2 * 64 * 512


def test_float16_layers_compute_in_float32():
    graph = check_ir(lambda x: op.subtract(op.add(x, np.float16(2048)), np.float16(2048)), np.float16(X), atol=1e-3)
    assert [tensor.dtype for tensor in (*graph.inputs, *graph.outputs)] == [np.float16] * 2


@pytest.mark.parametrize(
    ("kind", "shape", "has_zero"),
    [
        ("u8", [96, 64], True),
        ("i8", [96, 64], False),
        ("u4", [96, 2, 32], True),
        ("i4", [96, 2, 32], False),
        ("u2", [96, 2, 32], True),
    ],
)
def test_compressed_weights_stay_integers(kind, shape, has_zero):
    """As NNCF writes them."""

    def build(x):
        weights, each = op.convert(packed(kind, *shape), "f16"), (*shape[:-1], 1)
        weights = op.subtract(weights, op.convert(packed(kind, *each), "f16")) if has_zero else weights
        weights = op.reshape(op.multiply(weights, np.float16(2.0 ** ints(*each, low=-8, high=-5))), [96, 64], False)
        return op.matmul(x, op.convert(weights, "f32"), False, True)

    graph = check_ir(build, X, targets=["onnx", "openvino"], atol=1e-4)
    assert all(each.dtype.itemsize == 1 for each in graph.constants() if each.constant.size == 96 * 64)


@pytest.mark.parametrize("kind", ["nf4", "u1", "f4e2m1", "f8e4m3", "f8e5m2"])
def test_other_narrow_weights(kind):
    check_ir(
        lambda x: op.matmul(x, op.multiply(op.convert(packed(kind, 8, 64), "f32"), floats(8, 1)), False, True),
        X,
        rtol=1e-3,
    )


def test_a_quantized_convolution_runs_on_integers(tmp_path):
    def build(x):
        largest = floats(8, 1, 1, 1, low=0.5)
        weights = fake_quantize(floats(8, 4, 3, 3), -largest, largest, 255)
        y = op.add(layer("Convolution", fake_quantize(x, -2.56, 2.54), weights, **WINDOW), floats(1, 8, 1, 1))
        return fake_quantize(op.relu(y), 0, 7.65)

    check_ir(build, IMAGE, targets=TARGETS, atol=0.031)
    result = nnport.convert(saved(tmp_path, build, IMAGE), tmp_path / "model.onnx", verify=True)
    assert result.verification.status == "passed"
    assert convolution_kernels(Path(result.files[0])) == {"integer": 1}


def test_grouped_weights_with_a_scale_for_each_channel():
    def build(x):
        weights = op.multiply(op.convert(packed("i8", 2, 3, 2, 3, 3), "f32"), floats(2, 3, 1, 1, 1) / 99)
        return layer("GroupConvolution", x, weights, **WINDOW)

    assert ops(check_ir(build, IMAGE)) == {"DequantizeLinear": 1, "Conv": 1}


@pytest.mark.parametrize(
    ("bounds", "is_linear"),
    [
        ((-1.28, 1.27), True),
        ((-1.27, 1.27, 255), True),
        ((0, 1.5, 16), True),
        ((np.zeros((1, 4, 1, 1)), floats(1, 4, 1, 1, low=1, high=2)), True),
        ((-1.28, 1.27, 256, (0, 2.55)), True),
        ((-1.0, 1.3), False),  # 0 is no level.
        ((0.5, 1.5), False),
        ((-1.0, 1.0, 1024), False),
    ],
)
def test_fake_quantize(bounds, is_linear):
    assert ("QuantizeLinear" in ops(check_ir(lambda x: fake_quantize(x, *bounds), IMAGE))) == is_linear


def test_equal_bounds_are_a_threshold(tmp_path):
    """By the layer's definition. The CPU plugin gives NaN."""
    source = saved(tmp_path, lambda x: fake_quantize(x, 0.1, 0.1, 2, (-1, 1)), IMAGE)
    check(source, [IMAGE], want=[[np.float32(np.where(IMAGE > 0.1, 1, -1))]], targets=["onnx"])


def test_ties_keep_their_side():
    check_ir(lambda x: fake_quantize(x, -3, 252), np.float32([-1.5, -0.5, 0.5, 1.5, 2.5]))


@pytest.mark.parametrize(("kind", "bounds"), [("u8", (0, 255)), ("i8", (-128, 127))])
def test_quantizing_to_integers_is_one_operator(kind, bounds):
    graph = check_ir(lambda x: op.convert(fake_quantize(x, -1, 1.55, outputs=bounds), kind), IMAGE)
    assert ops(graph) == {"QuantizeLinear": 1}


@pytest.mark.parametrize("kind", ["f8e4m3", "f8e5m2"])
def test_fake_convert(kind):
    check_ir(lambda x: layer("FakeConvert", x, 300.0, 0.5, destination_type=kind), IMAGE)
