"""LSTM, RNN and SVDF over several calls: in float, with 8-bit weights, and in integers."""

from dataclasses import replace

import numpy as np
import pytest

from tests.frontends.tflite.building import Tensor, const, options, quantized, result, single, state, symmetric, weights
from tests.harness import floats, ops

RELU, RELU6, TANH = 1, 3, 4
F32, I8, I16, I32 = np.float32, np.int8, np.int16, np.int32
BATCH, STEPS, FEATURES, UNITS, PROJECTED = 2, 3, 5, 4, 3
X, SEQUENCE = floats(BATCH, FEATURES), floats(BATCH, STEPS, FEATURES)
TIME_MAJOR = floats(STEPS, BATCH, FEATURES)


def gates(*shape, seed, kind=weights, coupled=False, low=-1.0):
    return [None if coupled and not gate else kind(floats(*shape, low=low, seed=(seed, gate))) for gate in range(4)]


def lstm_parameters(coupled=False, peepholes=False, projection=False, diagonal=False, seed=0):
    """The seventeen weights and biases, and the two states."""
    width = PROJECTED if projection else UNITS
    return [
        *gates(UNITS, FEATURES, seed=seed, coupled=coupled),
        *gates(*[UNITS] if diagonal else [UNITS, width], seed=seed + 1, coupled=coupled),
        *(gates(UNITS, seed=seed + 2, coupled=coupled)[:3] if peepholes else [None] * 3),
        *gates(UNITS, seed=seed + 3, kind=const, coupled=coupled),
        *([weights(floats(width, UNITS)), const(floats(width))] if projection else [None] * 2),
    ], [state(BATCH, width), state(BATCH, UNITS)]


def lstm_inputs(x, norms=False, **variant):
    parameters, states = lstm_parameters(**variant)
    scales = gates(UNITS, seed=9, kind=const, coupled=variant.get("coupled"), low=0.5) if norms else [None] * 4
    return [Tensor(x), *parameters, *states, *scales]


def sequence_lstm(x=SEQUENCE, activation=TANH, fields=(), **variant):
    given = options("UnidirectionalSequenceLSTM", fusedActivationFunction=activation, **dict(fields))
    return "UNIDIRECTIONAL_SEQUENCE_LSTM", lstm_inputs(x, **variant), given


def bidirectional_lstm(x, merged, auxiliary=None, weighted=False):
    (ahead, states), (behind, more_states) = lstm_parameters(), lstm_parameters(peepholes=True, seed=5)
    extra = [*gates(UNITS, FEATURES, seed=11), *gates(UNITS, FEATURES, seed=12)] if weighted else [None] * 8
    given = options(
        "BidirectionalSequenceLSTM", fusedActivationFunction=TANH, mergeOutputs=merged, timeMajor=x is TIME_MAJOR
    )
    inputs = [x, *ahead, *behind, *states, *more_states, auxiliary, *extra]
    return "BIDIRECTIONAL_SEQUENCE_LSTM", inputs, given, [F32] * (2 - merged)


def rnn_parameters(seed=0):
    matrices = weights(floats(UNITS, FEATURES, seed=seed)), weights(floats(UNITS, UNITS, seed=seed))
    return [*matrices, const(floats(UNITS, seed=seed)), state(BATCH, UNITS)]


def bidirectional_rnn(x, merged, auxiliary=None, weighted=False):
    extra = gates(UNITS, FEATURES, seed=11)[:2] if weighted else [None] * 2
    given = options(
        "BidirectionalSequenceRNN", fusedActivationFunction=TANH, mergeOutputs=merged, timeMajor=x is TIME_MAJOR
    )
    inputs = [x, *rnn_parameters(), *rnn_parameters(1), auxiliary, *extra]
    return "BIDIRECTIONAL_SEQUENCE_RNN", inputs, given, [F32] * (2 - merged)


