"""One step of a recurrent operator, and its repetition over a sequence whose first axis is time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.tflite import quantization
from nnport.frontends.tflite.activations import activate
from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.ops.steps import plus

_GATES = ("input", "forget", "cell", "output")
_GATE_SCALE = 2.0**-12  # Without layer normalization, the integer kernel sums each gate in an int16 of this scale.
_NORM_EPSILON = 1e-8


def times(b: Builder, x: TensorInfo, weights: TensorInfo) -> TensorInfo:
    """The product with weights that have a row for each result."""
    return b.MatMul(x, b.Transpose(weights, perm=(1, 0)))


class Cell:
    """The first of its states is also its output."""

    states: Sequence[TensorInfo]
    weights: TensorInfo
    auxiliary_weights: TensorInfo | None
    bias: TensorInfo | None

    def weighted(self, b: Builder, x: TensorInfo, auxiliary: TensorInfo | None) -> TensorInfo:
        """The inputs' share, which can be computed for all steps at once."""
        total = plus(b, times(b, x, self.weights), self.bias)
        if auxiliary is not None and self.auxiliary_weights is not None:
            total = b.Add(total, times(b, auxiliary, self.auxiliary_weights))
        return total

    def step(self, b: Builder, weighted: TensorInfo, *states: TensorInfo) -> list[TensorInfo]:
        """The next states."""
        raise NotImplementedError

    def run(self, b: Builder, x: TensorInfo, auxiliary: TensorInfo | None) -> list[TensorInfo]:
        """Every step's output, and the last states."""

        def body(inner: Builder, *arguments: TensorInfo) -> list[TensorInfo]:
            states = self.step(inner, arguments[-1], *arguments[:-1])
            return [*states, states[0]]

        *states, y = b.scan(self.states, [self.weighted(b, x, auxiliary)], body)
        return [y, *states]


class RnnCell(Cell):
    def __init__(
        self,
        op: OperationInfo,
        weights: TensorInfo,
        recurrent: TensorInfo,
        bias: TensorInfo,
        state: TensorInfo,
        auxiliary_weights: TensorInfo | None = None,
    ) -> None:
        self.weights, self.recurrent, self.bias, self.states = weights, recurrent, bias, [state]
        self.auxiliary_weights = auxiliary_weights
        self.activation = op.attrs["fused_activation_function"]

    def step(self, b: Builder, weighted: TensorInfo, *states: TensorInfo) -> list[TensorInfo]:
        return [activate(b, b.Add(weighted, times(b, states[0], self.recurrent)), self.activation)]


