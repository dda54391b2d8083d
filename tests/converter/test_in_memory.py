"""Sources and results that are no files."""

import tempfile
from pathlib import Path

import onnx
import pytest

import nnport
from tests.commands import EXAMPLE
from tests.harness import assert_close, floats, load_onnx, onnx_model

TEXT = "g (float[2,64] x) => (float[2,600] y) { p = MatMul(x, w) y = Tanh(p) }"
MODEL = onnx_model(TEXT, w=floats(64, 600) / 8)  # Its weights are large enough to stay in the bytes.
DATA = MODEL.SerializeToString()


@pytest.mark.parametrize(
    ("to", "names", "options"),
    [
        ("onnx", ["model.onnx", "model.onnx.data"], {"external_data": True}),
        ("openvino", ["model.xml", "model.bin"], {}),
        ("tflite", ["model.tflite"], {}),
        ("kws.c", ["kws.c", "kws.h"], {}),
        ("pickle", ["model.pkl"], {}),
    ],
)
def test_the_contents_are_the_files_that_would_be_written(tmp_path, monkeypatch, to, names, options):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    done = nnport.convert(DATA, to=to, rename_outputs="z", **options)
    assert nnport.verify(DATA, dict(reversed(done.contents.items())))
    assert (list(done.contents), done.files, list(tmp_path.iterdir())) == (names, [], [])
    written = nnport.convert(MODEL, names[0], rename_outputs="z", **options)
    assert (done.contents, done.size) == ({name: Path(name).read_bytes() for name in written.files}, written.size)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes_in_and_bytes_out(kind):
    feed = {"x": floats(2, 64)}
    result = nnport.convert(kind(DATA), to="onnx", verify=kind is bytes).contents["model.onnx"]
    assert_close(load_onnx(result)(feed), load_onnx(MODEL)(feed))


@pytest.mark.parametrize("path", [EXAMPLE, EXAMPLE.with_suffix(".tflite")], ids=["graphdef", "tflite"])
def test_the_bytes_of_other_formats_mean_what_their_files_do(path):
    assert nnport.inspect(path.read_bytes()).operators == nnport.inspect(path).operators
    feed, results = floats(1, 16, 16, 3), []
    for source in (path, path.read_bytes()):
        done = nnport.convert(source, to="onnx")
        results.append(load_onnx(done.contents["model.onnx"])({done.inputs[0].name: feed}))
    assert_close(*results, rtol=0, atol=0)


def test_a_stored_graph_is_read_from_its_bytes():
    stored = nnport.convert(DATA, to="pickle").contents["model.pkl"]
    assert nnport.convert(stored, to="onnx").contents == nnport.convert(DATA, to="onnx").contents


def test_verify_tells_right_bytes_from_a_wrong_proto():
    assert nnport.verify(DATA, nnport.convert(DATA, to="tflite").contents["model.tflite"])
    assert nnport.verify(DATA, onnx_model(TEXT, w=floats(64, 600, seed=1) / 8)).status == "failed"


def with_external_data():
    model = onnx.load_from_string(DATA)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "w.bin")
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nnport.convert(DATA), "Give either"),
        (lambda: nnport.convert(DATA, "m.onnx", to="onnx"), "Give either"),
        (lambda: nnport.convert(DATA, to="ir"), r"takes a format \(onnx, openvino"),
        (lambda: nnport.convert(DATA, to="build/m.onnx"), "without a folder"),
        (lambda: nnport.convert(b"", to="onnx"), "No frontend reads these bytes"),
        (lambda: nnport.convert(MODEL.graph, to="onnx"), "No frontend reads a GraphProto"),
        (lambda: nnport.convert(DATA[:-99], to="onnx"), "is damaged"),
        (lambda: nnport.convert(EXAMPLE.read_bytes()[:-99], to="onnx"), "GraphDef"),
        (lambda: nnport.convert(with_external_data(), to="onnx"), "pass the model's path"),
        (lambda: nnport.verify(DATA, {"build/m.onnx": DATA}), "without a folder"),
        (lambda: nnport.verify(DATA, {}), "its files' bytes"),
        (lambda: nnport.verify(DATA, nnport.convert(DATA, to="onnx")), "its `contents`"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(nnport.NnportError, match=message):
        call()
