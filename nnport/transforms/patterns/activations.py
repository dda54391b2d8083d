"""Activations that are spelled in arithmetic."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.analysis.algebra import (
    DEPTH,
    Line,
    Product,
    close,
    line,
    number,
    polynomial,
    product,
    with_number,
)
from nnport.ir.analysis.operands import fits_into, is_fusable, sole_producer
from nnport.ir.patterns import op
from nnport.transforms.registry import rules

fuse_activations = rules(
    "fuse_activations",
    "Arithmetic that spells Clip, LeakyRelu, PRelu, HardSigmoid, HardSwish, Swish, Mish or Gelu becomes that operator",
)
_CLAMPS = ("Clip", "Max", "Min", "Relu")
_CURVES = ("Clip", "Erf", "Erfc", "HardSigmoid", "Sigmoid", "Tanh")
_GELU_SLOPE = math.sqrt(2 / math.pi)
# Gelu is x * (curve(polynomial) + lift) / 2. For each curve: the polynomial, the lift and the operator's attribute.
_GELUS = {
    "Erf": ({1: math.sqrt(0.5)}, 1, "none"),
    "Erfc": ({1: -math.sqrt(0.5)}, 0, "none"),
    "Tanh": ({1: _GELU_SLOPE, 3: 0.044715 * _GELU_SLOPE}, 1, "tanh"),
}


class Clamp(NamedTuple):
    x: TensorInfo
    low: float
    high: float


def _clamp(operation: OperationInfo | None) -> Clamp | None:
    """An operation as a clamp between two numbers."""
    if operation is None:
        return None
    if operation.kind == "Relu":
        return Clamp(operation.input(0), 0, math.inf)
    if operation.kind == "Clip":
        given = (operation.optional_input(1), operation.optional_input(2))
        low, high = (float(t.value.item()) if t else limit for t, limit in zip(given, (-math.inf, math.inf)))
        return Clamp(operation.input(0), low, high) if low <= high else None
    if (operands := with_number(operation)) is None or math.isnan(operands[1]):
        return None
    x, limit = operands
    return Clamp(x, limit, math.inf) if operation.kind == "Max" else Clamp(x, -math.inf, limit)


@fuse_activations(op[_CLAMPS]())
def merge_clamps(b: Builder, root: OperationInfo) -> TensorInfo | None:
    if not is_fusable(root.output) or (outer := _clamp(root)) is None:
        return None
    x, low, high = outer
    if inner := _clamp(sole_producer(x, *_CLAMPS)):
        x = inner.x
        low, high = (min(max(limit, outer.low), outer.high) for limit in (inner.low, inner.high))
    if (low, high) == (0, math.inf):
        return b.Relu(x) if inner or root.kind != "Relu" else None
    if (low, high) == (-math.inf, math.inf):
        return x
    return b.Clip(x, None if low == -math.inf else low, None if high == math.inf else high) if inner else None


def _ramp(operation: OperationInfo | None) -> tuple[Line, float] | None:
    """A Clip from zero or a HardSigmoid, as a line that is clipped to [0, 1] and the height by which that is scaled."""
    if operation and operation.kind == "HardSigmoid":
        x = operation.input(0)
        return Line(x, operation.attrs["alpha"], operation.attrs["beta"]).of(line(x)), 1.0
    if (clamp := _clamp(operation)) and clamp.low == 0 and 0 < clamp.high < math.inf:
        return Line(clamp.x, 1 / clamp.high).of(line(clamp.x)), clamp.high
    return None


def _hard_sigmoid(b: Builder, ramp: Line) -> TensorInfo:
    return b.HardSigmoid(ramp.x, alpha=float(np.float32(ramp.scale)), beta=float(np.float32(ramp.offset)))


@fuse_activations(op.Clip())
def clipped_line(b: Builder, root: OperationInfo) -> TensorInfo | None:
    """clip(a * x + b, 0, 1)"""
    if not is_fusable(root.output) or (found := _ramp(root)) is None:
        return None
    ramp, height = found
    return _hard_sigmoid(b, ramp) if height == 1 and ramp.x is not root.input(0) else None


class _Gated(NamedTuple):
    """x * gate = height * op_type(x)"""

    op_type: str
    height: float
    attrs: dict[str, Any]


def _gated(x: TensorInfo, gate: TensorInfo) -> _Gated | None:
    inner, scale, offset = line(gate)
    if (curve := sole_producer(inner, *_CURVES)) is None:
        return None
    if curve.kind in ("Clip", "HardSigmoid"):
        if offset or (found := _ramp(curve)) is None:
            return None
        ramp, height = found
        is_standard = ramp.x is x and close(ramp.scale, 1 / 6, x) and close(ramp.offset, 0.5, x)
        return _Gated("HardSwish", scale * height, {}) if is_standard else None
    if curve.kind == "Tanh" and (softplus := sole_producer(curve.input(0), "Softplus")):
        return _Gated("Mish", scale, {}) if softplus.input(0) is x and not offset else None
    argument = polynomial(curve.input(0), x) or {}
    if curve.kind == "Sigmoid":
        is_swish = not offset and argument.keys() == {1} and argument[1] > 0
        return _Gated("Swish", scale, {"alpha": argument[1]}) if is_swish else None
    wanted, lift, approximation = _GELUS[curve.kind]
    if offset != lift * scale or argument.keys() != wanted.keys():
        return None
    is_standard = all(close(argument[power], wanted[power], x) for power in wanted)
    return _Gated("Gelu", 2 * scale, {"approximate": approximation}) if is_standard else None


def _makes_up_for(whole: Product, height: float) -> bool:
    """Models write a sixth as 0.16667 or worse. What that leaves over stays as a factor, which a layer can take in."""
    return math.isclose(whole.coefficient * height, 1, rel_tol=1e-2)


@fuse_activations(op["Mul", "Div"]())
def gated_product(b: Builder, root: OperationInfo) -> TensorInfo | None:
    """x times a gate that depends on x, or a Clip scaled down to [0, 1], wherever in a product the numbers stand."""
    if not is_fusable(root.output):
        return None
    whole = product(root.output)
    for x, gate in itertools.permutations(whole.factors, 2):
        if len(x.uses) > 1 and (gated := _gated(x, gate)) and _makes_up_for(whole, gated.height):
            whole.coefficient *= gated.height
            return whole.without(x, gate).times(b, b.apply(gated.op_type, [x], gated.attrs)[0])
    for factor in whole.factors:
        if (found := _ramp(sole_producer(factor, "Clip"))) and _makes_up_for(whole, found[1]):
            whole.coefficient *= found[1]
            return whole.without(factor).times(b, _hard_sigmoid(b, found[0]))
    return None


class _Bent(NamedTuple):
    """above * x where x is positive, and below * x elsewhere. The slopes are numbers or arrays."""

    x: TensorInfo
    above: Any = 1.0
    below: Any = 1.0

    def larger(self, other: "_Bent") -> "_Bent":
        return _Bent(self.x, np.maximum(self.above, other.above), np.minimum(self.below, other.below))

    def scaled(self, factor: Any) -> "_Bent":
        return _Bent(self.x, self.above * factor, self.below * factor)


def _bent(tensor: TensorInfo, depth: int) -> _Bent:
    operation = sole_producer(tensor, "Abs", "Add", "Max", "Min", "Mul", "Neg", "Relu", "Sub") if depth else None
    return (operation and _bend(operation, depth - 1)) or _Bent(tensor)


def _bend(operation: OperationInfo, depth: int) -> _Bent | None:
    kind, operands = operation.kind, [tensor for tensor in operation.inputs if tensor and tensor.constant is None]
    constants = [tensor for tensor in operation.inputs if tensor and tensor.constant is not None]
    if not operands or len(operation.inputs) > 2 or (constants and kind in ("Add", "Sub")):
        return None
    if kind == "Mul" and not constants:
        return None
    first = _bent(operands[0], depth)
    if kind == "Mul":
        return first.scaled(constants[0].value) if fits_into(constants[0], first.x) else None
    if kind == "Neg":
        return first.scaled(-1)
    if kind == "Abs":
        return first.larger(first.scaled(-1))
    if kind == "Relu" or (constants and number(constants[0], first.x) == 0):
        second = _Bent(first.x, 0.0, 0.0)
    elif len(operands) < 2 or (second := _bent(operands[1], depth)).x is not first.x:
        return None
    if kind in ("Max", "Relu"):
        return first.larger(second)
    if kind == "Min":
        return first.scaled(-1).larger(second.scaled(-1)).scaled(-1)
    second = second.scaled(-1) if kind == "Sub" else second
    return _Bent(first.x, first.above + second.above, first.below + second.below)


def _rectifier(b: Builder, bent: _Bent | None) -> TensorInfo | None:
    if bent is None or not np.allclose(bent.above, 1, rtol=2e-7, atol=0):
        return None
    slope = np.asarray(bent.below, bent.x.dtype)
    if np.any(slope != slope.flat[0]):
        return b.PRelu(bent.x, slope)
    return b.LeakyRelu(bent.x, alpha=slope.item(0)) if slope.item(0) else b.Relu(bent.x)


@fuse_activations(op["Add", "Max", "Min", "Sub"]())
def two_slopes(b: Builder, root: OperationInfo) -> TensorInfo | None:
    """Whatever has slope 1 above zero and another below: relu(x) - a * relu(-x), max(a * x, x) and their like."""
    if not is_fusable(root.output) or len(root.inputs) != 2 or root.input(0).constant or root.input(1).constant:
        return None
    return _rectifier(b, _bend(root, DEPTH // 2 + 1))


@fuse_activations(
    op.Where(op["Greater", "GreaterOrEqual"]("x", 0), "positive", "negative")
    | op.Where(op["Less", "LessOrEqual"]("x", 0), "negative", "positive")
)
def chosen_slopes(b: Builder, x: TensorInfo, positive: TensorInfo, negative: TensorInfo) -> TensorInfo | None:
    """where(x > 0, x, a * x). With a plain 0 in place of the product it stays, as that also gets rid of NaN."""
    if positive is not x or not is_fusable(x):
        return None
    below = _bent(negative, 2)
    return _rectifier(b, below._replace(above=1.0)) if below.x is x else None


@fuse_activations(op.Reciprocal(op.Add(op.Exp(op.Neg("x")), 1)) | op.Div(1, op.Add(op.Exp(op.Neg("x")), 1)))
def logistic(b: Builder, x: TensorInfo) -> TensorInfo | None:
    return b.Sigmoid(x) if is_fusable(x) else None
