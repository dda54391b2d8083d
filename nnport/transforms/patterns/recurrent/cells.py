"""Recognizing one step of an LSTM or a GRU."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nnport.errors import NotKnown
from nnport.ir import Array, Builder, OperationInfo, TensorInfo
from nnport.ir.analysis.operands import is_fusable
from nnport.ir.analysis.pieces import piece
from nnport.ir.patterns import Bindings, op, uniform_value
from nnport.transforms.patterns.recurrent.gates import GateInput, NoCell, Weights, require

GATES = ("Clip", "HardSigmoid", "Sigmoid")
_SQUASHES = ("Relu", "Sigmoid", "Tanh")
_HARD_ALPHA, _HARD_BETA = float(np.float32(0.2)), 0.5


@dataclass
class Cell:
    """One step, with its gates in ONNX's order. Its states are h, and for an LSTM c."""

    op_type: str
    attrs: dict[str, Any]
    products: dict[TensorInfo, Weights]  # What the gates read, the hidden state too.
    bias: Array
    peepholes: Array | None
    before: list[TensorInfo | None]  # An LSTM's h is None until it is told apart from the inputs.
    after: list[TensorInfo]


class _Gate(NamedTuple):
    activation: str
    affine: GateInput


def _gate(b: Builder, tensor: TensorInfo, width: int, opaque: Collection[TensorInfo], sign: int = 1) -> _Gate:
    """A tensor as an activation of an affine function. With sign -1, the gate that is 1 minus this one."""
    require(tensor.rank == 2 and tensor.size(1) == width)
    start = 0
    if (part := piece(tensor)) and part.axis == 1:
        tensor, start = part.source, part.start
    if (activation := tensor.made_by(*GATES, *_SQUASHES)) is None:
        raise NoCell(f"{tensor.label} is no gate")
    affine, kind, factor = GateInput(b, width, opaque), activation.kind, 1.0
    if kind == "Clip":
        require([uniform_value(each) for each in activation.inputs[1:]] == [0, 1])
    if kind in ("Clip", "HardSigmoid"):  # Other rewrites may have moved the slope of some gates into their weights.
        kind, factor = "HardSigmoid", activation.attrs.get("alpha", 1) / _HARD_ALPHA
        affine.bias += sign * (activation.attrs.get("beta", 0) - _HARD_BETA) / _HARD_ALPHA
    affine.add(activation.input(0), start, np.full(width, sign * factor))
    return _Gate(kind, affine)


def _products(b: Builder, gates: Sequence[_Gate], result: TensorInfo) -> dict[TensorInfo, Weights]:
    """Each source's weights for all the gates."""
    sources = gates[0].affine.products
    require(sources and all(gate.affine.products.keys() == sources.keys() for gate in gates))
    require(all(not gate.affine.elementwise for gate in gates) and all(_is_batch(each, result) for each in sources))
    return {each: Weights.stacked(b, [gate.affine.products[each] for gate in gates]) for each in sources}


def _is_batch(tensor: TensorInfo, result: TensorInfo) -> bool:
    """Whether a tensor has a row for each of the result's, and not one that is broadcast."""
    return tensor.rank == 2 and (tensor.dims[0] != 1 or result.dims[0] == 1)


def _attributes(width: int, *activations: str) -> dict[str, Any]:
    attrs: dict[str, Any] = {"hidden_size": width}
    if activations[0] != "Sigmoid" or set(activations[1:]) != {"Tanh"}:
        attrs["activations"] = activations
    if activations[0] == "HardSigmoid":
        attrs.update(activation_alpha=(_HARD_ALPHA,), activation_beta=(_HARD_BETA,))
    return attrs


def _is_gate(tensor: TensorInfo) -> bool:
    cut = tensor.made_by("Slice", "Split")
    return (cut.input(0) if cut else tensor).made_by(*GATES) is not None


_MEMORY = op.tensor("c_next", op.Add(op.Mul("forget", "c"), op.Mul("input", "candidate")))
_LSTM = op.Mul("output", op[_SQUASHES](_MEMORY).named("squash"))


