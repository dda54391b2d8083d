"""What a plugin's target can declare, and what the lowering driver does with it."""

import json
import pickle
import zipfile

import numpy as np
import onnx
import pytest

import nnport
from nnport import plugins
from tests.commands import EXAMPLE, ROOT, in_a_new_process
from tests.harness import assert_close, check, floats, load, load_onnx, onnx_model, ops

NUMPY_TARGET = ROOT / "examples" / "plugins" / "numpy_target.py"
TWO_CONVOLUTIONS = """g (float[1, 3, 9, 8] x) => (float[1, 4, 2, 3] y) {
    a = Conv<pads = [0, 1, 2, 1], strides = [2, 1]>(x, v) r = Relu(a)
    c = Conv<dilations = [1, 2]>(r, w) y = MaxPool<kernel_shape = [2, 2]>(c) }"""


@pytest.fixture
def network():
    return onnx_model(TWO_CONVOLUTIONS, v=floats(5, 3, 3, 3), w=floats(4, 5, 3, 3))


@pytest.fixture
def numpy_target(planting):
    plugins.load(str(NUMPY_TARGET))


@pytest.fixture
def lowered(planting, tmp_path):
    """Converts to a new target with these traits, and gives the graph that its writer got."""

    def convert(source, traits, **options):
        nnport.register_backend("kept", [".kept"], **traits)(lambda graph, path: path.write_bytes(pickle.dumps(graph)))
        nnport.convert(source, tmp_path / "m.kept", **options)
        return pickle.loads((tmp_path / "m.kept").read_bytes())

    return convert


def steps_of(path):
    return [step[0] for step in json.loads(np.load(path)["program"].item())["steps"]]


def test_a_plugins_target_has_its_option_and_is_verified(tmp_path):
    output, plugin = tmp_path / "m.npz", ["--plugin", NUMPY_TARGET]
    run = in_a_new_process("convert", EXAMPLE, "-o", output, "--compress", "--verify", *plugin)
    assert (run.status, "Verified: NumPy agrees with TensorFlow" in run.out) == (0, True), run.err
    assert {entry.compress_type for entry in zipfile.ZipFile(output).infolist()} == {zipfile.ZIP_DEFLATED}
    assert steps_of(output) == ["NhwcConv", "Relu", "NhwcMaxPool", "Reshape", "Gemm", "Softmax"]
    assert in_a_new_process("verify", EXAMPLE, output, *plugin).status == 0


def test_channels_first_keeps_one_transpose_at_each_end(tmp_path, numpy_target, network):
    done = nnport.convert(network, tmp_path / "m.npz", verify=True)
    assert done.verification.status == "passed"
    assert steps_of(tmp_path / "m.npz") == ["Transpose", "NhwcConv", "Relu", "NhwcConv", "NhwcMaxPool", "Transpose"]
    assert {entry.compress_type for entry in zipfile.ZipFile(tmp_path / "m.npz").infolist()} == {zipfile.ZIP_STORED}


def test_a_fault_in_a_plugins_target_is_found(cli, numpy_target, network):
    nnport.register_backend("numpy", op="Relu")(lambda b, x: b.Mul(b.Relu(x), 2))
    onnx.save(network, "m.onnx")
    run = cli("convert", "m.onnx", "-o", "m.npz", "--verify", "--json")
    fault = json.loads(run.out)["verification"]["fault"]
    assert (run.status, fault["stage"], fault["tensor"]) == (3, "backend", "r")


@pytest.mark.parametrize(("output", "option"), [("m.onnx", ["--compress"]), ("m.npz", ["--opset", "17"])])
def test_an_option_is_only_its_own_targets(cli, numpy_target, output, option):
    run = cli("convert", EXAMPLE, "-o", output, *option)
    assert (run.status, f"{option[0]} does not apply to" in run.err) == (2, True)


