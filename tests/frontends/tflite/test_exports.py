"""Whole models, as TensorFlow's own converter writes them."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.harness import check, convolution_kernels, floats, ints, load_litert, ops

layers = tf.keras.layers


def mobile(x):
    y = layers.BatchNormalization()(layers.Conv2D(64, 3, 2, "same", activation="relu6")(x))
    z = layers.SeparableConv2D(64, 3, padding="same", depth_multiplier=2, activation="relu")(y)
    return layers.Dense(500)(layers.GlobalAveragePooling2D()(layers.Conv2D(256, 3, 2)(y + z)))


def u_net(x):
    fine = layers.Conv2D(16, 3, padding="same", dilation_rate=2, activation="relu")(x)
    coarse = layers.Conv2D(16, 3, padding="same", activation="leaky_relu")(layers.AveragePooling2D(2)(fine))
    parts = [fine, layers.Conv2DTranspose(16, 3, 2, "same")(coarse), layers.UpSampling2D()(coarse)]
    return layers.Conv2D(3, 1)(layers.Concatenate()(parts))


def attention(x):
    y = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
    return layers.Conv1D(8, 3, padding="causal")(layers.Dense(48, activation="gelu")(y))


def recurrent(x):
    return layers.GRU(24)(layers.Bidirectional(layers.LSTM(24, return_sequences=True))(x))


def beyond_builtins(x):
    return layers.Lambda(lambda t: tf.math.erf(t) + tf.roll(t, 1, 1), output_shape=lambda shape: shape)(x)


SHAPES = {mobile: (1, 16, 16, 3), u_net: (1, 8, 8, 3), attention: (1, 6, 32), recurrent: (1, 4, 48)}
SHAPES[beyond_builtins] = (1, 4)


@functools.cache
def frozen(network, open_axes=0):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    tf.keras.utils.set_random_seed(1)
    shape = [None] * open_axes + list(SHAPES[network][open_axes:])
    x = tf.keras.Input(shape[1:], batch_size=shape[0])
    function = tf.function(tf.keras.Model(x, network(x))).get_concrete_function(tf.TensorSpec(shape))
    return convert_variables_to_constants_v2(function, lower_control_flow=False)


@functools.cache
def exported(network, mode, open_axes=0):
    converter, sets = tf.lite.TFLiteConverter.from_concrete_functions([frozen(network, open_axes)]), tf.lite.OpsSet
    if mode == "flex":
        converter.target_spec.supported_ops = [sets.TFLITE_BUILTINS, sets.SELECT_TF_OPS]
        converter._experimental_lower_tensor_list_ops = False
    elif mode != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if mode.startswith("int"):
        converter.representative_dataset = lambda: ([floats(*SHAPES[network], seed=seed)] for seed in range(8))
    if mode == "int8":
        converter.inference_input_type = converter.inference_output_type = tf.int8
    if mode == "int16":
        converter.target_spec.supported_ops = [sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]
    return converter.convert()


def sample(network, mode, shape=None):
    shape = shape or SHAPES[network]
    return ints(*shape, low=-128, high=127, dtype=np.int8) if mode == "int8" else floats(*shape)


# In steps for int8, which add up over the layers. In dynamic range, LiteRT also rounds each layer's input.
TOLERANCES = {"float": 1e-5, "fp16": 1e-5, "dynamic range": 0.03, "int8": 3, "int16": 1e-3}


@pytest.mark.parametrize(
    ("network", "mode"),
    [
        *[(mobile, mode) for mode in TOLERANCES],
        *[(u_net, mode) for mode in ("int8", "int16")],
        *[(attention, mode) for mode in ("float", "int8")],
        *[(recurrent, mode) for mode in ("float", "dynamic range")],
    ],
)
def test_export(network, mode):
    check(exported(network, mode), [sample(network, mode)], atol=TOLERANCES[mode])


@pytest.mark.parametrize("opset", [11, 21, 23])
@pytest.mark.parametrize("network", [u_net, attention])
def test_int8_at_other_opsets(network, opset):
    check(exported(network, "int8"), [sample(network, "int8")], atol=3, opset=opset, targets=["onnx"])


@pytest.mark.parametrize("mode", ["float", "int8"])
def test_dynamic_image_size(mode):
    feeds = [[sample(u_net, mode, shape)] for shape in [(1, 8, 8, 3), (2, 6, 10, 3)]]
    check(exported(u_net, mode, open_axes=3), *feeds, atol=TOLERANCES[mode])


@pytest.mark.parametrize(("network", "shape"), [(beyond_builtins, (3, 5)), (recurrent, (2, 6, 48))])
def test_flex_operators(network, shape):
    """LiteRT alone cannot run them, so the answer is TensorFlow's."""
    model, x = exported(network, "flex", open_axes=2), floats(*shape)
    assert any(name.startswith("Flex") for name in ops(nnport.parse(model)))
    check(model, [x], want=[[each.numpy() for each in frozen(network, 2)(tf.constant(x))]])


def test_dequantize_gives_back_the_float_model():
    x = sample(mobile, "float")
    (wanted,) = load_litert(model := exported(mobile, "float"))({nnport.parse(model).inputs[0].name: x})
    graph = check(exported(mobile, "int8"), [x], want=[[wanted]], atol=0.02 * np.abs(wanted).max(), dequantize=True)
    assert not ops(graph).keys() & {"QuantizeLinear", "DequantizeLinear", "Round"}


@pytest.mark.parametrize(("suffix", "kernels"), [(".onnx", 4), (".xml", 8)])
def test_int8_stays_small_and_runs_on_integer_kernels(tmp_path, suffix, kernels):
    model, path = exported(mobile, "int8"), tmp_path / f"model{suffix}"
    nnport.convert(model, path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.3 * len(model)
    assert convolution_kernels(path) == {"integer": kernels}


def test_four_bits_round_a_tie_away_from_zero():
    function = tf.function(lambda x: tf.quantization.fake_quant_with_min_max_args(x, 0, 7.5, 4), autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec([32]))
    check(tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert(), [np.arange(32, dtype=np.float32) / 4])
