import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.harness import check, check_tf, floats, ops
from tests.transforms.cases import IMAGE, LAST, SIZES, assert_leaves, conv, conv_last, rounded, table, to_first, to_last
from tests.transforms.formulas import build, rewritten


def per_channel(b, x):
    scales, zeros = np.array([0.5, 0.25, 1, 2], "f"), np.zeros(4, np.int8)
    return b.DequantizeLinear(b.QuantizeLinear(x, scales, zeros, axis=3), scales, zeros, axis=3)


BETWEEN = {
    "vector": lambda b, x: b.Mul(b.Relu(x), floats(4)),
    "column": lambda b, x: b.Sub(floats(4, 1), x),
    "prelu": lambda b, x: b.PRelu(x, floats(4)),
    "select": lambda b, x: b.Where(b.Less(x, floats(4)), x, b.Tanh(x)),
    "concat": lambda b, x: b.Concat(x, b.Relu(x), axis=-1),
    "split": lambda b, x: b.Mul(*b.apply("Split", [x, [2, 2]], {"axis": 3}, 2)),
    "pad": lambda b, x: b.Pad(x, [0, 1, 2, 0, 0, 0, 1, 0], mode="reflect"),
    "pad with axes": lambda b, x: b.Pad(x, [1, 2], 0.5, [-1]),
    "slice": lambda b, x: b.Slice(x, [0, 1, 0, 1], [9, 4, 3, 3]),
    "gather": lambda b, x: b.Gather(x, [3, 0, 0], axis=3),
    "tile": lambda b, x: b.Tile(x, [1, 2, 1, 3]),
    "expand": lambda b, x: b.Expand(b.ReduceMax(x, [2]), [1, 1, 3, 1]),
    "softmax": lambda b, x: b.Softmax(x),
    "cumsum": lambda b, x: b.CumSum(x, np.int32(1)),
    "argmax": lambda b, x: b.Mul(x, b.cast(b.ArgMax(x, axis=3), np.float32)),
    "dropped axis": lambda b, x: b.Unsqueeze(b.Softmax(b.ReduceSum(x, [2], keepdims=0)), [1]),
    "empty axes for all": lambda b, x: b.Mul(x, b.ReduceMax(x, [])),
    "merged axes": lambda b, x: b.Reshape(x, [0, -1, 2, 4]),
    "resize": lambda b, x: b.Resize(x, None, [1.0, 2.0, 3.0, 1.0], mode="linear"),
    "per-channel quantization": per_channel,
    "squeeze and excite": lambda b, x: b.Mul(
        x, b.Sigmoid(conv_last(b, b.Reshape(b.ReduceMean(x, [1, 2], keepdims=0), [-1, 1, 1, 4])))
    ),
}


@pytest.mark.parametrize("between", BETWEEN.values(), ids=BETWEEN)
@pytest.mark.parametrize("shape", [(2, 4, 6, 4), ("N", 4, "H", 4)], ids=["static", "dynamic"])
def test_transposes_cancel_across(between, shape):
    """The width equals the number of channels, so that a constant on the wrong axis still broadcasts."""
    left = rewritten(lambda b, x: conv(b, to_first(b, between(b, to_last(b, x)))), shape, sizes=SIZES)
    assert "Transpose" not in left


@pytest.mark.parametrize("reduction", ["ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp", "ReduceMax"])
def test_a_reduction_over_no_axes_stays_one(reduction):
    def formula(b, x):
        return b.Add(x, to_first(b, b.apply(reduction, [to_last(b, x)], {"noop_with_empty_axes": 1})[0]))

    graph, x = nnport.TransformerPipeline().transform(build(formula, *IMAGE)), floats(*IMAGE[0])
    each = {"ReduceL1": abs(x), "ReduceL2": abs(x), "ReduceSumSquare": x * x}.get(reduction, x)
    check(graph, {"x0": x}, want=[[x + each]])


def residual(b, x):
    for _ in range(3):
        x = b.Add(x, conv_last(b, x))
    return x


def in_a_loop(b, x):
    return b.loop(2, np.True_, [x], lambda b, _, going, x: [going, to_first(b, b.Tanh(to_last(b, x)))])


def product(b, x, perm):
    return b.Transpose(b.MatMul(b.Transpose(x, perm=perm), floats(4, 5)), perm=perm)


