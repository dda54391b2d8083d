"""What the CPU plugin would not load is not written."""

import numpy as np
import pytest

import nnport
from tests.harness import check, floats, onnx_model

WORDS = np.array([["a", "bc"], ["d", "e"]], object)


@pytest.mark.parametrize(
    "body",
    [
        "y = Where(mask, x, words)",
        "y = ScatterND(x, places, words)",
        "y = ScatterElements(x, places, words)",
        "y = Slice(x, one, sizes)",
        "y = Tile(x, sizes)",
        "e = Equal(x, words) i = Cast<to = 7>(e) y = Gather(x, i)",
    ],
)
def test_strings_that_are_selected_or_scattered(body, tmp_path):
    constants = {"mask": WORDS == "a", "places": [[1], [0]], "one": [1, 0], "sizes": [2, 2]}
    model = onnx_model(f"g (string[N, 2] x) => (string[] y) {{ {body} }}", 19, words=WORDS, **constants)
    with pytest.raises(nnport.NnportError, match="only reshapes, joins and gathers strings"):
        nnport.convert(model, tmp_path / "model.xml")


@pytest.mark.parametrize(
    "call", ["Reshape(x, s)", "Expand(x, s)", "ConstantOfShape(s)", "GatherND(x, s)", "Squeeze(x)"]
)
def test_a_rank_that_is_only_known_at_run_time(call, tmp_path):
    model = onnx_model(f"g (float[N, 3] x, int64[K] s) => (float[] y) {{ t = {call} y = Neg(t) }}")
    with pytest.raises(nnport.NnportError, match="rank is only known at run time"):
        nnport.convert(model, tmp_path / "model.xml")


@pytest.mark.parametrize(
    ("call", "sizes"),
    [("Reshape(x, s)", [3, 2]), ("Expand(x, s)", [3]), ("Tile(x, s)", [2, 2]), ("ConstantOfShape(s)", [1, 2])],
)
def test_a_rank_that_the_file_declares_is_enough(call, sizes):
    check(f"g (float[N, 3] x, int64[K] s) => (float[?, ?] y) {{ y = {call} }}", [floats(2, 3), np.int64(sizes)])
