"""An IR's two files, its names, and the commands on it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import nnport
from tests.commands import EXAMPLE
from tests.frontends.openvino.models import computed, layer, op, saved
from tests.harness import TARGETS, assert_close, check, floats, load

X = floats(2, 4)


def dense(x):
    product = op.matmul(x, floats(4, 300), False, False)
    product.output(0).set_names({"product"})
    y = op.tanh(product)
    y.output(0).set_names({"17", "a,b"})
    return y


@pytest.fixture
def source(tmp_path):
    return saved(tmp_path, dense, X)


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)


def test_ports_keep_the_names_that_mean_something(source):
    graph = check(source, [X], want=computed(source, [[X]]), targets=TARGETS)
    assert [tensor.name for tensor in (*graph.inputs, *graph.outputs)] == ["x0", "a,b"]
    assert [tensor.name for tensor in nnport.legalize(source, outputs="17").outputs] == ["a,b"]


def test_an_input_or_an_output_may_be_given_twice(tmp_path):
    source = saved(tmp_path, lambda x: [x, (y := op.exp(x)), y], X)
    check(source, [X], want=computed(source, [[X]]), targets=["onnx"])
    assert nnport.convert(source, tmp_path / "model.onnx", verify=True).verification.status == "passed"


@pytest.mark.parametrize("dtype", [np.float16, np.int64, np.uint8])
def test_version_10_has_the_types_that_openvino_gives_it(tmp_path, dtype):
    source = saved(tmp_path, lambda x: layer("Transpose", x, [1, 0]), np.ones((2, 3), dtype))
    edit(source, 'version="11"', 'version="10"')
    feed = [np.arange(6, dtype=np.float32 if dtype == np.float16 else dtype).reshape(2, 3)]
    check(source, feed, want=computed(source, [feed]), targets=["onnx"])


def test_strings(tmp_path):
    source = saved(
        tmp_path, lambda at: op.gather(op.constant(np.array(["cat", "", "größe"])), at, 0), np.int32([2, 0, 0])
    )
    run = load(nnport.convert(source, tmp_path / "model.onnx").files[0])
    assert run({"x0": np.int32([2, 1, 0])})[0].tolist() == ["größe", "", "cat"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_an_editor_on_windows_saves_it(source, encoding):
    want = computed(source, [[X]])
    source.write_text(source.read_text(), encoding=encoding, newline="\r\n")
    check(source, [X], want=want, targets=["onnx"])


def test_what_the_publisher_says_is_kept(source):
    edit(source, "<rt_info>\n\t\t<", '<rt_info><model_info><labels value="cat dog"/></model_info><')
    assert nnport.legalize(source).metadata == {"model_info.labels": "cat dog"}


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("<net ", '<!DOCTYPE net [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><net ', "could define entities"),
        ("<net ", '<!DOCTYPE net SYSTEM "other.dtd"><net ', "could define entities"),
        ('offset="0"', 'offset="1"', "past the end"),
        ('offset="0"', 'offset="-4"', "past the end"),
        ('size="4800"', 'size="4804"', "do not fit"),
        ('type="Tanh" version="opset1">', 'type="Add" version="opset1"><data auto_broadcast="pdpd"/>', "'pdpd' is not"),
        ('version="11"', 'version="7"', "version 7"),
        ("</net>", "", "not well-formed"),
        (r"(?s)<net .*</net>", "<svg/>", "not OpenVINO IR"),
        (r"<edge [^>]*>", "", "no edge leads"),
        ('transpose_a="false"', 'transpose_a="perhaps"', "transpose_a cannot be 'perhaps'"),
        ('type="Tanh" version="opset1"', 'type="Tanh" version="extension"', r"extension\.Tanh"),
        ('type="Tanh" version="opset1"', 'type="Tanh" version="opset99"', r"opset99\.Tanh"),
    ],
)
def test_a_bad_file_is_refused(source, pattern, replacement, message):
    edit(source, pattern, replacement)
    with pytest.raises(nnport.NnportError, match=message):
        nnport.legalize(source)


def test_weights_that_are_not_there(source):
    source.with_suffix(".bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(nnport.NnportError, match="git lfs pull"):
        nnport.parse(source)
    source.with_suffix(".bin").unlink()
    with pytest.raises(nnport.NnportError, match=r"Put source\.bin beside it"):
        nnport.parse(source)


def test_a_conversion_never_writes_over_the_weights(source):
    before = source.with_suffix(".bin").read_bytes()
    with pytest.raises(nnport.NnportError):
        nnport.convert(source.rename(source.with_suffix(".ir")), source)
    assert source.with_suffix(".bin").read_bytes() == before


@pytest.mark.parametrize(
    "options", [{}, {"outputs": "product"}, {"inputs": "product[5,300]"}, {"inputs": "x0[7,4]"}, {"quantize": "fp16"}]
)
def test_it_is_verified_in_openvino(source, options):
    verification = nnport.convert(source, source.with_name("model.onnx"), verify=True, **options).verification
    assert (verification.status, verification.source_runtime) == ("passed", "OpenVINO")


def test_another_model_is_told_apart(source, tmp_path):
    converted = nnport.convert(source, tmp_path / "model.onnx").files[0]
    source.with_suffix(".bin").write_bytes(floats(4, 300, seed=1).tobytes())
    assert nnport.verify(source, converted).status == "failed"


def test_there_and_back(cli):
    assert cli("convert", EXAMPLE, "-o", "there.xml").status == 0
    assert cli("convert", "there.xml", "-o", "back.onnx").status == 0
    assert cli("verify", EXAMPLE, "back.onnx").status == 0
    assert "Convolution" in json.dumps(json.loads(cli("inspect", "there.xml", "--json").out))
    assert cli("convert", "there.xml", "-o", "small.tflite", "--quantize", "weights-int8").status == 0


def test_the_parsed_graph_can_be_stored(source):
    nnport.save(nnport.parse(source), stored := Path(source.with_name("graph.pkl")))
    assert_close(
        load(nnport.convert(stored, stored.with_suffix(".onnx")).files[0])({"x0": X}), computed(source, [[X]])[0]
    )
