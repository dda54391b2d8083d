"""A conversion that fails leaves earlier outputs whole, and no temporary files."""

import errno
import os
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnport
from nnport.ir import Constant
from tests.commands import EXAMPLE
from tests.harness import floats, load, onnx_model

OUTPUTS = [["m.xml"], ["m.onnx"], ["m.onnx", "--external-data"], ["m.pkl"]]


def folder():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def disk_full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("output", OUTPUTS, ids=" ".join)
@pytest.mark.parametrize(
    ("mishap", "status", "message"),
    [
        (disk_full, 1, "No space left"),
        (lambda *_: signal.raise_signal(signal.SIGINT), 130, "Interrupted"),
        (lambda *_: signal.raise_signal(signal.SIGTERM), 130, "Interrupted"),
        (lambda *_: signal.raise_signal(getattr(signal, "SIGHUP", signal.SIGTERM)), 130, "Interrupted"),
    ],
    ids=["disk full", "Ctrl-C", "terminated", "hung up"],
)
def test_a_mishap_while_the_weights_stream(cli, monkeypatch, output, mishap, status, message):
    assert cli("convert", EXAMPLE, "--outputs", "features", "-o", *output).status == 0
    before = folder()
    monkeypatch.setattr(Constant, "chunks", mishap)
    run = cli("convert", EXAMPLE, "-o", *output)
    assert (run.status, folder()) == (status, before)
    assert message in run.err


@pytest.mark.parametrize("output", [OUTPUTS[0], OUTPUTS[2]], ids=" ".join)
@pytest.mark.parametrize("moves", [1, 2, 3, 4])
def test_a_pair_stays_matched_wherever_its_swap_is_interrupted(cli, monkeypatch, output, moves):
    assert cli("convert", EXAMPLE, "--outputs", "logits", "-o", *output).status == 0
    before, replace, done = folder(), Path.replace, []

    def interrupted(path, target):
        done.append(replace(path, target))
        if len(done) == moves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    assert (cli("convert", EXAMPLE, "-o", *output).status, folder()) == (130, before)


@pytest.mark.parametrize("external", [False, True])
def test_writing_over_the_source_whose_weights_are_mapped(cli, external):
    w, x = floats(300, 200), floats(1, 200)
    model = onnx_model("g (float[1,200] x) => (float[1,300] y) { t = Transpose(w) y = MatMul(x, t) }", w=w)
    onnx.save(model, "m.onnx", save_as_external_data=external, location="m.onnx.data")
    assert cli("convert", "m.onnx", "-o", "m.onnx", *["--external-data"] * external).status == 0
    np.testing.assert_allclose(load("m.onnx")({"x": x})[0], x @ w.T, atol=1e-4)


def test_the_sources_weights_are_not_replaced_by_another_models(cli):
    model = onnx_model("g (float[1,200] x) => (float[1,300] y) { y = MatMul(x, w) }", w=floats(200, 300))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.bin")
    before = folder()
    run = cli("convert", "m.onnx", "-o", "m.xml")
    assert (run.status, folder()) == (1, before)
    assert "m.bin holds the source's weights" in run.err


@pytest.mark.parametrize("obstacle", ["m.xml", "m.bin"])
def test_a_folder_in_the_way(cli, obstacle):
    Path(obstacle).mkdir()
    run = cli("convert", EXAMPLE, "-o", "m.xml")
    assert (run.status, folder()) == (1, {Path(obstacle): False})
    assert "is a folder" in run.err


@pytest.mark.parametrize(
    ("output", "side"), [(["m.xml"], "m.bin"), (["m.onnx", "--external-data"], "m.onnx.data")], ids=["IR", "ONNX"]
)
@pytest.mark.parametrize("earlier", [None, "another file", "a model"])
def test_an_unrelated_side_file_is_not_replaced(cli, output, side, earlier):
    if earlier == "another file":
        Path(output[0]).write_text("<settings/>")
    elif earlier:
        assert cli("convert", EXAMPLE, "-o", output[0]).status == 0
    Path(side).write_bytes(b"a checkpoint of PyTorch")
    dense("source.onnx")
    before = folder()
    run = cli("convert", "source.onnx", "-o", *output)
    assert (run.status, folder()) == (1, before)
    assert f"{side}, which exists" in run.err


def dense(name):
    w = floats(300, 200)
    text = "g (float[N,200] x) => (float[N,300] y) { t = Transpose(w) m = MatMul(x, t) y = Relu(m) }"
    onnx.save(onnx_model(text, w=w), name)
    return lambda x: np.maximum(x @ w.T, 0)


@pytest.mark.parametrize("source", ["m.onnx", "link.onnx"])
@pytest.mark.parametrize(
    "options",
    [
        ["--quantize", "weights-int8"],
        ["--quantize", "fp16"],
        ["--transforms", "default,quantize"],
        ["--outputs", "m"],
        ["--inputs", "x[1,200]"],
        ["--batch", "1"],
    ],
    ids=" ".join,
)
def test_a_result_that_loses_something_does_not_replace_its_source(cli, source, options):
    dense("m.onnx")
    Path("link.onnx").hardlink_to("m.onnx")
    before = folder()
    run = cli("convert", source, "-o", Path("m.onnx").absolute(), *options)
    assert (run.status, folder()) == (2, before)
    assert "another file than the source" in run.err


def test_nor_does_one_that_loses_an_input(cli):
    text = "g (float[2] x, float rate) => (float[2] y) { d = Dropout(x, rate) y = Neg(d) }"
    onnx.save(onnx_model(text), "m.onnx")
    before = folder()
    assert (cli("convert", "m.onnx", "-o", "m.onnx").status, folder()) == (1, before)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions.")
def test_a_replaced_file_keeps_its_permissions(cli):
    assert cli("convert", EXAMPLE, "-o", "m.onnx").status == cli("convert", EXAMPLE, "-o", "m.xml").status == 0
    modes = {"m.onnx": 0o600, "m.xml": 0o664, "m.bin": 0o640}
    for name, mode in modes.items():
        Path(name).chmod(mode)
    assert cli("convert", EXAMPLE, "-o", "m.onnx", "--external-data").status == 0
    assert cli("convert", EXAMPLE, "-o", "m.xml").status == 0
    assert {path.name: path.stat().st_mode & 0o777 for path in folder()} == modes | {"m.onnx.data": 0o600}


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the process's mappings from /proc.")
@pytest.mark.parametrize("way", ["convert", "report", "save"])
def test_a_file_is_not_mapped_when_it_is_replaced(way, tmp_path, monkeypatch):
    expected, replace, mapped = dense(path := tmp_path / "m.onnx"), Path.replace, []

    def watched(file, target):
        mapped.append(str(target) in Path("/proc/self/maps").read_text())
        return replace(file, target)

    monkeypatch.setattr(Path, "replace", watched)
    if way == "save":
        nnport.save(graph := nnport.legalize(path), path)
        nnport.save(graph, path := tmp_path / "again.onnx")  # The graph still has its weights.
    else:
        nnport.convert(path, path, report=tmp_path / "r.html" if way == "report" else None)
    assert set(mapped) == {False}
    np.testing.assert_allclose(load(path)({"x": floats(1, 200)})[0], expected(floats(1, 200)), atol=1e-4)
