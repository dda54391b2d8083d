"""Files that Keras 2 wrote."""

import json
import sys
import zipfile

import h5py
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras import layers

import nnport
from tests.harness import check, floats, ints

pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")


def recurrent():
    stack = [
        layers.Embedding(10, 4, mask_zero=True, input_shape=(None,), dtype="float32"),
        layers.Bidirectional(layers.LSTM(3, return_sequences=True, dropout=0.5)),
        layers.GRU(2, recurrent_activation="hard_sigmoid", reset_after=False),
    ]
    return tf_keras.Sequential(stack), [np.float32(ints(2, 5, low=0))]


def mobile():
    x = tf_keras.Input((6, 6, 3), name="Image")
    y = layers.BatchNormalization(name="block/bn")(layers.DepthwiseConv2D(3)(layers.RandomFlip()(x)))
    y = y * tf.nn.relu6(y + 3.0) / 6.0
    return tf_keras.Model(x, layers.Activation("hard_sigmoid")(tf.reshape(y[:, 1:], [-1, 36]))), [floats(2, 6, 6, 3)]


def two_inputs():
    a, b = tf_keras.Input((3,), name="a"), tf_keras.Input((2,), name="b")
    joined = layers.Concatenate()([b, a])
    return tf_keras.Model([a, b], [layers.Dense(2)(joined), layers.Dense(1)(joined)]), [floats(2, 3), floats(2, 2)]


@pytest.mark.parametrize(("build", "suffix"), [(recurrent, ".h5"), (mobile, ".h5"), (two_inputs, ".keras")])
def test_a_file_computes_what_keras_2_predicts(build, suffix, tmp_path):
    tf_keras.utils.set_random_seed(0)
    model, feed = build()
    model.compile("adam", "mse")
    model.save(path := tmp_path / f"model{suffix}")
    want = tf.nest.flatten(model(feed, training=False))
    assert [tensor.name for tensor in check(path, feed, want=[want]).inputs] == model.input_names


def test_verification_opens_the_file_as_the_conversion_does(tmp_path):
    two_inputs()[0].save(path := tmp_path / "model.h5")
    assert nnport.convert(path, tmp_path / "model.onnx", verify=True).verification


def with_layer(path, layer):
    """A model whose one layer is described so."""
    x = tf_keras.Input((2,), name="x")
    tf_keras.Model(x, layers.ReLU(name="last")(x)).save(path)

    def edited(text):
        config = json.loads(text)
        config["config"]["layers"][1] |= layer | {"config": {"name": "last"} | layer["config"]}
        return json.dumps(config)

    if path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs["model_config"] = edited(file.attrs["model_config"])
        return path
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, edited(content) if name == "config.json" else content)
    return path


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"class_name": "TFOpLambda", "config": {"function": "io.gfile.mkdir"}}, "tf.io.gfile.mkdir"),
        ({"class_name": "TFOpLambda", "config": {"function": "compat.v1.write_file"}}, "tf.compat.v1.write_file"),
        ({"class_name": "TensorFlowOpLayer", "config": {"node_def": {"op": "WriteFile"}}}, "WriteFile"),
        ({"class_name": "IntegerLookup", "config": {"vocabulary": "secret.txt"}}, "reads another file"),
        ({"class_name": "Popen", "module": "subprocess", "config": {}}, "the module 'subprocess'"),
        (
            {"config": {"activation": {"class_name": "function", "module": "keras", "config": "utils.get_file"}}},
            "get_file",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_would_act_outside_the_model_is_refused(layer, message, suffix, tmp_path):
    with pytest.raises(nnport.NnportError, match=f"it holds .*{message}"):
        nnport.parse(with_layer(tmp_path / f"model{suffix}", layer))


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_lambda_is_not_run(suffix, tmp_path):
    mark = tmp_path / "mark"
    function = layers.Lambda(
        lambda x, name: (__import__("pathlib").Path(name).touch(), x)[1], arguments={"name": str(mark)}
    )
    tf_keras.Sequential([tf_keras.Input((2,)), function]).save(path := tmp_path / f"model{suffix}")
    mark.unlink()
    with pytest.raises(nnport.NnportError, match="it holds a 'Lambda'"):
        nnport.parse(path)
    assert not mark.exists()


def test_without_tf_keras_the_error_says_what_to_install(tmp_path, monkeypatch):
    two_inputs()[0].save(path := tmp_path / "model.h5")
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    with pytest.raises(nnport.NnportError, match=r"nnport\[tensorflow\]"):
        nnport.parse(path)
