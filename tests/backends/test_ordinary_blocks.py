"""The blocks of common networks get no remedy, as any may cost them a fused kernel."""

import numpy as np
import pytest

import nnport
from tests.harness import SUFFIXES, executed_layers, floats

WIDTH, HEADS = 64, 4


def weights(*shape, seed=0):
    return floats(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:]) if len(shape) == 4 else shape[0]))


def conv(b, x, channels, size, stride=1, group=1):
    kernel = weights(channels, x.size(1) // group, size, size)
    y = b.Conv(x, kernel, pads=[size // 2] * 4, strides=[stride] * 2, group=group)
    return b.BatchNormalization(y, *[floats(channels, low=0.5, high=2, seed=seed) for seed in range(4)])


def classify(b, pooled):
    return b.Softmax(b.Gemm(pooled, weights(pooled.size(1), 10), floats(10)))


def resnet(b, x):
    x = b.MaxPool(b.Relu(conv(b, x, 16, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = conv(b, b.Relu(conv(b, b.Relu(conv(b, x, 8, 1)), 8, 3, 2)), 32, 1)
    x = b.Relu(b.Add(y, conv(b, x, 32, 1, 2)))
    x = b.Relu(b.Add(conv(b, b.Relu(conv(b, x, 32, 3)), 32, 3), x))
    return classify(b, b.Flatten(b.GlobalAveragePool(x)))


def mobilenet_v2(b, x):
    x = b.Clip(conv(b, x, 8, 3, 4), 0, 6)
    x = b.Add(x, conv(b, b.Clip(conv(b, b.Clip(conv(b, x, 48, 1), 0, 6), 48, 3, group=48), 0, 6), 8, 1))
    return classify(b, b.ReduceMean(b.ReduceMean(x, [3], keepdims=0), [2], keepdims=0))


def mobilenet_v3(b, x):
    x = b.Relu(conv(b, b.HardSwish(conv(b, x, 16, 3, 2)), 16, 3, group=16))
    squeezed = b.Relu(b.Conv(b.GlobalAveragePool(x), weights(8, 16, 1, 1), floats(8)))
    x = b.Mul(x, b.HardSigmoid(b.Conv(squeezed, weights(16, 8, 1, 1), floats(16)), alpha=1 / 6))
    return classify(b, b.Flatten(b.GlobalAveragePool(conv(b, x, 24, 1, 2))))


def dense(b, x, width, seed=0):
    return b.Add(b.MatMul(x, weights(x.size(-1), width, seed=seed)), floats(width, seed=seed))


def attention(b, x, is_causal):
    q, k, v = [b.Reshape(dense(b, x, WIDTH, seed), [0, 0, HEADS, WIDTH // HEADS]) for seed in range(3)]
    scores = b.Div(b.MatMul(b.Transpose(q, perm=[0, 2, 1, 3]), b.Transpose(k, perm=[0, 2, 3, 1])), 4.0)
    if is_causal:
        length = b.dim(x, 1)
        scores = b.Add(scores, b.Trilu(b.full(b.vector(length, length), -1e9, x.dtype), b.constant(1)))
    heads = b.MatMul(b.Softmax(scores), b.Transpose(v, perm=[0, 2, 1, 3]))
    return dense(b, b.Reshape(b.Transpose(heads, perm=[0, 2, 1, 3]), [0, 0, WIDTH]), WIDTH, 3)


def layer_norm(b, x):
    centred = b.Sub(x, b.ReduceMean(x, [-1]))
    deviation = b.Sqrt(b.Add(b.ReduceMean(b.Pow(centred, 2), [-1]), 1e-5))
    return b.Add(b.Mul(b.Div(centred, deviation), floats(WIDTH)), floats(WIDTH, seed=1))


def rms_norm(b, x):
    root = b.Sqrt(b.Add(b.ReduceMean(b.Pow(x, 2), [-1]), 1e-5))
    return b.Mul(floats(WIDTH), b.Mul(x, b.Div(1, root)))


def encoder(b, x):
    x = layer_norm(b, b.Add(x, attention(b, x, is_causal=False)))
    y = dense(b, x, 2 * WIDTH)
    gelu = b.Mul(b.Mul(y, b.Add(b.Erf(b.Div(y, 2**0.5)), 1)), 0.5)
    return layer_norm(b, b.Add(x, dense(b, gelu, WIDTH)))


def decoder(b, x):
    x = b.Add(x, attention(b, rms_norm(b, x), is_causal=True))
    y = b.RMSNormalization(x, floats(WIDTH, seed=2))
    gate = b.MatMul(y, weights(WIDTH, 2 * WIDTH))
    y = b.Mul(b.Mul(gate, b.Sigmoid(gate)), b.MatMul(y, weights(WIDTH, 2 * WIDTH, seed=1)))
    return b.Add(x, b.MatMul(y, weights(2 * WIDTH, WIDTH)))


def graph_of(network, shape):
    b = nnport.Builder()
    return b.finish(network(b, b.input("x", np.float32, shape)), names=["y"])


IMAGES, SEQUENCES = [(1, 3, 128, 128), ("N", 3, 128, 128)], [(1, 8, WIDTH), ("N", "T", WIDTH)]
CASES = [(network, shape) for network in (resnet, mobilenet_v2, mobilenet_v3) for shape in IMAGES]
CASES += [(network, shape) for network in (encoder, decoder) for shape in SEQUENCES]


@pytest.mark.parametrize(
    ("network", "shape", "suffix"),
    [(*case, suffix) for case in CASES for suffix in SUFFIXES.values() if suffix != ".c" or "N" not in case[1]],
    ids=lambda each: getattr(each, "__name__", str(each)),
)
def test_no_workaround_is_applied(network, shape, suffix, tmp_path):
    done = nnport.convert(graph_of(network, shape), tmp_path / f"model{suffix}", verify=True)
    assert (done.workarounds, done.verification.status) == ({}, "passed")


@pytest.mark.parametrize("shape", SEQUENCES, ids=str)
def test_rms_normalizations_run_on_openvinos_kernel(shape, tmp_path):
    nnport.convert(graph_of(decoder, shape), tmp_path / "model.xml")
    assert [each["layerType"] for each in executed_layers(tmp_path / "model.xml")].count("RMS") == 2