@table(
    ("residual", LAST, residual, "Transpose Transpose " + "Conv Add " * 3),
    ("bias at the end", IMAGE, lambda b, x: b.Relu(b.Add(to_last(b, conv(b, x)), floats(4))), "Conv Relu Transpose"),
    ("padding at the start", LAST, lambda b, x: conv(b, to_first(b, b.Pad(x, [0, 1, 1, 0] * 2)), 3), "Transpose Conv"),
    ("reduced away", IMAGE, lambda b, x: b.ReduceMax(to_last(b, x), [1, 2], keepdims=0), "ReduceMax"),
    ("join", IMAGE * 2, lambda b, x, y: b.Add(to_last(b, x), to_last(b, y)), "Add Transpose"),
    ("fork", IMAGE, lambda b, x: [b.Relu(y := to_last(b, x)), b.Tanh(y)], "Transpose Relu Tanh"),
    ("vector input", [*IMAGE, (4,)], lambda b, x, v: to_first(b, b.Add(to_last(b, x), v)), "Reshape Add"),
    ("inner output", IMAGE, lambda b, x: [y := b.Relu(to_last(b, x)), to_first(b, b.Tanh(y))], "Relu Tanh Transpose"),
    ("square with itself", [(4, 4)], lambda b, x: b.Relu(b.Sub(b.Transpose(x), x)), "Transpose Sub Relu"),
    ("mixing", IMAGE, lambda b, x: to_first(b, b.Reshape(to_last(b, x), [2, 6, 8, 3])), "Transpose Reshape Transpose"),
    ("rows", [(2, 3, 4)], lambda b, x: product(b, x, [1, 0, 2]), "MatMul"),
    ("columns", [(4, 3, 2)], lambda b, x: product(b, x, [2, 1, 0]), "Transpose MatMul Transpose"),
    ("subgraph", IMAGE, in_a_loop, "Loop Identity Tanh"),
)
def test_what_is_left(shapes, formula, left):
    assert_leaves(shapes, formula, left)


def test_quantization_touches_the_convolutions_and_transposes_move_integers():
    def model(b, x):
        return rounded(b, conv_last(b, rounded(b, conv_last(b, rounded(b, x)))))

    graph = nnport.TransformerPipeline().transform(build(model, *LAST))
    assert [each.output.dtype for each in graph.find("Transpose")] == [np.uint8] * 2
    for layer in graph.find("Conv"):
        assert layer.input(0).made_by("DequantizeLinear")
        assert [user.kind for user in layer.output.consumers] == ["QuantizeLinear"]


def test_a_tensor_in_another_layout_loses_its_name():
    graph = build(lambda b, x: to_first(b, b.Tanh(b.Relu(to_last(b, x)))), *IMAGE)
    graph.find("Relu")[0].output.name = "channels_last"
    assert "channels_last" not in nnport.TransformerPipeline().transform(graph).tensors()


def test_a_long_chain_needs_no_recursion():
    def chain(b, x):
        x = to_last(b, x)
        for _ in range(1500):
            x = b.Sin(x)
        return to_first(b, x)

    assert ops(nnport.TransformerPipeline().transform(build(chain, *IMAGE))) == {"Sin": 1500}


@pytest.mark.parametrize("dynamic", [False, [0]])
def test_a_tensorflow_classifier_keeps_one_transpose(dynamic):
    def model(x):
        x = tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), floats(3, 3, 4, 6), 1, "VALID")
        vectors = [floats(6, low=0.5, seed=seed) for seed in range(4)]
        x = tf.nn.relu(tf.compat.v1.nn.fused_batch_norm(tf.nn.bias_add(x, floats(6)), *vectors, is_training=False)[0])
        x = tf.nn.max_pool2d(tf.concat([x, tf.nn.conv2d(x, floats(1, 1, 6, 2), 1, "SAME")], 3), 2, 2, "VALID")
        return tf.reshape(x, [tf.shape(x)[0], -1]) @ floats(48, 3) + floats(3)

    left = ops(check_tf(model, floats(*LAST[0]), dynamic=dynamic, atol=1e-4))
    assert left == {"Transpose": 1, "Conv": 2, "Relu": 1, "Concat": 1, "MaxPool": 1, "Reshape": 1, "Gemm": 1}
