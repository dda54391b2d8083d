"""LSTM, GRU and RNN as a Scan over the steps, for the cells that a target does not have."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nnport.errors import Unsupported
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import count_to, permuted, plus, trailing
from nnport.ir.ops.weights import row_of, transposed

_DEFAULT_ACTIVATIONS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}
# Each activation, with the defaults of the parameters that it takes.
_PARAMETERS: dict[str, dict[str, float]] = {
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
    "ThresholdedRelu": {"alpha": 1.0},
} | {name: {} for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")}
_NAMES = {name.lower(): name for name in _PARAMETERS}

_Activation = tuple[str, dict[str, float]]


@dataclass
class _Cell:
    """One direction's parameters."""

    recurrence: TensorInfo
    bias: TensorInfo | None  # The recurrence's.
    peepholes: TensorInfo | None
    activations: list[_Activation]
    attrs: Mapping[str, Any]

    def activate(self, b: Builder, index: int, x: TensorInfo, clipped: bool = True) -> TensorInfo:
        if clipped and "clip" in self.attrs:
            x = b.Clip(x, -self.attrs["clip"], self.attrs["clip"])
        name, parameters = self.activations[index]
        if name == "Affine":
            return b.Add(b.Mul(x, parameters["alpha"]), parameters["beta"])
        if name == "ScaledTanh":
            return b.Mul(b.Tanh(b.Mul(x, parameters["beta"])), parameters["alpha"])
        return b.apply(name, [x], parameters)[0]

    def recur(self, b: Builder, hidden: TensorInfo) -> TensorInfo:
        return b.Gemm(hidden, self.recurrence, self.bias, transB=1)


def _parts(b: Builder, x: TensorInfo, count: int) -> list[TensorInfo]:
    return b.apply("Split", [x], {"axis": -1, "num_outputs": count}, count)


def _rnn_step(b: Builder, cell: _Cell, x: TensorInfo, hidden: TensorInfo) -> list[TensorInfo]:
    return [cell.activate(b, 0, b.Add(x, cell.recur(b, hidden)))]


def _gru_step(b: Builder, cell: _Cell, x: TensorInfo, hidden: TensorInfo) -> list[TensorInfo]:
    fed, recurred = _parts(b, x, 3), _parts(b, cell.recur(b, hidden), 3)
    update, reset = (cell.activate(b, 0, b.Add(fed[gate], recurred[gate])) for gate in (0, 1))
    if cell.attrs["linear_before_reset"]:
        remembered = b.Mul(reset, recurred[2])
    else:
        remembered = _parts(b, cell.recur(b, b.Mul(reset, hidden)), 3)[2]
    candidate = cell.activate(b, 1, b.Add(fed[2], remembered))
    return [b.Add(b.Mul(b.Sub(1, update), candidate), b.Mul(update, hidden))]


def _lstm_step(b: Builder, cell: _Cell, x: TensorInfo, hidden: TensorInfo, memory: TensorInfo) -> list[TensorInfo]:
    gates = _parts(b, b.Add(x, cell.recur(b, hidden)), 4)
    peepholes = _parts(b, cell.peepholes, 3) if cell.peepholes else []

    def gate(index: int, seen: TensorInfo) -> TensorInfo:
        return cell.activate(b, 0, plus(b, gates[index], b.Mul(peepholes[index], seen) if peepholes else None))

    admit = gate(0, memory)
    keep = b.Sub(1, admit) if cell.attrs["input_forget"] else gate(2, memory)
    memory = b.Add(b.Mul(keep, memory), b.Mul(admit, cell.activate(b, 1, gates[3])))
    return [b.Mul(gate(1, memory), cell.activate(b, 2, memory, clipped=False)), memory]


_STEPS: dict[str, Callable[..., list[TensorInfo]]] = {"RNN": _rnn_step, "GRU": _gru_step, "LSTM": _lstm_step}


def _activations(kind: str, attrs: Mapping[str, Any]) -> Iterator[_Activation]:
    """Those of the first direction, then of the second. Each takes the next parameters, if it has any."""
    given = {name: iter(attrs.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    for spelling in attrs.get("activations") or _DEFAULT_ACTIVATIONS[kind] * 2:
        if (name := _NAMES.get(spelling.lower())) is None:
            raise Unsupported(f"there is no activation called {spelling!r}")
        yield name, {key: next(given[key], default) for key, default in _PARAMETERS[name].items()}


def _recurrent(
    kind: str,
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    recurrence: TensorInfo,
    bias: TensorInfo | None = None,
    lengths: TensorInfo | None = None,
    hidden: TensorInfo | None = None,
    memory: TensorInfo | None = None,
    peepholes: TensorInfo | None = None,
    **attrs: Any,
) -> list[TensorInfo]:
    order = (1, 0, 2) if attrs["layout"] else (0, 1, 2)
    x = permuted(b, x, order)
    initial = [each and permuted(b, each, order) for each in ((hidden, memory) if kind == "LSTM" else (hidden,))]
    zeros = b.full(b.vector(b.dim(x, 1), b.dim(recurrence, 2)), 0, x.dtype)
    activations, count = list(_activations(kind, attrs)), len(_DEFAULT_ACTIVATIONS[kind])
    runs = []
    for index, backward in enumerate({"forward": [0], "reverse": [1], "bidirectional": [0, 1]}[attrs["direction"]]):
        biases = _parts(b, b.Gather(bias, index), 2) if bias else (None, None)
        fed = plus(b, b.MatMul(x, transposed(b, row_of(b, weights, index), (1, 0))), biases[0])
        own = activations[index * count : (index + 1) * count]
        cell = _Cell(row_of(b, recurrence, index), biases[1], peepholes and b.Gather(peepholes, index), own, attrs)
        states = [b.Gather(each, index) if each else zeros for each in initial]
        runs.append(_run(b, _STEPS[kind], cell, fed, states, lengths, backward))
    *states, y = (b.Concat(*[b.Unsqueeze(each, [-3]) for each in results], axis=-3) for results in zip(*runs))
    return [b.Transpose(y, perm=(2, 0, 1, 3)) if attrs["layout"] else y, *[permuted(b, each, order) for each in states]]


def _run(
    b: Builder,
    step: Callable[..., list[TensorInfo]],
    cell: _Cell,
    fed: TensorInfo,
    initial: list[TensorInfo],
    lengths: TensorInfo | None,
    backward: int,
) -> list[TensorInfo]:
    """The last states, then every step's output. Past its length, a sequence keeps its state and gives zeros."""
    scanned = [fed]
    if lengths is not None:
        steps = trailing(b, count_to(b, b.dim(fed, 0)), 2)
        scanned.append(b.Less(steps, trailing(b, b.cast(lengths, dtypes.INT64), 1)))

    def body(inner: Builder, *arguments: TensorInfo) -> list[TensorInfo]:
        before, (x, *active) = arguments[: len(initial)], arguments[len(initial) :]
        after = step(inner, cell, x, *before)
        if not active:
            return [*after, after[0]]
        return [*[inner.Where(*active, *pair) for pair in zip(after, before)], inner.Where(*active, after[0], 0)]

    directions = {"scan_input_directions": [backward] * len(scanned), "scan_output_directions": [backward]}
    return b.scan(initial, scanned, body, **directions)


for _kind in _STEPS:
    expands(_kind)(functools.partial(_recurrent, _kind))
