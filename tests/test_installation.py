"""What works with only nnport's own requirements. `tests/oldest.sh` runs these at the lowest release of each."""

import numpy as np
import onnxruntime
import pytest

import nnport
from tests.commands import EXAMPLE, python
from tests.decoders import Llama
from tests.harness import SUFFIXES, floats

WITHOUT_ONNXRUNTIME = (
    "import sys; sys.modules['onnxruntime'] = None; from nnport.converter.cli import main; sys.exit(main())"
)


@pytest.mark.parametrize("source", [EXAMPLE, EXAMPLE.with_suffix(".tflite")])
@pytest.mark.parametrize("suffix", SUFFIXES.values())
def test_each_target_is_written(cli, source, suffix):
    assert cli("convert", source, "-o", f"model{suffix}", "--report", "report.html").status == 0


@pytest.mark.parametrize(("first", "second"), [(".onnx", ".xml"), (".xml", ".onnx"), (".onnx", ".c")])
def test_it_verifies(cli, first, second):
    assert cli("convert", EXAMPLE, "-o", f"first{first}").status == 0
    assert "Verified" in cli("convert", f"first{first}", "-o", f"second{second}", "--verify").out


@pytest.mark.parametrize("mode", ["int8", "dynamic-int8", "weights-int8", "fp16"])
def test_it_quantizes(tmp_path, mode):
    source = nnport.convert(EXAMPLE, tmp_path / "float.onnx").files[0]
    data = floats(8, 16, 16, 3, low=0)
    assert nnport.convert(source, to="onnx", quantize=mode, calibration=data, verify=True).verification


def test_int4_takes_a_release_that_can_measure_it(cli, tmp_path):
    run = cli("convert", Llama(1).saved(tmp_path), "-o", "small.onnx", "--quantize", "int4")
    is_too_old = np.lib.NumpyVersion(onnxruntime.__version__) < "1.23.0"
    assert (run.status, "onnxruntime 1.23 or later" in run.err) == (int(is_too_old), is_too_old)


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [([], 0, "Wrote"), (["--verify"], 1, "pip install onnxruntime"), (["--quantize", "fp16"], 1, "Quantizing needs")],
)
def test_only_running_a_model_takes_onnxruntime(tmp_path, options, status, text):
    source = nnport.convert(EXAMPLE, tmp_path / "source.onnx").files[0]
    run = python("-c", WITHOUT_ONNXRUNTIME, "convert", source, "-o", tmp_path / "model.onnx", *options)
    assert (run.status, text in run.out + run.err) == (status, True)
