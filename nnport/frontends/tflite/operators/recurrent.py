"""LSTM, RNN and SVDF. Each returns its outputs, and then the next values of its variable inputs."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.tflite import quantization
from nnport.frontends.tflite.activations import activate
from nnport.frontends.tflite.operators.cells import Cell, LstmCell, RnnCell, times
from nnport.frontends.tflite.operators.shared import lowers
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.ops.steps import END, reversed_along

_NO_NORMS = (None,) * 4


def _sequence(
    b: Builder, cell: Cell, x: TensorInfo, auxiliary: TensorInfo | None, *, time_major: bool, backwards: bool = False
) -> list[TensorInfo]:
    """Every step's output, and the last states."""

    def swapped(tensor: TensorInfo) -> TensorInfo:
        return tensor if time_major else b.Transpose(tensor, perm=(1, 0, 2))

    def directed(tensor: TensorInfo) -> TensorInfo:
        return reversed_along(b, tensor, 0) if backwards else tensor

    def steps(tensor: TensorInfo) -> TensorInfo:
        tensor, batch = directed(swapped(tensor)), cell.states[0].size(0)
        # The state fixes the batch size, even where the input leaves it open.
        return tensor if tensor.dims[1] == batch else b.reshape(tensor, b.dim(tensor, 0), batch, b.dim(tensor, 2))

    y, *states = cell.run(b, steps(x), auxiliary and steps(auxiliary))
    return [swapped(directed(y)), *states]


def _both_ways(
    b: Builder, forward: Cell, backward: Cell, x: TensorInfo, auxiliary: TensorInfo | None, op: OperationInfo
) -> list[TensorInfo]:
    """An auxiliary input that has no weights of its own is the backward cell's input."""
    backward_x = x
    if auxiliary is not None and forward.auxiliary_weights is None:
        backward_x, auxiliary = auxiliary, None
    run = functools.partial(_sequence, b, auxiliary=auxiliary, time_major=op.attrs["time_major"])
    (ahead, *states), (behind, *more_states) = run(forward, x), run(backward, backward_x, backwards=True)
    outputs = [b.Concat(ahead, behind, axis=2)] if op.attrs["merge_outputs"] else [ahead, behind]
    return [*outputs, *states, *more_states]


def _one_step(b: Builder, cell: Cell, x: TensorInfo) -> list[TensorInfo]:
    states = cell.step(b, cell.weighted(b, x, None), *cell.states)
    return [states[0], *states]


@lowers("RNN")
def rnn(b: Builder, x: TensorInfo, *parameters: Any, op: OperationInfo) -> list[TensorInfo]:
    return _one_step(b, RnnCell(op, *parameters), x)


@lowers("UNIDIRECTIONAL_SEQUENCE_RNN")
def sequence_rnn(b: Builder, x: TensorInfo, *parameters: Any, time_major: bool, op: OperationInfo) -> list[TensorInfo]:
    return _sequence(b, RnnCell(op, *parameters), x, None, time_major=time_major)


