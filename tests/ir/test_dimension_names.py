"""No runtime checks that dimensions of one name are equal, so no result depends on it."""

import numpy as np
import onnx
import pytest

import nnport
from tests.harness import check, floats, onnx_model

TWO = "g (float[N, 3] a, float[N, 3] b)"
CASES = {
    "sizes in another order": (
        """g (float[size, size] x) => (int64[2] y) {
            s = Shape(x) h = Gather(s, zero) w = Gather(s, one) y = Concat<axis = 0>(w, h) }""",
        [floats(4, 6)],
    ),
    "a reshape to the swapped sizes": (
        """g (float[n, n] x) => (float[?, ?] y) {
            s = Shape(x) h = Gather(s, zero) w = Gather(s, one) t = Concat<axis = 0>(w, h) y = Reshape(x, t) }""",
        [floats(4, 6)],
    ),
    "a difference of sizes": (
        f"{TWO} => (int64[2] y) {{ s = Shape(a) t = Shape(b) y = Sub(s, t) }}",
        [floats(5, 3), floats(2, 3)],
    ),
    "an expansion to the other's shape": (
        f"{TWO} => (float[?, 3] y) {{ s = Shape(b) e = Expand(a, s) y = Neg(e) }}",
        [floats(1, 3), floats(4, 3)],
    ),
    "the shape of a broadcast": (
        f"{TWO} => (int64[2] y, int64[2] z) {{ c = Add(a, b) s = Shape(c) t = Shape(a) y = Sub(s, t) z = Neg(s) }}",
        [floats(1, 3), floats(4, 3)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_the_sources(case):
    text, feed = CASES[case]
    check(onnx_model(text, zero=[0], one=[1]), feed)


@pytest.mark.parametrize("options", [{"inputs": "a[M,3],b[M,3]"}, {"batch": "M"}, {"batch": "?"}])
def test_names_from_the_options_promise_no_more(options):
    text, feed = CASES["a difference of sizes"]
    check(text, feed, **options)


def test_the_tensors_of_a_sequence_may_differ():
    text = """g (seq(float[N]) x) => (int64[1] y) {
        a = SequenceAt(x, first) b = SequenceAt(x, second) s = Shape(a) t = Shape(b) y = Sub(s, t) }"""
    check(onnx_model(text, first=0, second=1), {"x": [floats(5), floats(2)]}, want=[[np.int64([3])]], targets=["onnx"])


@pytest.mark.parametrize("between", [".onnx", ".pkl"])
def test_the_interface_keeps_the_names(between, tmp_path):
    b = nnport.Builder()
    graph = b.finish(b.Add(*[b.input(name, np.float32, ["N", "N"]) for name in "ab"]), names=["y"])
    nnport.save(graph, first := tmp_path / f"first{between}")
    done = nnport.convert(first, second := tmp_path / "second.onnx")
    assert [end.shape for end in done.inputs + done.outputs] == [["N", "N"]] * 3
    written = onnx.load(second).graph
    assert {dim.dim_param for port in (*written.input, *written.output) for dim in port.type.tensor_type.shape.dim} == {
        "N"
    }
