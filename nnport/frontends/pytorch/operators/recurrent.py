"""Recurrent layers and their cells."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from nnport.errors import Unsupported
from nnport.frontends.pytorch.operands import casting, lowers
from nnport.frontends.pytorch.operators.activations import IN_TRAINING
from nnport.ir import Builder, TensorInfo
from nnport.ir.analysis.values import filling
from nnport.ir.ops.steps import part, plus, reversed_along


class _Kind(NamedTuple):
    op_type: str
    gates: tuple[int, ...]  # Where torch has each of the core operator's.
    attrs: dict[str, Any]


_KINDS = {
    "lstm": _Kind("LSTM", (0, 3, 1, 2), {}),
    "gru": _Kind("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "rnn_tanh": _Kind("RNN", (0,), {}),
    "rnn_relu": _Kind("RNN", (0,), {"activations": ["Relu"]}),
}


class _Weights(NamedTuple):
    """Of one layer in one direction."""

    input: TensorInfo
    recurrent: TensorInfo
    input_bias: TensorInfo | None = None
    recurrent_bias: TensorInfo | None = None
    projection: TensorInfo | None = None


def _layer(
    b: Builder, kind: _Kind, x: TensorInfo, states: Sequence[TensorInfo], directions: Sequence[_Weights]
) -> list[TensorInfo]:
    """The results as [time, direction, batch, features], and the last states."""
    hidden = directions[0].input.size(0) // len(kind.gates)
    rows = [gate * hidden + row for gate in kind.gates for row in range(hidden)]

    def stacked(field: str) -> TensorInfo:
        given = [getattr(each, field) or b.constant([0] * len(rows), x.dtype) for each in directions]
        return b.Concat(*[b.Unsqueeze(b.Gather(each, rows), [0]) for each in given], axis=0)

    has_bias = directions[0].input_bias or directions[0].recurrent_bias
    bias = b.Concat(stacked("input_bias"), stacked("recurrent_bias"), axis=1) if has_bias else None
    attrs = {name: value * len(directions) if isinstance(value, list) else value for name, value in kind.attrs.items()}
    attrs |= {"hidden_size": hidden, "direction": "bidirectional" if len(directions) == 2 else "forward"}
    initial = [None if filling(each) == 0 else each for each in states]
    return b.apply(
        kind.op_type, [x, stacked("input"), stacked("recurrent"), bias, None, *initial], attrs, 1 + len(states)
    )


def _projecting_layer(
    b: Builder, x: TensorInfo, states: Sequence[TensorInfo], directions: Sequence[_Weights]
) -> list[TensorInfo]:
    """An LSTM with a projection, which the core operator lacks."""

    def step(weights: _Weights, b: Builder, h: TensorInfo, c: TensorInfo, drive: TensorInfo) -> list[TensorInfo]:
        gates = b.Add(drive, b.Gemm(h, weights.recurrent, weights.recurrent_bias, transB=1))
        i, f, g, o = b.apply("Split", [gates], {"axis": 1, "num_outputs": 4}, 4)
        c = b.Add(b.Mul(b.Sigmoid(f), c), b.Mul(b.Sigmoid(i), b.Tanh(g)))
        h = b.Gemm(b.Mul(b.Sigmoid(o), b.Tanh(c)), weights.projection, transB=1)
        return [h, c, h]

    results = []
    for index, weights in enumerate(directions):
        drives = plus(b, b.MatMul(reversed_along(b, x, *[0] * index), b.Transpose(weights.input)), weights.input_bias)
        h, c, y = b.scan([b.Gather(each, index) for each in states], [drives], functools.partial(step, weights))
        results.append([b.Unsqueeze(reversed_along(b, y, *[0] * index), [1]), b.Unsqueeze(h, [0]), b.Unsqueeze(c, [0])])
    return [b.Concat(*parts, axis=axis) for parts, axis in zip(zip(*results), (1, 0, 0))]


def layers(
    kind: _Kind,
    b: Builder,
    x: TensorInfo,
    hx: Any,
    params: Sequence[TensorInfo],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[TensorInfo]:
    if train and dropout and num_layers > 1:
        raise Unsupported(IN_TRAINING)
    count = 1 + bidirectional
    each = len(params) // (num_layers * count)
    groups = [params[start : start + each] for start in range(0, len(params), each)]
    weights = [_Weights(*group) if has_biases else _Weights(*group[:2], None, None, *group[2:]) for group in groups]  # type: ignore[call-arg]
    y, last = b.Transpose(x, perm=(1, 0, 2)) if batch_first else x, []
    for first in range(0, len(weights), count):
        states = [part(b, state, 0, first, first + count) for state in (hx if isinstance(hx, list) else [hx])]
        own = weights[first : first + count]
        y, *states = _projecting_layer(b, y, states, own) if own[0].projection else _layer(b, kind, y, states, own)
        y = (
            b.Reshape(b.Transpose(y, perm=(0, 2, 1, 3)), [0, 0, count * y.size(3)])
            if bidirectional
            else b.Squeeze(y, [1])
        )
        last.append(states)
    return [b.Transpose(y, perm=(1, 0, 2)) if batch_first else y, *[b.Concat(*parts, axis=0) for parts in zip(*last)]]


def cell(
    kind: _Kind,
    b: Builder,
    x: TensorInfo,
    hx: Any,
    w_ih: TensorInfo,
    w_hh: TensorInfo,
    b_ih: TensorInfo | None = None,
    b_hh: TensorInfo | None = None,
) -> list[TensorInfo]:
    states = [b.Unsqueeze(state, [0]) for state in (hx if isinstance(hx, list) else [hx])]
    _, *states = _layer(b, kind, b.Unsqueeze(x, [0]), states, [_Weights(w_ih, w_hh, b_ih, b_hh)])
    return [b.Squeeze(state, [0]) for state in states]


for _name, _kind in _KINDS.items():
    lowers(f"{_name}.input", by=casting)(functools.partial(layers, _kind))
    lowers(f"{_name}_cell", by=casting)(functools.partial(cell, _kind))