def _lstm(b: Builder, h_next: TensorInfo, found: Bindings) -> Cell:
    c, c_next, width = found["c"], found["c_next"], h_next.size(1)
    require(all(_is_gate(found[name]) for name in ("input", "output", "forget")))
    require(_is_batch(c, h_next) and _is_batch(c_next, h_next) and c.size(1) == width)
    gates = [_gate(b, found[name], width, (c, c_next)) for name in ("input", "output", "forget", "candidate")]
    require(len({gate.activation for gate in gates[:3]}) == 1 and gates[3].activation in _SQUASHES)
    seen = zip(gates, (c, c_next, c))
    peepholes = np.concatenate([gate.affine.elementwise.pop(state, np.zeros(width)) for gate, state in seen])
    return Cell(
        "LSTM",
        _attributes(width, gates[0].activation, gates[3].activation, found["squash"].kind),
        _products(b, gates, h_next),
        np.concatenate([*[gate.affine.bias for gate in gates], np.zeros(4 * width)]),
        peepholes if peepholes.any() else None,
        [None, c],
        [h_next, c_next],
    )


# "keep" is the share of the old state, which is ONNX's update gate; "take" is the share of the candidate.
_CANDIDATE = op.tensor("candidate", op[_SQUASHES]())
_GRU = (
    op.Add(op.Mul("keep", "h"), op.Mul(op.Sub(1, "keep"), _CANDIDATE))
    | op.Add(op.Mul(op.Sub(1, "take"), "h"), op.Mul("take", _CANDIDATE))
    | op.Add(_CANDIDATE, op.Mul("keep", op.Sub("h", "candidate")))
    | op.Add("h", op.Mul("take", op.Sub(_CANDIDATE, "h")))
)


def _gru(b: Builder, h_next: TensorInfo, found: Bindings) -> Cell:
    h, width, share = found["h"], h_next.size(1), found.get("keep") or found["take"]
    require(_is_gate(share) and _is_batch(h, h_next) and h.size(1) == width)
    update = _gate(b, share, width, [h], 1 if "keep" in found else -1)
    candidate = _gate(b, found["candidate"], width, [h])
    resets_after = bool(candidate.affine.elementwise)
    share, recurrent = (_reset_after if resets_after else _reset_before)(b, candidate.affine, h)
    reset = _gate(b, share, width, [h])
    require(reset.activation == update.activation and h not in candidate.affine.products)
    candidate.affine.products[h] = recurrent.products[h]
    gates = [update, reset, candidate]
    return Cell(
        "GRU",
        _attributes(width, update.activation, candidate.activation) | {"linear_before_reset": int(resets_after)},
        _products(b, gates, h_next),
        np.concatenate([*[gate.affine.bias for gate in gates], np.zeros(2 * width), recurrent.bias]),
        None,
        [h],
        [h_next],
    )


def _gated(tensor: TensorInfo) -> tuple[TensorInfo, TensorInfo] | None:
    """A product as a gate and what it lets through."""
    if (product := tensor.made_by("Mul")) is None:
        return None
    gate, other = sorted((product.input(0), product.input(1)), key=_is_gate, reverse=True)
    return (gate, other) if _is_gate(gate) else None


def _reset_before(b: Builder, candidate: GateInput, h: TensorInfo) -> tuple[TensorInfo, GateInput]:
    """Take (reset * h) @ weights out of the candidate, and return the reset gate and the function of h."""
    for source in candidate.products:
        if (gated := _gated(source)) and gated[1] is h:
            recurrent = GateInput(b, candidate.width)
            recurrent.products[h] = candidate.products.pop(source)
            return gated[0], recurrent
    raise NoCell("the candidate does not read the state")


def _reset_after(b: Builder, candidate: GateInput, h: TensorInfo) -> tuple[TensorInfo, GateInput]:
    """Take reset * (h @ weights + bias) out of the candidate, and return the reset gate and the function of h."""
    term, factor = candidate.elementwise.popitem()
    if (gated := _gated(term)) is None:
        raise NoCell("the candidate has no reset gate")
    recurrent = GateInput(b, candidate.width, [h])
    recurrent.add(gated[1], 0, factor)
    require(list(recurrent.products) == [h] and not recurrent.elementwise)
    return gated[0], recurrent


def cell_at(operation: OperationInfo) -> Cell | None:
    """The cell whose new hidden state is an operation's result."""
    result = operation.output
    if not is_fusable(result) or result.shape is None or result.rank != 2:
        return None
    pattern, read = (_LSTM, _lstm) if operation.kind == "Mul" else (_GRU, _gru)
    for found in pattern.match(result, {}):
        with contextlib.suppress(NotKnown):
            return read(Builder(), result, found)  # It only folds constants, so it needs no graph.
    return None
