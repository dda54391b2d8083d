"""Tensors that turn out to have no elements."""

import numpy as np
import pytest

from tests.harness import check, floats, onnx_model

LITE = {"targets": ["tflite"]}


@pytest.mark.parametrize(
    "layer",
    [
        "y = MaxPool<kernel_shape = [2, 2]>(found)",
        "y = AveragePool<kernel_shape = [2, 2]>(found)",
        "y = Softmax<axis = 0>(found)",
        "f = Flatten(found) t = Transpose(f) y = MatMul(f, t)",
        "f = Flatten(found) t = Transpose(f) y = MatMul(t, f)",
    ],
)
def test_a_layer_after_a_search_that_finds_nothing(layer):
    text = f"g (float[N, 2, 4, 4] x, bool[N] keep) => (y) {{ found = Compress<axis = 0>(x, keep) {layer} }}"
    check(text, *[[floats(3, 2, 4, 4), np.arange(3) < count] for count in (2, 0, 3)], **LITE)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("a = Relu(x) b = Slice(a, zero, zero, one) y = Abs(b)", (2, 7, 4)),
        ("y, z = TopK(x, one)", (2, 0, 4)),
        ("z, y = Split<axis = 1, num_outputs = 2>(x)", (1, 1, 4)),
    ],
)
def test_an_empty_output(body, shape):
    check(onnx_model(f"g (float[N, T, 4] x) => (y) {{ {body} }}", zero=[0], one=[1]), [floats(*shape)], **LITE)


def test_no_axes_mean_all_axes():
    feeds = [[floats(3, 5), np.int64(axes)] for axes in ([], [1])]
    check("g (float[3, 5] x, int64[K] axes) => (y) { y = ReduceSum(x, axes) }", *feeds, **LITE)


def test_the_largest_of_no_positions():
    check("g (float[N] x) => (y) { a = NonZero(x) y = ReduceMax<keepdims = 0>(a) }", [np.zeros(2, "f")], **LITE)
