"""The forms that older runtimes need. `tests/oldest.sh` runs these in the oldest ones, through NNPORT_JUDGE."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import nnport
from tests.backends.test_ordinary_blocks import CASES, graph_of
from tests.harness import assert_close, check, floats, ints, load, onnx_model, run_converted

BOTH = ["onnx", "openvino"]
IMAGE = floats(1, 2, 7, 6)
POOL = "kernel_shape = [2, 3], strides = [3, 2]"
FORMS = {
    "max": f"y = MaxPool<{POOL}>(x)",
    "max, rounding up": f"y = MaxPool<{POOL}, ceil_mode = 1>(x)",
    "max, dropping a window": f"y = MaxPool<{POOL}, ceil_mode = 1, pads = [1, 0, 1, 2]>(x)",
    "max, dilated": f"y = MaxPool<{POOL}, dilations = [2, 1]>(x)",
    "max, the same size": f'y = MaxPool<{POOL}, auto_pad = "SAME_LOWER">(x)',
    "mean": f"y = AveragePool<{POOL}, pads = [1, 0, 1, 2]>(x)",
    "mean, rounding up": f"y = AveragePool<{POOL}, ceil_mode = 1>(x)",
    "mean, dilated": f"y = AveragePool<{POOL}, dilations = [2, 1]>(x)",
    "one-hot": "y = OneHot(at, depth, values)",
    "gathered elements": "y = GatherElements<axis = 3>(x, at)",
    "gathered rows": "y = GatherND<batch_dims = 2>(x, at)",
    "scattered": "row = GatherND(x, place) twice = Add(row, row) y = ScatterND(x, place, twice)",
    "einsum": 'y = Einsum<equation = "nchw,ndhw->ncd">(x, x)',
}
CONSTANTS = {"depth": 3, "values": np.float32([0, 1]), "place": [[0, -1, -2]]}


def model_of(body, shape):
    model = onnx_model(f"g (float[{shape}] x, int64[1, 2, 2, 1] at) => (float y) {{ {body} }}", 19, **CONSTANTS)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


@pytest.mark.parametrize("shape", ["1, 2, 7, 6", "1, 2, H, W"])
@pytest.mark.parametrize("form", FORMS)
def test_the_oldest_forms_are_exact(form, shape):
    check(model_of(FORMS[form], shape), [IMAGE, np.int64([[[[-1], [0]], [[2], [-3]]]])], targets=BOTH)


@pytest.mark.parametrize("form", FORMS)
def test_no_layer_is_needlessly_new(form):
    xml = nnport.convert(model_of(FORMS[form], "1, 2, 7, 6"), to="openvino").contents["model.xml"]
    versions = [int(layer.get("version").removeprefix("opset")) for layer in ElementTree.fromstring(xml).iter("layer")]
    assert max(versions) <= 13


@pytest.mark.parametrize("size", ["3", "N"])
def test_a_loop_without_an_iteration_gives_its_first_values(size):
    text = f"""g (float[{size}] x, int64 count) => (float[{size}] y) {{
        y = Loop(count, , x) <body = b (int64 i, bool c, float[{size}] a) => (bool d, float[{size}] z) {{
            d = Identity(c) z = Add(a, a) }}> }}"""
    check(text, *[[floats(3, seed=seed), np.int64(count)] for seed, count in enumerate((0, 2, 0))], targets=BOTH)


@pytest.mark.parametrize(("length", "size"), [(None, 4), (7, 4), (10, 4), (4, 6)])
def test_the_inverse_real_transform(length, size):
    x, given = floats(2, size, 2), "" if length is None else ", length"
    text = f"g (float[2, N, 2] x) => (float[2, ?, 1] y) {{ y = DFT<inverse = 1, onesided = 1>(x{given}) }}"
    want = np.float32(np.fft.irfft(x @ [1, 1j], length))[..., None]
    check(onnx_model(text, length=length or 0), [x], want=[[want]], targets=["onnx"])


def test_an_integer_is_cast_to_its_low_bits():
    text = "g (int32[8] x) => (int8[8] y, uint8[8] z) { y = Cast<to = 3>(x) z = Cast<to = 2>(x) }"
    check(text, [ints(8, low=-999, high=999)], targets=BOTH)


@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
@pytest.mark.parametrize(("network", "shape"), CASES[1::2])
def test_ordinary_blocks_need_nothing_newer(network, shape, suffix, tmp_path):
    done = nnport.convert(graph_of(network, shape), tmp_path / f"model{suffix}")
    feed = {done.inputs[0].name: floats(*[dim if isinstance(dim, int) else 2 for dim in shape])}
    assert done.needs is None
    reference = nnport.convert(graph_of(network, shape), tmp_path / "plain.onnx", pipeline="none").files[0]
    assert_close(run_converted(done, [feed]), [load(reference)(feed)], 1e-3, 1e-4)


def test_resize_says_its_mode():
    source = onnx_model(
        "g (float[1, 2, 7, 6] x) => (float[1, 2, 14, 12] y) { y = Resize(x, , s) }", s=np.float32([1, 1, 2, 2])
    )
    (node,) = onnx.load_from_string(nnport.convert(source, to="onnx").contents["model.onnx"]).graph.node
    assert onnx.helper.get_node_attr_value(node, "mode") == b"nearest"


@pytest.mark.parametrize(
    ("text", "suffix", "line"),
    [
        (
            "g (float[2] x) => (int16[2] y) { y = QuantizeLinear(x, s, zero) }",
            ".onnx",
            "onnxruntime 1.18 or later, for opset 21",
        ),
        ("g (double[2] x) => (double[2] y) { y = Cos(x) }", ".onnx", "onnxruntime 1.29 or later, for Cos on float64"),
        (
            "g (float[N, 4, 2] x) => (float[N, 4, 2] y) { y = DFT(x) }",
            ".xml",
            "OpenVINO 2025.4 or later, for DFT on open",
        ),
    ],
)
def test_the_summary_names_a_newer_release(cli, text, suffix, line):
    Path("source.onnx").write_bytes(onnx_model(text, 21, s=np.float32(0.1), zero=np.int16(0)).SerializeToString())
    assert line in cli("convert", "source.onnx", "-o", f"model{suffix}").out
    assert json.loads(cli("convert", "source.onnx", "-o", f"model{suffix}", "--json").out)["needs"]["release"] in line
