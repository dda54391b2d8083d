"""Folding constants adds a bounded amount to a model, over all its operations."""

import numpy as np
import pytest

import nnport
from nnport.ir import growth
from tests.harness import check, floats, onnx_model, ops

MEGABYTE = 250_000  # Of float32.


def beside_the_data(make, count):
    """Each constant meets the input, so that none of them is folded away."""
    steps = [
        f"{make.format(i=i, next=i + 1)} t{i} = Mul(x{i}, c{i + 1}) x{i + 1} = ReduceMax(t{i})" for i in range(count)
    ]
    return f"x0 = Identity(x) {' '.join(steps)} y = Identity(x{count})"


BODIES = {
    "a chain of pads": beside_the_data("c{next} = Pad(c{i}, pads, k{i})", 20),
    "pads side by side": beside_the_data("c{next} = Pad(c0, pads, k{i})", 20),
    "one pad read many times": "p = Pad(c0, pads) " + beside_the_data("c{next} = Add(p, k{i})", 20),
    "doubling": beside_the_data("n{i} = Sin(c{i}) c{next} = Concat<axis = 0>(c{i}, n{i})", 21),
}


@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
@pytest.mark.parametrize("case", BODIES)
def test_a_small_file_stays_small(case, suffix, tmp_path):
    values = {f"k{i}": np.float32(1 + i / 100) for i in range(20)}
    text = f"g (float[1] x) => (float[1] y) {{ {BODIES[case]} }}"
    model = onnx_model(text, c0=np.float32([1, 1.1]), pads=[0, MEGABYTE], **values)
    assert nnport.convert(model, tmp_path / f"model{suffix}").size < growth.MOST_BYTES + 100_000
    check(model, [np.float32([0.5])], targets=["onnx" if suffix == ".onnx" else "openvino"])


def test_stored_weights_fold_however_many_steps_it_takes():
    steps = " ".join(f"w{i + 1} = {'Transpose' if i % 2 else 'Tanh'}(w{i})" for i in range(12))
    text = f"g (float[1, 600] x) => (float[1, 600] y) {{ {steps} y = MatMul(x, w12) }}"
    assert ops(check(onnx_model(text, w0=floats(600, 600)), atol=1e-3)) == {"MatMul": 1}
