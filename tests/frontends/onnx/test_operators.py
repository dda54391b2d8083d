"""Control flow and the retired operators."""

import numpy as np
import pytest

from tests.harness import WITH_OPEN_SIZES, check, floats, onnx_model, ops

IMAGE = "float[1,2,4,5] x"


@pytest.mark.parametrize(
    "node",
    [
        "Affine<alpha=2.0, beta=0.5>(x)",
        "Scale<scale=3.0>(x)",
        "ImageScaler<scale=0.5, bias=[1.0, 2.0]>(x)",
        "ScaledTanh<alpha=2.0, beta=0.5>(x)",
        "ParametricSoftplus<alpha=2.0, beta=0.5>(x)",
        "Crop<border=[1,2,0,1]>(x)",
        "Crop<border=[1,1,0,0], scale=[2,3]>(x)",
        "DynamicSlice(x, one, three, three)",
        "ThresholdedRelu<alpha=0.5>(x)",
        "MeanVarianceNormalization<across_channels=1>(x)",
        "MeanVarianceNormalization<normalize_variance=0>(x)",
        "LayerNormalization<axis=-1>(x, gain)",
        "SimplifiedLayerNormalization<epsilon=0.001>(x, gain)",
    ],
)
def test_operators_that_no_opset_of_the_file_has(node):
    constants = {"one": [1], "three": [3], "gain": floats(5)}
    check(onnx_model(f"g ({IMAGE}) => (float[?,?,?,?] y) {{ y = {node} }}", 8, **constants))


def test_a_split_that_does_not_say_into_how_many_parts():
    x = floats(4)
    check("g (float[4] x) => (float[2] a, float[2] b) { a, b = Split(x) }", [x], want=[[x[:2], x[2:]]])


@pytest.mark.parametrize("opset", [None, 11])
@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("n, ", "going = Identity(c)"),
        (", yes", "going = Less(i, n)"),
        ("n, yes", "going = Less(i, one)"),
        ("ns, yeses", "going = Identity(c)"),
    ],
)
def test_loops(inputs, body, opset):
    model = f"""g (float[2] x, float[2] k) => (float[?] y, float[?,2] each) {{
        y, each = Loop({inputs}, x) <body = b (int64 i, bool c, float[?] v) => (bool going, float[?] w, float[2] e) {{
            {body} w = Concat<axis=0>(v, k) f = Cast<to=1>(i) e = Mul(k, f)
        }}>
    }}"""
    if "ns" in inputs:
        model = model.replace("int64 i, bool c", "int64[1] i, bool[1] c").replace("bool going", "bool[1] going")
    check(onnx_model(model, 13, n=3, one=1, yes=True, ns=[3], yeses=[True]), opset=opset, targets=["onnx"])


def test_loop_with_only_a_count():
    model = """g (float[2] x) => (float[?,2] y) {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[2] e) { d = Identity(c) e = Neg(x) }>
    }"""
    check(onnx_model(model, n=3), targets=["onnx"])


def test_scan_with_a_batch_axis():
    model = """g (float[2,3] s, float[2,4,3] x) => (float[2,3] y, float[2,4,3] z) {
        y, z = Scan("", s, x) <num_scan_inputs=1, directions=[1],
        body = b (float[3] a, float[3] e) => (float[3] t, float[3] u) {
            t = Add(a, e) u = Identity(t)
        }>
    }"""
    check(onnx_model(model, 8), targets=["onnx"])


def test_a_branch_that_the_shapes_rule_out():
    model = """g (float[?,?] x, bool c) => (float[?,?] y) {
        y = If(c) <
            then_branch = a () => (float[?,?] p) { p = MatMul(x, w) },
            else_branch = b () => (float[?,?] q) { q = Neg(x) }
        >
    }"""
    feed = [floats(2, 3), np.array(False)]
    assert ops(check(onnx_model(model, w=floats(4, 4)), feed, targets=WITH_OPEN_SIZES))["If"] == 1
    feed = dict(zip("xc", feed))
    assert "If" not in ops(check(onnx_model(model, w=floats(4, 4)), feed, inputs="x[2,3],c"))


@pytest.mark.parametrize("opset", [None, 16])
def test_sequences_and_optionals(opset):
    model = """g (float[4,2] x, optional(float[2,2]) extra) => (float[?,2] y) {
        rows = SplitToSequence(x)
        given = OptionalHasElement(extra)
        all = If(given) <
            then_branch = t () => (seq(float[?,2]) a) { e = OptionalGetElement(extra) a = SequenceInsert(rows, e) },
            else_branch = e () => (seq(float[?,2]) b) { b = SequenceErase(rows) }
        >
        y = ConcatFromSequence<axis=0>(all)
    }"""
    feeds = [{"x": floats(4, 2), "extra": extra} for extra in (floats(2, 2), None)]
    check(model, *feeds, opset=opset, targets=["onnx"])
