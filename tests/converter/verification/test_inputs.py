"""Models that need particular inputs: branches, caches and random numbers."""

import numpy as np
import pytest
import tensorflow as tf

import nnport
from nnport.converter.conversion.generation import values
from tests.converter.verification.files import saved, with_changed_weights
from tests.harness import floats

BRANCHES = """y = If(condition) <
    then_branch = a () => (float[1,3] t) { h = MatMul(x, w1) r = Tanh(h) t = MatMul(r, w2) },
    else_branch = b () => (float[1,3] e) { e = MatMul(x, w3) }
>"""
SWITCH = "h = MatMul(x, w1) r = Tanh(h) t = MatMul(r, w2) e = MatMul(x, w3) y = Where(condition, t, e)"


def branching(inputs, condition, choice=BRANCHES, **constants):
    weights = {"w1": floats(8, 5), "w2": floats(5, 3), "w3": floats(8, 3, seed=1)}
    return saved(f"g (float[1,8] x{inputs}) => (float[1,3] y) {{ {condition} {choice} }}", **weights, **constants)


@pytest.mark.parametrize("choice", [BRANCHES, SWITCH], ids=["If", "Where"])
@pytest.mark.parametrize(
    ("inputs", "condition", "limit"),
    [
        (", bool flag", "condition = Identity(flag)", 0),
        (", int64 rate", "condition = Equal(rate, limit)", np.int64(16000)),
        (", float[1] level", "condition = Greater(level, limit)", np.float32(700)),
        ("", "m = ReduceMax<keepdims=0>(x) condition = Greater(m, limit)", np.float32(20)),
    ],
    ids=["flag", "rate", "level", "loudness"],
)
def test_each_branch_is_reached(cli, choice, inputs, condition, limit):
    source = branching(inputs, condition, choice, limit=np.asarray(limit))
    verification = nnport.convert(source, "m.onnx", verify=True).verification
    assert (verification.status, verification.unreached) == ("passed", [])
    for shape in ((5, 3), (8, 3)):
        assert cli("verify", source, with_changed_weights("m.onnx", shape, np.zeros_like)).status == 3


@pytest.mark.parametrize("output", ["m.onnx", "m.xml"])
def test_a_branch_that_never_ran_is_not_proved(cli, output):
    source = branching("", "m = ReduceMax<keepdims=0>(x) condition = Greater(m, limit)", limit=np.float32(1e6))
    run = cli("convert", source, "-o", output, "--verify")
    assert (run.status, "Not reached: the true branch of If" in run.out) == (4, True), run
    np.save("both.npy", floats(4, 8) * np.array([[1], [1], [1e7], [1e7]], np.float32))
    assert cli("verify", source, output, "--data", "both.npy").status == 0


def test_a_branch_in_a_loop_is_followed(cli):
    source = saved(
        """g (float[4] x) => (float[4] y) {
            y = Loop(count, go, x) <body = round (int64 i, bool c, float[4] v) => (bool more, float[4] next) {
                more = Identity(c)  late = Greater(i, limit)
                next = If(late) <then_branch = a () => (float[4] t) { t = Cos(v) },
                                 else_branch = b () => (float[4] e) { e = Sin(v) }>
            }>
        }""",
        count=np.int64(3),
        go=np.array(True),
        limit=np.int64(5),
    )
    verification = nnport.convert(source, "m.onnx", verify=True).verification
    assert (verification.status, [each[:15] for each in verification.unreached]) == (
        "inconclusive",
        ["the true branch"],
    )


