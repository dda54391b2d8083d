"""Classifiers that end in a ZipMap, as skl2onnx writes them."""

import json

import numpy as np
import pytest

import nnport
from nnport.converter.verification.verify import metadata_of
from tests.harness import SUFFIXES, assert_close, floats, load, load_onnx, onnx_model

HEADER = '<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 1]>'
NUMBERS, WORDS = [30, -2, 7], ["tulip", "*/ <rose>", "Iris"]  # Neither is in order.
X = floats(6, 2, low=-3, high=3)
LINEAR = """label, p = ai.onnx.ml.LinearClassifier<classlabels_{ints} = {classes}, post_transform = "SOFTMAX",
    coefficients = [1.0, 0.5, -1.0, 0.5, 0.1, -2.0], intercepts = [0.1, 0.2, 0.3]>(x)"""
STUMP = """label, p = ai.onnx.ml.TreeEnsembleClassifier<classlabels_{int64s} = {classes},
    nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0], nodes_values = [0.5, 0.0, 0.0],
    nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0],
    class_treeids = [0, 0], class_nodeids = [1, 2], class_ids = [0, 0], class_weights = [0.25, 0.875]>(x)"""
SCALED = """s = ai.onnx.ml.Scaler<offset = [1.0, 2.0], scale = [0.5, 2.0]>(x)  p = Softmax(s)
    label = ArgMax<axis = 1, keepdims = 0>(p)"""


def classifier(classes, body=LINEAR, batch="N", zipped=None):
    is_text = isinstance(classes[0], str)
    kinds = {name: "strings" if is_text else name for name in ("ints", "int64s")}
    key = "string" if is_text else "int64"
    return onnx_model(f"""{HEADER} g (float[{batch},2] x) => ({key}[{batch}] label, seq(map({key}, float)) chances) {{
        {body.format(classes=json.dumps(classes), **kinds)}
        chances = ai.onnx.ml.ZipMap<classlabels_{kinds["int64s"]} = {json.dumps(zipped or classes)}>(p)
    }}""")


def assert_as_the_maps(path, model, classes):
    labels, maps = load_onnx(model)({"x": X})
    *label, chances = load(path)({"x": X})
    assert_close(chances, np.float32([[each[name] for name in classes] for each in maps]))
    for got in label:
        assert [each.decode() if isinstance(each, bytes) else each for each in got.tolist()] == labels.tolist()


@pytest.mark.parametrize("target", ["openvino", "tflite", "c"])
@pytest.mark.parametrize(
    ("classes", "body"),
    [(NUMBERS, LINEAR), (WORDS, LINEAR), (NUMBERS[:2], STUMP), (WORDS[:2], STUMP), ([0, 1], SCALED)],
    ids=["linear", "linear of words", "tree", "tree of words", "standard operators"],
)
def test_the_probabilities_become_a_tensor(tmp_path, caplog, target, classes, body):
    model, path = classifier(classes, body), tmp_path / f"m{SUFFIXES[target]}"
    outputs = "chances" if target == "c" and isinstance(classes[0], str) else None
    done = nnport.convert(model, path, batch=len(X) if target == "c" else None, outputs=outputs)
    assert_as_the_maps(path, model, classes)
    assert done.outputs[-1].shape == [len(X) if target == "c" else "N", len(classes)]
    assert f"in this order: {', '.join(map(repr, classes))}." in caplog.text
    assert json.loads(metadata_of(path)["nnport.classes"]) == {"chances": classes}


def test_onnx_and_a_stored_graph_keep_the_maps(tmp_path):
    model = classifier(WORDS)
    for name in ("m.onnx", "m.pkl"):
        assert nnport.convert(model, tmp_path / name).outputs[1].dtype == "sequence of map:string of float32"
    assert load(tmp_path / "m.onnx")({"x": X})[1] == load_onnx(model)({"x": X})[1]
    nnport.save(nnport.parse(tmp_path / "m.pkl"), tmp_path / "m.tflite")
    assert_as_the_maps(tmp_path / "m.tflite", model, WORDS)


def test_verification_compares_each_class_s_probability():
    """The source runs a sample at a time. The other one has a slightly different intercept."""
    done = nnport.convert(classifier(WORDS, batch=1), to="tflite", batch=4, rename_outputs="a,b", verify=True)
    assert [(each.name, each.status) for each in done.verification.outputs] == [("a", "passed"), ("b", "passed")]
    other = classifier(WORDS, LINEAR.replace("[0.1, 0.2, 0.3]", "[0.1, 0.2, 0.32]"), batch=1)
    assert nnport.verify(other, done.contents).outputs[1].status == "failed"


def test_inspect_finds_nothing_unsupported():
    assert nnport.inspect(classifier(WORDS)).unsupported == []


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (classifier(WORDS), "'label' is string.*Choose other outputs with --outputs"),
        (classifier(NUMBERS, zipped=[1, 2, 1]), "each of them once"),
        (classifier(NUMBERS, zipped=[1, 2]), "2 classes for 3 probabilities"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(nnport.NnportError, match=message):
        nnport.convert(model, to="c")
