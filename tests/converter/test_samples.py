"""Calibration data as users have it. The network's result is the mean of each channel, so it shows what was fed."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import nnport
from tests.harness import floats, ints, load, onnx_model

COLOUR = np.array([240, 60, 10], np.uint8)
INT8 = ("convert", "model.onnx", "-o", "int8.onnx", "--quantize", "int8", "--json", "--calibration")


def save_network(first="r = Identity(x)", **constants):
    """Its second layer's range is set by the first channel alone."""
    body = f"{first} red = Conv(r, pick) positive = Relu(red) spread = Conv(positive, w) y = GlobalAveragePool(spread)"
    weights = {"pick": np.array([1, 0, 0], np.float32).reshape(1, 3, 1, 1), "w": np.ones((2, 1, 1, 1), np.float32)}
    onnx.save(
        onnx_model(f"g (float[1,3,8,8] x) => (float[1,2,1,1] y) {{ {body} }}", **weights, **constants), "model.onnx"
    )


@pytest.fixture(autouse=True)
def photos(cli):
    save_network()
    Path("photos").mkdir()
    for index in range(4):
        Image.fromarray(COLOUR + ints(10, 12, 3, low=0, high=9, dtype=np.uint8, seed=index)).save(f"photos/{index}.png")


def result_for(pixel, channels_last=False):
    image = np.tile(np.float32(pixel), (1, 8, 8, 1))
    return load("int8.onnx")({"x": image if channels_last else image.transpose(0, 3, 1, 2).copy()})[0].mean()


@pytest.mark.parametrize("layout", [[], ["--layout", "x(nchw->nhwc)"]])
def test_a_reversed_input_is_calibrated_on_bgr(cli, layout):
    assert cli(*INT8, "photos", "--reverse-input-channels", "--scale-values", "255", *layout).status == 0
    assert result_for(COLOUR[::-1], bool(layout)) == pytest.approx(240 / 255, 0.02)


@pytest.mark.parametrize("data", ["photos", "pixels.npy"])
def test_an_unclear_scale_stops_with_its_cause(cli, data):
    np.save("pixels.npy", np.tile(COLOUR[:, None, None], (4, 1, 8, 8)))
    for options in ([], ["--reverse-input-channels"]):
        run = cli(*INT8, data, *options)
        assert (run.status, "--pixel-range 0,1" in run.err, Path("int8.onnx").exists()) == (1, True, False)
    assert cli(*INT8, data, "--pixel-range", "0,1").status == 0
    assert result_for([0.4, 0, 0]) == pytest.approx(0.4, 0.02)


def test_sound_as_it_is_stored_stops_too(cli):
    np.save("sound.npy", ints(4, 3, 8, 8, low=-9000, high=9000, dtype=np.int16))
    run = cli(*INT8, "sound.npy")
    assert (run.status, "holds int16" in run.err) == (1, True)


def test_a_model_that_scales_its_input_takes_pixels(cli):
    save_network("r = Div(x, white)", white=np.float32(255))
    assert cli(*INT8, "photos").status == 0
    assert result_for(COLOUR) == pytest.approx(240 / 255, 0.02)


def test_every_image_is_used_and_every_other_file_is_named(cli):
    Path("elsewhere").mkdir()
    Path("photos/linked").symlink_to(Path("elsewhere").absolute())
    Path("elsewhere/back").symlink_to(Path("photos").absolute())
    grey = Image.fromarray(ints(9, 9, low=0, high=200, dtype=np.uint8))
    for name, kind in {
        "photos/a.jfif": "JPEG",
        "photos/b.pgm": "PPM",
        "photos/c": "TGA",
        "elsewhere/d.PNG": "PNG",
    }.items():
        grey.save(name, kind)
    Path("photos/labels.txt").write_text("cat\n")
    Path("photos/cut.png").write_bytes(Path("photos/0.png").read_bytes()[:80])
    run = cli(*INT8, "photos", "--pixel-range", "0,1")
    found = json.loads(run.out)["quantization"]
    assert (found["samples"], found["files"]) == (8, 8)
    assert [Path(name).name for name in found["unused_files"]] == ["cut.png", "labels.txt"]
    assert "labels.txt" in run.err


@pytest.mark.parametrize("suffix", ["png", "pgm", "tif"])
def test_sixteen_bits_are_scaled_and_not_clipped(cli, suffix):
    Path("scans").mkdir()
    for index in range(4):
        Image.fromarray(np.full((8, 8), 65535 // 10, np.uint16)).save(f"scans/{index}.{suffix}")
    assert cli(*INT8, "scans", "--pixel-range", "0,1").status == 0
    assert result_for([1, 0, 0]) == pytest.approx(0.1, 0.02)  # The largest value that calibration saw.


def test_the_range_of_a_float_image_is_unclear(cli):
    Image.fromarray(floats(8, 8)).save("photos/depth.tif")
    run = cli(*INT8, "photos", "--pixel-range", "0,1")
    assert (run.status, "depth.tif has 32 bits" in run.err) == (1, True)


def reusing_its_buffer(samples):
    buffer = np.empty_like(samples[0])
    for sample in samples:
        buffer[...] = sample
        yield buffer


@pytest.mark.parametrize(
    "form",
    [list, iter, reusing_its_buffer, lambda data: ({"x": each[np.newaxis]} for each in data), lambda d: [d[:5], d[5:]]],
)
def test_any_iterable_gives_what_an_array_gives(form):
    data = floats(12, 3, 8, 8)
    nnport.convert("model.onnx", "array.onnx", quantize="int8", calibration=data)
    done = nnport.convert("model.onnx", "other.onnx", quantize="int8", calibration=form(data), verify=True)
    assert Path("other.onnx").read_bytes() == Path("array.onnx").read_bytes()
    assert (done.quantization.samples, len(done.verification.cases)) == (12, 12)


@pytest.mark.parametrize(
    ("data", "cause"), [(iter([]), "no samples"), ([[[1], [2, 3]]], "neither an array nor a dict")]
)
def test_an_iterable_without_samples_is_named(data, cause):
    with pytest.raises(nnport.NnportError, match=cause):
        nnport.convert("model.onnx", "int8.onnx", quantize="int8", calibration=data)


def test_a_fixed_vector_beside_a_batch_is_one_value():
    model = onnx_model("g (float[1,3] x, float[3] gains) => (float[1,3] y) { y = Mul(x, gains) }")
    data = {"x": floats(1, 3), "gains": floats(3)}
    assert nnport.convert(model, to="onnx", verify=True, data=data).verification.cases == [{"x": [1, 3], "gains": [3]}]
