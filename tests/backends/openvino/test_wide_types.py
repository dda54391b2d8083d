"""Types that the CPU plugin computes in 32 signed bits."""

import itertools
import re

import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.harness import check, check_tf, floats, ints, onnx_model, tf_graph

TIMES = np.int64([1700000000123, -1700000000456, 7])
CONSTANTS = {"k": 1000, "first": [0], "large": TIMES[0], "table": floats(1000), "one": 1, "origin": 1.7e9, "yes": True}
LOOP = "body (int64 i, bool on, int64[3] a) => (bool go, int64[3] b) { go = Identity(on) b = Add(a, i) }"
CUT = "end = Gather(h, first) y = Slice(table, first, end)"
LOSSY = {
    "a remainder": ("int64", "int64", "y = Mod(x, k)"),
    "a quotient": ("int64", "int64", "y = Div(x, k)"),
    "a divisor": ("int64", "int64", "y = Div(k, x)"),
    "a hash into a table": ("int64", "float", "m = Mul(x, k) a = Add(m, one) h = Mod(a, k) y = Gather(table, h)"),
    "a remainder as a place": ("int64", "float", f"h = Mod(x, k) {CUT}"),
    "a day as a place": ("int64", "float", f"h = Div(x, day) {CUT}"),
    "a place from two quotients": ("int64", "float", f"s = Div(x, k) h = Div(s, k) {CUT}"),
    "mixed bits": ("int64", "int64", "y = BitwiseXor(x, k)"),
    "a shift": ("uint64", "uint64", 'y = BitShift<direction = "RIGHT">(x, x)'),
    "a mean": ("int64", "int64", "y = ReduceMean(x)"),
    "a divided sum": ("int64", "int64", "s = ReduceSum(x) y = Div(s, k)"),
    "a large bound": ("int64", "bool", "y = Less(x, large)"),
    "behind a loop": ("int64", "int64", f"t = Loop<body = {LOOP}>(one, yes, x) y = Mod(t, k)"),
    "as float64": ("int64", "double", "d = Cast<to = 11>(x) y = Sub(d, origin)"),
    "float64 arithmetic": ("double", "double", "y = Sub(x, origin)"),
    "a float64 comparison": ("double", "bool", "g = Gather(x, first) y = Less(g, origin)"),
}


@pytest.mark.parametrize("case", LOSSY)
def test_lost_bits_are_refused_until_the_narrow_type_is_named(case, tmp_path):
    given, result, body = LOSSY[case]
    model = onnx_model(
        f"g (float[1] u, {given}[3] x) => ({result}[?] y, float[1] v) {{ v = Neg(u) {body} }}",
        day=86400000,
        **CONSTANTS,
    )
    with pytest.raises(nnport.NnportError, match=r"--inputs 'u,x\{[if]32\}'") as refusal:
        nnport.convert(model, tmp_path / "model.xml")
    assert not list(tmp_path.iterdir())
    done = nnport.convert(
        model, tmp_path / "model.xml", inputs=re.search("--inputs '(.*)'", str(refusal.value))[1], verify=True
    )
    assert [end.name for end in done.inputs] == ["u", "x"]


@pytest.mark.parametrize("function", [lambda x: x % 1000, lambda x: x // 1000, lambda x: x / 1000])
def test_tensorflows_divisions_are_refused(function, tmp_path):
    with pytest.raises(nnport.NnportError, match=r"x0:0\{i32\}"):
        nnport.convert(tf_graph(function, TIMES)[0], tmp_path / "model.xml")


@pytest.mark.parametrize(
    "body",
    [
        "y = Gather(table, x)",
        "p = Div(x, two) a = Gather(table, p) t = Gather(table, x) y = Add(a, t)",
        "m = Sub(one, x) y = Cast<to = 1>(m)",
        "f = Cast<to = 1>(x) s = ReduceSum(x) n = Cast<to = 1>(s) y = Div(f, n)",
        "s = ReduceSum(x) n = Div(s, two) m = Less(x, n) y = Cast<to = 1>(m)",
        "s = Shape(x) h = Div(s, two) y = Slice(table, first, h)",
        "s = Gather(x, first) m = Mul(s, k) h = Div(m, two) y = Slice(table, first, h)",
    ],
    ids=[
        "ids",
        "ids that are also divided",
        "a mask",
        "a mean over a mask",
        "a mask's length",
        "a size",
        "a size that is fed",
    ],
)
def test_ids_masks_and_indices_need_no_flag(body):
    check(onnx_model(f"g (int64[N] x) => (float[?] y) {{ {body} }}", two=2, **CONSTANTS), [np.int64([1, 1, 1, 0])])


def test_a_place_in_a_circular_cache_needs_no_flag():
    text = 'g (float[1, 4, 2] c, int64[1] at) => (float[1, 4, 2] y) { y = TensorScatter<mode = "circular">(c, u, at) }'
    check(onnx_model(text, 24, u=floats(1, 2, 2)), [floats(1, 4, 2), np.int64([3])])


@pytest.mark.parametrize(
    ("x", "function"),
    [
        (TIMES, lambda x: tf.cast(x, tf.float32) / 1000),
        (TIMES, lambda x: tf.cast(tf.concat([x[:1], x[None][0, 1:], [5]], 0), tf.float32)),
        (TIMES, lambda x: tf.cast(x[1:], tf.int32)),
        (TIMES / 1000, lambda x: tf.cast(x[:2], tf.int32)),
        (TIMES / 1000, lambda x: tf.cast(tf.abs(x[::-1]), tf.float32) * 2),
    ],
)
def test_a_cast_gets_all_the_bits(x, function):
    check_tf(function, x, dynamic=True)


@pytest.mark.parametrize(
    ("result", "body"),
    [
        *[("uint32", f"y = {name}(a, b)") for name in ("Div", "Mod", "Max", "Min")],
        *[("bool", f"y = {name}(a, b)") for name in ("Less", "GreaterOrEqual")],
        ("uint32", 'c = Mod(b, width) y = BitShift<direction = "RIGHT">(a, c)'),
        ("float", "s = Add(a, b) y = Cast<to = 1>(s)"),
    ],
)
def test_uint32_beyond_the_signed_range(result, body):
    values = [1, 2, 3, 32, 1000, 2**24 + 1, 2**31 - 2, 2**31 - 1, 2**31, 2**31 + 1, 4000000001, 2**32 - 1]
    a, b = np.uint32(list(itertools.product(values, values))).T.copy()
    check(onnx_model(f"g (uint32[N] a, uint32[N] b) => ({result}[N] y) {{ {body} }}", width=np.uint32(32)), [a, b])


@pytest.mark.parametrize("dynamic", [False, True])
def test_integer_sums_beyond_the_digits_of_float32(dynamic):
    def sums(pixels, rows):
        wide = tf.cast(pixels, tf.int32)
        return tf.reduce_sum(wide), tf.reduce_sum(wide[:0], 0), tf.reduce_sum(rows, -1, keepdims=True)

    check_tf(sums, ints(600, 600, low=0, high=255, dtype=np.uint8), ints(3, 8, low=2**24, high=2**26), dynamic=dynamic)


def test_long_products_of_bytes():
    x = ints(2, 2048, low=100, high=127, dtype=np.int8)
    check_tf(lambda x: tf.matmul(x, x, transpose_b=True, output_type=tf.int32), x)
    text = "g (uint8[2, 2048] x) => (int32[2, 3] y) { y = MatMulInteger(x, w, zero, zero) }"
    check(onnx_model(text, w=ints(2048, 3, low=200, high=255, dtype=np.uint8), zero=np.uint8(3)), [np.uint8(x) * 2])
