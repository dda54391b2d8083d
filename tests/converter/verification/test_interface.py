import numpy as np
import onnx
import pytest

import nnport
from nnport import Builder
from nnport.ir import Constant
from tests.converter.verification.files import edited, saved
from tests.harness import floats, onnx_model

TWO_OUTPUTS = "g (float[N,4] x) => (float[N,4] y, float[N,4] z) { y = Sin(x) z = Cos(x) }"


@pytest.mark.parametrize(
    ("converted", "difference"),
    [
        ("g (float[N,4] x) => (float[N,4] y) { y = Sin(x) }", "it lacks the output 'z'"),
        (TWO_OUTPUTS.replace("N", "1"), "its input 'x' is [1,4], not [N,4]"),
        (
            "g (float[N,4] x) => (float[N,4] y, float16[N,4] z) { y = Sin(x) c = Cos(x) z = Cast<to=10>(c) }",
            "its output 'z' is float16, not float32",
        ),
        (
            "g (float16[N,4] x) => (float[N,4] y, float[N,4] z) { f = Cast<to=1>(x) y = Sin(f) z = Cos(f) }",
            "its input 'x' is float16, not float32",
        ),
        (TWO_OUTPUTS.replace("x)", "x, float[1] more)", 1), "the source lacks its input 'more'"),
    ],
)
@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
def test_a_changed_interface_is_a_mismatch(cli, converted, difference, suffix):
    nnport.convert(onnx_model(converted), f"other{suffix}")
    run = cli("verify", saved(TWO_OUTPUTS), f"other{suffix}")
    assert (run.status, difference in run.out) == (3, True), run


def test_options_account_for_a_change(cli):
    other = saved("g (float[1,4] x) => (float[1,4] y) { y = Sin(x) }", "other.onnx")
    assert cli("verify", saved(TWO_OUTPUTS), other, "--inputs", "x[1,4]", "--outputs", "y").status == 0


def test_an_input_that_matters_may_not_be_lost(cli):
    source = saved("g (float[4] x, float[1] gain) => (float[4] y) { y = Mul(x, gain) }")
    run = cli("verify", source, saved("g (float[4] x) => (float[4] y) { y = Identity(x) }", "other.onnx"))
    assert (run.status, "it lacks the input 'gain'" in run.out) == (3, True)


def test_a_lost_state_is_a_mismatch(cli):
    b = Builder()
    x, total = b.input("x", np.float32, [4]), b.input("total", np.float32, [4])
    b.graph.initial_states = [Constant.of(np.zeros(4, np.float32))]
    nnport.save(b.finish(b.Sin(b.Add(x, total)), b.Add(x, total), names=["y", "total_next"]), "source.pkl")
    assert cli("convert", "source.pkl", "-o", "m.onnx", "--verify").status == 0
    with edited("m.onnx") as graph:
        graph.input.pop()
    run = cli("verify", "source.pkl", "damaged.onnx")
    assert (run.status, "keeps 0 of the source's 1 states" in run.out) == (3, True), run


def test_data_for_a_removed_input_reaches_the_source(cli):
    body = "n = RandomUniformLike(x) s = Add(keep, n) m = Floor(s) d = Div(x, keep) y = Mul(d, m)"
    source = saved(f"g (float[1,64] x, float keep) => (float[1,64] y) {{ {body} }}")
    assert cli("convert", source, "-o", "m.onnx", "--verify").status == 0
    assert [port.name for port in onnx.load("m.onnx").graph.input] == ["x"]
    for keep in (1, 0.5):
        np.savez(f"{keep}.npz", x=floats(3, 64), keep=np.float32(keep))
    runs = [cli("verify", source, "m.onnx", "--data", name) for name in ("1.npz", "0.5.npz")]
    assert [run.status for run in runs] == [0, 4]
    assert "has no 'keep'; the source got the data's" in runs[1].out
