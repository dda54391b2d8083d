"""Quantized sources stay on integer kernels, with their own scales."""

import numpy as np
import onnx
import pytest
import tensorflow as tf
from onnxruntime import quantization as ort

from tests.backends.tflite.written import builtins, operations
from tests.harness import check, floats, ints, onnx_model, tf_graph
from tests.transforms.quantize.networks import CALIBRATION, TEST, residual_cnn

LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
LITE = {"targets": ["tflite"]}


def in_float(found):
    return [op.op_type for op in found if op.output.dtype == np.float32]


def scales_of(found):
    return {float(each[0].array()) for op in found for each in op.attrs.get("output_quantization", ()) if each}


class Calibration(ort.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"x": sample[np.newaxis]} for sample in CALIBRATION)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        ("QDQ", "QInt8", "QInt8", True),
        ("QDQ", "QUInt8", "QInt8", True),
        ("QDQ", "QUInt8", "QUInt8", False),
        ("QOperator", "QUInt8", "QInt8", False),
        ("QOperator", "QUInt8", "QUInt8", False),
    ],
)
def test_what_onnxruntime_quantized(form, activations, weights, per_channel, tmp_path):
    types = {"activation_type": ort.QuantType[activations], "weight_type": ort.QuantType[weights]}
    types["reduce_range"] = form == "QOperator"  # Or else its own kernels overflow on some processors.
    path = tmp_path / "quantized.onnx"
    ort.quantize_static(residual_cnn(), path, Calibration(), ort.QuantFormat[form], per_channel=per_channel, **types)
    model = onnx.load(path)
    scales = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer if "scale" in each.name}
    check(model, *[[sample[np.newaxis]] for sample in TEST], atol=2.01 * scales["y_scale"].item(), **LITE)
    found = operations(model, inputs_as_nhwc="x")
    assert in_float(found) == ["DEQUANTIZE"]
    assert scales_of(found) <= {each.item() for each in scales.values() if each.size == 1}


@pytest.mark.parametrize("per_channel", [False, True])
def test_tensorflow_s_fake_quantization(per_channel):
    fake = tf.quantization

    def network(x):
        if per_channel:
            limits = np.float32([1, 1.5, 2, 1])
            kernel = fake.fake_quant_with_min_max_vars_per_channel(
                floats(3, 3, 3, 4), -limits, limits, narrow_range=True
            )
        else:
            kernel = fake.fake_quant_with_min_max_args(floats(3, 3, 3, 4), -0.9, 1, narrow_range=True)
        y = tf.nn.conv2d(fake.fake_quant_with_min_max_args(x, -1, 1), kernel, 1, "SAME") + floats(4)
        y = tf.nn.max_pool2d(fake.fake_quant_with_min_max_args(tf.nn.relu6(y), 0, 6), 2, 2, "VALID")
        return tf.nn.softmax(y)

    graph_def, outputs = tf_graph(network, x := floats(1, 8, 8, 3))
    check(graph_def, {"x0:0": x}, outputs=outputs, atol=0.01, **LITE)
    (conv,) = (op for op in operations(graph_def, outputs=outputs) if op.op_type in LAYERS)
    assert conv.output.dtype == (np.int8 if per_channel else np.uint8)


def between_conversions(call, dtype="int8", scale=0.05, zero=3, size=6, **constants):
    text = f"""g ({dtype}[1, 2, {size}, {size}] q) => ({dtype}[?, ?, ?, ?] r) {{
        x = DequantizeLinear(q, before, zero) {call} r = QuantizeLinear(y, after, zero)
    }}"""
    zero = np.array(zero, dtype)
    return onnx_model(text, 21, before=np.float32(0.03), after=np.float32(scale), zero=zero, **constants)


WEIGHTS = {"codes": ints(2, 2, 3, 3, dtype=np.int8), "steps": np.float32([0.01, 0.02]), "two": np.float32([1, 1, 2, 2])}


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    "call",
    [
        *(f"y = {kind}(x)" for kind in ("Relu", "LeakyRelu", "HardSwish", "Sigmoid", "Tanh", "Gelu", "HardSigmoid")),
        *(f"y = {kind}(x, x)" for kind in ("Add", "Sub", "Mul", "Max", "Concat<axis = 1>", "MatMul")),
        "y = Softmax<axis = 1>(x)",
        "y = GlobalAveragePool(x)",
        "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
        "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(x)",
        'y = Resize<mode = "linear">(x, , two)',
        "w = DequantizeLinear<axis = 0>(codes, steps) y = Conv<pads = [2, 0, 1, 0]>(x, w)",
        "w = DequantizeLinear<axis = 1>(codes, steps) y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)",
    ],
)
def test_an_operator_between_conversions_is_one_on_integers(call, dtype):
    model = between_conversions(call, dtype, zero=3 if dtype == "int8" else 131, **WEIGHTS)
    check(model, atol=1, **LITE)
    assert not in_float(operations(model))


