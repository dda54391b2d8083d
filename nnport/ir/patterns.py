"""Patterns of operations, and matching them.

    op.Add(op.MatMul("x", op.constant("weights")).named("product"), "bias")

A string binds any tensor, and the same tensor wherever it recurs. A number matches a constant that holds only that
number and does not enlarge the result. `named` binds an operation, `|` gives alternatives, and a keyword asks for an
attribute's value. Inputs after the listed ones are free, and a commutative operator matches in either order.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from nnport.ir import dtypes, shapes
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.ops.families import COMMUTATIVE

# What the names are bound to. Each matched operation is a key too.
Bindings: TypeAlias = dict[str | OperationInfo, Any]
PatternLike: TypeAlias = "Pattern | str | float"
CONSTANT = "constant"  # As a tensor's source. An operator's name starts with a capital or holds a dot.


def outline(operation: OperationInfo) -> tuple[str, ...]:
    """Its operator, and the source of each input: the operator that gives it, a constant, or else nothing."""
    found = [operation.kind]
    for x in operation.inputs:
        found.append("" if x is None else x.producer.kind if x.producer else CONSTANT if x.constant else "")
    return tuple(found)


class Pattern:
    def match(self, tensor: TensorInfo, bound: Bindings) -> Iterator[Bindings]:
        """Each way in which a tensor fits, as the bindings so far with this pattern's added."""
        raise NotImplementedError

    def admits(self, source: str, *sources: str) -> bool:
        """False if no tensor from this source can match. With the sources of an `outline`, more can be ruled out."""
        raise NotImplementedError

    def __or__(self, other: PatternLike) -> Pattern:
        return _Either(self, _pattern(other))

    def __ror__(self, other: PatternLike) -> Pattern:
        return _Either(_pattern(other), self)


class _Either(Pattern):
    def __init__(self, first: Pattern, second: Pattern) -> None:
        self.first, self.second = first, second

    def match(self, tensor: TensorInfo, bound: Bindings) -> Iterator[Bindings]:
        yield from self.first.match(tensor, bound)
        yield from self.second.match(tensor, bound)

    def admits(self, source: str, *sources: str) -> bool:
        return self.first.admits(source, *sources) or self.second.admits(source, *sources)


class _Tensor(Pattern):
    def __init__(self, name: str, inner: Pattern | None = None, constant: bool = False) -> None:
        self.name, self.inner, self.constant = name, inner, constant

    def match(self, tensor: TensorInfo, bound: Bindings) -> Iterator[Bindings]:
        if bound.get(self.name, tensor) is not tensor or (self.constant and tensor.constant is None):
            return
        if self.inner is None:
            yield {**bound, self.name: tensor}
        else:
            yield from self.inner.match(tensor, {**bound, self.name: tensor})

    def admits(self, source: str, *sources: str) -> bool:
        return source == CONSTANT if self.constant else self.inner is None or self.inner.admits(source, *sources)


class _Number(Pattern):
    def __init__(self, number: float) -> None:
        self.number = number

    def admits(self, source: str, *sources: str) -> bool:
        return source == CONSTANT

    def match(self, tensor: TensorInfo, bound: Bindings) -> Iterator[Bindings]:
        if (found := uniform_value(tensor)) is None:
            return
        # Exporters round 1/6 or the root of 2 in their own ways; a whole number is exact.
        if found == self.number or (self.number % 1 and abs(found - self.number) <= _slack(tensor) * abs(self.number)):
            yield bound


def _slack(tensor: TensorInfo) -> float:
    return 0 if not dtypes.is_float(tensor.dtype) else 1e-6 if tensor.dtype.itemsize >= 4 else 1e-3


def uniform_value(tensor: TensorInfo | None) -> float | None:
    """The number that every element of a numeric constant equals, if there is one."""
    if tensor is None or tensor.constant is None or tensor.dtype.kind in "Oc" or not tensor.constant.size:
        return None
    array = tensor.constant.array()
    first: float = array.item(0)
    return first if array.size == 1 or (array.item(-1) == first and np.all(array == array.flat[0])) else None


