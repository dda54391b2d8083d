"""Each input and output has its own name in the compiled model."""

import numpy as np
import openvino as ov
import pytest

import nnport
from tests.harness import assert_close, floats, load_onnx, onnx_model

BODIES = {
    "an input that is an output": "y = Identity(x) z = Neg(x)",
    "an input twice": "y = Identity(x) z = Identity(x)",
    "a result twice": "y = Neg(x) z = Identity(y)",
    "a result twice, the other way": "z = Neg(x) y = Identity(z)",
    "an inner result twice": "t = Neg(x) y = Identity(t) z = Identity(t)",
    "equal operations": "y = Neg(x) z = Neg(x)",
    "equal constants": "y = Identity(c) t = Identity(c) z = Add(t, zero)",
    "an operator that changes nothing": "y = Max(x) z = Transpose<perm = [0]>(x)",
}


def compiled(model, path, **options):
    nnport.convert(model, path, **options)
    return ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


@pytest.mark.parametrize("pipeline", ["default", "none"])
@pytest.mark.parametrize("dtype", ["float", "int32"])
@pytest.mark.parametrize("body", BODIES)
def test_ports_that_hold_the_same_keep_their_names(body, dtype, pipeline, tmp_path):
    x = floats(3, low=-9, high=9).astype({"float": np.float32}.get(dtype, dtype))
    text = f"g ({dtype}[N] x) => ({dtype}[?] y, {dtype}[?] z) {{ {BODIES[body]} }}"
    source = onnx_model(text, c=x[::-1], zero=0 * x)
    model = compiled(source, tmp_path / "model.xml", pipeline=pipeline)
    assert [port.get_names() for port in (*model.inputs, *model.outputs)] == [{"x"}, {"y"}, {"z"}]
    results = model({"x": x})
    assert_close([results["y"], results["z"]], load_onnx(source)({"x": x}))


@pytest.mark.parametrize("x", [np.int64([1700000000123]), np.float64([1700000000.123])], ids=["int64", "double"])
def test_a_64_bit_input_passes_through_whole(x, tmp_path):
    dtype = "double" if x.dtype.kind == "f" else "int64"
    source = onnx_model(f"g ({dtype}[N] x) => ({dtype}[N] y, bool[N] z) {{ y = Identity(x) z = Cast<to = 9>(x) }}")
    assert compiled(source, tmp_path / "model.xml")({"x": x})["y"].tolist() == x.tolist()


def test_strings_pass_through(tmp_path):
    model = compiled(onnx_model("g (string[2] x) => (string[2] y) { y = Identity(x) }"), tmp_path / "model.xml")
    assert model({"x": np.array(["a", "bc"])})["y"].tolist() == ["a", "bc"]
