"""A target for programs that have only NumPy: an .npz file of steps and weights, and the runtime that runs it."""

import collections
import json

import numpy as np

import nnport


def windows(x, fill, kernel_shape, pads, strides, dilations, **_):
    """NHWC data as [batch, row, column, channel, kernel row, kernel column]."""
    padded = np.pad(x, [(0, 0), pads[0::2], pads[1::2], (0, 0)], constant_values=fill)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel_shape, dilations)]
    every = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=(1, 2))
    return every[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]


def gemm(a, b, c=0, *, alpha, beta, **flags):
    return alpha * (a.T if flags["transA"] else a) @ (b.T if flags["transB"] else b) + beta * c


def reshape(x, shape, allowzero):
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in enumerate(shape)])


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


KERNELS = {
    "Add": np.add,
    "Gemm": gemm,
    "Mul": np.multiply,
    "NhwcConv": lambda x, w, bias=0, **attrs: np.einsum("nyxchw,ochw->nyxo", windows(x, 0, **attrs), w) + bias,
    "NhwcMaxPool": lambda x, **attrs: windows(x, -np.inf, **attrs).max(axis=(4, 5)),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": reshape,
    "Softmax": softmax,
    "Transpose": lambda x, perm: x.transpose(perm),
}


def plain_window(b, x, *weights, op, auto_pad="NOTSET", group=1, ceil_mode=0):
    """A mapping keeps an operation by returning its outputs, and refuses it by raising."""
    if x.rank != 4 or (auto_pad, group, ceil_mode, len(op.outputs)) != ("NOTSET", 1, 0, 1):
        raise nnport.NnportError("only plain two-dimensional windows are written")
    return op.outputs


class NumpyRuntime(nnport.Runtime):
    title = "NumPy"

    def load(self, path):
        with np.load(path) as file:
            self.constants = dict(file)
        self.program = json.loads(self.constants.pop("program").item())

    def run(self, feed):
        values = self.constants | {slot: feed[name] for name, slot in self.program["inputs"].items()}
        for op_type, inputs, output, attrs in self.program["steps"]:
            values[output] = KERNELS[op_type](*(values[slot] for slot in inputs), **attrs)
        return {name: values[slot] for name, slot in self.program["outputs"].items()}


@nnport.register_backend(
    "numpy",
    suffixes=[".npz"],
    options=[nnport.Option("compress", "deflate the weights")],
    operators=dict.fromkeys(KERNELS) | {"NhwcConv": plain_window, "NhwcMaxPool": plain_window},
    channels_last=True,
    runtime=NumpyRuntime,
)
def write_npz(graph, path, *, compress=False):
    """Steps and weights, for NumPy alone."""
    slots = collections.defaultdict(lambda: f"t{len(slots)}")  # A tensor may have no name.
    program = {
        "inputs": {tensor.name: slots[tensor] for tensor in graph.inputs},
        "outputs": {tensor.name: slots[tensor] for tensor in graph.outputs},
        "steps": [
            (op.op_type, [slots[tensor] for tensor in op.inputs if tensor], slots[op.output], op.attrs)
            for op in graph.topological_order()
        ],
    }
    weights = {slot: tensor.value for tensor, slot in slots.items() if tensor.constant}
    (np.savez_compressed if compress else np.savez)(path, program=json.dumps(program), **weights)
