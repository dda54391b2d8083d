from pathlib import Path

import numpy as np
import pytest

import nnport
from tests.decoders import WORDS, Llama
from tests.harness import executed_layers, executed_nodes, floats, ints, load, load_onnx, onnx_model
from tests.transforms.quantize.networks import error, residual_cnn

SUFFIXES = [".onnx", ".xml", ".tflite"]
MIXING = floats(8, 256, seed=9) * floats(256, low=0, high=1) ** 4


def correlated(count, seed=0):
    """Features that move together, and of which a few are far larger than the others."""
    return floats(count, 32, 8, seed=seed) @ MIXING + floats(count, 32, 256, seed=seed) / 100


def perceptron(count=2, **changed):
    layers = " ".join(
        f"m{at} = MatMul(h{at}, w{at})  t{at} = Tanh(m{at})  h{at + 1} = Add(h{at}, t{at})" for at in range(count)
    )
    weights = {f"w{at}": floats(256, 256, seed=at) / 32 for at in range(count)} | changed
    return onnx_model(f"g (float[N, 32, 256] h0) => (float[N, 32, 256] h{count}) {{ {layers} }}", **weights)


def distance(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_calibration_removes_most_of_the_error(suffix, tmp_path):
    model, feed = perceptron(), {"h0": correlated(2, seed=1)}
    (want,), errors = load_onnx(model)(feed), []
    for data in (None, correlated(16)):
        done = nnport.convert(
            model, path := tmp_path / f"m{suffix}", quantize="int4", calibration=data, all_layers=True
        )
        assert (done.quantization.quantized, done.size < 0.17 * model.ByteSize()) == (2, True)
        errors.append(distance(load(path)(feed)[0], want))
    assert errors[1] < errors[0] / 2 < 0.04
    assert done.quantization.error == pytest.approx(errors[1], rel=0.6)


def test_each_runtime_has_a_kernel_for_the_blocks(tmp_path):
    paths = [nnport.convert(perceptron(), tmp_path / f"m{suffix}", quantize="int4").files[0] for suffix in SUFFIXES]
    assert [node.op_type for node in executed_nodes(tmp_path / "m.onnx")].count("MatMulNBits") == 2
    assert "u4" in [each["outputPrecisions"] for each in executed_layers(tmp_path / "m.xml")]
    nnport.convert(paths[2], again := tmp_path / "again.tflite")
    for path in (paths[2], again):
        assert [each.input(1).dtype.name for each in nnport.parse(path).find("FULLY_CONNECTED")] == ["int4"] * 2


def test_the_numbers_do_not_depend_on_onnxruntimes_optimizer(tmp_path):
    llama = Llama(layers=1)
    nnport.convert(llama.saved(tmp_path), path := tmp_path / "m.onnx", quantize="int4", calibration=texts(4))
    plain, optimized = (load_onnx(path, optimize)(llama.feed(2, 5))[0] for optimize in (False, True))
    assert distance(plain, optimized) < 0.03


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_file_stays_small_through_a_second_conversion(suffix, tmp_path):
    llama, first = Llama(layers=1), tmp_path / "first.onnx"
    size = nnport.convert(llama.saved(tmp_path), first, quantize="int4", calibration=texts(4)).size
    done = nnport.convert(first, second := tmp_path / f"second{suffix}")
    assert Path(done.files[-1]).stat().st_size < (1.25 if suffix == ".tflite" else 1.02) * size
    assert distance(*[load(path)(llama.feed(2, 5))[0] for path in (first, second)]) < 0.03


def test_the_most_sensitive_layer_stays_in_8_bits(tmp_path):
    model = perceptron(10, w6=floats(256, 256, seed=6) / 2)
    done = nnport.convert(model, tmp_path / "m.onnx", quantize="int4", calibration=floats(8, 32, 256))
    assert (done.quantization.kept_in_8_bits, done.quantization.kept_in_float) == (["m6"], [])


def test_a_limit_keeps_more_layers_in_8_bits_or_is_refused(tmp_path):
    options = {"quantize": "int4", "calibration": floats(8, 32, 256)}
    loose = nnport.convert(perceptron(6), tmp_path / "m.onnx", **options).quantization
    tight = nnport.convert(perceptron(6), tmp_path / "m.onnx", max_error=0.7 * loose.error, **options).quantization
    assert tight.error <= 0.7 * loose.error
    assert 0 < tight.quantized < loose.quantized
    with pytest.raises(nnport.NnportError, match="even with every layer in 8 bits"):
        nnport.convert(perceptron(6), tmp_path / "m.onnx", max_error=1e-5, **options)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_layers_without_whole_blocks_get_8_bits(suffix, tmp_path):
    done = nnport.convert(residual_cnn(), path := tmp_path / f"m{suffix}", quantize="int4")
    assert (done.quantization.quantized, len(done.quantization.kept_in_8_bits)) == (0, 4)
    assert 0 < error(residual_cnn(), path) < 0.02


def test_a_layer_inside_a_branch(tmp_path):
    text = """g (float[N, 32, 256] x, bool flag) => (float[N, 32, 256] y) { h = MatMul(x, first)
        b = If(flag) <then_branch = t () => (float[N, 32, 256] a) { a = MatMul(h, second) },
                      else_branch = e () => (float[N, 32, 256] c) { c = Relu(h) }>
        y = MatMul(b, third) }"""
    model = onnx_model(text, **{name: floats(256, 256, seed=name) / 9 for name in ("first", "second", "third")})
    feeds = [{"x": correlated(1, seed), "flag": np.array(seed % 2 == 1)} for seed in range(8)]
    done = nnport.convert(model, path := tmp_path / "m.onnx", quantize="int4", calibration=feeds)
    assert done.quantization.quantized == 3
    assert all(distance(load(path)(feed)[0], load_onnx(model)(feed)[0]) < 0.12 for feed in feeds)


def test_no_more_than_a_few_layers_are_ever_loaded(tmp_path, monkeypatch):
    from nnport.runtimes.onnxruntime import OnnxRuntime

    sizes, load_file = [], OnnxRuntime.load
    monkeypatch.setattr(
        OnnxRuntime, "load", lambda self, path: (sizes.append(path.stat().st_size), load_file(self, path))
    )
    nnport.convert(perceptron(12), tmp_path / "m.pkl", quantize="int4", calibration=correlated(4))
    assert 0 < max(sizes) < 2.5 * 4 * 256 * 256


def texts(count):
    return ints(count, 24, low=0, high=WORDS - 1, dtype=np.int64)


@pytest.mark.parametrize(("suffix", "options"), [(".onnx", {}), (".xml", {"stateful": True})])
def test_a_decoder_is_calibrated_on_its_tokens_alone(suffix, options, tmp_path):
    source, path = Llama().saved(tmp_path), tmp_path / f"m{suffix}"
    done = nnport.convert(source, path, quantize="int4", calibration=texts(16), verify=True, data=texts(2), **options)
    assert (done.verification.status, done.quantization.measured_on) == ("passed", "4 held-out samples")
    assert done.quantization.agreements[0].top_1 > 0.8
    assert done.size < 0.2 * source.stat().st_size + 80_000


@pytest.mark.parametrize("mode", ["int4", "weights-int8"])
def test_without_data_a_decoder_is_measured_on_its_own_text(mode, tmp_path):
    found = nnport.convert(Llama(layers=1).saved(tmp_path), tmp_path / "m.onnx", quantize=mode).quantization
    assert "texts that the model wrote" in found.measured_on
    assert [(each.output, each.top_1 > 0.8) for each in found.agreements] == [("logits", True)]


def test_it_is_not_for_c(tmp_path):
    with pytest.raises(nnport.NnportError, match="int4 is not for this target"):
        nnport.convert(perceptron(), tmp_path / "m.c", quantize="int4")