class OperationPattern(Pattern):
    name: str | None = None
    index = 0
    sources: frozenset[str] | None = None

    def __init__(self, op_types: frozenset[str], operands: tuple[Pattern, ...], attrs: dict[str, Any]) -> None:
        self.op_types, self.operands, self.attrs = op_types, operands, attrs

    def named(self, name: str) -> OperationPattern:
        return self._with(name=name)

    def output(self, index: int) -> OperationPattern:
        """The same operation's result at another position than the first."""
        return self._with(index=index)

    def reading(self, *sources: str) -> OperationPattern:
        """The same, where some input has one of these sources: an operator, which is not matched, or CONSTANT."""
        return self._with(sources=frozenset(sources))

    def _with(self, **changes: object) -> OperationPattern:
        pattern = copy.copy(self)
        vars(pattern).update(changes)
        return pattern

    def admits(self, source: str, *sources: str) -> bool:
        if sources and self.sources and self.sources.isdisjoint(sources):
            return False
        orders = [sources, sources[::-1]] if source in COMMUTATIVE else [sources]
        return source in self.op_types and any(
            all(operand.admits(each) for operand, each in zip(self.operands, order)) for order in orders
        )

    def match(self, tensor: TensorInfo, bound: Bindings) -> Iterator[Bindings]:
        operation = tensor.producer
        if operation is None or operation.kind not in self.op_types:
            return
        if self.index >= len(operation.outputs) or operation.outputs[self.index] is not tensor:
            return
        if self.name and bound.get(self.name, operation) is not operation:
            return
        if self.attrs and any(operation.attrs.get(key) != value for key, value in self.attrs.items()):
            return
        if self.sources and self.sources.isdisjoint(outline(operation)[1:]):
            return
        inputs, commutes = operation.inputs, operation.kind in COMMUTATIVE
        if len(inputs) < len(self.operands) or (commutes and self.operands and len(inputs) != len(self.operands)):
            return
        bound = {**bound, operation: None, self.name or "": operation}
        if not self.operands:
            yield bound
            return
        yield from self._match_inputs(operation, inputs, 0, bound)
        if commutes and len(inputs) == 2:
            yield from self._match_inputs(operation, inputs[::-1], 0, bound)

    def _match_inputs(
        self, operation: OperationInfo, inputs: tuple[TensorInfo | None, ...], start: int, bound: Bindings
    ) -> Iterator[Bindings]:
        tensor, operand = inputs[start], self.operands[start]
        if tensor is None:
            return
        for more in operand.match(tensor, bound):
            if type(operand) is _Number and _enlarges(tensor, operation):
                continue
            if start + 1 == len(self.operands):
                yield more
            else:
                yield from self._match_inputs(operation, inputs, start + 1, more)


def _enlarges(constant: TensorInfo, operation: OperationInfo) -> bool:
    """Whether broadcasting with the constant may give the result another shape than it would have without."""
    others = (tensor for tensor in operation.inputs if tensor is not None and tensor is not constant)
    return constant.shape != () and not any(shapes.same(tensor.shape, operation.output.shape) for tensor in others)


def _pattern(value: PatternLike) -> Pattern:
    if isinstance(value, Pattern):
        return value
    return _Tensor(value) if isinstance(value, str) else _Number(value)


class _Patterns:
    """`op.Relu("x")` is a pattern for a core operator, and `op[{"Add", "Sub"}]("x", "y")` one for any of several."""

    def __getattr__(self, op_type: str) -> Callable[..., OperationPattern]:
        if not op_type[:1].isupper():
            raise AttributeError(op_type)
        return self[op_type,]

    def __getitem__(self, op_types: Any) -> Callable[..., OperationPattern]:
        kinds = frozenset([op_types] if isinstance(op_types, str) else op_types)
        return lambda *operands, **attrs: OperationPattern(kinds, tuple(map(_pattern, operands)), attrs)

    def constant(self, name: str) -> Pattern:
        """Binds a constant."""
        return _Tensor(name, constant=True)

    def tensor(self, name: str, pattern: Pattern) -> Pattern:
        """Binds the tensor that another pattern matches."""
        return _Tensor(name, pattern)


op = _Patterns()
