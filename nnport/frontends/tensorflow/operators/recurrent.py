"""Recurrent cells and layers that are single operators."""

import math
from collections.abc import Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo
from nnport.ir.calling import keywords_for
from nnport.ir.ops.steps import count_to, trailing

lowers = lowerings("tensorflow").register


@lowers("LSTMBlockCell")
def lstm_cell(
    b: Builder,
    *inputs: TensorInfo,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
    gate_order: str = "icfo",
) -> list[TensorInfo]:
    x, state, hidden, weights, *peepholes, bias = inputs
    sums = b.Add(b.MatMul(b.Concat(x, hidden, axis=1), weights), bias)
    gates = dict(zip(gate_order, b.apply("Split", [sums], {"axis": 1, "num_outputs": 4}, 4)))
    if forget_bias:
        gates["f"] = b.Add(gates["f"], forget_bias)

    def gate(name: str, state: TensorInfo) -> TensorInfo:
        peephole = peepholes["ifo".index(name)]
        return b.Sigmoid(b.Add(gates[name], b.Mul(state, peephole)) if use_peephole else gates[name])

    admit, forget, candidate = gate("i", state), gate("f", state), b.Tanh(gates["c"])
    state = b.Add(b.Mul(candidate, admit), b.Mul(state, forget))
    state = b.Clip(state, -cell_clip, cell_clip) if cell_clip > 0 else state
    emit, squashed = gate("o", state), b.Tanh(state)
    return [admit, state, forget, emit, candidate, squashed, b.Mul(squashed, emit)]


@lowers("BlockLSTM")
def block_lstm(b: Builder, length: TensorInfo, x: TensorInfo, *inputs: TensorInfo, **attrs: Any) -> list[TensorInfo]:
    def step(b: Builder, state: TensorInfo, hidden: TensorInfo, row: TensorInfo) -> list[TensorInfo]:
        results = lstm_cell(b, row, state, hidden, *inputs[2:], **keywords_for(lstm_cell, attrs))
        return [results[1], results[-1], *results]

    in_time = trailing(b, b.Less(count_to(b, b.dim(x, 0)), length), 2)
    results = b.scan(inputs[:2], [x], step)[2:]
    if in_time.constant is not None and in_time.value.all():
        return results
    return [b.Where(in_time, each, 0) for each in results]


@lowers("BlockLSTMV2")
def block_lstm_v2(
    b: Builder, *inputs: TensorInfo, cell_clip: float = 0.0, use_peephole: bool = False
) -> list[TensorInfo]:
    return block_lstm(b, *inputs, forget_bias=0.0, cell_clip=cell_clip, use_peephole=use_peephole, gate_order="ifco")


@lowers("GRUBlockCell")
def gru_cell(b: Builder, x: TensorInfo, hidden: TensorInfo, *parameters: TensorInfo) -> list[TensorInfo]:
    gate_weights, candidate_weights, gate_bias, candidate_bias = parameters
    gates = b.Sigmoid(b.Add(b.MatMul(b.Concat(x, hidden, axis=1), gate_weights), gate_bias))
    reset, update = b.apply("Split", [gates], {"axis": 1, "num_outputs": 2}, 2)
    candidate = b.Tanh(b.Add(b.MatMul(b.Concat(x, b.Mul(hidden, reset), axis=1), candidate_weights), candidate_bias))
    return [reset, update, candidate, b.Add(b.Mul(update, b.Sub(hidden, candidate)), candidate)]


# For each of cuDNN's modes: the core operator, where cuDNN keeps each of its gates, and its attributes.
_CUDNN_MODES: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "rnn_tanh": ("RNN", [0], {}),
    "rnn_relu": ("RNN", [0], {"activations": ("Relu",)}),
}


def _cudnn_layers(
    b: Builder, flat: TensorInfo, widths: Sequence[int], size: int, directions: int, order: list[int]
) -> list[list[TensorInfo]]:
    """Each layer's W, R and B, from a buffer that holds every direction's matrices, and after them all the biases."""
    offset = 0

    def take(*shape: int) -> TensorInfo:
        nonlocal offset
        start, offset = offset, offset + len(order) * math.prod(shape)
        gates = b.Gather(b.reshape(b.Slice(flat, [start], [offset]), len(order), *shape), order)
        return b.reshape(gates, 1, len(order) * size, *shape[1:])

    layers = []
    for width in widths:
        pairs = [(take(size, width), take(size, size)) for _ in range(directions)]
        layers.append([b.Concat(*matrices, axis=0) for matrices in zip(*pairs)])
    for layer in layers:
        layer.append(b.Concat(*[b.Concat(take(size), take(size), axis=1) for _ in range(directions)], axis=0))
    return layers


@lowers("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
def cudnn_rnn(
    b: Builder,
    x: TensorInfo,
    hidden: TensorInfo,
    state: TensorInfo,
    parameters: TensorInfo,
    lengths: TensorInfo | None = None,
    *,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    is_training: bool = True,
    num_proj: int = 0,
    time_major: bool = True,
) -> list[TensorInfo]:
    if input_mode != "linear_input" or num_proj or (dropout and is_training):
        raise Unsupported("skipped inputs, projections and dropout are not supported")
    op_type, order, attrs = _CUDNN_MODES[rnn_mode]
    directions, size = 2 if direction == "bidirectional" else 1, hidden.size(2)
    attrs = attrs | {"hidden_size": size, "direction": "bidirectional" if directions == 2 else "forward"}
    if "activations" in attrs:
        attrs["activations"] *= directions

    def swapped(tensor: TensorInfo) -> TensorInfo:
        return tensor if time_major else b.Transpose(tensor, perm=(1, 0, 2))

    x, states = swapped(x), [swapped(each) for each in ((hidden, state) if op_type == "LSTM" else (hidden,))]
    widths = [x.size(2)] + [size * directions] * (states[0].size(0) // directions - 1)
    finals = []
    for index, weights in enumerate(_cudnn_layers(b, parameters, widths, size, directions, order)):
        initial = [b.Slice(each, [index * directions], [(index + 1) * directions]) for each in states]
        y, *final = b.apply(op_type, [x, *weights, lengths, *initial], attrs, 1 + len(states))
        x = b.reshape(b.Transpose(y, perm=(0, 2, 1, 3)), b.Shape(x, end=2), size * directions)
        finals.append(final)
    return [swapped(x), *(swapped(b.Concat(*each, axis=0)) for each in zip(*finals))]
