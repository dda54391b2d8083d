import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf

from tests.commands import EXAMPLE
from tests.harness import floats, load, load_tensorflow, onnx_model, tf_graph


def test_a_conversion_ends_with_a_summary(cli):
    run = cli("convert", EXAMPLE, "-o", "new folder/modèle.XML", "-v", "--mean-values", "1,2,3", "--scale-values=2")
    assert (run.status, run.err) == (0, "")
    for part in ("image:0  float32[?,16,16,3]", "prob:0", "(image:0 - [1, 2, 3]) / 2", "8 -> ", "remove_transposes"):
        assert part in run.out
    assert sorted(file.name for file in Path("new folder").iterdir()) == ["modèle.XML", "modèle.bin"]


def test_json_and_quiet(cli):
    assert cli("convert", EXAMPLE, "-o", "m.onnx", "-q") == (0, "", "")
    result = json.loads(cli("legalize", EXAMPLE, "-o", "m.pkl", "--json", "--output-nodes", "logits").out)
    assert result["outputs"] == [
        {"name": "logits:0", "dtype": "float32", "shape": [None, 10], "scale": None, "zero_point": None}
    ]
    assert (result["transforms"], result["size"]) == ({}, Path("m.pkl").stat().st_size)


@pytest.mark.parametrize("suffix", [".onnx", ".xml", ".pkl"])
def test_the_same_input_gives_the_same_bytes(cli, suffix):
    for folder in "ab":
        assert cli("convert", EXAMPLE, "-o", f"{folder}/m{suffix}").status == 0
    assert {f.name: f.read_bytes() for f in Path("a").iterdir()} == {
        f.name: f.read_bytes() for f in Path("b").iterdir()
    }


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.pb", "-o", "m.onnx"], 1, "missing.pb: No such file"),
        ([EXAMPLE, "-o", "m.txt"], 2, "must say its format"),
        ([EXAMPLE, "-o", "m.xml", "--opset", "13"], 2, "--opset does not apply"),
        ([EXAMPLE, "-o", "m.onnx", "--skip", "drop_dropuot"], 2, "Did you mean"),
        ([EXAMPLE, "-o", "m.onnx", "--from", "caffe"], 2, "no frontend called 'caffe'"),
        ([EXAMPLE, "-o", "m.onnx", "--report", "m.onnx"], 2, "an .html file"),
        ([EXAMPLE, "-o", "m.onnx", "--frobnicate"], 2, "--frobnicate"),
        ([EXAMPLE, "-o", "m.onnx", "--plugin", "missing.py"], 1, "plugin missing.py failed to load"),
    ],
)
def test_a_failure_has_its_status_and_message(cli, arguments, status, message):
    run = cli("convert", *arguments)
    assert (run.status, run.out, list(Path().iterdir())) == (status, "", [])
    assert message in run.err


def test_unsupported_operators_come_in_one_error(cli):
    def network(x):
        features = tf.nn.relu(x, name="features")
        return tf.raw_ops.Zeta(x=tf.raw_ops.Igamma(a=features, x=tf.raw_ops.Igamma(a=x, x=x)), q=x)

    Path("m.pb").write_bytes(tf_graph(network, floats(2))[0].SerializeToString())
    run = cli("convert", "m.pb", "-o", "m.onnx")
    assert run.status == 1
    assert all(part in run.err for part in ("Igamma (2), such as 'Igamma'", "Zeta (1)", "--outputs", "--plugin"))
    found = json.loads(cli("inspect", "m.pb", "--json").out)
    assert [(each["op_type"], each["count"]) for each in found["unsupported"]] == [("Igamma", 2), ("Zeta", 1)]
    assert cli("convert", "m.pb", "-o", "m.onnx", "--outputs", "features").status == 0


def test_inspect_shows_fusion_lowering_the_peak_memory(cli):
    assert "features:0  float32[?,16,16,8]" in cli("inspect", EXAMPLE, "--ops").out
    peaks = []
    for pipeline in ("default", "micro"):
        cli("convert", EXAMPLE, "-o", "m.onnx", "--pipeline", pipeline)
        peaks.append(json.loads(cli("inspect", "m.onnx", "--json").out)["peak_activation_bytes"])
    assert peaks == [2 * 16 * 16 * 8 * 4, 2 * 16 * 16 * 3 * 4]


@pytest.mark.parametrize(
    ("what", "names"),
    [
        ("frontends", ["graphdef", ".tflite", "pickle", "txt"]),
        ("backends", ["openvino", ".onnx", ".pkl"]),
        ("transforms", ["drop_dropout", "fuse_conv_pool", "float_inputs"]),
        ("ops", ["Conv2D", "CONV_2D", "openvino backend"]),
    ],
)
def test_list(cli, what, names):
    assert all(name in cli("list", what).out for name in names)
    assert json.loads(cli("list", what, "--json").out)


def test_names_cannot_act_on_the_terminal(cli):
    model = onnx_model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "\x1b[2Jx\nWrote"
    onnx.save(model, "m.onnx")
    for run in (cli("inspect", "m.onnx", "--ops"), cli("convert", "m.onnx", "-o", "n.onnx", "--outputs", "z")):
        assert "\\x1b[2Jx\\nWrote" in run.out + run.err


def test_model_optimizer_flags(cli):
    run = cli(
        *("mo", "--input_model", EXAMPLE, "--input", "image", "--input_shape", "[2,16,16,3]", "--output", "0:prob"),
        *("--mean_values", "(1,2,3)", "--scale", "4", "--reverse_input_channels", "--source_layout", "nhwc"),
        *("--target_layout", "[n,c,h,w]", "--output_dir", "ir", "--model_name", "net"),
    )
    assert run.status == 0, run.err
    x = floats(2, 3, 16, 16)
    source = load_tensorflow(tf.compat.v1.GraphDef.FromString(EXAMPLE.read_bytes()), ["logits"])
    want = source({"image:0": (x.transpose(0, 2, 3, 1)[..., ::-1] - [1, 2, 3]) / 4})
    np.testing.assert_allclose(load("ir/net.xml")({"image:0": x}), want, atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "inputs"),
    [
        (["--input", "tanh[4]"], {"sum:0": [4]}),
        (["--input", "tanh:0[1..8]"], {"tanh:0": [None]}),
        (["--input", "0:sum[3]{f32},x1[3]->[1 2 3]"], {"x0:0": [3]}),
        (["--freeze_placeholder_with_value", "x0->[1 2 3]", "--input_shape", "[3]"], {"x1:0": [3]}),
    ],
)
def test_model_optimizer_cuts(cli, flags, inputs):
    source, _ = tf_graph(lambda x, y: tf.tanh(tf.add(x, y, "sum"), "tanh"), floats(3), floats(3), dynamic=True)
    Path("m.pbtxt").write_text(str(source))
    run = cli("mo", "--input_model", "m.pbtxt", "--input_model_is_text", "--json", *flags)
    assert {end["name"]: end["shape"] for end in json.loads(run.out)["inputs"]} == inputs
    assert Path("m.xml").exists()


def test_a_model_optimizer_flag_without_an_equivalent_is_named(cli):
    run = cli("mo", "--input_model", EXAMPLE, "--transformations_config", "ssd.json")
    assert (run.status, list(Path().iterdir())) == (2, [])
    assert "no equivalent of --transformations_config" in run.err
