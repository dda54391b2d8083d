"""Weights that the source stores once are stored once."""

import numpy as np
import pytest

import nnport
from tests.harness import SUFFIXES, check, floats, ints, load, load_onnx, onnx_model

ROWS, WIDTH = 768, 64
TABLE = floats(ROWS, WIDTH) / 8
TIED = """g (int64[1, 5] x) => (float[1, 5, 768] y) {
    e = Gather(table, x)  h = Tanh(e)  t = Transpose(table)  y = MatMul(h, t)
}"""
AUTOENCODER = """g (float[1, 5, 768] x) => (float[1, 5, 768] y) {
    e = MatMul(x, table)  h = Tanh(e)  t = Transpose(table)  y = MatMul(h, t)
}"""
SCALED = """g (int64[5] x) => (float[5, 768] y) {
    e = Gather(table, x)  h = Mul(e, gain)  m = Gemm<transB = 1>(h, table)  y = Mul(m, half)
}"""
MODELS = {"tied": TIED, "autoencoder": AUTOENCODER, "scaled": SCALED}


def model_and_feed(name, seed=0):
    model = onnx_model(MODELS[name], table=TABLE, gain=floats(WIDTH, low=0.5), half=np.float32(0.5))
    ids = ints(1, 5, low=0, high=ROWS - 1, dtype=np.int64, seed=seed)
    return model, {"x": {"tied": ids, "scaled": ids[0], "autoencoder": floats(1, 5, ROWS, seed=seed)}[name]}


@pytest.mark.parametrize("name", MODELS)
def test_a_transpose_or_a_scale_makes_no_copy(name, tmp_path):
    model, feed = model_and_feed(name)
    check(model, feed)
    for suffix in SUFFIXES.values():
        done = nnport.convert(model, tmp_path / f"model{suffix}")
        assert (done.footprint.constant_bytes if done.footprint else done.size) < 1.1 * TABLE.nbytes, suffix


def test_a_copy_in_the_source_goes():
    model = onnx_model(TIED.replace("t = Transpose(table)", ""), table=TABLE, t=TABLE.T.copy())
    assert sum(x.constant.nbytes for x in check(model, model_and_feed("tied")[1]).constants()) < 1.1 * TABLE.nbytes


def test_weights_that_only_look_transposed_stay():
    other = TABLE.T.copy()
    other[5, 7] += 1
    model = onnx_model(TIED.replace("t = Transpose(table)", ""), table=TABLE, t=other)
    check(model, {"x": np.int64([[7, 1, 2, 3, 4]])}, targets=["onnx"])


@pytest.mark.parametrize("suffix", [".onnx", ".xml", ".tflite"])
@pytest.mark.parametrize("mode", ["weights-int8", "dynamic-int8", "int8", "int4", "fp16"])
@pytest.mark.parametrize("name", ["tied", "autoencoder"])
def test_they_stay_shared_when_they_are_quantized(name, mode, suffix, tmp_path):
    model, feed = model_and_feed(name)
    samples = [model_and_feed(name, seed)[1] for seed in range(8)]
    done = nnport.convert(model, path := tmp_path / f"model{suffix}", quantize=mode, calibration=samples)
    assert done.size < (0.6 if mode == "fp16" else 0.42) * TABLE.nbytes
    (got,), (want,) = load(path)(feed), load_onnx(model)(feed)
    assert np.linalg.norm(got - want) < 0.1 * np.linalg.norm(want)
