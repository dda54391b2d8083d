"""Channels last throughout, fused activations, and the forms that delegates take."""

import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.backends.tflite.written import builtins, operations
from tests.harness import assert_close, check, floats, load, load_onnx, onnx_model, tf_graph, transformed

BLOCKS = onnx_model(
    """g (float[N, 3, 16, 16] image) => (float[N, 2, 32, 32] mask, float[N, 5] scores) {
        a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(image, first, bias)
        b = Clip(a, zero, six)
        c = Conv<pads = [1, 1, 1, 1], group = 8>(b, depthwise)
        d = InstanceNormalization(c, bias, bias)
        e = PRelu(d, slopes)
        pooled = GlobalAveragePool(e)
        gate = HardSigmoid(pooled)
        f = Mul(e, gate)
        h = Add(f, b)
        i = Relu(h)
        j = Resize<mode = "linear">(i, , double)
        k = Conv(j, pointwise)
        l = Relu(k)
        mask = DepthToSpace<blocksize = 2, mode = "CRD">(l)
        m = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(i)
        flat = Flatten(m)
        n = Gemm<transB = 1>(flat, dense, offsets)
        scores = Relu(n)
    }""",
    first=floats(8, 3, 3, 3),
    bias=floats(8),
    depthwise=floats(8, 1, 3, 3),
    slopes=floats(8, 1, 1),
    pointwise=floats(8, 8, 1, 1),
    dense=floats(5, 128),
    offsets=floats(5),
    zero=np.float32(0),
    six=np.float32(6),
    double=np.float32([1, 1, 2, 2]),
)


def test_each_image_port_keeps_one_transpose_and_activations_are_fused():
    check(BLOCKS, atol=1e-4)
    found = builtins(BLOCKS)
    assert found["TRANSPOSE"] == 2
    assert not found.keys() & {"RELU", "RELU6"}


def test_channels_last_ports_leave_none():
    x, options = floats(2, 3, 16, 16), {"inputs_as_nhwc": "image", "outputs_as_nhwc": "mask"}
    mask, scores = load_onnx(BLOCKS)({"image": x})
    check(BLOCKS, [x.transpose(0, 2, 3, 1)], want=[[mask.transpose(0, 2, 3, 1), scores]], atol=1e-4, **options)
    assert "TRANSPOSE" not in builtins(BLOCKS, **options)


def test_convolutions_of_a_sequence_reshape_only_at_their_ends():
    model = onnx_model(
        """g (float[1, 4, 20] x) => (float[1, 4, 9] y) {
            a = Conv<pads = [1, 1]>(x, w) b = Relu(a) c = MaxPool<kernel_shape = [2], strides = [2]>(b)
            d = Conv<pads = [1, 0]>(c, w) y = Tanh(d)
        }""",
        w=floats(4, 4, 3),
    )
    check(model)
    assert builtins(model, inputs_as_nhwc="x", outputs_as_nhwc="y") == {
        "RESHAPE": 2,
        "CONV_2D": 2,
        "MAX_POOL_2D": 1,
        "PAD": 1,
        "TANH": 1,
    }


def test_a_detector_s_head_computes_on_four_axes_at_most():
    model = onnx_model(
        """g (float[N, 18, 4, 4] x) => (float[N, 48, 6] y) {
            a = Reshape(x, split) b = Transpose<perm = [0, 1, 3, 4, 2]>(a) c = Sigmoid(b)
            d, e = Split<axis = 4>(c, parts) f = Add(d, grid) h = Concat<axis = 4>(f, e) y = Reshape(h, rows)
        }""",
        split=[-1, 3, 6, 4, 4],
        parts=[2, 4],
        grid=floats(1, 1, 4, 4, 2),
        rows=[-1, 48, 6],
    )
    check(model)
    assert max(x.rank for op in operations(model) for x in op.outputs) <= 4


@pytest.mark.parametrize(
    ("call", "indices"),
    [
        ("GatherND(x, i)", [[1, -1], [0, 2]]),
        ("GatherElements<axis = 1>(x, i)", [[-3, 1]]),
        ("Expand(x, sizes)", [[0, 0]]),
    ],
)
def test_neither_gather_nd_nor_broadcast_to(call, indices):
    model = onnx_model(f"g (float[N, 3] x, int64[K, 2] i) => (float[] y) {{ y = {call} }}", sizes=[2, 1, 1])
    check(model, [floats(2, 3), np.int64(indices)], targets=["tflite"])
    assert not builtins(model).keys() & {"GATHER_ND", "BROADCAST_TO"}


def test_sizes_are_computed_in_int32():
    model = onnx_model(
        """g (float[N, T, 8] x) => (float[?, ?, 16] y) {
            n = Shape<end = 1>(x) t = Shape<start = 1, end = 2>(x) half = Div(t, two)
            sizes = Concat<axis = 0>(n, half, width) y = Reshape(x, sizes)
        }""",
        two=[2],
        width=[16],
    )
    check(model, [floats(3, 4, 8)], [floats(1, 10, 8)])
    assert {x.dtype.name for op in operations(model) for x in op.outputs} == {"float32", "int32"}


def test_a_stored_graph_whose_pooled_size_is_open(tmp_path):
    """Read back, its dimensions have other names than inference gives them."""
    x = floats(2, 6, 4)
    graph_def, outputs = tf_graph(lambda x: tf.nn.max_pool(x, [2], [1], "VALID"), x, dynamic=True)
    nnport.save(transformed(graph_def, outputs=outputs), path := tmp_path / "model.tflite")
    assert_close(load(path)({"x0:0": x}), [np.maximum(x[:, :-1], x[:, 1:])])
