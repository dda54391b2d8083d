"""Branches and loops that the CPU plugin gets wrong, or does not load, when each operator is written plainly."""

import numpy as np
import pytest
import tensorflow as tf

from tests.harness import check, check_tf, floats, onnx_model

BRANCHES = """t = If(c) <then_branch = a () => (float[?, ?] u) { u = Neg(x) },
                         else_branch = b () => (float[?, ?] v) { v = Abs(x) }>"""
LOOP = """t = Loop(two, "", x) <body = body (int64 i, bool go, float[?, ?] u) => (bool on, float[?, ?] v) {
              on = Identity(go)  v = Sin(u) }>"""


@pytest.mark.parametrize("block", [BRANCHES, LOOP], ids=["If", "Loop"])
def test_the_result_of_a_block_survives_larger_tensors_after_it(block):
    text = f"g (bool c, float[N, 3] x) => (float[?, ?] y) {{ {block} r = Tile(t, twice) y = Relu(r) }}"
    feeds = [{"c": np.array(rows % 2 == 0), "x": floats(rows, 3)} for rows in (2, 5, 40)]
    check(onnx_model(text, twice=np.int64([2, 2]), two=np.int64(2)), *feeds)


@pytest.mark.parametrize(
    "step", ["Min(u)", "InstanceNormalization(u, c, c)", "GroupNormalization<num_groups = 3>(u, c, c)", "Softmax(u)"]
)
def test_a_loop_hands_one_carried_value_on_to_another(step):
    text = f"""g (float[2, 3, 4] x, float[2, 3, 4] w) => (float[2, 3, 4] a, float[2, 3, 4] b) {{
        a, b = Loop(three, "", x, w) <body = body (int64 i, bool go, float[2, 3, 4] u, float[2, 3, 4] v)
            => (bool on, float[2, 3, 4] p, float[2, 3, 4] q) {{ on = Identity(go) p = Neg(v) q = {step} }}> }}"""
    check(onnx_model(text, 21, three=np.int64(3), c=floats(3)), pipeline="none")


@pytest.mark.parametrize("invariant", ["w", "v"], ids=["captured", "carried"])
@pytest.mark.parametrize("step", ["LayerNormalization(k, c)", "Softmax(k)", 'ScatterND<reduction = "add">(k, at, u)'])
def test_a_loop_keeps_what_every_iteration_reads(invariant, step):
    text = f"""g (float[3, 3] x, float[3, 3] z) => (float[3, 3] a) {{
        w = Sin(z)
        a, b = Loop(n, "", x, w) <body = body (int64 i, bool go, float[3, 3] u, float[3, 3] v)
            => (bool on, float[3, 3] t, float[3, 3] p) {{
                k = Identity({invariant}) s = {step} t = Add(s, u) on = Less(i, n) p = Identity(v) }}> }}"""
    check(onnx_model(text, n=np.int64(3), c=floats(3), at=[[0], [1], [2]]), pipeline="none")


def test_a_loop_over_every_other_row_backwards():
    check_tf(lambda x: tf.scan(tf.maximum, x[::-2], reverse=True), floats(5, 4, 3, 9), dynamic=[0])


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("results", ["float[4] last", "float[4] last, float[?, 4] all"])
@pytest.mark.parametrize("value", ["Identity(w)", "Reshape(w, size)", "Identity(fixed)"])
def test_a_loop_hands_on_a_value_from_outside(value, results, count):
    text = f"""g (int64 n, float[4] x, float[4] w) => ({results}) {{
        last, all = Loop(n, "", x) <body = b (int64 i, bool go, float[4] u) => (bool on, float[4] v, float[4] e) {{
            on = Identity(go) v = {value} e = Sin(u) }}> }}"""
    feed = [np.int64(count), floats(4), floats(4, seed=1)]
    check(onnx_model(text, fixed=floats(4, seed=2), size=[4]), feed, pipeline="none")


def test_a_branch_gives_an_output_of_wide_integers():
    text = """g (float[N, 6, 6] x, bool c, int64[M, 6, 1, 2] a, int64[K, 6, 1, 2] b)
        => (int64[?, ?, ?, ?] y, int64[N, 6, 6] z) {
        z = Cast<to = 7>(x)
        y = If(c) <then_branch = t () => (int64[?, ?, ?, ?] u) { u = Abs(a) },
                   else_branch = e () => (int64[?, ?, ?, ?] v) { v = Neg(b) }> }"""
    check(text)


@pytest.mark.parametrize(
    "result",
    ["n = Div(d, r)", "k = Reciprocal(r) f = Mul(k, two) g = Mul(x, f) h = Mul(m, f) j = Sub(two, h) n = Add(g, j)"],
    ids=["divided", "scaled"],
)
def test_a_loop_normalizes_the_same_value_each_time(result):
    text = f"""g (float[2, 3, 4] x, float[2, 3, 4] w) => (float[3, 2, 3, 4] y) {{
        last, y = Loop(three, "", w) <body = b (int64 i, bool go, float[2, 3, 4] u)
            => (bool on, float[2, 3, 4] v, float[2, 3, 4] e) {{
            m = ReduceMean(x, axes) d = Sub(x, m) p = Mul(d, d) s = ReduceMean(p, axes) a = Add(s, two) r = Sqrt(a)
            {result} e = Add(n, u) v = Sin(u) on = Identity(go) }}> }}"""
    check(onnx_model(text, three=np.int64(3), axes=[2], two=np.float32(2)), pipeline="none")
