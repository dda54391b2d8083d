"""The flatbuffer: its signature, shapes, versions and buffers."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import nnport
from nnport.backends.tflite import flatbuffer
from nnport.formats.tflite import buffer_span
from nnport.formats.tflite_schema import OPERATORS, SCHEMA
from tests.backends.tflite.written import builtins, written
from tests.harness import assert_close, floats, load_litert, load_onnx, onnx_model

DENSE = onnx_model(
    'g (float[N, 40] "z/in:0", float[3] b) => (float[N, 3] "y <1>", float[3] a) '
    '{ p = MatMul("z/in:0", w) q = Tanh(p) "y <1>" = Add(q, b) a = Identity(b) }',
    w=floats(40, 3),
)
FEED = {"z/in:0": floats(5, 40), "b": floats(3)}


def test_ports_keep_their_names_and_order_in_the_tensors_and_the_signature():
    lite = Interpreter(model_content=written(DENSE))
    assert [port["name"] for port in lite.get_input_details()] == list(FEED)
    assert [port["name"] for port in lite.get_output_details()] == ["y <1>", "a"]
    assert lite.get_input_details()[0]["shape_signature"].tolist() == [-1, 40]
    results = lite.get_signature_runner("serving_default")(**FEED)
    assert_close([results["y <1>"], results["a"]], load_onnx(DENSE)(FEED))


def test_it_allocates_before_it_is_resized():
    text = "g (float[N, 1, H, W] x) => (float[N, 1, ?, ?] y) { a = Conv(x, w) y = Conv<strides = [2, 2]>(a, w) }"
    lite = Interpreter(model_content=written(onnx_model(text, w=floats(1, 1, 7, 7))))
    lite.allocate_tensors()
    lite.invoke()
    assert lite.get_output_details()[0]["shape"].tolist() == [1, 1, 10, 10]


@pytest.mark.parametrize("most", [flatbuffer.MOST_BYTES, 100], ids=["inside", "behind"])
def test_weights_are_aligned_inside_the_flatbuffer_or_behind_it(most, monkeypatch, tmp_path):
    monkeypatch.setattr(flatbuffer, "MOST_BYTES", most)
    done = nnport.convert(DENSE, tmp_path / "model.tflite", verify=True)
    content = (tmp_path / "model.tflite").read_bytes()
    empty, *buffers = SCHEMA.root("Model", content).buffers
    assert buffer_span(empty) == (0, 0)
    assert {(buffer_span(each)[0] % 16, each.offset > 0) for each in buffers} == {(0, most == 100)}
    assert_close(load_litert(content)(FEED), load_onnx(DENSE)(FEED))
    assert done.verification


@pytest.mark.parametrize(
    ("call", "shape", "version"),
    [
        ("Conv(x, w)", (2, 4, 3, 3), 1),
        ("Conv<group = 2>(x, w)", (2, 2, 3, 3), 6),
        ("Conv<group = 4>(x, w)", (4, 1, 3, 3), 1),
        ("Conv<group = 4, dilations = [2, 2]>(x, w)", (4, 1, 3, 3), 2),
        ("MatMul(x, w)", (8, 2), 5),
    ],
)
def test_an_operator_has_the_lowest_version_that_describes_it(call, shape, version):
    model = onnx_model(f"g (float[1, 4, 8, 8] x) => (float[] y) {{ y = {call} }}", w=floats(*shape))
    codes = SCHEMA.root("Model", written(model)).operator_codes
    assert {code.version for code in codes if OPERATORS[code.builtin_code] != "TRANSPOSE"} == {version}


def test_the_summary_counts_the_file_s_operators(tmp_path):
    model = onnx_model("g (float[2, 3] x) => (y) { a = Add(x, x) y = Relu(a) }")
    assert nnport.convert(model, tmp_path / "model.tflite").operators_after == {"ADD": 1}


def test_the_options_are_recorded_for_a_later_verification(tmp_path):
    nnport.convert(DENSE, tmp_path / "model.tflite", mean_values={"b": 3})
    assert nnport.verify(DENSE, tmp_path / "model.tflite")


@pytest.mark.parametrize("suffix", [".onnx", ".xml", ".tflite"])
@pytest.mark.parametrize("stored", ["tflite", "onnx"])
def test_float16_weights_stay_so(stored, suffix, tmp_path):
    text = """g (float[1, 32, 4, 4] x) => (float[1, 32, 4, 4] y) {
        a = Cast<to = 1>(first) b = Cast<to = 1>(second) c = Conv<pads = [1, 1, 1, 1]>(x, a) d = Relu(c) y = Conv(d, b)
    }"""
    weights = {"first": floats(32, 32, 3, 3, dtype=np.float16), "second": floats(32, 32, 1, 1, dtype=np.float16)}
    source = onnx_model(text, **weights)
    done = nnport.convert(written(source) if stored == "tflite" else source, tmp_path / f"model{suffix}", verify=True)
    sizes = [each.stat().st_size for each in tmp_path.iterdir() if each.suffix != ".xml"]
    assert sum(sizes) < 1.1 * sum(each.nbytes for each in weights.values())
    assert done.verification


def test_float32_weights_that_float16_could_hold_stay_float32():
    model = onnx_model("g (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=np.eye(64, dtype="f") + 1)
    assert builtins(model) == {"FULLY_CONNECTED": 1}