@pytest.mark.parametrize("mask", ["attention_mask", "allowed"])
def test_a_decoder_gets_a_mask_that_covers_its_cache(cli, mask):
    source = saved(
        f"""g (int64[B,S] ids, float[B,T] {mask}, float[B,P,8] cache) => (float[B,S,8] y, float[B,?,8] present) {{
            e = Gather(table, ids)  present = Concat<axis=1>(cache, e)  k = Transpose<perm=[0,2,1]>(present)
            s = MatMul(e, k)  m = Unsqueeze({mask}, one)  a = Add(s, m)  p = Softmax(a)  y = MatMul(p, present)
        }}""",
        table=floats(50, 8),
        one=np.array([1]),
    )
    verification = nnport.convert(source, "m.onnx", verify=True).verification
    assert verification.status == "passed"
    assert all(case[mask][1] == case["cache"][1] + case["ids"][1] <= 100 for case in verification.cases)
    quantized = nnport.convert(source, "q.onnx", quantize="fp16", verify=True).verification
    assert (quantized.status, {case["cache"][1] for case in quantized.cases}) == ("passed", {0})
    np.savez("first.npz", ids=[[3, 1, 4]], cache=np.zeros((1, 0, 8)), **{mask: np.zeros((1, 3))})
    assert nnport.verify(source, "m.onnx", data="first.npz").cases[0]["cache"] == [1, 0, 8]


def test_generated_inputs_get_only_so_much_memory(cli, monkeypatch):
    monkeypatch.setattr(values, "_MOST_MEMORY", 3e8)
    body = "e = Expand(x, shape) s = Sin(e) y = ReduceMax(s, first)"
    source = saved(
        f"g (float[N,1024] x) => (float[1,1024] y) {{ {body} }}", shape=np.array([2**17, 1024]), first=np.array([0])
    )
    run = cli("convert", source, "-o", "m.onnx", "--verify")
    assert (run.status, "was stopped at 0.3 GB of memory" in run.out) == (4, True), run


def noisy(name="source.onnx", scale=1.0, last="Tanh", noise="noise"):
    body = f"h = MatMul(x, w) {noise} = RandomNormalLike<scale={scale}>(h) s = Add(h, {noise}) y = {last}(s)"
    return saved(f"g (float[N,8] x) => (float[N,200] y) {{ {body} }}", name, w=floats(8, 200) / 4)


@pytest.mark.parametrize("output", ["m.onnx", "m.xml"])
def test_both_models_get_the_same_noise(cli, output):
    run = cli("convert", noisy(), "-o", output, "--verify")
    assert run.status == 0, run


def test_tensorflow_shares_its_noise(cli):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [2, 50], "x")
        tf.tanh(x + tf.random.normal([2, 50]), name="y")
    assert nnport.convert(graph.as_graph_def(), "m.onnx", verify=True).verification.status == "passed"


@pytest.mark.parametrize(
    ("other", "status", "reason"),
    [
        ({"last": "Softsign"}, 3, "computes something else"),
        ({"scale": 2.0}, 3, "not distributed as the source's"),
        ({"noise": "renamed"}, 4, "draws random numbers"),
    ],
)
def test_a_random_model_is_judged_only_on_the_same_noise(cli, other, status, reason):
    run = cli("verify", noisy(), noisy("other.onnx", **other))
    assert (run.status, reason in run.out, "legalizer" in run.out) == (status, True, False), run


def test_noise_that_does_not_fit_proves_nothing(cli):
    def model(name, length):
        body = "k = Slice(x, zero, length) noise = RandomNormalLike(k) s = Add(k, noise) y = ReduceSum(s)"
        return saved(
            f"g (float[N] x) => (float[1] y) {{ {body} }}", name, zero=np.array([0]), length=np.array([length])
        )

    np.save("data.npy", floats(2, 30))
    run = cli("verify", model("source.onnx", 20), model("other.onnx", 21), "--data", "data.npy")
    assert (run.status, "other sizes" in run.out) == (4, True), run


def test_a_flex_operator_is_not_put_down_to_the_data(cli):
    function = tf.function(tf.math.erf).get_concrete_function(tf.TensorSpec([4]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.SELECT_TF_OPS]
    verification = nnport.convert(converter.convert(), "m.onnx", verify=True).verification
    assert verification.status == "inconclusive"
    assert ("FlexErf" in verification.reason, "--data" in verification.reason) == (True, False)