def svdf(rank, activation):
    inputs = [
        Tensor(X),
        weights(floats(6, FEATURES)),
        weights(floats(6, 3)),
        const(floats(6 // rank)),
        state(BATCH, 18),
    ]
    return "SVDF", inputs, options("SVDF", rank=rank, fusedActivationFunction=activation)


CLIPS = {"cellClip": 0.6, "projClip": 0.7}
EVERYTHING = {"peepholes": True, "projection": True, "norms": True}
CASES = {
    "plain lstm": sequence_lstm(),
    "time first": sequence_lstm(TIME_MAJOR, fields={"timeMajor": True}),
    "coupled gates": sequence_lstm(coupled=True, peepholes=True),
    "relu lstm": sequence_lstm(activation=RELU6),
    "every part": sequence_lstm(fields=CLIPS, **EVERYTHING),
    "one step": ("LSTM", lstm_inputs(X, projection=True), options("LSTM", fusedActivationFunction=TANH, **CLIPS)),
    "both ways": bidirectional_lstm(TIME_MAJOR, merged=True),
    "stacked both ways": bidirectional_lstm(TIME_MAJOR, False, TIME_MAJOR[::-1].copy()),
    "linked both ways": bidirectional_lstm(SEQUENCE, False, SEQUENCE[::-1].copy(), weighted=True),
    "rnn step": ("RNN", [X, *rnn_parameters()], options("RNN", fusedActivationFunction=RELU)),
    "rnn": (
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        [SEQUENCE, *rnn_parameters()],
        options("SequenceRNN", fusedActivationFunction=TANH),
    ),
    "rnn both ways": bidirectional_rnn(TIME_MAJOR, merged=True),
    "linked rnn both ways": bidirectional_rnn(SEQUENCE, False, SEQUENCE[::-1].copy(), weighted=True),
    "svdf": svdf(1, 0),
    "svdf of rank 2": svdf(2, RELU),
}
MODELS = {name: single(*case) for name, case in CASES.items()}


@pytest.mark.parametrize("name", MODELS)
def test_float(name):
    MODELS[name].check_calls()


def hybrid(op_type, inputs, *rest, **changed):
    """With 8-bit weights that have these fields changed."""
    narrow = [
        replace(symmetric(each), **changed) if getattr(each, "role", "") == "weights" else each for each in inputs
    ]
    return single(op_type, narrow, *rest)


HYBRID = ["plain lstm", "one step", "both ways", "rnn step", "rnn", "linked rnn both ways", "svdf"]


@pytest.mark.parametrize("zero", [0, 40])
@pytest.mark.parametrize("name", HYBRID)
def test_8_bit_weights(name, zero):
    """LiteRT ignores their zero point. It rounds the inputs and the state to 8 bits too, which nnport does not."""
    hybrid(*CASES[name], zero=zero).check_calls(atol=0.04)


@pytest.mark.parametrize("name", HYBRID)
def test_scale_for_each_channel_is_refused(name):
    op_type, inputs, *rest = CASES[name]
    by_row = [symmetric(replace(each, axis=0)) if getattr(each, "role", "") == "weights" else each for each in inputs]
    single(op_type, by_row, *rest).check_refused("scale for each channel")


def narrower_auxiliary_input():
    op_type, inputs, *rest = bidirectional_rnn(TIME_MAJOR, False, TIME_MAJOR[..., :2].copy(), weighted=True)
    return single(op_type, [*inputs[:10], *gates(UNITS, 2, seed=11)[:2]], *rest)


MISREAD = {
    "no activation": single(*sequence_lstm(activation=0)),
    "past the end of its state": single(*bidirectional_lstm(SEQUENCE, merged=True)),
    "repeats the sequence": hybrid(*CASES["rnn both ways"]),
    "ignores the backward cell's own input": single(*bidirectional_rnn(SEQUENCE, False, SEQUENCE[::-1].copy())),
    "differ in width": narrower_auxiliary_input(),
}


@pytest.mark.parametrize("reason", MISREAD)
def test_what_litert_computes_by_accident_is_refused(reason):
    MISREAD[reason].check_refused(reason)


def test_a_plain_lstm_is_one_operator():
    found = ops(MODELS["plain lstm"].check())
    assert (found["LSTM"], found["Scan"]) == (1, 0)


def test_diagonal_recurrent_weights():
    single(*sequence_lstm(diagonal=True, fields={"diagonalRecurrentTensors": True})).check_calls()


def test_basic_kernel():
    inputs = [X, floats(BATCH, UNITS), const(floats(4 * UNITS, FEATURES + UNITS)), const(floats(4 * UNITS))]
    given = options("LSTM", fusedActivationFunction=TANH, kernelType=1)
    model = single("LSTM", [*inputs, floats(BATCH, UNITS, seed=1)], given, [F32] * 4)
    model.main.stored.outputs = model.main.stored.outputs[:2]
    model.check()


def integer_lstm(op_type, inputs, given):
    """With the scales that TensorFlow's converter gives each tensor."""
    x, *parameters = [symmetric(each) if each and each.role == "weights" else each for each in inputs[:18]]
    x, norms = quantized(x, I8, 1 / 120, 3), [each and symmetric(each, I16, 32767) for each in inputs[20:]]
    hidden, output = {"scale": 1 / 128, "zero": -2}, {"scale": 1 / 64, "zero": 4}
    output = output if parameters[15] else hidden
    parameters[8:11] = [each and symmetric(each, I16, 32767) for each in inputs[9:12]]
    for gate in range(4):
        if parameters[gate]:
            scale = norms[gate].scale / 1024 if norms[gate] else x.scale * parameters[gate].scale
            parameters[11 + gate] = quantized(parameters[11 + gate], I32, scale)
    parameters[16] = parameters[16] and quantized(parameters[16], I32, parameters[15].scale * hidden["scale"])
    states = state(*inputs[18].value.shape, dtype=I8, **output), state(BATCH, UNITS, dtype=I16, scale=2.0**-11)
    between = [*[result(I16, scale=2.0**-12) for _ in range(4)], result(I8, **hidden)]
    return single(op_type, [x, *parameters, *states, *norms], given, result(I8, **output), between)


@pytest.mark.parametrize("name", ["plain lstm", "time first", "coupled gates", "every part", "one step"])
def test_integer_lstm(name):
    integer_lstm(*CASES[name]).check_calls(atol=1)


def test_integer_svdf():
    op_type, (x, features, times, bias, memory), given = svdf(2, RELU)
    times, memory = symmetric(times, I16, 512), replace(memory, value=memory.value.astype(I16), scale=2.0**-12)
    inputs = [
        quantized(x, I8, 1 / 120, 3),
        symmetric(features),
        times,
        quantized(bias, I32, times.scale * memory.scale),
    ]
    single(op_type, [*inputs, memory], given, result(I8, scale=1 / 64, zero=-128)).check_calls(atol=1)


def test_integer_svdf_whose_sums_overflow():
    op_type, (x, features, times, bias, memory), given = svdf(2, RELU)
    times, memory = symmetric(times, I16, 32767), replace(memory, value=memory.value.astype(I16), scale=2.0**-14)
    step = times.scale * memory.scale
    bias = replace(bias, value=I32([2e9, -2e9, 0]), scale=step)
    inputs = [quantized(x, I8, 1 / 120, 3), symmetric(features), times, bias, memory]
    single(op_type, inputs, given, result(I8, scale=2**24 * step)).check_calls(atol=1)
