"""What is quantized needs no floats, and is within a step of its source."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import nnport
from nnport.runtimes.c import CompiledC
from nnport.runtimes.runtime import Job
from tests.backends.c import machines
from tests.backends.c.written import symbols, uses_floats, written
from tests.backends.tflite.test_embedded import MOBILE
from tests.harness import assert_close, floats, ints, load, load_litert, load_onnx, onnx_model
from tests.transforms.quantize.networks import residual_cnn, to_int8

TYPES = {"int8": (0.05, -7), "uint8": (0.05, 131), "int16": (0.0002, 0)}
# From the dequantized a and b, both [1, 4, 6, 6], to c.
BODIES = {
    "requantizing": "c = Identity(a)",
    "sum": "d = Sub(a, b) c = Relu(d)",
    "product": "d = Mul(a, b) c = Div(d, six)",
    "broadcast": "d = ReduceMean(b, last) c = Add(a, d)",
    "squared difference": "d = Sub(a, b) e = Pow(d, two) c = Div(e, six)",
    "sigmoid": "d = Sigmoid(a) c = Mul(d, b)",
    "tanh": "d = Add(a, b) e = Tanh(d) c = Mul(e, six)",
    "hard swish": "c = HardSwish(a)",
    "gate": "d = HardSigmoid(a) c = Mul(d, b)",
    "leaky": "c = LeakyRelu<alpha = 0.21>(a)",
    "slopes": "c = PRelu(a, slopes)",
    "scale and shift": "d = Mul(a, slopes) c = Add(d, slopes)",
    "maximum": "d = Abs(a) e = Neg(b) c = Max(d, e)",
    "joined": "d = Concat<axis = 1>(a, b) c = Transpose<perm = [0, 2, 1, 3]>(d)",
    "padded": "d = Pad(a, pads) c = MaxPool<kernel_shape = [3, 2], strides = [2, 1]>(d)",
    "mirrored": 'c = Pad<mode = "reflect">(a, pads)',
    "average": "c = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 0], ceil_mode = 1, strides = [2, 2]>(a)",
    "average with padding": "c = AveragePool<kernel_shape = [2, 3], pads = [1, 1, 0, 1], count_include_pad = 1>(a)",
    "global average": "c = GlobalAveragePool(a)",
    "total": "d = ReduceSum(a, last) c = Div(d, six)",
    "nearest": "c = Resize(a, , doubled)",
    "bilinear": 'c = Resize<mode = "linear">(a, , uneven)',
    "conv": "c = Conv<pads = [1, 0, 1, 2], dilations = [1, 2]>(a, w, bias)",
    "grouped": "d = Reshape(w, halves) c = Conv<group = 2>(a, d)",
    "depthwise": "d = Reshape(w, taps) c = Conv<group = 4, pads = [2, 2, 2, 2]>(a, d, bias)",
    "transposed": "c = ConvTranspose<strides = [2, 4], pads = [1, 0, 0, 1], output_padding = [1, 0]>(a, w, bias)",
    "dense": "d = Reshape(w, columns) e = MatMul(a, d) c = Add(e, six)",
    "vector": "d = Flatten(a) e = Reshape(w, row) c = Gemm<transB = 1>(d, e)",
    "gates": "d = Conv(a, w) e, f = Split<axis = 1, num_outputs = 2>(d) g = Sigmoid(e) c = Mul(g, f)",
}
OF_BYTES = {
    "any function": "d = Gelu(a) e = Sin(a) c = Add(d, e)",
    "with a choice": "c = Selu(a)",
    "comparison": "d = Greater(a, two) c = Where(d, a, b)",
    "function of each": "d = Erf(a) c = Mul(d, b)",
    "two activations": "d = MatMul(a, b) c = Div(d, six)",
}
SHAPES = {"halves": [8, 2, 3, 3], "taps": [4, 1, 6, 6], "columns": [6, 24], "row": [1, 144], "last": [-1]}


def between_quantizers(body, dtype, weight_zero=0, result_scale=0.8):
    scale, zero = TYPES[dtype]
    text = f"""g ({dtype}[1, 4, 6, 6] x, {dtype}[1, 4, 6, 6] z) => ({dtype}[?, ?, ?, ?] y) {{
        a = DequantizeLinear(x, x_scale, zero)  b = DequantizeLinear(z, z_scale, zero)
        w = DequantizeLinear(steps, w_scale, w_zero)  {body}  y = QuantizeLinear(c, y_scale, zero)
    }}"""
    scales = {"x_scale": scale, "z_scale": scale * 0.7, "y_scale": scale * result_scale, "w_scale": 0.0013}
    others = {"six": 6, "two": 2, "doubled": [1, 1, 2, 2], "uneven": [1, 1, 1.7, 0.7], "slopes": floats(4, 1, 1)}
    return onnx_model(
        text.replace("[?, ?, ?, ?]", "[?, ?]" if "Gemm" in body else "[?, ?, ?, ?]"),
        opset=21,
        **{name: np.float32(value) for name, value in (scales | others | {"bias": floats(4)}).items()},
        **SHAPES,
        pads=[0, 0, 1, 2, 0, 0, 2, 0],
        zero=np.array(zero, dtype),
        steps=ints(4, 4, 3, 3, low=-128, high=127, dtype=np.int8),
        w_zero=np.int8(weight_zero),
    )


def feeds_for(dtype):
    limits = np.iinfo(dtype)
    return [
        [ints(1, 4, 6, 6, low=limits.min, high=limits.max, seed=(n, m), dtype=dtype) for m in "xz"] for n in range(4)
    ]


def compared(model, dtype, folder):
    """The results, which are within a step of onnxruntime's and nearly all the same."""
    written(model, folder)
    feeds = [dict(zip("xz", feed)) for feed in feeds_for(dtype)]
    got, want = list(map(load(folder / "model.c"), feeds)), list(map(load_onnx(model, optimize=False), feeds))
    assert_close(got, want, atol=1)
    assert len(np.unique(want)) > 3
    assert np.mean(np.not_equal(got, want)) < 0.1
    return got


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*[(name, dtype) for name in BODIES for dtype in TYPES], *[(name, "int8") for name in OF_BYTES]],
)
def test_an_operator_between_quantizers(name, dtype, tmp_path, caplog):
    compared(between_quantizers((BODIES | OF_BYTES)[name], dtype), dtype, tmp_path)
    assert not uses_floats(tmp_path)
    assert "in float" not in caplog.text


