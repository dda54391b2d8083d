"""LSTM, GRU and RNN. OpenVINO puts the batch first, has one bias, and orders an LSTM's gates differently."""

from typing import Literal, NamedTuple

from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import part, refuse

_CORE_GATES = "iofc"


class Cell(NamedTuple):
    activations: tuple[Literal["relu", "sigmoid", "tanh"], ...] = ()
    clip: float = 0
    linear_before_reset: bool = False
    weights_format: Literal["fico", "icof", "ifco", "ifoc", "iofc"] = "fico"
    input_forget: bool = False


@lowers("LSTMCell", "GRUCell", "RNNCell")
def cell(b: Builder, x: TensorInfo, *inputs: TensorInfo, how: Cell, op: OperationInfo) -> list[TensorInfo]:
    kind = op.op_type.removesuffix("Cell")
    count = 2 if kind == "LSTM" else 1
    states, parameters = inputs[:count], inputs[count : count + 3]
    refuse(peepholes=any(each.constant is None or each.value.any() for each in inputs[count + 3 :]))
    x, *first = [b.Unsqueeze(each, [0]) for each in (x, *states)]
    _, *last = _run(b, kind, x, first, None, [b.Unsqueeze(each, [0]) for each in parameters], how, "forward")
    return [b.Squeeze(each, [0]) for each in last]


@lowers("LSTMSequence", "GRUSequence", "RNNSequence")
def sequence(
    b: Builder,
    x: TensorInfo,
    *inputs: TensorInfo,
    how: Cell,
    direction: Literal["forward", "reverse", "bidirectional"],
    op: OperationInfo,
) -> list[TensorInfo]:
    kind = op.op_type.removesuffix("Sequence")
    count = 2 if kind == "LSTM" else 1
    lengths, *parameters = inputs[count : count + 4]
    refuse(peepholes=any(each.constant is None or each.value.any() for each in inputs[count + 4 :]))
    given = None if _are_all(lengths, x.dims[1]) else b.cast(lengths, dtypes.INT32)
    x, *first = [b.Transpose(each, perm=(1, 0, 2)) for each in (x, *inputs[:count])]
    y, *last = _run(b, kind, x, first, given, parameters, how, direction)
    return [b.Transpose(y, perm=(2, 1, 0, 3)), *[b.Transpose(each, perm=(1, 0, 2)) for each in last]]


def _are_all(lengths: TensorInfo, steps: shapes.Dim) -> bool:
    """Whether every sequence is known to be as long as the input."""
    while source := lengths.made_by("Cast", "Expand"):
        lengths = source.input(0)
    if (filled := lengths.made_by("ConstantOfShape")) and "value" in filled.attrs:
        return bool(filled.attrs["value"].array().item() == steps)
    known = lengths.ints if lengths.constant is not None else lengths.elements
    return known is not None and all(each == steps for each in known)


def _run(
    b: Builder,
    kind: str,
    x: TensorInfo,
    states: list[TensorInfo],
    lengths: TensorInfo | None,
    parameters: list[TensorInfo],
    how: Cell,
    direction: str,
) -> list[TensorInfo]:
    refuse(clip=how.clip, input_forget=how.input_forget)
    size = parameters[1].size(2)
    if kind == "LSTM":
        rows = [how.weights_format.index(gate) * size + row for gate in _CORE_GATES for row in range(size)]
        parameters = [b.Gather(each, rows, axis=1) for each in parameters]
    weights, recurrence, *bias = parameters
    attrs = {
        "hidden_size": size,
        "direction": direction,
        "activations": [name.title() for name in how.activations] * (2 if direction == "bidirectional" else 1) or None,
        "linear_before_reset": how.linear_before_reset if kind == "GRU" else None,
    }
    biases = _two_biases(b, bias[0], size, how.linear_before_reset) if bias else None
    return b.apply(kind, [x, weights, recurrence, biases, lengths, *states], attrs, 1 + len(states))


def _two_biases(b: Builder, bias: TensorInfo, size: int, last_apart: bool) -> TensorInfo:
    """The input's and the recurrence's. The second is zero, but for the last gate of a GRU that resets late."""
    if not last_apart:
        return b.Concat(bias, b.full(b.Shape(bias), 0, bias.dtype), axis=1)
    zeros = b.full(b.vector(b.dim(bias, 0), 2 * size), 0, bias.dtype)
    return b.Concat(part(b, bias, 1, 0, 3 * size), zeros, part(b, bias, 1, 3 * size), axis=1)
