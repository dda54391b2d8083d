import numpy as np
import onnx
import pytest

import nnport
from tests.harness import convolution_kernels, floats, load, load_onnx, onnx_model, ops
from tests.transforms.quantize.networks import CALIBRATION, TEST, error, network, residual_cnn, to_int8, weights


@pytest.fixture(params=["model.onnx", "model.xml"])
def path(request, tmp_path):
    return tmp_path / request.param


def test_layers_run_on_integer_kernels(path):
    done = to_int8(residual_cnn(), path)
    assert (done.quantized, done.kept_in_float) == (4, [])
    assert set(convolution_kernels(path)) == {"integer"}
    assert done.error / 2 < error(residual_cnn(), path) < min(2 * done.error, 0.02)


def test_weights_are_int8_per_channel_and_biases_int32(tmp_path):
    to_int8(residual_cnn(), path := tmp_path / "model.pkl")
    for conv in nnport.legalize(path).find("Conv"):
        kernel, bias = [each.made_by("DequantizeLinear") for each in conv.inputs[1:]]
        assert (kernel.input(0).dtype, bias.input(0).dtype, kernel.input(1).shape) == (np.int8, np.int32, (16,))


def test_channels_of_unequal_strength_are_equalized(path):
    """On one range for all of them, the weak channels would have three levels each."""
    strengths = np.float32([1, 0.01] * 8)
    first = weights(16, 3, 3, 3) * strengths[:, None, None, None]
    model = network(
        "a = Conv(x, w1) r = Relu(a) c = Conv<group = 16>(r, w2) y = Conv(c, w3)",
        w1=first,
        w2=weights(16, 1, 3, 3) / strengths[:, None, None, None],
        w3=weights(64, 16, 3, 3),
    )
    assert to_int8(model, path).kept_in_float == []
    assert error(model, path) < 0.08


def test_a_transposed_convolution_has_its_channels_on_axis_1(path):
    kernel = weights(3, 4, 2, 2) * np.float32([1, 100, 0.01, 1])[:, None, None]
    model = network("y = ConvTranspose<strides = [2, 2]>(x, w)", w=kernel)
    to_int8(model, path)
    [want], [got] = load_onnx(model)({"x": TEST[:1]}), load(path)({"x": TEST[:1]})
    assert (np.abs(got - want).max((0, 2, 3)) < 0.02 * np.abs(want).max((0, 2, 3))).all()


def test_a_large_bias_fits_beside_tiny_weights(path):
    model = network("y = Conv(x, w, b)", w=weights(4, 3, 3, 3) * np.float32(1e-9), b=np.float32([50, -80, 3, 20]))
    to_int8(model, path)
    assert error(model, path) < 0.01


def test_matrix_products_with_a_dynamic_length(path):
    text = "g (float[1, N, 32] x) => (float[1, N, 8] y) { a = MatMul(x, v) s = Add(a, b) g = Tanh(s) y = MatMul(g, w) }"
    model = onnx_model(text, v=weights(32, 32), w=weights(8, 32).T, b=floats(32))
    assert to_int8(model, path, floats(16, 9, 32)).quantized == 2
    assert error(model, path, floats(4, 5, 32)) < 0.03


def with_a_sensitive_layer():
    """The first layer's result is small beside its bias, which a later operator takes away."""
    return network(
        "a = Conv(x, w1, b) n = InstanceNormalization(a, one, zero) c = Conv(n, w2) r = Tanh(c) y = Conv(r, w3)",
        w1=weights(4, 3, 1, 1),
        b=np.float32([90, -90, 90, -90]),
        one=np.ones(4, np.float32),
        zero=np.zeros(4, np.float32),
        w2=weights(16, 4, 3, 3),
        w3=weights(16, 16, 3, 3),
    )


def test_a_cheap_and_harmful_layer_stays_in_float(path):
    done = to_int8(with_a_sensitive_layer(), path)
    assert done.kept_in_float == ["a"]
    assert error(with_a_sensitive_layer(), path) < 0.05


@pytest.mark.parametrize(("limit", "kept"), [(1, 0), (0.05, 1), (1e-4, 3)])
def test_max_error_keeps_the_fewest_layers_in_float(path, limit, kept):
    done = to_int8(with_a_sensitive_layer(), path, max_error=limit)
    assert len(done.kept_in_float) == kept
    assert done.error <= limit
    assert error(with_a_sensitive_layer(), path) <= 1.5 * limit


def test_quantized_convolution_and_pool_are_fused(path):
    options = {"quantize": "int8", "calibration": CALIBRATION}
    assert nnport.convert(residual_cnn(), path, pipeline="micro", **options).transforms["fuse_conv_pool"] == 1
    assert error(residual_cnn(), path) < 0.02


def test_a_quantized_model_is_not_quantized_twice(tmp_path, caplog):
    to_int8(residual_cnn(), once := tmp_path / "once.onnx")
    assert to_int8(once, twice := tmp_path / "twice.onnx") is None
    assert "quantized already" in caplog.text
    nnport.convert(once, plain := tmp_path / "plain.onnx")
    assert ops(nnport.legalize(twice)) == ops(nnport.legalize(plain))
    assert to_int8(once, twice, dequantize=True).quantized == 4


def test_calibration_passes_through_the_preprocessing(tmp_path):
    path, pixels = tmp_path / "model.onnx", (CALIBRATION + 1) * 127.5
    to_int8(residual_cnn(), path, pixels, mean_values="127.5,127.5,127.5", scale_values="127.5,127.5,127.5")
    nnport.convert(residual_cnn(), exact := tmp_path / "f.onnx", mean_values=[127.5] * 3, scale_values=[127.5] * 3)
    assert error(onnx.load(exact), path, (TEST + 1) * np.float32(127.5)) < 0.02
