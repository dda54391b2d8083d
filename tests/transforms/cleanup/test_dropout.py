import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.harness import check, floats, onnx_model, ops, tf_graph

X = floats(3, 4)


def noise(x):
    return tf.random.uniform(tf.shape(x))


SPELLINGS = {
    "floor": lambda x, keep: x / keep * tf.floor(keep + noise(x)),
    "cast": lambda x, keep: x * (1 / (1 - (1 - keep))) * tf.cast(noise(x) >= 1 - keep, x.dtype),
    "select": lambda x, keep: tf.where(noise(x) >= 1 - keep, x / keep, 0.0),
    "keras": lambda x, keep: tf.where(noise(x) < keep, x / keep, tf.zeros_like(x)),
    "tf.nn": lambda x, keep: tf.nn.dropout(x, 1 - keep),
    "whole rows": lambda x, keep: tf.nn.dropout(x, 1 - keep, noise_shape=[tf.shape(x)[0], 1]),
}


@pytest.mark.parametrize("dropout", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("keep", [0.75, 1.0, "input"])
def test_tensorflow_dropout_as_the_last_operator(dropout, keep):
    def model(x, given):
        return dropout(tf.tanh(x), tf.reshape(given, []) if keep == "input" else keep)

    graph_def, outputs = tf_graph(model, X, np.ones(1, "f"), dynamic=[0])
    graph = check(graph_def, {"x0:0": X}, want=[[np.tanh(X)]], outputs=outputs)
    assert ops(graph) == {"Tanh": 1}
    assert [each.name for each in (*graph.inputs, *graph.outputs)] == ["x0:0", "y0:0"]


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x + noise(x),
        lambda x: x * tf.floor(0.5 + noise(x)),
        lambda x: x / 0.25 * tf.floor(0.5 + noise(x)),
        lambda x: x * 2 * tf.cast(tf.random.uniform(x.shape, maxval=2) >= 0.5, x.dtype),
        lambda x: tf.where(noise(x) >= 0.5, x * 2, 1.0),
        lambda x: x[:1] * 2 * tf.floor(0.5 + noise(x)),
    ],
    ids=["noise", "no scale", "other scale", "other range", "other filling", "mask that broadcasts"],
)
def test_other_randomness_stays(model):
    graph = nnport.TransformerPipeline().transform(nnport.legalize(nnport.parse(tf_graph(model, X)[0])))
    assert graph.find("RandomUniform", "RandomUniformLike")


def test_the_operator_and_its_mask():
    graph = check("g (float[N,4] x) => (float[N,4] y, bool[N,4] mask) { r = Relu(x)  y, mask = Dropout(r) }")
    assert not graph.find("Dropout")


def test_the_operator_stays_where_the_caller_chooses_the_mode():
    source = onnx_model("g (float[4] x, bool on) => (float[4] y) { y = Dropout(x, rate, on) }", rate=np.float32(0.5))
    assert check(source, [X[0], np.False_], targets=["onnx"]).find("Dropout")


@pytest.mark.parametrize(("training", "rate", "is_said"), [(True, 0.5, True), (False, 0.5, False), (True, 0, False)])
def test_removing_an_operator_that_is_always_on_is_said(training, rate, is_said, caplog):
    text = "g (float[4] x) => (float[4] y) { y = Dropout(x, rate, on) }"
    check(onnx_model(text, rate=np.float32(rate), on=training), [X[0]], want=[[X[0]]])
    assert ("dropout that gives 'y' is always on" in caplog.text) == is_said


@pytest.mark.parametrize(("keep", "is_said"), [(0.75, True), (1.0, False)])
def test_removing_a_mask_that_is_always_on_is_said(keep, is_said, caplog):
    check(tf_graph(lambda x: SPELLINGS["floor"](x, keep), X)[0], [X], want=[[X]])
    assert ("always on" in caplog.text) == is_said
