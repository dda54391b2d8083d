"""Small, sound models of every format, for the fuzzer to damage."""

import numpy as np
import onnx
import tensorflow as tf
import torch

import nnport
from tests.frontends.pytorch.exports import Calling, archive
from tests.harness import floats, onnx_model, tf_graph

PARSERS = ("graphdef", "pbtxt", "saved_model", "tflite", "onnx", "openvino", "pt2", "pickle", "txt")
ONNX = {
    "layers": """g (float[N,2,6,6] x) => (float[N,3] y) {
        c = Conv<pads=[1,1,1,1], group=2, dilations=[1,1]>(x, w, bias) n = BatchNormalization(c, one, bias, bias, one)
        r = Resize<mode="linear">(n, , scales) p = MaxPool<kernel_shape=[3,3], strides=[3,3]>(r)
        q = QuantizeLinear(p, step, zero) d = DequantizeLinear(q, step, zero) t = Transpose<perm=[0,2,3,1]>(d)
        s = Slice(t, first, last, last) f = Reshape(s, rows) g = Gemm<transB=1>(f, dense) y = Softmax(g) }""",
    "flow": """<ir_version: 10, opset_import: ["": 18, "own": 1]>
        g (float[4,1,2] x, bool flag) => (float[?] y, float[?,4,1,2] steps) {
        h, steps = Loop(count, , x) <body = b (int64 i, bool go, float[4,1,2] a) => (bool on, float[4,1,2] z, float s) {
            on = Identity(go) z = own.Twice<slope=0.5>(a) s = Neg(z) }>
        all = LSTM<hidden_size=1>(h, gates, recurrence) flat = Flatten(all) left, right = Split<num_outputs=2>(flat)
        y = If(flag) <then_branch = t () => (float u) { u = ReduceMean<keepdims=0>(left, last) },
                      else_branch = e () => (float v) { v = Gather(bias, first) }> }
        <domain: "own", opset_import: ["": 18]>
        Twice <slope> (a) => (c) { b = LeakyRelu<alpha: float = @slope>(a) c = Add(b, b) }""",
}
CONSTANTS = {
    "w": floats(2, 1, 3, 3),
    "bias": floats(2),
    "one": np.ones(2, "f"),
    "dense": floats(3, 8),
    "scales": np.float32([1, 1, 2, 2]),
    "step": np.float32(0.1),
    "zero": np.uint8(3),
    "count": np.int64(2),
    "first": [0],
    "last": [1],
    "rows": [-1, 8],
    "gates": floats(1, 4, 2),
    "recurrence": floats(1, 4, 1),
}


def layers(x):
    x = tf.nn.relu6(tf.nn.bias_add(tf.nn.conv2d(x, floats(3, 3, 2, 4), 1, "SAME"), floats(4)))
    x = tf.nn.depthwise_conv2d(tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), floats(2, 2, 4, 1), [1] * 4, "VALID")
    x = tf.nn.avg_pool2d(tf.image.resize(tf.concat([x, x[:, ::-1]], 3), [4, 4]), 2, 2, "SAME")
    return tf.nn.softmax(tf.reshape(x, [-1, 32]) @ floats(32, 3))


def flow(x):
    rows = tf.scan(lambda state, row: tf.tanh(state + row), x[0])
    return tf.cond(tf.reduce_sum(x) > 0, lambda: rows * 2, lambda: tf.gather(rows, [1, 0, 1, 2, 3, 0]))


def _graph_defs():
    image = floats(1, 6, 6, 2)
    yield tf_graph(layers, image, dynamic=[0])[0]
    yield tf_graph(flow, image)[0]
    tf.compat.v1.disable_control_flow_v2()
    try:
        yield tf_graph(flow, image)[0]
    finally:
        tf.compat.v1.enable_control_flow_v2()


def _tflite_files():
    for network, is_quantized in ((layers, False), (layers, True), (flow, False)):
        function = tf.function(network).get_concrete_function(tf.TensorSpec([1, 6, 6, 2]))
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        if is_quantized:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: [[floats(1, 6, 6, 2)]]
        yield converter.convert()


def _save_module(path):
    module = tf.Module()
    module.weights, module.total = tf.Variable(floats(2, 2)), tf.Variable(floats(2))
    serve = tf.function(lambda x: {"y": module.total.assign_add(x[0]) + x @ module.weights})
    tf.saved_model.save(module, str(path), serve.get_concrete_function(tf.TensorSpec([None, 2])))


def _programs():
    def layers(m, x):
        y = torch.nn.functional.interpolate(m.conv(x).relu_(), scale_factor=2.0).flatten(2).mT
        y[:, 1:3] *= m.total.add_(1)
        return {"y": torch.nn.functional.scaled_dot_product_attention(y, y, y).view(x.shape[0] * 2, -1)}

    def flow(x):
        with torch.no_grad():
            return torch.cond(x.sum() > 0, lambda x: x.flip(1) * 2, lambda x: x.sort(1)[0], (x,))

    yield archive(Calling(layers, conv=torch.nn.Conv2d(2, 2, 3), total=torch.ones(2)), floats(2, 2, 6, 6), dynamic=[0])
    yield archive(flow, floats(3, 2))


def write_all(folder):
    """The models' paths, by the parser that reads them."""

    def written(suffix, contents):
        paths = [folder / f"{number}{suffix}" for number in range(len(contents))]
        for path, content in zip(paths, contents):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return paths

    graph_defs, models = list(_graph_defs()), [onnx_model(text, **CONSTANTS) for text in ONNX.values()]
    _save_module(folder / "module")
    found = {
        "graphdef": written(".pb", [each.SerializeToString() for each in graph_defs]),
        "pbtxt": written(".pbtxt", list(map(str, graph_defs))),
        "saved_model": [folder / "module"],
        "tflite": written(".tflite", list(_tflite_files())),
        "onnx": written(".onnx", [each.SerializeToString() for each in models]),
        "pt2": written(".pt2", list(_programs())),
        "txt": written(".txt", ["# Weights\nw [[1, 2.5], [-3, 4e2]]\nflag True\nnames ('a', 'b')\nn 7\n"]),
    }
    found["onnx"] += written(".onnxtxt", list(map(onnx.printer.to_text, models)))
    found["openvino"] = [folder / f"{number}.xml" for number in range(4)]
    for source, path in zip([*found["onnx"][:2], found["tflite"][1], *found["saved_model"]], found["openvino"]):
        nnport.convert(source, path)
    graphs = [
        read(found[name][1]) for name in ("graphdef", "tflite", "onnx") for read in (nnport.parse, nnport.legalize)
    ]
    found["pickle"] = [folder / f"{number}.pkl" for number in range(len(graphs))]
    for graph, path in zip(graphs, found["pickle"]):
        nnport.save(graph, path)
    return found
