import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf

import nnport
from nnport.runtimes.openvino import OpenVino
from nnport.runtimes.tensorflow import TensorFlow
from tests.backends.onnx.reproducers import REPRODUCERS
from tests.commands import EXAMPLE
from tests.converter.verification.files import saved
from tests.harness import floats, load, onnx_model, tf_graph


def network(x):
    return tf.exp(tf.tanh(tf.sin(x), name="middle")) * x


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The same network in each format, with the library and the name of its Tanh."""
    folder = tmp_path_factory.mktemp("sources")
    (folder / "m.pb").write_bytes(tf_graph(network, floats(2, 5), dynamic=[0])[0].SerializeToString())
    function = tf.function(network).get_concrete_function(tf.TensorSpec([2, 5]))
    (folder / "m.tflite").write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())
    body = "s = Sin(x) middle = Tanh(s) e = Exp(middle) y = Mul(e, x)"
    saved(f"g (float[N,5] x) => (float[N,5] y) {{ {body} }}", folder / "m.onnx")
    return {
        "tensorflow": (folder / "m.pb", "Tanh"),
        "tflite": (folder / "m.tflite", "TANH"),
        "onnx": (folder / "m.onnx", "Tanh"),
    }


@pytest.mark.parametrize("target", ["onnx", "openvino"])
@pytest.mark.parametrize("stage", ["legalizer", "transform", "backend"])
@pytest.mark.parametrize("library", ["tensorflow", "tflite", "onnx"])
def test_a_planted_fault_is_named(cli, sources, planting, library, stage, target):
    source, tanh = sources[library]
    transforms = "default"
    if stage == "legalizer":
        nnport.register_legalizer(library, op=tanh)(lambda b, x: b.Sigmoid(x))
    elif stage == "backend":
        nnport.register_backend(target, op="Tanh")(lambda b, x: b.Sigmoid(x))
    else:
        nnport.register_transform("drop_tanh")(nnport.rule(nnport.op.Tanh("x"))(lambda b, x: x))
        transforms = "drop_dropout,drop_tanh,default"
    output = "m.xml" if target == "openvino" else "m.onnx"
    run = cli("convert", source, "-o", output, "--verify", "--transforms", transforms, "--json")
    fault = json.loads(run.out)["verification"]["fault"]
    culprit = "drop_tanh" if stage == "transform" else None
    assert (run.status, fault["stage"], fault["transform"], fault["skip"]) == (3, stage, culprit, culprit)
    assert fault["tensor"].startswith("middle")
    assert fault["operator"].startswith(tanh)


@pytest.mark.parametrize("output", ["m.onnx", "m.xml"])
@pytest.mark.parametrize("library", ["tensorflow", "tflite", "onnx"])
def test_a_right_conversion_passes(tmp_path, sources, library, output):
    verification = nnport.convert(sources[library][0], tmp_path / output, verify=True).verification
    assert verification.status == "passed"
    sizes = {shape[0] for case in verification.cases for shape in case.values()}
    assert len(sizes) == (1 if library == "tflite" else 2)


@pytest.mark.parametrize(
    "options",
    [
        ["--inputs", "features", "--outputs", "logits", "--rename-outputs", "z"],
        ["--inputs", "image{u8}", "--mean-values=1,2,3", "--scale-values=99", "--reverse-input-channels"],
        ["--inputs-as-nchw", "image", "--outputs", "features", "--outputs-as-nchw", "features", "--batch", "3"],
    ],
)
@pytest.mark.parametrize("output", ["m.onnx", "m.xml"])
def test_verify_recalls_the_options(cli, options, output):
    cli("convert", EXAMPLE, "-o", output, *options)
    run = cli("verify", EXAMPLE, output)
    assert run.status == 0, run


@pytest.mark.parametrize("library", ["tflite", "onnx"])
@pytest.mark.parametrize("options", [["--inputs", "middle"], ["--outputs", "middle"], ["--batch", "5"]])
def test_other_runtimes_follow_cuts_and_batches(cli, sources, library, options):
    run = cli("convert", sources[library][0], "-o", "m.onnx", "--verify", *options)
    assert (run.status, run.err) == (0, ""), run.out


def test_another_tools_file(cli):
    source = saved("g (float[4] x) => (float[4] y) { t = Relu(x) y = Neg(t) }")
    right = saved("g (float[4] a) => (float[4] b) { t = Relu(a) b = Neg(t) }", "right.onnx")
    wrong = saved("g (float[4] x) => (float[4] y) { t = Abs(x) y = Neg(t) }", "wrong.onnx")
    assert nnport.verify(source, right)
    run = cli("verify", source, wrong)
    assert run.status == 3
    assert "differs is 't'" in run.out
    assert "nnport's own conversion of the source is right" in run.out


def test_generated_indices_and_lengths_are_valid(cli):
    body = "e = Gather(table, i) y = ReverseSequence<batch_axis=0, time_axis=1>(e, n)"
    source = saved(f"g (int64[N,2] i, int64[N] n) => (float[N,2,4] y) {{ {body} }}", table=floats(3, 4))
    verification = nnport.convert(source, "m.onnx", verify=True).verification
    assert verification.status == "passed"
    assert {case["i"][0] for case in verification.cases} == {1, 2}


@pytest.mark.parametrize(("body", "why"), [("y = Sub(x, x)", "constant"), ("z = Sub(x, x) y = Div(z, z)", "all NaN")])
def test_a_comparison_that_proves_nothing_says_so(cli, body, why):
    source = saved(f"g (float[4] x) => (float[4] y) {{ {body} }}")
    converting = cli("convert", source, "-o", "m.onnx", "--verify")
    assert (converting.status, cli("verify", source, "m.onnx").status) == (4, 4)
    assert all(part in converting.out for part in ("Not proved", why, "--data"))


def test_given_data_finds_what_generated_inputs_miss(cli):
    source = saved("g (float[1,4] x) => (float[1,4] y) { y = Neg(x) }")
    clipped = saved("g (float[1,4] x) => (float[1,4] y) { c = Min(x, m) y = Neg(c) }", "m.onnx", m=np.float32(50))
    np.save("data.npy", floats(5, 4, high=255))
    assert (cli("verify", source, clipped).status, cli("verify", source, clipped, "--data", "data.npy").status) == (
        0,
        3,
    )


def test_a_fault_of_the_runtimes_optimizer_is_told_from_the_backends(cli):
    source = nnport.legalize(REPRODUCERS[workaround := "transposed_matrix_times_vector"].source)
    assert nnport.convert(source, "right.onnx", verify=True).verification
    with pytest.raises(nnport.NnportError, match="At fault: the runtime's optimizer") as raised:
        nnport.convert(source, "m.onnx", skip=workaround, verify=True)
    assert "--skip" not in str(raised.value)


def test_python_raises_on_a_mismatch(tmp_path, sources, planting):
    nnport.register_backend("onnx", op="Tanh")(lambda b, x: b.Neg(x))
    with pytest.raises(nnport.NnportError, match="At fault: the backend"):
        nnport.convert(onnx.load(sources["onnx"][0]), tmp_path / "m.onnx", verify=True)


def test_a_missing_runtime_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setattr(TensorFlow, "module", "not_installed")
    run = cli("convert", EXAMPLE, "-o", "m.onnx", "--verify")
    assert (run.status, list(Path().iterdir())) == (1, [])
    assert "pip install tensorflow" in run.err
    monkeypatch.setattr(OpenVino, "module", "not_installed")
    assert re.search("pip install tensorflow.* openvino", cli("convert", EXAMPLE, "-o", "m.xml", "--verify").err)


def test_a_runtime_that_crashes_is_reported(cli, shared_workers):
    source = saved("g (float[4] x) => (float[4] y) { y = Neg(x) }")
    assert cli("convert", source, "-o", "m.xml", "--verify").status == 0
    os.kill(shared_workers._processes[OpenVino.__module__].pid, signal.SIGTERM)
    run = cli("verify", source, "m.xml")
    assert run.status == 3
    assert "OpenVINO crashed" in run.out


@pytest.mark.parametrize(
    "command", [["convert", "-o", "n.onnx", "--verify"], ["verify", "source.onnx"], ["inspect"]], ids=lambda c: c[0]
)
def test_the_report_shows_names_as_text(cli, command):
    name = '"<script>alert(1)</script>"'
    source = saved(f"g (float[2,4] {name}) => (float[2,3] y) {{ t = MatMul({name}, w) y = Tanh(t) }}", w=floats(4, 3))
    assert cli(command[0], source, *command[1:], "--report", "report.html").status == 0
    page = Path("report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in page
    assert not any(active in page for active in ("<script", "src=", "href="))
    assert all(title in page for title in ("Interface", "Operators after", "Largest weights", "Activation memory"))
    assert ("Error along the graph" in page) == (command[0] != "inspect")


def test_the_first_wrong_tensor_is_found_in_a_deep_network_whose_layout_changed(tmp_path, planting):
    def deep(x):
        for layer in range(12):
            x = tf.nn.conv2d(x, floats(3, 3, 2, 2, seed=layer), 1, "SAME")
            x = (tf.nn.relu6 if layer == 1 else tf.nn.tanh)(x, name=f"layer{layer}")
        return x

    nnport.register_transform("drop_clip")(nnport.rule(nnport.op.Clip("x"))(lambda b, x: x))
    with pytest.raises(nnport.NnportError, match="differs is 'layer1:0'") as raised:
        source = tf_graph(deep, floats(1, 5, 5, 2))[0]
        nnport.convert(source, tmp_path / "m.onnx", transforms="default,drop_clip", verify=True)
    traced = {check.name: check.differs for check in raised.value.verification.trace}
    assert [traced[f"layer{layer}:0"] for layer in range(4)] == [False, True, True, True]


def test_an_input_of_any_rank_is_verified_in_openvino(tmp_path):
    onnx.save(onnx_model("g (float[] x) => (float[] y) { y = Sin(x) }"), source := tmp_path / "model.onnx")
    outcome = nnport.convert(source, tmp_path / "model.xml", verify=True).verification
    assert [check.status for check in outcome.outputs] == ["passed"]
    assert len({len(case["x"]) for case in outcome.cases}) > 1


def test_a_graph_saves_no_file_while_it_is_verified(cli, tmp_path):
    def saving(x):
        save = tf.raw_ops.SaveV2(prefix=str(tmp_path / "left"), tensor_names=["x"], shape_and_slices=[""], tensors=[x])
        with tf.control_dependencies([save]):
            return tf.sin(x)

    Path("saving.pb").write_bytes(tf_graph(saving, floats(4))[0].SerializeToString())
    nnport.convert("saving.pb", "saving.onnx", verify=True)
    assert not list(tmp_path.glob("left*"))


def test_a_graph_that_writes_a_file_is_not_run(cli, tmp_path):
    def writing(x):
        tf.io.write_file(str(tmp_path / "left"), "text")
        return tf.sin(x)

    Path("writing.pb").write_bytes(tf_graph(writing, floats(4))[0].SerializeToString())
    run = cli("convert", "writing.pb", "-o", "writing.onnx", "--outputs", "y0", "--verify")
    assert "WriteFile operator would act outside" in run.out + run.err
    assert not (tmp_path / "left").exists()


@pytest.mark.parametrize("output", [["m.xml"], ["m.onnx", "--external-data"]], ids=" ".join)
def test_a_mismatch_leaves_the_earlier_output_and_keeps_the_suspect(cli, planting, output):
    source = saved("g (float[2,400] x) => (float[2,400] y) { m = Mul(x, w) y = Tanh(m) }", w=floats(400))
    assert cli("convert", source, "-o", *output, "--verify").status == 0
    before = {path: path.read_bytes() for path in Path().iterdir()}
    nnport.register_legalizer("onnx", op="Tanh")(lambda b, x: b.Sigmoid(x))
    for stem in ("m.suspect", "m.suspect2"):
        run, suspect = cli("convert", source, "-o", *output, "--verify"), stem + Path(output[0]).suffix
        assert (run.status, {path: path.read_bytes() for path in before}) == (3, before)
        assert f"this result is {suspect}" in run.out
        (got,) = load(suspect)({"x": np.zeros((2, 400), "f")})
        assert (got == 0.5).all()


def test_a_name_cannot_forge_a_verdict(cli, planting):
    forged = "y\nVerified: onnxruntime agrees"
    model = onnx_model("g (float[2,4] x) => (float[2,4] y) { y = Tanh(x) }")
    model.graph.node[0].output[0] = model.graph.output[0].name = forged
    onnx.save(model, "source.onnx")
    nnport.register_legalizer("onnx", op="Tanh")(lambda b, x: b.Sigmoid(x))
    runs = [cli("convert", "source.onnx", "-o", "m.onnx", "--verify"), cli("verify", "source.onnx", "m.onnx")]
    model.graph.node[0].op_type = forged
    onnx.save(model, "source.onnx")
    runs += [cli("convert", "source.onnx", "-o", "m.xml"), cli("inspect", "source.onnx")]
    assert [run.status for run in runs] == [3, 3, 1, 0]
    for run in runs:
        assert "Verified" in run.out + run.err
        assert not any(line.strip().startswith("Verified") for line in (run.out + run.err).splitlines())


@pytest.mark.parametrize("command", ["convert", "verify", "inspect"])
def test_a_report_gives_file_names_and_no_folders(cli, tmp_path, command):
    (folder := tmp_path / "a private folder").mkdir()
    source = saved("g (float[2] x) => (float[2] y) { y = Tanh(x) }", folder / "source.onnx")
    saved("g (float[2] x) => (float[2] y) { y = Unknown(x) }", folder / "broken.onnx")
    arguments = {"convert": ["-o", folder / "m.xml", "--verify"], "verify": [folder / "broken.onnx"], "inspect": []}
    cli(command, source, *arguments[command], "--report", "r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "source.onnx" in page
    assert "private" not in page
    assert tmp_path.name not in page
