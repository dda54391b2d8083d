import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import nnport
from tests.harness import check, floats, ints

pytestmark = pytest.mark.filterwarnings("ignore:.*destroy the mask")  # Keras says so of every last recurrent layer.


def cnn():
    stack = [
        layers.Conv2D(4, 3, padding="same"),
        layers.BatchNormalization(moving_mean_initializer="normal"),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.Dropout(0.5),
        layers.Flatten(),
        layers.Dense(3, activation="softmax"),
    ]
    return keras.Sequential([keras.Input((8, 8, 3)), *stack]), [floats(2, 8, 8, 3), floats(1, 8, 8, 3)]


def masked_bidirectional_lstm():
    stack = [
        layers.Embedding(10, 4, mask_zero=True, embeddings_initializer="glorot_normal"),
        layers.Bidirectional(layers.LSTM(3, return_sequences=True)),
        layers.Bidirectional(layers.LSTM(2)),
    ]
    feeds = [np.array([[3, 0, 5, 1, 0], [2, 7, 0, 0, 0]], np.int32), ints(3, 2, low=0)]
    return keras.Sequential([keras.Input((None,), dtype="int32"), *stack]), feeds


def gru():
    stack = [layers.GRU(4, return_sequences=True), layers.GRU(3, reset_after=False, go_backwards=True)]
    return keras.Sequential([keras.Input((5, 3)), *stack]), [floats(2, 5, 3), floats(1, 5, 3)]


def stateful_rnn():
    stack = [layers.SimpleRNN(4, stateful=True)]
    return keras.Sequential([keras.Input((5, 3), batch_size=2), *stack]), [floats(2, 5, 3), floats(2, 5, 3, seed=1)]


def transformer_block():
    x = keras.Input((None, 8))
    attended = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    y = layers.LayerNormalization()(attended + layers.Dense(8)(layers.Dense(16, activation="gelu")(attended)))
    return keras.Model(x, y), [floats(2, 5, 8), floats(1, 3, 8)]


@pytest.mark.parametrize("build", [cnn, masked_bidirectional_lstm, gru, stateful_rnn, transformer_block])
def test_exports_match_keras(build, tmp_path):
    keras.utils.set_random_seed(0)
    model, feeds = build()
    model.export(tmp_path, verbose=False)
    check(tmp_path, *[[feed] for feed in feeds], want=[[model(feed)] for feed in feeds])


@pytest.mark.parametrize("build", [cnn, masked_bidirectional_lstm, gru, transformer_block])
def test_tflite_exports_match_keras(build, tmp_path):
    keras.utils.set_random_seed(0)
    model, (feed, _) = build()
    model.export(tmp_path, verbose=False, input_signature=[tf.TensorSpec(feed.shape, feed.dtype)])
    check(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert(), [feed], want=[[model(feed)]])


@pytest.mark.parametrize("lower_control_flow", [False, True])
@pytest.mark.parametrize("build", [masked_bidirectional_lstm, gru])
def test_frozen_functions_match_keras(build, lower_control_flow):
    keras.utils.set_random_seed(0)
    model, feeds = build()
    function = tf.function(model, autograph=False).get_concrete_function(
        tf.TensorSpec(model.input_shape, feeds[0].dtype)
    )
    frozen = convert_variables_to_constants_v2(function, lower_control_flow).graph.as_graph_def()
    check(frozen, *[[feed] for feed in feeds], want=[[model(feed)] for feed in feeds])


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_keras_files_are_opened_by_keras(suffix, tmp_path):
    model = keras.Sequential([keras.Input((100,), name="features"), layers.Dense(64, activation="tanh")])
    model.save(path := tmp_path / f"model{suffix}")
    graph = check(path, [floats(2, 100)], want=[[model(floats(2, 100))]])
    assert [tensor.name for tensor in graph.inputs] == ["features"]


def test_a_keras_file_is_converted_as_it_predicts(tmp_path):
    augmentation = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.2)])
    model = keras.Sequential([keras.Input((4, 4, 3)), augmentation, layers.Conv2D(2, 3)])
    model.save(path := tmp_path / "model.keras")
    check(path, [floats(2, 4, 4, 3)], want=[[model(floats(2, 4, 4, 3), training=False)]])


def test_preprocessing_layers_match_keras(tmp_path):
    x = keras.Input((4,), dtype="int64")
    lookup = layers.IntegerLookup(vocabulary=[7, -3, 5, 2, 0], num_oov_indices=2)(x)
    model = keras.Model(x, [lookup, layers.CategoryEncoding(7, "count")(lookup), layers.Discretization([0, 4.5])(x)])
    model.export(tmp_path, verbose=False)
    feed = np.arange(-4, 12).reshape(4, 4)
    check(tmp_path, [feed], want=[model(feed)], targets=["onnx"])
    check(tmp_path, [np.int32(feed)], want=[model(feed)], inputs=f"{x.name}{{i32}}")


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_code_in_a_keras_file_is_not_run(suffix, tmp_path):
    keras.Sequential([keras.Input((2,)), layers.Lambda(lambda x: x + 1)]).save(path := tmp_path / f"model{suffix}")
    with pytest.raises(nnport.NnportError, match="safe mode"):
        nnport.parse(path)


def test_without_the_extra_the_error_says_what_to_install(tmp_path, monkeypatch):
    (path := tmp_path / "model.keras").write_bytes(b"PK\x03\x04")
    monkeypatch.setitem(sys.modules, "keras", None)
    with pytest.raises(nnport.NnportError, match=r"nnport\[tensorflow\]"):
        nnport.parse(path)
