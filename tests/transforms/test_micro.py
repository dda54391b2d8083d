import numpy as np
import onnx
import pytest
import tensorflow as tf

import nnport
from tests.harness import check, check_tf, floats, ops
from tests.transforms.formulas import build, only, rewritten

SHAPE, WINDOW = (1, 3, 7, 7), {"kernel_shape": [2, 2], "strides": [2, 2]}


def order(formula):
    rewritten(formula, SHAPE, pipeline="micro")
    graph = nnport.TransformerPipeline("micro").transform(build(formula, SHAPE))
    return [operation.op_type for operation in graph.topological_order()]


RISING = {
    "Relu": lambda b, x: b.Relu(x),
    "Clip": lambda b, x: b.Clip(x, -1.0, 2.0),
    "Sigmoid": lambda b, x: b.Sigmoid(x),
    "LeakyRelu": lambda b, x: b.LeakyRelu(x, alpha=2.0),
    "PRelu": lambda b, x: b.PRelu(x, floats(3, 1, 1, low=0)),
}


@pytest.mark.parametrize(("op_type", "activation"), RISING.items(), ids=RISING)
def test_pool_comes_first(op_type, activation):
    assert order(lambda b, x: b.MaxPool(activation(b, x), pads=[1] * 4, **WINDOW)) == ["MaxPool", op_type]


STAYS = {
    "average": lambda b, x: b.AveragePool(b.Relu(x), **WINDOW),
    "falling": lambda b, x: b.MaxPool(b.LeakyRelu(x, alpha=-0.5), **WINDOW),
    "dipping": lambda b, x: b.MaxPool(b.HardSwish(x), **WINDOW),
    "a negative slope": lambda b, x: b.MaxPool(b.PRelu(x, np.float32([[[1]], [[-1]], [[1]]])), **WINDOW),
    "a slope per column": lambda b, x: b.MaxPool(b.PRelu(x, floats(7, low=0)), **WINDOW),
    "used": lambda b, x: [relu := b.Relu(x), b.MaxPool(relu, **WINDOW)],
    "indices": lambda b, x: b.apply("MaxPool", [b.Relu(x)], WINDOW, 2),
}


@pytest.mark.parametrize("formula", STAYS.values(), ids=STAYS)
def test_pool_stays_last(formula):
    assert order(formula)[-1].endswith("Pool")


def conv(b, x):
    return b.Conv(x, floats(4, 3, 3, 3), floats(4))


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_conv_pool(pool):
    def formula(b, x):
        return b.apply(pool, [b.Clip(conv(b, x), 0.0, 6.0)], WINDOW)

    assert rewritten(formula, ("N", 3, 7, 7), sizes={"N": 2}, pipeline="micro") == only("ConvPool")


@pytest.mark.parametrize(
    "formula",
    [
        lambda b, x: [y := conv(b, x), b.MaxPool(y, **WINDOW)],
        lambda b, x: b.MaxPool(b.Add(conv(b, x), b.Sin(conv(b, b.Cos(x)))), **WINDOW),
    ],
    ids=["used", "joined"],
)
def test_conv_pool_near_miss(formula):
    assert "ConvPool" not in rewritten(formula, SHAPE, pipeline="micro")


def network(x):
    x = tf.nn.relu(tf.nn.conv2d(x, floats(3, 3, 3, 8), 1, "SAME") + floats(8))
    return tf.nn.max_pool2d(x, 2, 2, "VALID")


def test_conv_pool_needs_no_other_transform():
    assert ops(check_tf(network, floats(1, 8, 8, 3), transforms="fuse_conv_pool"))["ConvPool"] == 1


def test_int8_conv_pool(tmp_path):
    function = tf.function(network, autograph=False).get_concrete_function(tf.TensorSpec((1, 8, 8, 3)))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([floats(1, 8, 8, 3, seed=seed)] for seed in range(4))
    converter.inference_input_type = converter.inference_output_type = tf.int8
    model = converter.convert()
    graph = check(model, pipeline="micro", atol=1)
    [fused] = graph.find("ConvPool")
    before, after = (nnport.inspect(model, pipeline=name) for name in ("default", "micro"))
    assert after.peak_activation_bytes < before.peak_activation_bytes
    assert set(ops(graph)) == {"ConvPool", "Transpose"}
    assert fused.output.dtype == np.int8
    nnport.save(graph, tmp_path / "model.onnx")
    written = onnx.load(tmp_path / "model.onnx")
    assert len(written.functions) == 1
    assert [each.data_type for each in written.graph.initializer if len(each.dims) == 4] == [onnx.TensorProto.UINT8]
