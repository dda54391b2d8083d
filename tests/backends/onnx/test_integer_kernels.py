"""Each model must load with onnxruntime's default options, and give exactly what it gives unoptimized."""

import numpy as np
import onnx
import pytest

import nnport
from tests.frontends.tflite.building import Model, const, options, result
from tests.harness import check, floats, ints, onnx_model

CONSTANTS = {"s": np.float32(0.03), "z": np.int8(-7), "to": np.array([3, 2, 4])}
CONSTANTS |= {"w": ints(4, 4, dtype=np.int8), "bias": floats(4)}
MOVES = {
    "a reshape after an input": "d = DequantizeLinear(x, s, z) r = Reshape(d, to) t = Sin(r)",
    "a reshape before an output": "d = DequantizeLinear(x, s, z) r = Sin(d) t = Reshape(r, to)",
    "a product that it reshapes itself": """
        d = DequantizeLinear(x, s, z) real = DequantizeLinear(w, s) p = MatMul(d, real) t = Add(p, bias)
    """,
    "a transpose of a shared value": """
        d = DequantizeLinear(x, s, z) r = Transpose<perm = [1, 0, 2]>(d) m = ReduceMean(d) t = Add(r, m)
    """,
}


def model_of(body):
    text = f"g (int8[2, 3, 4] x) => (int8[?, ?, 4] y) {{ {body} y = QuantizeLinear(t, s, z) }}"
    return onnx_model(text, **CONSTANTS)


@pytest.mark.parametrize("opset", [21, 23])
@pytest.mark.parametrize("name", MOVES)
def test_int8_loads_at_newer_opsets(name, opset):
    check(model_of(MOVES[name]), opset=opset, targets=["onnx"])


def test_onnx_source_keeps_its_spelling(tmp_path):
    nnport.convert(model_of(MOVES["a product that it reshapes itself"]), path := tmp_path / "model.onnx")
    assert onnx.TensorProto.UINT8 not in {each.data_type for each in onnx.load(path).graph.initializer}


def test_int8_of_an_onnx_source_is_moved_as_uint8(tmp_path):
    body = "d = DequantizeLinear(x, s, z) a = Sin(d) q = QuantizeLinear(a, s, z) r = Reshape(q, to)"
    graph = check(model_of(body + " e = DequantizeLinear(r, s, z) t = Cos(e)"), targets=["onnx"])
    nnport.save(graph, path := tmp_path / "model.onnx")
    assert onnx.TensorProto.UINT8 in {each.data_type for each in onnx.load(path).graph.initializer}


@pytest.mark.parametrize("opset", [11, 18])
def test_bias_keeps_its_scale_after_two_grids_in_a_row(opset):
    model = Model()
    y = model.main.op("QUANTIZE", [floats(3, 4)], outputs=result(np.int8, scale=0.01, zero=-3))
    y = model.main.op("QUANTIZE", [y], outputs=result(np.int8, scale=0.04, zero=5))
    inputs = [y, const(CONSTANTS["w"], scale=0.1), const(ints(4) * 100, scale=0.004)]
    model.main.finish(model.main.op("FULLY_CONNECTED", inputs, options("FullyConnected"), result(np.int8, scale=0.1)))
    model.check(atol=1, opset=opset)


def test_16_bit_activations_keep_their_precision():
    b = nnport.Builder()
    x = b.DequantizeLinear(b.input("x", np.int16, [3, 64]), np.float32(1e-4), np.int16(0))
    stored, values = ints(64, 16, low=-127, high=127, dtype=np.int8), ints(3, 64, low=-9999, high=9999, dtype=np.int16)
    graph = b.finish(b.MatMul(x, b.DequantizeLinear(stored, np.float32(0.01), np.int8(0))), names=["y"])
    check(graph, [values], want=[[np.float32(values * 1e-4 @ (stored * 0.01))]], targets=["onnx"])


@pytest.mark.parametrize(("weight", "stored_as"), [(64, onnx.TensorProto.INT8), (65, onnx.TensorProto.UINT8)])
def test_weights_that_overflow_without_vnni_are_unsigned(weight, stored_as, tmp_path):
    model, weights = Model(), const(np.full((8, 16), weight, np.int8), scale=0.01)
    y = model.main.op("QUANTIZE", [floats(3, 16, low=0.9)], outputs=result(np.int8, scale=0.004, zero=-128))
    inputs = [y, weights, const(ints(8), scale=0.00004)]
    model.main.finish(model.main.op("FULLY_CONNECTED", inputs, options("FullyConnected"), result(np.int8, scale=0.1)))
    graph = model.check(atol=1)
    nnport.save(graph, path := tmp_path / "model.onnx")
    assert [each.data_type for each in onnx.load(path).graph.initializer if len(each.dims) == 2] == [stored_as]


@pytest.mark.parametrize(("weights", "opset"), [("fixed", None), ("real", 11)])
def test_float_weights_between_grids_are_not_rounded(weights, opset):
    text = f"""g (float[1, 4, 3, 3] x) => (float[1, 2, 3, 3] y) {{
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) real = DequantizeLinear<axis = 0>(w, scales)
        c = Conv(d, {weights}) r = QuantizeLinear(c, s, z) y = DequantizeLinear(r, s, z) }}"""
    w, scales = ints(2, 4, 1, 1, low=-60, high=60, dtype=np.int8), np.float32([9, 0.01])
    fixed = w * scales.reshape(2, 1, 1, 1)
    model = onnx_model(text, s=np.float32(0.03), z=np.uint8(128), w=w, scales=scales, fixed=fixed)
    check(model, opset=opset, atol=0.031)
