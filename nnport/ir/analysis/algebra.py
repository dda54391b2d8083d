"""Reading a few operations as a formula, so that a rewrite need not list the ways to spell it.

Each reading stops at a tensor that something else uses too, since that one has to stay.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.operands import fits_into, sole_producer
from nnport.ir.patterns import uniform_value

DEPTH = 8  # No formula is deeper, and a long chain of arithmetic must not be read again from each of its links.
_MOST_UNIFORM_ELEMENTS = 1 << 12
_LINEAR = ("Add", "Div", "Mul", "Neg", "Sub")


def close(found: float, wanted: float, like: TensorInfo) -> bool:
    """Whether two numbers differ only by how an exporter rounded them."""
    return math.isclose(found, wanted, rel_tol=2e-3 if like.dtype == dtypes.FLOAT16 else 5e-6)


def number(operand: TensorInfo, x: TensorInfo) -> float | None:
    """The one number that a constant applies to every element of `x`."""
    if operand.constant is None or operand.constant.size > _MOST_UNIFORM_ELEMENTS or not fits_into(operand, x):
        return None
    return uniform_value(operand)


def with_number(operation: OperationInfo) -> tuple[TensorInfo, float] | None:
    """The operands of a binary operation of which one, in either place, is just a number."""
    if len(operation.inputs) != 2:
        return None
    x, other = operation.input(0), operation.input(1)
    if x.constant is not None:
        x, other = other, x
    value = number(other, x)
    return None if value is None else (x, value)


class Line(NamedTuple):
    """scale * x + offset"""

    x: TensorInfo
    scale: float = 1.0
    offset: float = 0.0

    def of(self, inner: "Line") -> "Line":
        return Line(inner.x, self.scale * inner.scale, self.scale * inner.offset + self.offset)


def line(tensor: TensorInfo, shared: bool = False) -> Line:
    """What a tensor is computed from by arithmetic with numbers. With `shared`, other uses do not stop the reading."""
    found = Line(tensor)
    for _ in range(DEPTH):
        operation = found.x.made_by(*_LINEAR) if shared else sole_producer(found.x, *_LINEAR)
        if operation is None or (step := step_of(operation)) is None:
            break
        found = found.of(step)
    return found


def step_of(operation: OperationInfo) -> Line | None:
    """One operation as a line."""
    if operation.kind == "Neg":
        return Line(operation.input(0), -1.0)
    if (operands := with_number(operation)) is None or not math.isfinite(operands[1]):
        return None
    x, value = operands
    comes_first = x is operation.inputs[0]
    match operation.kind:
        case "Add":
            return Line(x, 1.0, value)
        case "Mul":
            return Line(x, value)
        case "Sub":
            return Line(x, 1.0, -value) if comes_first else Line(x, -1.0, value)
        case "Div" if comes_first and value:
            return Line(x, 1 / value)
    return None


@dataclass
class Product:
    """coefficient * factors / divisors"""

    coefficient: float = 1.0
    factors: list[TensorInfo] = field(default_factory=list)
    divisors: list[TensorInfo] = field(default_factory=list)

    def without(self, *tensors: TensorInfo) -> "Product":
        rest = Product(self.coefficient, list(self.factors), list(self.divisors))
        for tensor in tensors:
            (rest.factors if tensor in rest.factors else rest.divisors).remove(tensor)
        return rest

    def times(self, b: Builder, x: TensorInfo) -> TensorInfo:
        """Build this product with one more factor."""
        for factor in self.factors:
            x = b.Mul(x, factor)
        for divisor in self.divisors:
            x = b.Div(x, divisor)
        return x if close(self.coefficient, 1, x) else b.Mul(x, self.coefficient)


def product(result: TensorInfo) -> Product:
    """A float tensor as a product. The tensor itself may have any number of uses."""
    found, pending, steps = Product(), [(result, False)], 0
    while pending:
        tensor, divides = pending.pop()
        kinds = ("Div", "Mul", "Neg", "Reciprocal")
        operation = tensor.made_by(*kinds) if tensor is result else sole_producer(tensor, *kinds)
        if operation is None or (steps := steps + 1) > DEPTH:
            (found.divisors if divides else found.factors).append(tensor)
        elif operation.kind == "Reciprocal":
            pending.append((operation.input(0), not divides))
        elif (step := step_of(operation)) and step.scale:
            found.coefficient *= 1 / step.scale if divides else step.scale
            pending.append((step.x, divides))
        elif operation.kind == "Div" and number(operation.input(0), operation.input(1)) == 1:
            pending.append((operation.input(1), not divides))
        else:
            pending += [(operation.input(1), divides != (operation.kind == "Div")), (operation.input(0), divides)]
    return found


def terms(result: TensorInfo) -> list[tuple[int, TensorInfo]]:
    """A tensor as a sum, each term with its sign. The tensor itself may have any number of uses."""
    found, pending, steps = [], [(1, result)], 0
    while pending:
        sign, tensor = pending.pop()
        operation = tensor.made_by("Add", "Sub") if tensor is result else sole_producer(tensor, "Add", "Sub")
        if operation is None or (steps := steps + 1) > DEPTH:
            found.append((sign, tensor))
        else:
            pending += [(-sign if operation.kind == "Sub" else sign, operation.input(1)), (sign, operation.input(0))]
    return found


def square_of(tensor: TensorInfo) -> TensorInfo | None:
    """The tensor of which this one is the square."""
    if (times := tensor.made_by("Mul")) and times.inputs[0] is times.inputs[1]:
        return times.input(0)
    if (power := tensor.made_by("Pow")) and number(power.input(1), power.input(0)) == 2:
        return power.input(0)
    return None


def polynomial(tensor: TensorInfo, x: TensorInfo, depth: int = DEPTH) -> dict[int, float] | None:
    """A tensor as a polynomial in `x`: the coefficient of each power."""
    if tensor is x:
        return {1: 1.0}
    if (value := number(tensor, x)) is not None:
        return {0: value}
    if not depth or (operation := sole_producer(tensor, "Add", "Div", "Mul", "Neg", "Pow")) is None:
        return None
    left = polynomial(operation.input(0), x, depth - 1)
    right = {0: -1.0} if operation.kind == "Neg" else polynomial(operation.input(1), x, depth - 1)
    if left is None or right is None:
        return None
    match operation.kind:
        case "Add":
            return {power: left.get(power, 0) + right.get(power, 0) for power in left | right}
        case "Mul" | "Neg" if len(left) == 1 or len(right) == 1:
            return {m + n: a * b for m, a in left.items() for n, b in right.items()}
        case "Div" if right.keys() == {0} and right[0]:
            return {power: each / right[0] for power, each in left.items()}
        case "Pow" if left == {1: 1} and right in ({0: 2}, {0: 3}):
            return {int(right[0]): 1.0}
    return None
