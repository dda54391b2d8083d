"""Normalizations of large, nearly flat planes, where one running sum in float32 loses the mean."""

import numpy as np
import pytest

from tests.harness import check, floats, onnx_model

SIZES = (1, 8, 360, 360)
X = floats(*SIZES, low=3.05, high=3.15)
CONSTANTS = {"w": np.eye(8, dtype="f")[..., None, None], "ones": np.ones(8, "f"), "zeros": np.zeros(8, "f")}
CONSTANTS |= {"one": np.ones((1, 1, 1), "f"), "axes": [2, 3], "epsilon": np.float32(1e-5)}
SPELLED_OUT = """m = ReduceMean(f, axes) d = Sub(f, m) q = Pow(d, two) v = ReduceMean(q, axes) e = Add(v, epsilon)
    r = Sqrt(e) y = Div(d, r)"""


def model_of(body, dims="1, 8, 360, 360"):
    """Behind a convolution, a runtime keeps the channels last or in blocks."""
    text = f"g (float[{dims}] x) => (float[{dims}] y) {{ f = Conv(x, w) {body} }}"
    return onnx_model(text, 21, two=np.float32(2), **CONSTANTS)


def normalized(groups):
    rows = X.astype(np.float64).reshape(groups, -1)
    return np.float32((rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)).reshape(SIZES)


@pytest.mark.parametrize("dims", ["1, 8, 360, 360", "N, 8, H, W"])
@pytest.mark.parametrize(
    ("body", "groups", "pipeline"),
    [
        ("y = InstanceNormalization(f, ones, zeros)", 8, "default"),
        ("y = GroupNormalization<num_groups = 2>(f, ones, zeros)", 2, "default"),
        ("y = LayerNormalization<axis = 1>(f, one)", 1, "default"),
        (SPELLED_OUT, 8, "none"),
    ],
    ids=["instance", "group", "layer", "spelled out"],
)
def test_a_normalization_in_openvino(body, groups, pipeline, dims):
    check(model_of(body, dims), [X], want=[[normalized(groups)]], targets=["openvino"], pipeline=pipeline, atol=1e-3)


def test_a_normalization_along_a_long_signal():
    text = "g (float[1, 8, T] x) => (float[1, 8, T] y) { f = Conv(x, w) y = InstanceNormalization(f, ones, zeros) }"
    model = onnx_model(text, **CONSTANTS | {"w": CONSTANTS["w"][..., 0]})
    check(model, [X.reshape(1, 8, -1)], want=[[normalized(8).reshape(1, 8, -1)]], atol=1e-3)


@pytest.mark.parametrize("dims", ["1, 8, 360, 360", "N, 8, H, W"])
def test_a_mean_that_is_subtracted(dims):
    check(model_of("m = ReduceMean(f, axes) y = Sub(f, m)", dims), [X], atol=3e-5)


@pytest.mark.parametrize("dims", ["1, 3, 720, 720", "N, 3, H, W"])
@pytest.mark.parametrize(
    ("body", "reduction"),
    [
        ("y = GlobalAveragePool(f)", np.mean),
        ("y = ReduceMean(f, axes)", np.mean),
        ("rows = ReduceMean(f, last) y = ReduceMean(rows, axes)", np.mean),
        ("y = ReduceSum(f, axes)", np.sum),
    ],
    ids=["pool", "mean", "two means", "sum"],
)
def test_reducing_an_image_with_few_channels(body, reduction, dims):
    """No processor keeps three channels in blocks, so they come last, and each would have one running sum."""
    x = floats(1, 3, 720, 720, low=2.9, high=2.94)
    text = f"g (float[{dims}] x) => (float[?, 3, 1, 1] y) {{ f = Conv(x, w) {body} }}"
    model = onnx_model(text, 21, w=CONSTANTS["w"][:3, :3], axes=[2, 3], last=[3])
    want = np.float32(reduction(x.astype(np.float64), (2, 3), keepdims=True))
    check(model, [x], want=[[want]], targets=["openvino", "tflite"])


@pytest.mark.parametrize("dims", ["1, 8, 719, 719", "N, 8, H, W"])
def test_an_instance_normalization_rounds_its_mean_as_its_source_does(dims):
    """With dynamic sizes, TFLite's mean is nearer to the exact one, since summing so would cost it transposes."""
    x, targets = floats(1, 8, 719, 719, low=2.9, high=2.94), ["onnx", "openvino", *["tflite"] * ("H" not in dims)]
    check(model_of("y = InstanceNormalization(f, ones, zeros)", dims), [x], targets=targets, atol=1e-3)
