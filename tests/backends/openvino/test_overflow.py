"""Integer kernels as x86 without VNNI has them. On another x86 processor, ONEDNN_MAX_CPU_ISA=AVX2 brings those."""

import ml_dtypes
import numpy as np
import pytest

import nnport
from tests.harness import check, convolution_kernels, floats, ints, onnx_model

IMAGE, OTHER = [1, 16, 6, 6], "r = QuantizeLinear(x, coarse, centre) e = DequantizeLinear(r, coarse, centre)"
# The input's shape, what is computed from it (d) and from the weights (k), and the weights' shape.
LAYERS = {
    "convolution": (IMAGE, "y = Conv<pads = [1, 1, 1, 1]>(d, k)", (8, 16, 3, 3)),
    "three channels": (["N", 3, "H", "W"], "y = Conv(d, k)", (8, 3, 3, 3)),
    "groups": (IMAGE, "y = Conv<group = 2>(d, k)", (16, 8, 3, 3)),
    "depth multiplier": (IMAGE, "y = Conv<group = 16>(d, k)", (32, 1, 3, 3)),
    "transposed": (IMAGE, "y = ConvTranspose<strides = [2, 2]>(d, k)", (16, 8, 3, 3)),
    "behind a Relu": (IMAGE, "t = Relu(d) y = Conv(t, k)", (8, 16, 1, 1)),
    "behind a Concat": (IMAGE, "t = Concat<axis = 2>(d, d) y = Conv(t, k)", (8, 16, 3, 3)),
    "behind a factor": (IMAGE, "t = Mul(d, coarse) y = Conv(t, k)", (8, 16, 3, 3)),
    "dense": (["N", 32], "y = Gemm<transB = 1>(d, k)", (16, 32)),
    "stacked weights": ([2, 3, 32], "y = MatMul(d, k)", (2, 32, 16)),
    "joined weights": ([3, 32], "t = Concat<axis = 1>(k, k) y = MatMul(d, t)", (32, 16)),
    "weights on the left": ([32, 5], "y = MatMul(k, d)", (16, 32)),
    "Einsum": ([3, 32], 'y = Einsum<equation = "ab,bc->ac">(d, k)', (32, 16)),
    "two activations": ([2, 32, 32], f"{OTHER} y = MatMul(d, e)", (1,)),
}
# The zero points of the activations and of the weights.
ZEROS = {
    "unsigned": (np.uint8(0), np.int8(0)),
    "symmetric": (np.int8(0), np.int8(0)),
    "asymmetric": (np.uint8(9), np.uint8(20)),
}
CONSTANTS = {"scale": np.float32(0.0101), "coarse": np.float32(0.0133), "centre": np.int8(0)}


def model_of(layer, zeros):
    (shape, body, sizes), (zero, weights_zero) = LAYERS[layer], ZEROS[zeros]
    text = f"""g (float[{", ".join(map(str, shape))}] x) => (float[{", ".join("?" * len(shape))}] y) {{
        q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero)
        k = DequantizeLinear(w, scale, weights_zero) {body} }}"""
    most = np.iinfo(weights_zero.dtype).max
    weights = ints(*sizes, low=most - 40, high=most, dtype=weights_zero.dtype)
    model = onnx_model(text, w=weights, zero=zero, weights_zero=weights_zero, **CONSTANTS)
    return model, floats(*[size if isinstance(size, int) else 5 for size in shape], low=1, high=2.5)


@pytest.mark.parametrize("zeros", ZEROS)
@pytest.mark.parametrize("layer", LAYERS)
def test_large_weights_times_large_activations(layer, zeros):
    model, x = model_of(layer, zeros)
    check(model, [x], targets=["openvino"], pipeline="none")


@pytest.mark.parametrize(("groups", "channels"), [(1, 16), (16, 1)])
@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.int4])
def test_weights_keep_their_last_bit_beside_signed_data(groups, channels, dtype):
    text = f"""g (int8[1, 16, 6, 6] x) => (int8[1, 16, 4, 4] y) {{
        d = DequantizeLinear(x, scale) k = DequantizeLinear(w, scale) c = Conv<group = {groups}>(d, k)
        y = QuantizeLinear(c, scale, centre) }}"""
    weights = ints(16, channels, 3, 3, low=-8, high=7).astype(dtype)
    check(onnx_model(text, 21, w=weights, **CONSTANTS), atol=1)


@pytest.mark.parametrize(("zeros", "kernels"), [("unsigned", 1), ("asymmetric", 2)])
def test_a_split_layer_stays_on_integer_kernels_and_its_weights_are_stored_once(zeros, kernels, tmp_path):
    model, _ = model_of("convolution", zeros)
    nnport.convert(model, safe := tmp_path / "safe.xml")
    nnport.convert(model, fast := tmp_path / "fast.xml", assume_vnni=True)
    assert convolution_kernels(fast) == {"integer": kernels}
    assert convolution_kernels(safe) == {"integer": kernels + 1}
    assert safe.with_suffix(".bin").stat().st_size < fast.with_suffix(".bin").stat().st_size + 100
