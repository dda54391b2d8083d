"""LSTM, GRU and RNN. OpenVINO puts the batch first, has one bias, and orders an LSTM's gates differently."""

from collections.abc import Sequence
from typing import Any

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.errors import Unsupported
from nnport.ir import TensorInfo, TensorType

_ACTIVATIONS = {"LSTM": ("sigmoid", "tanh", "tanh"), "GRU": ("sigmoid", "tanh"), "RNN": ("tanh",)}
_GATES = {"LSTM": (2, 0, 3, 1), "GRU": (0, 1, 2), "RNN": (0,)}  # Where each of OpenVINO's gates is among ONNX's.


@maps("LSTM", "GRU", "RNN")
def recurrent(
    b: LayerBuilder,
    x: TensorInfo,
    weights: TensorInfo,
    recurrence: TensorInfo,
    bias: TensorInfo | None = None,
    lengths: TensorInfo | None = None,
    hidden: TensorInfo | None = None,
    cell: TensorInfo | None = None,
    peepholes: TensorInfo | None = None,
    *,
    direction: str,
    layout: int,
    activations: Sequence[str] = (),
    clip: float | None = None,
    input_forget: int = 0,
    linear_before_reset: int = 0,
) -> list[TensorInfo]:
    kind, size = b.op.op_type, recurrence.size(2)
    directions = 2 if direction == "bidirectional" else 1
    if input_forget or clip is not None or (peepholes and (peepholes.constant is None or peepholes.value.any())):
        raise Unsupported("OpenVINO's cells have no peepholes and no coupled gates, and clip elsewhere")
    attrs: dict[str, Any] = {
        "hidden_size": size,
        "activations": _activations(kind, activations, directions),
        "activations_alpha": (),
        "activations_beta": (),
        "clip": 0,
        "linear_before_reset": bool(linear_before_reset) if kind == "GRU" else None,
    }
    bias = bias or b.full([directions, 2 * len(_GATES[kind]) * size], 0, x.dtype)
    bias = _one_bias(b, bias, size, bool(linear_before_reset))
    parameters = [_reordered(b, each, size) for each in (weights, recurrence, bias)]

    def swapped(tensor: TensorInfo) -> TensorInfo:
        return tensor if layout else b.Transpose(tensor, perm=(1, 0, 2))

    x = swapped(x)
    zeros = b.full(b.vector(b.dim(x, 0), directions, size), 0, x.dtype)
    states = [swapped(each) if each else zeros for each in ((hidden, cell) if kind == "LSTM" else (hidden,))]
    if x.dims[1] == 1 and directions == 1 and lengths is None and kind != "RNN":
        y, *states = _one_step(b, x, states, parameters, attrs)
    else:
        y, *states = _sequence(b, x, states, lengths, parameters, attrs | {"direction": direction})
    return [b.Transpose(y, perm=(0, 2, 1, 3) if layout else (2, 1, 0, 3)), *map(swapped, states)]


def _activations(kind: str, given: Sequence[str], directions: int) -> tuple[str, ...]:
    count = len(_ACTIVATIONS[kind])
    names = tuple(name.lower() for name in given[: count * directions]) or _ACTIVATIONS[kind] * directions
    if names != names[:count] * directions or not set(names) <= {"relu", "sigmoid", "tanh"}:
        raise Unsupported("OpenVINO's cells do not have these activations")
    return names[:count]


def _one_bias(b: LayerBuilder, bias: TensorInfo, size: int, last_apart: bool) -> TensorInfo:
    """The sum of the input's and the recurrence's. A GRU that resets late needs its last gate's two apart."""
    first, second = b.apply("Split", [bias], {"axis": 1, "num_outputs": 2}, 2)
    total = b.Add(first, second)
    if not last_apart:
        return total
    last = [b.Slice(each, [2 * size], [3 * size], [1]) for each in (first, second)]
    return b.Concat(b.Slice(total, [0], [2 * size], [1]), *last, axis=1)


def _reordered(b: LayerBuilder, parameter: TensorInfo, size: int) -> TensorInfo:
    if b.op.op_type != "LSTM":
        return parameter
    return b.Gather(parameter, [gate * size + row for gate in _GATES["LSTM"] for row in range(size)], axis=1)


def _one_step(
    b: LayerBuilder, x: TensorInfo, states: list[TensorInfo], parameters: list[TensorInfo], attrs: dict[str, Any]
) -> list[TensorInfo]:
    inputs = [b.Squeeze(each, [1]) for each in (x, *states)] + [b.Squeeze(each, [0]) for each in parameters]
    types = [TensorType(x.dtype, (x.dims[0], attrs["hidden_size"]))] * len(states)
    states = b.layers(f"{b.op.op_type}Cell", inputs, types, **attrs)
    return [b.Unsqueeze(states[0], [1, 2]), *[b.Unsqueeze(each, [1]) for each in states]]


def _sequence(
    b: LayerBuilder,
    x: TensorInfo,
    states: list[TensorInfo],
    lengths: TensorInfo | None,
    parameters: list[TensorInfo],
    attrs: dict[str, Any],
) -> list[TensorInfo]:
    batch, steps, _ = x.dims
    directions, size = 2 if attrs["direction"] == "bidirectional" else 1, attrs["hidden_size"]
    types = [TensorType(x.dtype, (batch, directions, steps, size))]
    types += [TensorType(x.dtype, (batch, directions, size))] * len(states)
    lengths = lengths or b.Expand(b.dim(x, 1), b.dim(x, 0))
    return b.layers(f"{b.op.op_type}Sequence", [x, *states, lengths, *parameters], types, **attrs)