class LstmCell(Cell):
    """Without weights for the input gate, that gate is one minus the forget gate."""

    def __init__(
        self,
        b: Builder,
        op: OperationInfo,
        parameters: Sequence[Any],
        states: Sequence[TensorInfo],
        norms: Sequence[Any],
        auxiliary_weights: Sequence[Any] = (),
    ) -> None:
        self.gates = _GATES if parameters[0] is not None else _GATES[1:]
        self.gate_weights, self.gate_recurrent = self._by_gate(parameters[0:4]), self._by_gate(parameters[4:8])
        self.peepholes = self._by_gate([*parameters[8:10], None, parameters[10]])
        self.gate_biases, self.norms = self._by_gate(parameters[11:15]), self._by_gate(norms)
        self.projection, self.projection_bias = parameters[15:17]
        self.weights, self.recurrent = _stacked(b, self.gate_weights), _stacked(b, self.gate_recurrent)
        self.bias = None if self.norms else _stacked(b, self.gate_biases)  # It follows the normalization.
        auxiliary = self._by_gate(auxiliary_weights)
        self.auxiliary_weights = _stacked(b, auxiliary) if auxiliary else None

        self.units = self.gate_weights["output"].size(0)
        widths = self.units if self.projection is None else self.projection.size(0), self.units
        self.states = [b.reshape(state, -1, width) for state, width in zip(states, widths, strict=True)]
        self.cell_clip, self.projection_clip = op.attrs["cell_clip"], op.attrs["proj_clip"]
        self.integers = _IntegerKernel(op, self) if quantization.recorded(op, "output", 0) else None
        self.activation = "TANH" if self.integers else op.attrs["fused_activation_function"]
        if self.activation == "NONE":
            raise Unsupported("it has no activation, for which LiteRT's kernel gives stale values for the cell's state")

    def _by_gate(self, tensors: Sequence[TensorInfo | None]) -> dict[str, TensorInfo]:
        return {gate: tensor for gate, tensor in zip(_GATES, tensors) if tensor is not None and gate in self.gates}

    def weighted(self, b: Builder, x: TensorInfo, auxiliary: TensorInfo | None) -> TensorInfo:
        total = super().weighted(b, x, auxiliary)
        return self.integers.saturated(b, total) if self.integers else total

    def step(self, b: Builder, weighted: TensorInfo, *states: TensorInfo) -> list[TensorInfo]:
        hidden, cell = states
        if self.recurrent.rank == 1:  # Only the diagonal is stored.
            total = b.Add(weighted, b.Mul(b.Tile(hidden, [1, len(self.gates)]), self.recurrent))
        else:
            total = b.Add(weighted, times(b, hidden, self.recurrent))
        total = self.integers.saturated(b, total) if self.integers else total
        count = len(self.gates)
        sums = dict(zip(self.gates, b.apply("Split", [total, [self.units] * count], {"axis": 1}, count)))

        def gate(name: str) -> TensorInfo:
            value = b.Add(sums[name], b.Mul(cell, self.peepholes[name])) if name in self.peepholes else sums[name]
            if self.norms:
                value = b.LayerNormalization(value, self.norms[name], self.gate_biases[name], epsilon=_NORM_EPSILON)
            return activate(b, value, self.activation) if name == "cell" else b.Sigmoid(value)

        forget = gate("forget")
        admit = gate("input") if "input" in sums else b.Sub(1, forget)
        cell = _clipped(b, b.Add(b.Mul(forget, cell), b.Mul(admit, gate("cell"))), self.cell_clip)
        cell = quantization.fake_quantize(b, cell, self.integers.cell) if self.integers else cell
        return [self._projected(b, b.Mul(gate("output"), activate(b, cell, self.activation))), cell]

    def _projected(self, b: Builder, hidden: TensorInfo) -> TensorInfo:
        hidden = quantization.fake_quantize(b, hidden, self.integers.hidden) if self.integers else hidden
        if self.projection is None:
            return hidden
        y = b.Gemm(hidden, self.projection, self.projection_bias, transB=1)
        if self.integers is None:
            return _clipped(b, y, self.projection_clip)
        output = self.integers.output  # The integer kernel clips around the integer 0, and not the zero point.
        middle = -int(output.zero_point.array()) * float(output.scale.array())
        return quantization.fake_quantize(b, _clipped(b, y, self.projection_clip, middle), output)

    def run(self, b: Builder, x: TensorInfo, auxiliary: TensorInfo | None) -> list[TensorInfo]:
        """The core LSTM serves for a plain cell. Its `clip` is not TFLite's, which bounds the cell's state."""
        extras = self.peepholes or self.norms or self.projection or self.cell_clip > 0 or auxiliary
        is_plain = self.gates == _GATES and self.activation == "TANH" and self.recurrent.rank == 2 and not extras
        if not is_plain or self.weights.constant is None or self.recurrent.constant is None:
            return super().run(b, x, auxiliary)

        def reordered(parts: dict[str, TensorInfo]) -> TensorInfo:
            return b.Unsqueeze(b.Concat(*[parts[gate] for gate in ("input", "output", "forget", "cell")], axis=0), [0])

        weights = reordered(self.gate_weights), reordered(self.gate_recurrent)
        bias = b.Pad(reordered(self.gate_biases), [0, 0, 0, 4 * self.units])
        first = [b.Unsqueeze(state, [0]) for state in self.states]
        y, *last = b.apply("LSTM", [x, *weights, bias, None, *first], {"hidden_size": self.units}, 3)
        return [b.Squeeze(y, [1]), *[b.Squeeze(state, [0]) for state in last]]


class _IntegerKernel:
    """Where the full-integer LSTM rounds and saturates."""

    def __init__(self, op: OperationInfo, cell: LstmCell) -> None:
        if len(op.attrs.get("intermediate_quantization", ())) != 5:
            raise Unsupported("of the integer LSTMs, only the one with int8 activations and int16 gates is supported")
        self.output, self.cell = _qparams(op, "input", 18), _qparams(op, "input", 19)
        self.hidden = _qparams(op, "intermediate", 4)
        scales = [
            float(_qparams(op, "intermediate", _GATES.index(gate)).scale.array()) if cell.norms else _GATE_SCALE
            for gate in cell.gates
        ]
        self.limits = np.repeat(np.array(scales, np.float32) * 2**15, cell.units)

    def saturated(self, b: Builder, sums: TensorInfo) -> TensorInfo:
        if len(set(self.limits)) == 1:
            return _clipped(b, sums, float(self.limits[0]))
        return b.Max(b.Min(sums, self.limits), -self.limits)


def _qparams(op: OperationInfo, role: str, index: int) -> QuantParams:
    if (qparams := quantization.recorded(op, role, index)) is None:
        raise Unsupported(f"its {role} tensor {index} has no quantization parameters")
    return qparams


def _stacked(b: Builder, parts: dict[str, TensorInfo]) -> TensorInfo:
    return b.Concat(*parts.values(), axis=0)


def _clipped(b: Builder, x: TensorInfo, limit: float, middle: float = 0.0) -> TensorInfo:
    """A limit of zero means none."""
    return b.Clip(x, middle - limit, middle + limit) if limit > 0 else x
