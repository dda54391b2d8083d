"""The numbers that `inspect` and the summary of a conversion give."""

import re
from collections import Counter
from xml.etree import ElementTree

import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import nnport
from tests.commands import EXAMPLE, in_this_process
from tests.harness import SUFFIXES, onnx_model, ops

# Each target lowers Mish or Selu to several operators, and an output is an input.
LOWERED = "g (float[2,3] x) => (float[2,3] y, float[2,3] x) { m = Mish(x) s = Selu(m) y = Softsign(s) }"


def operators_in(path):
    if path.suffix == ".onnx":
        return Counter(node.op_type for node in onnx.load(path).graph.node)
    if path.suffix == ".xml":
        layers = (layer.get("type") for layer in ElementTree.parse(path).iter("layer"))
        return Counter(kind for kind in layers if kind not in ("Const", "Parameter", "Result"))
    if path.suffix == ".tflite":
        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        details = Interpreter(str(path), experimental_op_resolver_type=plain)._get_ops_details()
        return Counter(each["op_name"] for each in details)
    return ops(nnport.parse(path))


@pytest.mark.parametrize("suffix", [".onnx", ".xml", ".tflite", ".pkl"])
@pytest.mark.parametrize("source", [EXAMPLE, onnx_model(LOWERED)], ids=["example", "lowered"])
def test_the_summary_counts_what_the_file_holds(tmp_path, suffix, source):
    path = tmp_path / f"m{suffix}"
    assert nnport.convert(source, path, opset=11 if suffix == ".onnx" else None).operators_after == operators_in(path)


def test_c_counts_its_kernels(tmp_path):
    """Elementwise operators merge into one loop, and a reshape is free."""
    text = "g (float[2,3] x) => (float[1,6] y) { s = Sin(x) c = Cos(s) y = Flatten<axis = 0>(c) }"
    done = nnport.convert(onnx_model(text), tmp_path / f"m{SUFFIXES['c']}")
    assert (sum(done.operators_before.values()), sum(done.operators_after.values())) == (3, 1)


def test_a_file_without_operators_counts_none(tmp_path):
    model = onnx_model("g (float[2] x) => (float[2] x) {}")
    assert nnport.convert(model, tmp_path / "m.onnx").operators_after == operators_in(tmp_path / "m.onnx") == {}


@pytest.mark.parametrize(("flags", "is_said"), [([], True), (["--inputs", "image[4,16,16,3]"], False)])
def test_inspect_says_when_it_counts_open_sizes_as_1(capsys, flags, is_said):
    line = re.search("peak memory .*", in_this_process(capsys, "inspect", EXAMPLE, *flags).out)[0]
    assert line.endswith(", counting each open size as 1") == is_said
