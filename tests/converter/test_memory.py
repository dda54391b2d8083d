"""Weights pass from the source to the output without all being in memory."""

import itertools
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.commands import EXAMPLE, python
from tests.harness import floats

LAYERS, WIDTH = 24, 1024
PEAK = """
import re, sys, pathlib, nnport
nnport.convert(*sys.argv[1:])
print(re.search(r"VmHWM:\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def peak_bytes(source, output):
    run = python("-c", PEAK, source, output)
    assert run.status == 0, run.err
    return int(run.out) << 10


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_memory_does_not_grow_with_the_weights(tmp_path):
    weights = floats(WIDTH, WIDTH)
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [1, WIDTH], name="x")
        for layer in range(LAYERS):
            x = tf.tanh(x @ (weights + np.float32(layer)))
    files = [tmp_path / name for name in ("a.pb", "b.pkl", "c.onnx", "d.xml", "e.tflite", "f.pkl")]
    files[0].write_bytes(graph.as_graph_def().SerializeToString())
    most = peak_bytes(EXAMPLE, tmp_path / "small.onnx") + LAYERS * weights.nbytes / 3
    for source, output in itertools.pairwise(files):
        assert peak_bytes(source, output) < most, output.name
    assert files[-1].stat().st_size > LAYERS * weights.nbytes