@pytest.mark.parametrize("dtype", TYPES)
def test_a_softmax_with_any_steps(dtype, tmp_path):
    compared(between_quantizers("c = Softmax<axis = 1>(a)", dtype, result_scale=0.15), dtype, tmp_path)
    assert not uses_floats(tmp_path)


@pytest.mark.parametrize("name", ["conv", "grouped", "depthwise", "dense", "vector"])
def test_weights_with_a_zero_point_on_every_machine(name, tmp_path):
    got = compared(between_quantizers(BODIES[name], "uint8", weight_zero=-21, result_scale=3), "uint8", tmp_path)
    assert "_int32_int8(" not in (tmp_path / "model.c").read_text()  # The tuned kernels take them.
    assert machines.sanitized(tmp_path, feeds_for("uint8"))[:2] == (0, machines.as_bytes(got))
    if machines.HAS_THE_BOARD:
        assert machines.on_the_board(tmp_path, feeds_for("uint8"))[:2] == (0, machines.as_bytes(got))


@pytest.mark.parametrize("body", ["c = Add(a, b)", "c = Conv(a, w)", "c = AveragePool<kernel_shape = [2, 2]>(a)"])
def test_an_onnx_source_s_ties_go_to_even(body, tmp_path):
    text = f"""g (int8[1, 4, 6, 6] x, int8[1, 4, 6, 6] z) => (int8[?, ?, ?, ?] y) {{
        a = DequantizeLinear(x, one)  b = DequantizeLinear(z, one)  w = DequantizeLinear(steps, half)
        {body}  y = QuantizeLinear(c, two, zero)
    }}"""
    scales = {"one": np.float32(1), "half": np.float32(0.5), "two": np.float32(2)}
    model = onnx_model(text, **scales, zero=np.int8(3), steps=ints(4, 4, 1, 1, low=-1, high=1, dtype=np.int8))
    want = [load_onnx(model, optimize=False)(dict(zip("xz", feed))) for feed in feeds_for("int8")]
    np.testing.assert_array_equal(compared(model, "int8", tmp_path), want)


