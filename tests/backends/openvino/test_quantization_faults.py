"""Quantized graphs that the CPU plugin gets wrong, or does not load, when each operator is written plainly."""

import numpy as np
import pytest

from tests.harness import check, floats, ints, onnx_model

QUANTIZED = "q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero)"
GRID = {"scale": np.float32(0.034), "zero": np.int8(0)}

CASES = {
    "a scalar that gains an axis": onnx_model(
        """g (float[2] x) => (float[1] y) {
            k = DequantizeLinear(w, scale) s = MatMul(x, k) e = Expand(s, one) y = Mul(e, c) }""",
        one=[1],
        c=floats(1),
        w=np.int8([-4, 1]),
        scale=GRID["scale"],
    ),
    "a factor for each channel after a quantized sum": onnx_model(
        """g (float[2, 2, 2, 2, 2] x) => (float[2, 2, 2, 2] y) {
            s = ReduceSum<keepdims = 0>(x, axes) q = QuantizeLinear(s, scale, zero) d = DequantizeLinear(q, scale, zero)
            y = Div(d, c) }""",
        axes=[0],
        c=floats(1, 2, 1, 1, low=0.5, high=2),
        **GRID,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_the_sources(case):
    check(CASES[case], pipeline="none")


@pytest.mark.parametrize("arithmetic", ["Add", "Sub", "Mul", "Div"])
@pytest.mark.parametrize("activation", ["Clip(t, low, high)", "Identity(t)"])
def test_each_channel_keeps_its_constant_before_a_quantization_of_dynamic_shape(arithmetic, activation):
    text = f"""g (float[N, 4] u) => (float[N, 4] d) {{ t = {arithmetic}(u, c)  x = {activation}  {QUANTIZED} }}"""
    check(onnx_model(text, c=np.float32([2, -1, 0.5, -3]), low=np.float32(-1), high=np.float32(2), **GRID))


@pytest.mark.parametrize(
    "normalization",
    [
        "y = LayerNormalization<epsilon = 0.5>(d, c)",
        "y = InstanceNormalization<epsilon = 0.5>(d, c, c)",
        "y = GroupNormalization<epsilon = 0.5, num_groups = 2>(d, c, c)",
        "m = ReduceMean(d, axes) e = Sub(d, m) f = Mul(e, e) v = ReduceMean(f, axes) w = Add(v, half) r = Sqrt(w)"
        " y = Div(e, r)",
    ],
    ids=["layer", "instance", "group", "spelled out"],
)
def test_a_normalization_of_quantized_values_keeps_its_epsilon(normalization):
    text = f"g (float[2, 4, 4] x) => (float[2, 4, 4] y) {{ {QUANTIZED} {normalization} }}"
    check(onnx_model(text, 21, c=floats(4), axes=[2], half=np.float32(0.5), **GRID), pipeline="none")


@pytest.mark.parametrize("reduction", ["ReduceMax(u, axes)", "ReduceMin(u, axes)", "GlobalMaxPool(u)"])
def test_an_extreme_is_scaled_before_it_is_rounded(reduction):
    text = f"g (float[2, 5, 6, 7] u) => (int8[2, 5, 1, 1] y) {{ x = {reduction}  y = QuantizeLinear(x, scale, zero) }}"
    check(onnx_model(text, axes=[2, 3], **GRID))


def test_a_pointwise_convolution_of_a_reshaped_tensor():
    text = f"""g (float[6, 2, 1] x) => (float[6, 1, 2] y) {{
        {QUANTIZED} t = Reshape(d, image) k = DequantizeLinear(w, scale) c = Conv(t, k) y = Reshape(c, rows) }}"""
    weights = ints(2, 2, 1, 1, dtype=np.int8)
    check(onnx_model(text, w=weights, image=[6, 2, 1, 1], rows=[6, 1, 2], **GRID), pipeline="none")


def test_quantized_weights_add_an_axis():
    text = f"""g (float[N, 21] x) => (float[1, N, 21] y) {{
        {QUANTIZED} k = DequantizeLinear(w, scale) y = MatMul(d, k) }}"""
    check(onnx_model(text, w=ints(1, 21, 21, dtype=np.int8), **GRID))


@pytest.mark.parametrize("window", ["strides = [2, 2]", "pads = [0, 1, 0, 1]"])
@pytest.mark.parametrize(
    ("before", "after"),
    [("Transpose<perm = [0, 3, 1, 2]>", "Identity"), ("Identity", "Transpose<perm = [0, 2, 3, 1]>")],
)
def test_a_pointwise_convolution_keeps_its_window(window, before, after):
    text = f"""g (float[1, 5, 5, 5] x) => (float[?, ?, ?, ?] y) {{
        {QUANTIZED} t = {before}(d) k = DequantizeLinear(w, scale) c = Conv<{window}>(t, k) y = {after}(c) }}"""
    check(onnx_model(text, w=ints(5, 5, 1, 1, dtype=np.int8), **GRID), pipeline="none")


@pytest.mark.parametrize(("groups", "zero"), [(4, np.int8(0)), (2, np.uint8(90))])
def test_quantized_groups_in_three_dimensions(groups, zero):
    text = f"""g (float[2, 4, 4, 4, 4] x) => (float[2, 4, 4, 4, 4] y) {{
        {QUANTIZED} k = DequantizeLinear(w, scale) y = Conv<group = {groups}, pads = [1, 1, 1, 1, 1, 1]>(d, k) }}"""
    check(onnx_model(text, w=ints(4, 4 // groups, 3, 3, 3, dtype=np.int8), **GRID | {"zero": zero}))


def test_a_quantized_batch_normalization_of_dynamic_size():
    text = """g (float[N, 2] x) => (uint8[N, 2] y) {
        n = BatchNormalization(x, c, c, c, v) y = QuantizeLinear(n, scale, zero) }"""
    statistics = {"c": np.float32([0.48, -0.34]), "v": np.float32([1.29, 1.64])}
    check(onnx_model(text, scale=np.float32(0.13), zero=np.uint8(120), **statistics), [floats(2, 2)], [floats(4, 2)])
