"""Inputs that have an initializer."""

import numpy as np
import pytest

import nnport
from tests.harness import check, floats, load, onnx_model

X, GAIN, SHIFT = floats(2, 3), np.float32([2, 3, 4]), np.float32(0.5)


def model_of(inputs="float[3] gain, float[N, 3] x"):
    return onnx_model(
        f"g ({inputs}) => (float[N, 3] y) {{ m = Mul(x, gain) y = Add(m, shift) }}", gain=GAIN, shift=SHIFT
    )


def names(ends):
    return [each.name for each in ends]


def test_one_that_the_author_listed_stays_optional_in_onnx():
    graph = check(model_of(), {"x": X}, {"x": X, "gain": -GAIN}, targets=["onnx"])
    assert names(graph.inputs) == ["gain", "x"]


@pytest.mark.parametrize("between", [".onnx", ".pkl"])
def test_it_survives_a_second_conversion_though_no_other_initializer_is_left(between, tmp_path):
    nnport.convert(model_of(), first := tmp_path / f"first{between}", outputs="m")
    nnport.convert(first, second := tmp_path / "second.onnx")
    np.testing.assert_allclose(load(second)({"x": X})[0], X * GAIN)
    np.testing.assert_allclose(load(second)({"x": X, "gain": -GAIN})[0], X * -GAIN)


def test_a_target_without_defaults_fixes_it_and_says_so(tmp_path, caplog):
    done = nnport.convert(model_of(), tmp_path / "model.xml", verify=True)
    assert (names(done.inputs), done.optional_inputs, bool(done.verification)) == (["x"], [], True)
    assert caplog.text.count("fixed at their defaults: 'gain'") == 1
    check(model_of(), {"x": X}, targets=["openvino"])


def test_naming_it_makes_it_an_ordinary_input():
    check(model_of(), {"x": X, "gain": -GAIN}, inputs="x,gain")


@pytest.mark.parametrize(("options", "gain"), [({"freeze_defaults": True}, GAIN), ({"freeze": "gain=7"}, 7)])
def test_it_can_be_frozen(options, gain):
    assert names(check(model_of(), [X], want=[[X * gain + SHIFT]], **options).inputs) == ["x"]


def test_options_for_the_inputs_leave_it_alone(tmp_path):
    done = nnport.convert(model_of(), tmp_path / "model.onnx", mean_values=1, rename_inputs="u", batch=2, verify=True)
    assert (names(done.inputs), names(done.optional_inputs), bool(done.verification)) == (["u"], ["gain"], True)


def test_a_quantized_default_is_dequantized_with_its_input():
    text = "g (float[3] x, int8[3] w) => (float[3] y) { d = DequantizeLinear(w, s) y = Mul(x, d) }"
    check(onnx_model(text, w=np.int8([1, -2, 3]), s=SHIFT), {"x": GAIN}, dequantize=True)


def test_a_file_that_lists_every_initializer_means_constants(caplog):
    assert names(check(model_of("float[N, 3] x, float[3] gain, float shift")).inputs) == ["x"]
    assert not caplog.text
