"""An exported program as PyTorch runs it: in order, with writes in place and with tensors that share memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nnport.frontends.pytorch.archive import Storage
from nnport.frontends.pytorch.sizes import Limits, typical
from nnport.ir import DType, Shape

_CHECKS = ("aten._assert", "aten._functional_assert", "aten.sym_constrain_range", "aten._print", "aten._linalg_check")


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie in its storage. A size, a stride or the offset is a number or a formula."""

    dims: Shape = ()
    strides: Shape = ()
    offset: int | str = 0

    @property
    def order(self) -> tuple[int, ...]:
        """The axes, from the outermost in memory to the innermost."""
        return tuple(sorted(range(len(self.dims)), key=lambda axis: -typical(self.strides[axis])))

    @property
    def is_contiguous(self) -> bool:
        return self._is_packed(tuple(range(len(self.dims))))

    @property
    def is_dense(self) -> bool:
        """Whether it would be contiguous with its axes in some order."""
        return self._is_packed(self.order)

    def _is_packed(self, order: tuple[int, ...]) -> bool:
        sizes, strides = ([typical(each[axis]) for axis in order] for each in (self.dims, self.strides))
        return 0 in sizes or all(
            size == 1 or strides[at] == math.prod(sizes[at + 1 :]) for at, size in enumerate(sizes)
        )


@dataclass(eq=False)
class Value:
    """A tensor, or a Python number that is computed at run time. Those of a branch or a loop have no name."""

    name: str
    dtype: DType
    layout: Layout = Layout()
    is_number: bool = False
    formula: int | str | None = None  # An integer's value, in terms of sizes.


@dataclass(eq=False)
class Node:
    operator: str  # Such as "aten.add", "operator.mul" or "higher_order.cond".
    overload: str
    arguments: dict[str, Any]  # Values, graphs, plain data and lists of these, in the order of the operator's schema.
    results: list[Value | None]
    name: str = ""
    autocast: DType | None = None  # The type in which torch.autocast computes products here.

    @property
    def is_check(self) -> bool:
        """Whether it only asserts or prints."""
        return self.operator.startswith(_CHECKS)


@dataclass(eq=False)
class Graph:
    inputs: list[Value]
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)


class Enumerated(int):
    """One of torch's layouts or memory formats, by its number in the file."""


@dataclass
class Program:
    graph: Graph  # Its inputs are the user's.
    output_names: list[str]
    weights: dict[Value, Stored]  # Parameters, buffers and constants.
    updates: dict[Value, Value]  # In a program without in-place operators, what is written to a buffer or an input.
    conditions: list[str]  # On the inputs' sizes.

    @property
    def limits(self) -> Limits:
        return Limits({value.name: value.layout.dims for value in self.graph.inputs}, self.conditions)


class Stored(NamedTuple):
    storage: Storage
    dtype: DType
    layout: Layout


def values_in(argument: Any) -> Iterator[Value]:
    if isinstance(argument, Value):
        yield argument
    elif isinstance(argument, list):
        for each in argument:
            yield from values_in(each)


def mapped(argument: Any, function: Callable[[Any], Any]) -> Any:
    """An argument with a function applied to whatever in it is no list."""
    return [mapped(each, function) for each in argument] if isinstance(argument, list) else function(argument)
