"""A network that nnport quantized from end to end, in TFLite Micro and in Arm's compiler for its NPUs."""

import importlib.util

import numpy as np
import pytest

import nnport
from tests.commands import python
from tests.harness import floats, ints, load, onnx_model
from tests.transforms.quantize.networks import residual_cnn, to_int8, weights

IN_MICRO = """
import sys, numpy
from tflite_micro.python.tflite_micro.runtime import Interpreter
micro = Interpreter.from_file(sys.argv[1], arena_size=1 << 20)
micro.set_input(numpy.load(sys.argv[2]), 0)
micro.invoke()
numpy.save(sys.argv[2], micro.get_output(0))
"""
MOBILE = onnx_model(
    """g (float[N, 3, 16, 16] x) => (float[N, 5] y) {
        a = Sub(x, mean)  b = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(a, first)  c = HardSwish(b)
        pooled = GlobalAveragePool(c)  d = Conv(pooled, squeeze)  gate = HardSigmoid(d)  e = Mul(c, gate)
        f = Conv(e, squeeze)  s = Sigmoid(f)  h = Mul(f, s)  i = Concat<axis = 1>(h, e)
        j = ConvTranspose<strides = [2, 2]>(i, up)  n = Neg(j)  k = LeakyRelu(n)
        l = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(k)
        flat = Flatten(l)  m = Gemm<transB = 1>(flat, dense)  p = Softmax(m)  y = Div(p, half)
    }""",
    half=np.float32(0.3),
    mean=floats(3, 1, 1) / 4,
    first=weights(8, 3, 3, 3),
    squeeze=weights(8, 8, 1, 1),
    up=weights(16, 4, 2, 2),
    dense=weights(5, 16),
)


@pytest.fixture(scope="module", params=[residual_cnn(), MOBILE], ids=["residual", "mobile"])
def path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("embedded") / "model.tflite"
    assert to_int8(request.param, path, io_type="int8", batch=1).error < 0.05
    return path


def test_it_is_integer_from_end_to_end(path):
    graph = nnport.parse(path)
    assert {x.dtype.name for x in (*graph.inputs, *[op.output for op in graph.walk()])} == {"int8"}


@pytest.mark.skipif(not importlib.util.find_spec("tflite_micro"), reason="its wheel is for Python 3.11 on x86 Linux")
def test_tflite_micro_agrees_with_litert(path):
    np.save(values := path.with_name("values.npy"), x := ints(1, 3, 16, 16, low=-128, high=127, dtype=np.int8))
    run = python("-c", IN_MICRO, path, values)
    assert run.status == 0, run.err
    np.testing.assert_allclose(np.load(values).astype(int), load(path)({"x": x})[0], atol=3)


def test_vela_leaves_nothing_on_the_cpu(path):
    run = python("-m", "ethosu.vela", path, "--output-dir", path.parent, "--accelerator-config", "ethos-u55-128")
    assert "CPU operators = 0 " in run.out, run.out + run.err
