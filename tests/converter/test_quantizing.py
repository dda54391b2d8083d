import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import nnport
from nnport.transforms.quantize import selection
from tests.commands import EXAMPLE
from tests.harness import floats, ints, load, load_onnx, onnx_model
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


@pytest.mark.parametrize("output", ["m.onnx", "m.xml"])
def test_the_summary_gives_agreement_and_time(cli, output):
    body = "embedding = MatMul(x, w1) scores = MatMul(embedding, w2) y = Softmax(scores)"
    text = f"g (float[1,24] x) => (float[1,32] embedding, float[1,10] y) {{ {body} }}"
    onnx.save(model := onnx_model(text, w1=floats(24, 32), w2=floats(32, 10) / 8), "two.onnx")
    np.save("rows.npy", rows := floats(64, 24))
    command = "convert", "two.onnx", "-o", output, "--quantize", "dynamic-int8", "--calibration", "rows.npy"
    found = json.loads(cli(*command, "--json").out)["quantization"]
    want, got = (
        [np.vstack(each) for each in zip(*[run({"x": row[None]}) for row in rows])]
        for run in (load_onnx(model), load(output))
    )
    cosine = np.mean((got[0] * want[0]).sum(1) / np.linalg.norm(got[0], axis=1) / np.linalg.norm(want[0], axis=1))
    assert found["agreements"] == [
        {"output": "embedding", "top_1": None, "cosine": pytest.approx(cosine, abs=1e-5)},
        {"output": "y", "top_1": np.mean(got[1].argmax(1) == want[1].argmax(1)), "cosine": None},
    ]
    runtime = "OpenVINO" if output == "m.xml" else "onnxruntime"
    assert all(part in cli(*command).out for part in ("embedding: cosine ", "y: top-1 ", f" ms in {runtime}"))


def with_a_fragile_layer(layers_after):
    """The first row of its weights is never used, and leaves no steps for the other rows."""
    fragile = np.vstack([np.full((1, 16), 1000, np.float32), floats(15, 16)])
    steps = " ".join(f"s{n} = Sin(y{n}) y{n + 1} = MatMul(s{n}, w)" for n in range(layers_after))
    body = f"m = Mul(x, mask) r = Relu(m) y0 = MatMul(r, fragile) {steps}"
    text = f"g (float[1,16] x) => (float[1,16] y{layers_after}) {{ {body} }}"
    return onnx_model(text, mask=np.sign(np.arange(16, dtype="f")), fragile=fragile, w=floats(16, 16) / 4)


@pytest.mark.parametrize("mode", ["weights-int8", "dynamic-int8", "int8"])
def test_by_default_a_layer_that_ruins_the_model_stays_in_float(mode):
    source, rows = with_a_fragile_layer(1), floats(32, 16)
    data = {"calibration": rows} if mode == "int8" else {}
    errors = []
    for all_layers in (False, True):
        done = nnport.convert(source, "m.onnx", quantize=mode, all_layers=all_layers, **data).quantization
        want, got = (
            np.vstack([run({"x": row[None]})[0] for row in rows]) for run in (load_onnx(source), load("m.onnx"))
        )
        errors.append(np.linalg.norm(got - want) / np.linalg.norm(want))
        assert len(done.kept_in_float) == (not all_layers)
    assert errors[0] < 0.05 < 0.3 < errors[1]


def test_a_large_model_is_searched_in_runs_of_layers(monkeypatch):
    monkeypatch.setattr(selection, "_MOST_WORK", 0)
    done = nnport.convert(with_a_fragile_layer(20), "m.onnx", quantize="weights-int8").quantization
    assert (done.kept_in_float, done.layers, done.error < 0.2) == (["y0"], [], True)


def test_a_model_that_any_quantizing_ruins_is_refused(cli):
    onnx.save(with_a_fragile_layer(0), "fragile.onnx")
    run = cli("convert", "fragile.onnx", "-o", "m.onnx", "--quantize", "weights-int8")
    assert (run.status, "--all-layers" in run.err, Path("m.onnx").exists()) == (1, True, False)


def test_a_model_whose_error_cannot_be_measured_is_refused(cli):
    text = "g (float[4,8] x, int64[2] shape) => (float[?,?] y) { m = MatMul(x, w) s = Add(shape, k) y = Reshape(m, s) }"
    onnx.save(onnx_model(text, w=floats(8, 8), k=np.array([100, 100])), "picky.onnx")
    command = "convert", "picky.onnx", "-o", "m.onnx", "--quantize", "weights-int8"
    refused, forced = cli(*command), cli(*command, "--all-layers")
    assert (refused.status, "Give --calibration" in refused.err) == (1, True)
    assert (forced.status, "not measured" in forced.out) == (0, True)


def test_scores_that_are_ruined_beside_boxes_count():
    fragile = np.vstack([np.full((1, 4), 1, np.float32), floats(15, 4) / 1000])
    body = "m = Mul(x, mask) r = Relu(m) b = MatMul(r, boxes) s = MatMul(r, fragile) y = Concat<axis=1>(b, s)"
    constants = {"mask": np.sign(np.arange(16, dtype="f")), "boxes": floats(16, 4) * 100, "fragile": fragile}
    source = onnx_model(f"g (float[1,16] x) => (float[1,8] y) {{ {body} }}", **constants)
    assert nnport.convert(source, "m.onnx", quantize="weights-int8").quantization.kept_in_float == ["s"]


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
        (["--all-layers"], "is for --quantize"),
        (["--quantize", "fp16", "--calibration", "data.npy", "--max-error", "0.1", "--all-layers"], "not both"),
        (["--quantize", "fp16", "--pixel-range", "0,1"], "neither is set"),
        (["--quantize", "fp16", "--calibration", "data.npy", "--pixel-range", "1"], "black and white"),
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
