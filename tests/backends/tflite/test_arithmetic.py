"""What TFLite has no kernel for, and is still computed exactly."""

import numpy as np
import pytest

import nnport
from tests.backends.tflite.written import written
from tests.harness import DEFAULT, check, floats, ints, load_litert, onnx_model

LITE = {"targets": ["tflite"]}


@pytest.mark.parametrize("call", ["Div(x, y)", "Mod(x, y)", "Abs(x)", "Sign(x)"])
def test_integers_keep_all_64_bits(call):
    x = ints(400, low=1 - 2**63, high=2**63 - 1, dtype=np.int64) >> ints(400, low=0, high=60)
    y = ints(400, low=1 - 2**63, high=2**63 - 1, seed=1, dtype=np.int64) >> ints(400, low=0, high=62, seed=1) | 1
    x[:100] = x[:100] // y[:100] * y[:100]  # Without a remainder.
    check(f"g (int64[400] x, int64[400] y) => (int64[400] z) {{ z = {call} }}", [x, y], **LITE)


def test_the_cube_of_a_size_and_of_a_loop_s_counter():
    check("g (float[N] x) => (y) { s = Shape(x)  a = Mul(s, s)  y = Mul(a, s) }", [floats(2000)], **LITE)
    text = """g (int64 n) => (y) {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, r) { d = Identity(c)  j = Mul(i, i)  r = Mul(j, i) }>
    }"""
    check(text, [np.int64(1400)], **LITE)


def test_a_product_of_integers_with_fractional_factors():
    text = "g (int32[2, 2] x, int32[2, 2] w, int32[2] c) => (y) { y = Gemm<alpha = 0.5, beta = 1.5>(x, w, c) }"
    feed = {"x": np.int32([[2, 4], [6, 8]]), "w": np.int32([[1, 2], [3, 4]]), "c": np.int32([2, 4])}
    assert load_litert(written(text), DEFAULT)(feed)[0].tolist() == [[10, 16], [18, 28]]


def test_the_tangent_of_a_large_angle():
    check("g (float[3] x) => (y) { y = Tan(x) }", [np.float32([5e4, 2e5, 1e6])], **LITE)


def test_a_nearest_pixel_on_an_edge():
    text = """g (float[1, 1, D, H, W] x) => (y) {
        y = Resize<nearest_mode = "ceil", coordinate_transformation_mode = "pytorch_half_pixel">(x, "", scales)
    }"""
    check(onnx_model(text, 19, scales=np.float32([1, 1, 7, 1, 1])), [floats(1, 1, 2, 1, 1)], **LITE)


def test_a_dense_layer_on_seven_axes():
    check(onnx_model("g (float[2, 1, 2, 3, 1, 1, 2] x) => (y) { y = MatMul(x, w) }", w=floats(2, 2)), **LITE)


def test_a_product_of_a_size_that_outgrows_32_bits():
    text = "g (float[N] x) => (int64[1] y) { n = Shape(x) a = Mul(n, up) y = Div(a, down) }"
    check(onnx_model(text, up=[48000], down=[16000]), [floats(100_000)], **LITE)


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        ("Erf", -5, 5),
        ("Tan", -20, 20),
        ("Sinh", -89, 89),
        ("Cosh", -89, 89),
        ("Asin", -1, 1),
        ("Acos", -1, 1),
        ("Mish", -60, 60),
        ("Asinh", -1e30, 1e30),
        ("Acosh", 1, 1e30),
        ("Atanh", -0.999, 0.999),
        ("Softplus", -60, 60),
    ],
)
def test_functions_keep_their_relative_precision(kind, low, high):
    x = np.concatenate([floats(500, low=low, high=high) * scale for scale in (1, 1e-2, 1e-6)]).clip(low, high)
    check(f"g (float[1500] x) => (float[1500] y) {{ y = {kind}(x) }}", [x], rtol=2e-5, atol=0, **LITE)


def test_the_last_of_several_updates_wins():
    text = "g (float[3, 2] x, int64[3, 1] i, float[3, 2] u) => (float[3, 2] y) { y = ScatterND(x, i, u) }"
    check(text, [floats(3, 2), np.int64([[1], [-1], [1]]), floats(3, 2, seed=1)], **LITE)


@pytest.mark.parametrize("overlap", [0.0, 0.25, 1.0])
def test_suppression_with_ties_a_box_without_area_and_an_overlap_that_equals_its_threshold(overlap):
    boxes = np.float32(
        [[[0, 0, 2, 2], [0, 0, 1, 1], [0, 0, 2, 2], [1, 1, 1, 2], *[[at, 4, at + 1.5, 5] for at in range(19)]]]
    )
    text = (
        "g (float[1, 23, 4] b, float[1, C, 23] s) => (int64[?, 3] y) { y = NonMaxSuppression(b, s, most, iou, least) }"
    )
    model = onnx_model(text, most=[30], iou=np.float32([overlap]), least=np.float32([0.5]))
    check(model, *[[boxes, np.full((1, 2, 23), score, "f")] for score in (0.9, 0.5)], **LITE)


def test_everything_without_an_exact_form_is_in_one_error():
    text = """g (double[2] x, string[2] s) => (double[2] y, string[2] t) { y = Exp(x) t = StringConcat(s, s) }"""
    with pytest.raises(nnport.NnportError, match=r"(?s)Exp .*no kernel for float64.*StringConcat"):
        written(onnx_model(text, 20))