def test_every_refusal_is_in_one_error(tmp_path, numpy_target):
    text = """g (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) {
        c = Conv<group = 2>(x, w) s = Sin(c) t = Sin(s) y = Softsign(t) }"""
    with pytest.raises(nnport.NnportError) as refusal:
        nnport.convert(onnx_model(text, w=floats(2, 1, 1, 1)), tmp_path / "m.npz")
    for part in ("Sin (2)", "only plain two-dimensional windows", "Abs (from Softsign)"):
        assert part in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_what_a_target_lacks_is_expanded(lowered):
    text = "g (float[3] x) => (float[3] y) { s = Softsign(x) y = Sum(s, x, x) }"
    graph = lowered(onnx_model(text), {"operators": ["Abs", "Add", "Div"]})
    assert set(ops(graph)) == {"Abs", "Add", "Div"}
    check(graph, [x := floats(3)], want=[[x / (1 + abs(x)) + 2 * x]])


@pytest.mark.parametrize(("target", "suffix"), [("onnx", ".onnx"), ("openvino", ".xml")])
@pytest.mark.parametrize(
    "body",
    [
        "y = Tanh(x)",
        """s = ReduceSum<keepdims = 0>(x) c = Equal(s, s) y = If(c)<
            then_branch = a () => (float[3] t) { t = Tanh(x) }, else_branch = b () => (float[3] e) { e = Neg(x) }>""",
    ],
)
def test_a_mapping_to_its_own_operator_runs_once(tmp_path, planting, target, suffix, body):
    nnport.register_backend(target, op="Tanh")(lambda b, x: b.Tanh(b.Mul(x, 2)))
    done = nnport.convert(onnx_model(f"g (float[3] x) => (float[3] y) {{ {body} }}"), tmp_path / f"m{suffix}")
    np.testing.assert_allclose(load(done.files[0])({"x": (x := floats(3))}), [np.tanh(2 * x)], 1e-5)


def test_a_mapping_reaches_what_an_expansion_builds(lowered):
    def doubled(b, x):
        return b.Abs(b.Add(x, x))

    traits = {"operators": ["Abs", "Add", "Div"], "plugin_mappings": {"Abs": doubled}}
    graph = lowered(onnx_model("g (float[3] x) => (float[3] y) { y = Softsign(x) }"), traits)
    check(graph, [x := floats(3)], want=[[x / (1 + abs(2 * x))]])


def test_a_mapping_without_end_is_refused(lowered):
    with pytest.raises(nnport.NnportError, match="replaced by itself without end"):
        source = onnx_model("g (float[3] x) => (float[3] y) { y = Abs(x) }")
        lowered(source, {"operators": {"Abs": lambda b, x: b.Abs(x)}})


@pytest.mark.parametrize("activations", ["uint8", "int8"])
def test_the_quantizer_follows_the_targets_scheme(tmp_path, lowered, network, activations):
    scheme = nnport.QuantizationScheme(activations, limits_weight_pairs=False)
    samples = floats(16, 3, 9, 8)
    graph = lowered(network, {"quantization": scheme}, quantize="int8", calibration=samples)
    assert {op.output.dtype.name for op in graph.find("QuantizeLinear")} == {activations}
    for convolution in graph.find("Conv"):
        weights = convolution.input(1).producer.input(0).value
        assert (np.abs(weights).max(axis=(1, 2, 3)) == 127).all()
    nnport.save(graph, tmp_path / "m.onnx")  # It runs unfused, as these weights are not for x86 kernels.
    got, want = (
        load_onnx(model, optimize=False)({"x": samples[:1]}) for model in (onnx.load(tmp_path / "m.onnx"), network)
    )
    assert_close(got, want, atol=0.02 * np.abs(want).max())


def test_a_transform_can_ask_the_target(lowered):
    @nnport.register_transform("spell_out")
    @nnport.rule(nnport.op.Neg("x"))
    def spell_out(b, x, target):
        return None if target.writes("Neg") else b.Mul(x, -1)

    source = onnx_model("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    for written in ("Neg", "Mul"):
        assert set(ops(lowered(source, {"operators": [written]}, transforms="spell_out"))) == {written}
