"""Float activations stay floats beside quantized weights, with each runtime's default settings."""

import ml_dtypes
import numpy as np
import pytest

import nnport
from tests.harness import check, floats, ints, onnx_model

PRODUCTS = {
    "MatMul": "y = MatMul(x, d)",
    "MatMul with a bias": "m = MatMul(x, d) y = Add(m, bias)",
    "Gemm": "y = Gemm(x, d, bias)",
    "Gemm of a transposed matrix": "t = Transpose(d) y = Gemm<transB = 1>(x, t)",
    "weights that are read twice": "m = MatMul(x, d) e = Identity(d) n = MatMul(x, e) y = Add(m, n)",
    "behind an activation": """
        q = QuantizeLinear(x, step) e = DequantizeLinear(q, step) t = Softplus(e) y = MatMul(t, d)
    """,
}
WEIGHTS = {
    "one scale": (np.int8, (), ""),
    "a scale for each column": (np.uint8, (64,), ""),
    "a scale for each row": (np.int8, (128,), "<axis = 0>"),
    "four bits": (ml_dtypes.int4, (64,), ""),
    "blocks": (ml_dtypes.uint4, (4, 64), "<axis = 0, block_size = 32>"),
    "a short last block": (np.int8, (3, 64), "<axis = 0, block_size = 48>"),
}


def model_of(product, weights, with_zero_point=True):
    dtype, shape, attributes = WEIGHTS[weights]
    text = f"g (float[3, 128] x) => (float[3, 64] y) {{ d = DequantizeLinear{attributes}(w, s, z) {product} }}"
    constants = {"w": ints(128, 64, low=0, high=7).astype(dtype), "s": floats(*shape, low=0.01, high=0.02)}
    zero = ints(*shape, low=int(with_zero_point), high=7 * with_zero_point).astype(dtype)
    return onnx_model(text, 21, z=zero, bias=floats(64), step=np.float32(0.0213), **constants)


@pytest.mark.parametrize("pipeline", ["default", "none"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_each_spelling_of_a_product(product, pipeline):
    check(model_of(PRODUCTS[product], "a scale for each column"), pipeline=pipeline, atol=1e-4)


@pytest.mark.parametrize("with_zero_point", [False, True])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_each_kind_of_weights(weights, with_zero_point):
    check(model_of(PRODUCTS["MatMul"], weights, with_zero_point), atol=1e-4)


@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
def test_the_weights_stay_small_through_a_second_conversion(suffix, tmp_path):
    nnport.convert(model_of(PRODUCTS["MatMul"], "a scale for each column"), first := tmp_path / "first.onnx")
    assert nnport.convert(first, tmp_path / f"second{suffix}").size < 2 * 128 * 64


def test_two_bit_weights_beside_quantized_activations():
    text = """g (float[3, 32] x) => (float[3, 8] y) { q = QuantizeLinear(x, step) e = DequantizeLinear(q, step)
        d = DequantizeLinear<axis = 0>(w, s) y = Gemm<transB = 1>(e, d) }"""
    weights = ints(8, 32, low=-2, high=1).astype(ml_dtypes.int2)
    check(onnx_model(text, 25, w=weights, s=floats(8, low=0.1), step=np.float32(0.0213)), targets=["onnx"])
