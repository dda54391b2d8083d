import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.commands import EXAMPLE
from tests.harness import ints
from tests.transforms.quantize.networks import CALIBRATION, residual_cnn

INT8 = ("convert", "model.onnx", "-o", "int8.onnx", "--quantize", "int8")


@pytest.fixture(autouse=True)
def files(cli):
    onnx.save(residual_cnn(), "model.onnx")
    np.save("data.npy", CALIBRATION)


def test_the_summary_and_the_report_give_the_cost(cli):
    run = cli(*INT8, "--calibration", "data.npy", "--report", "report.html", "--verify")
    assert run.status == 0, run.err
    assert "int8, 4 of 4 layers" in run.out
    assert "on 8 held-out samples" in run.out
    assert "Error by layer" in Path("report.html").read_text(encoding="utf-8")


def test_images_are_resized_to_the_input(cli):
    Path("photos").mkdir()
    for index in range(8):
        Image.fromarray(ints(20 + index, 30, 3, low=0, high=255, dtype=np.uint8)).save(f"photos/{index}.png")
    run = cli(*INT8, "--calibration", "photos", "--scale-values", "255,255,255", "--json")
    assert 0 < json.loads(run.out)["quantization"]["error"] < 0.02


def test_an_image_with_more_than_eight_bits_is_not_clipped(cli):
    Path("scans").mkdir()
    Image.fromarray(ints(16, 16, low=0, high=60000, dtype=np.uint16)).save("scans/deep.png")
    run = cli(*INT8, "--calibration", "scans")
    assert run.status == 1
    assert "deep.png has more than 8 bits" in run.err


@pytest.mark.parametrize(
    ("data", "cause"),
    [(CALIBRATION[:, :, :5], "has the shape"), (CALIBRATION[:0], "is empty"), (CALIBRATION * np.nan, "NaN")],
)
def test_bad_data_is_named_with_the_shape_it_should_have(cli, data, cause):
    np.save("bad.npy", data)
    run = cli(*INT8, "--calibration", "bad.npy")
    assert run.status == 1
    assert all(part in run.err for part in ("bad.npy", cause, "3,16,16]"))
    assert not Path("int8.onnx").exists()


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--quantize", "int8"], "give --calibration"),
        (["--quantize", "fp16", "--max-error", "0.1"], "give --calibration"),
        (["--calibration", "data.npy"], "is for --quantize"),
        (["--quantize", "fp16", "--skip", "quantize"], "not both"),
        (["--transforms", "quantize,quantize"], "twice"),
    ],
)
def test_options_that_do_not_fit_together(cli, options, advice):
    run = cli("convert", "model.onnx", "-o", "out.onnx", *options)
    assert run.status == 2
    assert advice in run.err


@pytest.mark.parametrize("flags", [["--compress_to_fp16"], ["--data_type", "FP16"]])
def test_model_optimizer_flags_ask_for_fp16(cli, flags):
    assert cli("mo", "--input_model", EXAMPLE, "--model_name", "half", *flags).status == 0
    assert 'element_type="f16"' in Path("half.xml").read_text(encoding="utf-8")
