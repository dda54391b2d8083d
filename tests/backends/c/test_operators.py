"""The forms of operators that only C has a way of its own for. Every `check` elsewhere converts to C too."""

import numpy as np
import pytest
import tensorflow as tf

from tests.backends.c.written import written
from tests.harness import check, check_tf, floats, load, onnx_model


def test_a_window_that_moves_in_a_loop():
    def summed(x):
        def step(i, total):
            return i + 1, total + tf.slice(x, [0, 2 * i, i], [1, 3, 2]) * tf.reduce_sum(x[:, i : i + 3, 1:3], 1)

        return tf.while_loop(lambda i, _: i < 4, step, [0, tf.zeros([1, 3, 2])])[1]

    check_tf(summed, floats(1, 12, 5), targets=["c"])


def test_a_window_that_would_come_out_shorter_is_an_error(tmp_path):
    text = "g (float[6] x, int64[1] i) => (float[?] y) { end = Add(i, three) y = Slice(x, i, end) }"
    check(model := onnx_model(text, three=[3]), *[[floats(6), np.array([i])] for i in (0, 3, -4, -6)], targets=["c"])
    written(model, tmp_path)
    for start in (4, -1, -3, -7):
        with pytest.raises(RuntimeError, match="out of range"):
            load(tmp_path / "model.c")({"x": floats(6), "i": np.array([start])})


@pytest.mark.parametrize("pads", [[-4, 2], [2, -4], [-1, 2]])
def test_padding_that_cuts_more_than_there_is(pads):
    model = onnx_model("g (float[3] x) => (float[?] y) { y = Pad(x, pads, value) }", pads=pads, value=np.float32(9))
    check(model, targets=["c"])


def test_a_scattered_mean():
    text = 'g (int32[2, 2] x, int32[2, 2] u) => (int32[2, 2] y) { y = ScatterND<reduction = "mean">(x, i, u) }'
    feed = [np.int32([[1, 2], [3, 4]]), np.int32([[3, -4], [5, 0]])]
    check(onnx_model(text, opset=29, i=[[0], [-2]]), feed, want=[[np.int32([[3, -1], [3, 4]])]], targets=["c"])


def test_depth_to_space():
    """GCC 12 drops this step if it can see that both tensors lie in the arena."""
    check_tf(lambda x: tf.nn.depth_to_space(x, 2), floats(1, 24, 24, 4), targets=["c"])