@lowers("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(b: Builder, *inputs: Any, time_major: bool, op: OperationInfo) -> list[TensorInfo]:
    x, auxiliary, is_hybrid = inputs[0], inputs[9], dtypes.is_integer(op.input(1).dtype)
    if is_hybrid and time_major:
        raise Unsupported("with quantized weights and time first, LiteRT's kernel repeats the sequence for each step")
    if auxiliary is not None and inputs[10] is None and not time_major:
        raise Unsupported("with the batch first, LiteRT's kernel ignores the backward cell's own input")
    if auxiliary is not None and (is_hybrid or time_major) and auxiliary.dims[2] != x.dims[2]:
        raise Unsupported("its two inputs differ in width, and LiteRT's kernel steps through both by the first one's")
    forward, backward = RnnCell(op, *inputs[1:5], *inputs[10:11]), RnnCell(op, *inputs[5:9], *inputs[11:12])
    return _both_ways(b, forward, backward, x, auxiliary, op)


def _lstm_cell(b: Builder, inputs: Sequence[Any], op: OperationInfo) -> LstmCell:
    return LstmCell(b, op, inputs[1:18], inputs[18:20], norms=inputs[20:24] or _NO_NORMS)


@lowers("LSTM")
def lstm(b: Builder, *inputs: Any, kernel_type: str = "FULL", op: OperationInfo) -> list[TensorInfo]:
    return _basic_lstm(b, *inputs) if kernel_type == "BASIC" else _one_step(b, _lstm_cell(b, inputs, op), inputs[0])


def _basic_lstm(
    b: Builder, x: TensorInfo, hidden: TensorInfo, weights: TensorInfo, bias: TensorInfo, cell: TensorInfo
) -> list[TensorInfo]:
    """Its last two outputs are the kernel's scratch space."""
    joined = b.Concat(x, hidden, axis=-1)
    gates = b.Add(times(b, joined, weights), bias)
    admit, candidate, forget, emit = b.apply("Split", [gates], {"axis": -1, "num_outputs": 4}, 4)
    cell = b.Add(b.Mul(b.Sigmoid(admit), b.Tanh(candidate)), b.Mul(b.Sigmoid(forget), cell))
    hidden = b.Mul(b.Sigmoid(emit), b.Tanh(cell))
    return [hidden, cell, joined, gates, hidden, cell]


@lowers("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(b: Builder, *inputs: Any, time_major: bool, op: OperationInfo) -> list[TensorInfo]:
    return _sequence(b, _lstm_cell(b, inputs, op), inputs[0], None, time_major=time_major)


@lowers("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(b: Builder, *inputs: Any, op: OperationInfo) -> list[TensorInfo]:
    forward = LstmCell(b, op, inputs[1:18], inputs[35:37], _NO_NORMS, inputs[40:44])
    backward = LstmCell(b, op, inputs[18:35], inputs[37:39], _NO_NORMS, inputs[44:48])
    if op.attrs["merge_outputs"] and not op.attrs["time_major"] and forward.states[0].size(0) > 1:
        raise Unsupported("with the batch first and merged outputs, LiteRT's kernel reads past the end of its state")
    return _both_ways(b, forward, backward, inputs[0], inputs[39], op)


@lowers("SVDF")
def svdf(
    b: Builder,
    x: TensorInfo,
    feature_weights: TensorInfo,
    time_weights: TensorInfo,
    bias: TensorInfo | None,
    state: TensorInfo,
    *,
    rank: int,
    fused_activation_function: str,
    op: OperationInfo,
) -> list[TensorInfo]:
    """Each filter remembers its last few features, and each unit sums `rank` filters' weighted memories."""
    filters, memory = time_weights.sizes
    if rank < 1 or filters % rank:
        raise Unsupported(f"a rank of {rank} does not divide {filters} filters")
    features = b.Gemm(x, feature_weights, transB=1)
    if (qparams := quantization.recorded(op, "input", 4)) is not None:
        features = quantization.fake_quantize(b, features, qparams)
    kept = b.Slice(b.reshape(state, -1, filters, memory), [1], [END], [2])
    state = b.Concat(kept, b.Unsqueeze(features, [2]), axis=2)
    y = b.ReduceSum(b.reshape(b.Mul(state, time_weights), -1, filters // rank, rank * memory), [2], keepdims=0)
    y = y if bias is None else b.Add(y, bias)
    if qparams is None:
        return [activate(b, y, fused_activation_function), state]
    # The integer kernel leaves the activation to the output's range.
    return [_as_summed_in_int32(b, y, op, qparams), state]


def _as_summed_in_int32(b: Builder, y: TensorInfo, op: OperationInfo, state: QuantParams) -> TensorInfo:
    """An SVDF's sums wrap around. TensorFlow leaves them room, with time weights of ten bits; other tools may not."""
    weights, bias = (None if each is None else each.constant for each in map(op.optional_input, (2, 3)))
    if (qparams := quantization.recorded(op, "input", 2)) is None or weights is None:
        return y
    products = np.abs(weights.array().astype(np.int64)).reshape(y.size(1), -1).sum(1) * 2**15
    if (products + (0 if bias is None else np.abs(bias.array().astype(np.int64)))).max() < 2**31:
        return y
    period = 2**32 * state.scalars[0] * qparams.scalars[0]
    return b.Sub(y, b.Mul(b.Round(b.Div(y, period)), period))