@pytest.mark.parametrize("call", ["y = Softmax(x)", "y = AveragePool<kernel_shape = [2, 2]>(x)", "y = Add(x, x)"])
def test_a_kernel_whose_steps_are_too_coarse_is_not_used(call):
    check(between_conversions(call, scale=1e-4), [ints(1, 2, 6, 6, low=2, high=4, dtype=np.int8)], atol=1, **LITE)
    check(between_conversions(call, scale=1e-4), atol=1, **LITE)


@pytest.mark.parametrize(
    ("call", "dtype", "size", "scale"),
    [
        ("y = GlobalAveragePool(x)", "int8", 112, 0.03),
        ("y = GlobalAveragePool(x)", "int16", 301, 0.03),
        ("y = AveragePool<kernel_shape = [300, 300]>(x)", "int16", 301, 0.03),
        ('y = Resize<mode = "linear">(x, , three)', "int16", 10, 0.03),
        ("t = Pad(x, pads, lowest) y = MaxPool<kernel_shape = [2, 2]>(t)", "int8", 6, 0.2),
        ("y = HardSwish(x)", "int8", 6, 1e-4),
    ],
)
def test_a_kernel_beyond_its_limits_is_not_used(call, dtype, size, scale):
    constants = {"three": np.float32([1, 1, 3, 3]), "pads": [0, 0, 2, 2] * 2, "lowest": np.float32(-np.inf)}
    low = np.iinfo(dtype).min
    codes = ints(1, 2, size, size, low=low, high=low * 3 // 4, dtype=dtype)
    check(between_conversions(call, dtype, scale, 0, size, **constants), [codes], [~codes], atol=1, **LITE)


def test_a_bias_that_leaves_no_room_for_the_products():
    call = "w = DequantizeLinear(codes, step) b = DequantizeLinear(large, both) y = Conv(x, w, b)"
    steps = {"step": np.float32(0.01), "both": np.float32(0.03) * np.float32(0.01)}
    model = between_conversions(call, large=np.full(2, 2**31 - 100, np.int32), **steps, **WEIGHTS)
    check(model, [ints(1, 2, 6, 6, low=-128, high=127, dtype=np.int8)], atol=1, **LITE)


def test_integers_that_are_read_with_two_scales():
    text = """g (int8[2, 8] q) => (int8[16] r, float[2, 8] f) {
        a = DequantizeLinear(q, one, zero) f = DequantizeLinear(q, other, zero) s = Add(a, f)
        t = QuantizeLinear(s, other, zero) r = Reshape(t, flat)
    }"""
    check(onnx_model(text, one=np.float32(0.1), other=np.float32(0.4), zero=np.int8(-3), flat=[-1]), atol=1, **LITE)


def test_a_dynamic_range_model_keeps_its_hybrid_layers():
    layers = [tf.keras.Input((8, 8, 16), 1), tf.keras.layers.Conv2D(16, 3), tf.keras.layers.Flatten()]
    tf.keras.utils.set_random_seed(0)
    converter = tf.lite.TFLiteConverter.from_keras_model(tf.keras.Sequential([*layers, tf.keras.layers.Dense(8)]))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    check(model := converter.convert(), atol=0.05, **LITE)
    assert [op.input(1).dtype for op in operations(model) if op.op_type in LAYERS] == [np.int8] * 2


def test_int8_weights_alone_leave_the_data_in_float():
    text = "g (float[2, 64] x) => (float[2, 4] y) { w = DequantizeLinear<axis = 1>(codes, steps) y = MatMul(x, w) }"
    model = onnx_model(text, codes=ints(64, 4, dtype=np.int8), steps=floats(4, low=0.01, high=0.1))
    check(model, **LITE)
    assert builtins(model) == {"DEQUANTIZE": 1, "FULLY_CONNECTED": 1}
