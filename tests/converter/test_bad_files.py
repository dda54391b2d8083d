"""Files that are not what their names say, and files that ask for more than a machine has."""

import gzip
import io
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.commands import EXAMPLE, python
from tests.harness import floats, onnx_model

TFLITE = EXAMPLE.with_suffix(".tflite")


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("model.onnx", "graph")
    return content.getvalue()


IMPOSTORS = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "web page": b"\n<!DOCTYPE html>\n<html></html>",
    "gzip archive": gzip.compress(b"model"),
    "zip archive": zipped(),
}


@pytest.mark.parametrize("name", ["model.pb", "model.pbtxt", "model.tflite", "model.onnx", "model.pkl"])
@pytest.mark.parametrize("cause", IMPOSTORS)
def test_an_impostor_is_named_and_the_earlier_output_stays(cli, name, cause):
    Path(name).write_bytes(IMPOSTORS[cause])
    Path("out.onnx").write_bytes(b"earlier")
    run = cli("convert", name, "-o", "out.onnx")
    assert (run.status, Path("out.onnx").read_bytes()) == (1, b"earlier")
    assert cause in run.err
    assert name in run.err


def test_a_checkpoint_is_named(cli):
    Path("model.ckpt.index").write_bytes(b"\0\1\2")
    assert "training checkpoint" in cli("convert", "model.ckpt.index", "-o", "out.onnx").err


@pytest.mark.parametrize("source", [EXAMPLE, TFLITE], ids=["pb", "tflite"])
def test_half_a_file(cli, source):
    Path(source.name).write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    run = cli("convert", source.name, "-o", "out.onnx")
    assert run.status == 1
    assert "truncated" in run.err or "cut short" in run.err


@pytest.mark.parametrize(
    ("source", "name"), [(EXAMPLE, "mödel één.PB"), (TFLITE, "模型.TFLITE"), (TFLITE, "model.onnx"), (EXAMPLE, "model")]
)
def test_the_content_counts_and_not_the_name(cli, source, name):
    shutil.copy(source, name)
    assert cli("convert", name, "-o", "résultat 1.XML").status == cli("convert", source, "-o", "plain.xml").status == 0
    assert Path("résultat 1.bin").read_bytes() == Path("plain.bin").read_bytes()


def calling(depth, calls):
    """Functions of which each calls the next so many times."""
    header = '<ir_version: 10, opset_import: ["": 18, "f": 1]> g (float[2] x) => (float[2] y) { y = f.F0(x) }'
    declaration = '<domain: "f", opset_import: ["": 18, "f": 1]> F{} (t0) => (t{}) {{ {} }}'
    bodies = [" ".join(f"t{n + 1} = f.F{level + 1}(t{n})" for n in range(calls)) for level in range(depth)]
    functions = [declaration.format(level, calls, body) for level, body in enumerate(bodies)]
    return onnx_model(" ".join([header, *functions, declaration.format(depth, 1, "t1 = Neg(t0)")]))


def declaring(size):
    model = onnx_model("g (float[1] x) => (float[N] y) { y = Add(x, w) }", w=floats(2))
    model.graph.initializer[0].dims[0] = size
    return model


def sparse(size):
    model = onnx_model("g (float[1] x) => (float[N] y) { y = Add(x, w) }")
    values, indices = onnx.numpy_helper.from_array(floats(1), "w"), onnx.numpy_helper.from_array(np.array([0]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [size]))
    return model


def within_a_gigabyte_and_twenty_seconds(*arguments):
    caps = "r.setrlimit(r.RLIMIT_DATA, (1 << 30,) * 2); r.setrlimit(r.RLIMIT_CPU, (20, 20))"
    threads = "os.environ['OPENBLAS_NUM_THREADS'] = '1'"  # Each would reserve memory.
    main = "from nnport.converter.cli import main; sys.exit(main(sys.argv[1:]))"
    return python("-c", f"import os, sys, resource as r; {caps}; {threads}; {main}", *arguments)


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")
FILL = """node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 99999999999 } } float_val: 1 } } } }
  node { name: "y" op: "Neg" input: "w" attr { key: "T" value { type: DT_FLOAT } } }"""
GREEDY = {
    "deep.onnx": (lambda: calling(70, 1).SerializeToString(), "64"),
    "wide.onnx": (lambda: calling(30, 4).SerializeToString(), "1,000,000"),
    "declared.onnx": (lambda: declaring(10**11).SerializeToString(), "'w'"),
    "sparse.onnx": (lambda: sparse(10**11).SerializeToString(), "'w'"),
    "filled.pbtxt": (FILL.encode, "4 GiB"),
    "long.txt": (lambda: b"a [" + b"1," * (9 << 20) + b"]", "16 M"),
}


@on_linux
@pytest.mark.parametrize("name", GREEDY)
def test_a_file_past_a_limit_is_refused_under_a_cap(tmp_path, name):
    content, cause = GREEDY[name]
    (tmp_path / name).write_bytes(content())
    run = within_a_gigabyte_and_twenty_seconds("convert", tmp_path / name, "-o", tmp_path / "out.onnx")
    assert run.status == 1
    assert cause in run.err.replace(str(tmp_path), "")
    assert "Traceback" not in run.err


@on_linux
def test_what_would_fold_to_terabytes_stays_an_operator(tmp_path):
    text = "g (float[1] x) => (float[1] y, float[A, B] z) { y = Neg(x)  z = Expand(one, size) }"
    onnx.save(onnx_model(text, one=floats(1), size=[500_000] * 2), tmp_path / "model.onnx")
    run = within_a_gigabyte_and_twenty_seconds("convert", tmp_path / "model.onnx", "-o", tmp_path / "out.onnx")
    assert run.status == 0, run.err
    assert (tmp_path / "out.onnx").stat().st_size < 1000


def test_a_resize_without_amounts_is_named(cli):
    Path("m.onnx").write_bytes(
        onnx_model("g (float[1, 1, N] x) => (float[1, 1, M] y) { y = Resize(x) }").SerializeToString()
    )
    run = cli("convert", "m.onnx", "-o", "out.xml")
    assert run.status == 1
    assert "neither scales nor sizes" in run.err