def test_what_has_no_exact_integer_form_is_computed_in_float_and_named(tmp_path, caplog):
    compared(between_quantizers("d = Abs(b) e = Add(d, two) c = Div(a, e)", "int8"), "int8", tmp_path)
    assert uses_floats(tmp_path)
    assert "computed in float, as they have no exact integer form here: Abs, Add, Div" in caplog.text


@pytest.mark.parametrize("network", [residual_cnn(), MOBILE], ids=["residual", "mobile"])
def test_a_network_that_nnport_quantizes_is_integer_from_end_to_end(network, tmp_path):
    assert to_int8(network, tmp_path / "model.c", io_type="int8").error < 0.05
    assert nnport.verify(network, tmp_path / "model.c")
    assert not uses_floats(tmp_path)
    assert {name for name, kind in symbols(tmp_path).items() if kind == "U"} <= {"memcpy", "memmove", "memset"}


def test_a_quantized_lstm_needs_no_floats(tmp_path):
    tf_keras.utils.set_random_seed(0)
    network = tf_keras.Sequential([tf_keras.Input((9, 5), 1), tf_keras.layers.LSTM(6, return_sequences=True)])
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([floats(1, 9, 5, seed=seed)] for seed in range(9))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    done = written(source := converter.convert(), tmp_path)
    feeds = [{done.inputs[0].name: ints(1, 9, 5, low=-128, high=127, seed=n, dtype=np.int8)} for n in range(3)]
    assert_close(list(map(load(tmp_path / "model.c"), feeds)), list(map(load_litert(source), feeds)), atol=3)
    assert not uses_floats(tmp_path)


def test_weights_that_alone_are_quantized_stay_so(tmp_path):
    whole = written(residual_cnn(), tmp_path).footprint.constant_bytes
    done = written(residual_cnn(), tmp_path, quantize="weights-int8", verify=True)
    assert done.verification
    assert done.footprint.constant_bytes < whole * 0.6


def test_verifying_takes_no_fixed_point_inside_a_layer_for_a_tensor_of_the_source(tmp_path):
    written(between_quantizers(BODIES["gates"], "int8"), tmp_path)
    assert "int32" in (tmp_path / "model.c").read_text().partition("model_inner[]")[2].partition("};")[0]
    assert CompiledC(Job(tmp_path / "model.c")).interface().inner == []


def test_verifying_does_not_blame_the_layer_after_a_tensor_that_it_took_for_another(tmp_path):
    """The code has no tensor for the floats of h, and its gated product is the most like them."""
    text = """g (int8[1, 8, 8, 8] x) => (int8[1, 8, 8, 8] y) {
        a = DequantizeLinear(x, scale, zero)  h = HardSwish(a)  q = QuantizeLinear(h, scale, zero)
        mean = GlobalAveragePool(h)  gate = HardSigmoid(mean)  g = QuantizeLinear(gate, fine, zero)
        p = com.microsoft.QLinearMul(q, scale, zero, g, fine, zero, scale, zero)
        c = QLinearConv(p, scale, zero, w, fine, zero, scale, zero)
        y = QLinearConv(c, scale, zero, w, fine, zero, scale, zero)
    }"""
    header = '<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]>'
    constants = {"scale": np.float32(0.03), "fine": np.float32(0.008), "zero": np.int8(0)}
    model = onnx_model(header + text, **constants, w=ints(8, 8, 1, 1, low=-60, high=60, dtype=np.int8))
    assert written(model, tmp_path, verify=True).verification
