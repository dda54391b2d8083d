"""--io-type, for every target."""

import numpy as np
import pytest

import nnport
from tests.harness import SUFFIXES, load, load_onnx, onnx_model
from tests.transforms.quantize.networks import CALIBRATION, TEST, residual_cnn

each_target = pytest.mark.parametrize("suffix", SUFFIXES.values())


def quantized(ports):
    ends = {"float": ("q = QuantizeLinear(x, a, zero)", "y = DequantizeLinear(r, b, zero)")}
    first, last = ends.get(ports, ("q = Identity(x)", "y = Identity(r)"))
    text = f"""g ({ports}[256] x) => ({ports}[256] y) {{
        {first} f = DequantizeLinear(q, a, zero) g = Relu(f) r = QuantizeLinear(g, b, zero) {last}
    }}"""
    return onnx_model(text, a=np.float32(0.5), b=np.float32(0.25), zero=np.int8(-8))


@each_target
@pytest.mark.parametrize(
    ("ports", "io_type"), [("float", "int8"), ("float", "uint8"), ("int8", "uint8"), ("int8", "float32")]
)
def test_a_quantized_model_s_ports_keep_their_scales(ports, io_type, suffix, tmp_path):
    done = nnport.convert(quantized(ports), path := tmp_path / f"model{suffix}", io_type=io_type, verify=True)
    codes = np.arange(-128, 128)
    results = np.clip(np.maximum(codes + 8, 0) * 2 - 8, -128, 127)
    shift = 128 * (io_type == "uint8")
    x, y = ((codes + 8) * 0.5, (results + 8) * 0.25) if io_type == "float32" else (codes + shift, results + shift)
    (got,) = load(path)({"x": x.astype(io_type)})
    assert (got.dtype, got.tolist()) == (io_type, y.tolist())
    assert (done.inputs[0].scale, done.outputs[0].zero_point) == (
        (None, None) if io_type == "float32" else (0.5, shift - 8)
    )
    assert done.verification
    assert nnport.verify(quantized(ports), path)


@each_target
@pytest.mark.parametrize("io_type", ["int8", "uint8"])
def test_quantizing_reaches_the_ports(io_type, suffix, tmp_path):
    path, x = tmp_path / f"model{suffix}", TEST[:1]
    done = nnport.convert(residual_cnn(), path, quantize="int8", calibration=CALIBRATION, io_type=io_type, verify=True)
    (given,), (taken,) = done.inputs, done.outputs
    codes = np.clip(np.rint(x / given.scale) + given.zero_point, np.iinfo(io_type).min, np.iinfo(io_type).max)
    (got,) = load(path)({"x": codes.astype(io_type)})
    (want,) = load_onnx(residual_cnn())({"x": x})
    assert got.dtype == io_type
    assert np.linalg.norm((got.astype(float) - taken.zero_point) * taken.scale - want) < 0.05 * np.linalg.norm(want)
    assert done.verification


def test_it_reaches_an_input_that_is_joined_to_another(tmp_path):
    text = """g (int8[2] past, int8[2] x) => (int8[2] kept, float[4] y) {
        all = Concat<axis = 0>(past, x)  kept = Slice(all, start, end)  y = DequantizeLinear(all, scale)
    }"""
    model = onnx_model(text, start=[1], end=[3], scale=np.float32(0.5))
    done = nnport.convert(model, tmp_path / "model.tflite", io_type="float32", verify=True)
    assert [port.scale for port in done.inputs] == [None, None]
    assert [x.dtype for x in nnport.parse(tmp_path / "model.tflite").inputs] == [np.float32] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"io_type": "int8"}, "needs a quantized input or output"),
        ({"io_type": "int4"}, "takes one of int8, uint8, float32"),
        ({"io_type": "int8", "quantize": "fp16"}, "needs --quantize int8"),
    ],
)
def test_what_it_cannot_do(options, message, tmp_path):
    with pytest.raises(nnport.NnportError, match=message):
        nnport.convert(residual_cnn(), tmp_path / "model.tflite", **options)
