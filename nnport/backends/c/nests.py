"""Loop nests over strided views, which serve for elementwise operators, for moving data, and for reductions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nnport.backends.c import formulas, syntax
from nnport.backends.c.formulas import Formula
from nnport.backends.c.kernel import Kernel, Reach, Site, Turns, add_kernel, bytes_of, rows_given
from nnport.ir import Builder, DType, OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.costs import elements

_FEWEST_MOVED_BYTES = 32  # For fewer, a call of memmove costs more than it saves.


class View(NamedTuple):
    """Where in a tensor each iteration is, in elements."""

    strides: tuple[int, ...]
    offset: int = 0


class Reduction(NamedTuple):
    """The innermost loops combine their values: `step` takes the total so far and a value."""

    axes: int
    step: Formula
    initial: object


class Nest(NamedTuple):
    sizes: tuple[int, ...]
    formula: Formula
    reads: tuple[View, ...]
    write: View
    reduction: Reduction | None = None

    @property
    def free_axes(self) -> int:
        return len(self.sizes) - (self.reduction.axes if self.reduction else 0)

    def merged(self) -> Nest:
        """With the fewest loops."""
        views, axes = (self.write, *self.reads), list[list[int]]()  # Each axis: whether it is free, size and strides.
        for axis, size in enumerate(self.sizes):
            is_free, strides = axis < self.free_axes, [view.strides[axis] for view in views]
            if axes and axes[-1][0] == is_free and axes[-1][2:] == [size * stride for stride in strides]:
                axes[-1][1:] = axes[-1][1] * size, *strides
            elif size != 1:
                axes.append([is_free, size, *strides])
        write, *reads = (view._replace(strides=tuple([a[2 + at] for a in axes])) for at, view in enumerate(views))
        reduction = self.reduction and self.reduction._replace(axes=sum(not axis[0] for axis in axes))
        return Nest(tuple([axis[1] for axis in axes]), self.formula, tuple(reads), write, reduction)

    def split(self, axis: int, count: int) -> Nest:
        """With two loops for one, of which the outer has so many iterations."""
        rest = self.sizes[axis] // count
        write, *reads = (
            view._replace(strides=(*view.strides[:axis], view.strides[axis] * rest, *view.strides[axis:]))
            for view in (self.write, *self.reads)
        )
        sizes, reduction = (*self.sizes[:axis], count, rest, *self.sizes[axis + 1 :]), self.reduction
        if reduction and axis >= self.free_axes:
            reduction = reduction._replace(axes=reduction.axes + 1)
        return Nest(sizes, self.formula, tuple(reads), write, reduction)

    def in_rows(self, count: int) -> Nest | None:
        return self.split(0, count) if self.free_axes and not self.sizes[0] % count else None

    def span(self, view: View, first_axis: int = 0) -> tuple[int, int]:
        """The least and the greatest position."""
        steps = [stride * (size - 1) for stride, size in zip(view.strides, self.sizes)][first_axis:]
        return view.offset + sum(min(s, 0) for s in steps), view.offset + sum(max(s, 0) for s in steps)

    def stays_in_its_row(self, view: View, x: TensorInfo) -> bool:
        low, high = self.span(view, 1)
        return view.strides[0] * self.sizes[0] == elements(x) and low >= 0 and high < view.strides[0]

    def ascends(self, view: View) -> bool:
        """Whether each iteration is further on than the one before."""
        spans = (self.span(view._replace(offset=0), axis + 1)[1] for axis in range(len(self.sizes)))
        return all(stride > span for stride, span in zip(view.strides, spans))


class Nests(Kernel):
    """One after another, each for a part of the result. The operation's inputs are their reads."""

    def __init__(self, nests: Sequence[Nest]) -> None:
        self.nests = [nest.merged() for nest in nests]
        self._turns: dict[OperationInfo, Turns | None] = {}

    def operands(self, op: OperationInfo) -> Iterator[tuple[Nest, list[TensorInfo]]]:
        inputs = iter(op.reads())
        return ((nest, list(itertools.islice(inputs, len(nest.reads)))) for nest in self.nests)

    def lead(self, op: OperationInfo, index: int) -> int | None:
        nest = self.nests[0]  # What a later one reads, this one may overwrite.
        if index >= len(nest.reads) or not nest.ascends(read := nest.reads[index]):
            return None
        before, after = op.input(index).dtype.itemsize, op.output.dtype.itemsize
        gains = tuple([written * after - taken * before for written, taken in zip(nest.write.strides, read.strides)])
        return nest.span(View(gains, (nest.write.offset + 1) * after - (read.offset + 1) * before))[1]

    def turns(self, op: OperationInfo) -> Turns | None:
        if op not in self._turns:
            given = (rows_given(x) for x in op.reads())
            counts = (*given, next((size for size in op.output.sizes[:-1] if size > 1), None))
            self._turns[op] = next(filter(None, (self._in_turns(op, count) for count in counts if count)), None)
        return self._turns[op]

    def _in_turns(self, op: OperationInfo, count: int) -> Turns | None:
        reaches: list[Reach | None] = []
        for whole, inputs in self.operands(op):
            if (nest := whole.in_rows(count)) is None or not nest.stays_in_its_row(nest.write, op.output):
                return None
            reaches += [Reach(count) if nest.stays_in_its_row(*each) else None for each in zip(nest.reads, inputs)]
        return Turns(count, reaches)

    def code(self, site: Site) -> list[str]:
        return [line for nest, inputs in self.operands(site.op) for line in _Loops(site, nest, inputs).code()]


class _Loops:
    def __init__(self, site: Site, nest: Nest, inputs: list[TensorInfo]) -> None:
        self._site, self._inputs = site, inputs
        self._nest = nest = (site.turns and nest.in_rows(site.turns.number)) or nest
        self._axes = [axis for axis, size in enumerate(nest.sizes) if size != 1 and (axis or not site.turns)]
        self._names = dict(zip(self._axes, ["i", "j", "k", *[f"i{count}" for count in range(3, len(nest.sizes))]]))

    def code(self) -> list[str]:
        nest, y = self._nest, self._site.op.output
        if 0 in nest.sizes[: nest.free_axes]:
            return []
        if self._is_a_move():
            size = nest.sizes[self._axes.pop()] * y.dtype.itemsize
            places = self._element(y, nest.write), self._element(self._inputs[0], nest.reads[0])
            return self._around(self._axes, syntax.call("memmove", *[f"&{each}" for each in places], size))
        lines: list[str] = []
        value = nest.formula.expression(list(map(self._element, self._inputs, nest.reads)), lines)
        if nest.reduction:
            _, step, initial = nest.reduction
            lines.append(f"total = {step.text.format('total', value)};")
            lines = self._around([axis for axis in self._axes if axis >= nest.free_axes], lines)
            lines.insert(0, f"{syntax.type_of(step.dtype)} total = {syntax.literal(initial, step.dtype)};")
            value = "total" if step.dtype == y.dtype else f"({syntax.type_of(y.dtype)})total"
        free = [axis for axis in self._axes if axis < nest.free_axes]
        lines = self._around(free, [*lines, f"{self._element(y, nest.write)} = {value};"])
        return lines if free or len(lines) == 1 else ["{", *syntax.indented(lines), "}"]

    def _is_a_move(self) -> bool:
        nest = self._nest
        if not (self._axes and nest.formula.is_copy) or nest.reduction:
            return False
        is_long = nest.sizes[-1] * self._inputs[0].dtype.itemsize >= _FEWEST_MOVED_BYTES
        return is_long and nest.write.strides[-1] == nest.reads[0].strides[-1] == 1

    def _around(self, axes: list[int], lines: list[str]) -> list[str]:
        for axis in reversed(axes):
            lines = syntax.counting(self._names[axis], self._nest.sizes[axis], lines)
        return lines

    def _element(self, x: TensorInfo, view: View) -> str:
        counters = {0: self._site.row(x)} if self._site.turns else {}
        counters |= {axis: self._names[axis] for axis in self._axes}
        terms = [
            name if view.strides[axis] == 1 else f"{name} * {view.strides[axis]}"
            for axis, name in counters.items()
            if view.strides[axis] and name != "0"
        ]
        index = syntax.plus(" + ".join(terms), view.offset) if terms else view.offset
        return f"{self._site.pointer(x)}[{index}]"


def contiguous(sizes: Sequence[int]) -> View:
    return View(tuple([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]))


def broadcast(own: Sequence[int], sizes: Sequence[int]) -> View:
    own = (1,) * (len(sizes) - len(own)) + tuple(own)
    return View(tuple([stride if size != 1 else 0 for stride, size in zip(contiguous(own).strides, own)]))


def add_nests(
    b: Builder, name: str, nests: Sequence[Nest], inputs: Sequence[TensorInfo], dtype: DType, sizes: Sequence[int]
) -> TensorInfo:
    return add_kernel(b, name, Nests(nests), inputs, dtype, sizes)


def viewed(
    b: Builder, x: TensorInfo, loops: Sequence[int], view: View, sizes: Sequence[int] | None = None
) -> TensorInfo:
    """The elements that a view gives in these loops, as a tensor of their sizes or of others."""
    nest = Nest(tuple(loops), formulas.copy(x.dtype), (view,), contiguous(loops))
    return add_nests(b, "Copy", [nest], [x], x.dtype, loops if sizes is None else sizes)


def copied(b: Builder, x: TensorInfo) -> TensorInfo:
    return viewed(b, x, x.sizes, contiguous(x.sizes))


def elementwise(b: Builder, text: str, dtype: DType, *operands: TensorInfo) -> TensorInfo:
    """A formula of operands that broadcast. In its text, `_T` ends a function's name with the first one's type."""
    sizes = TensorInfo(shape=shapes.broadcast(*[x.sizes for x in operands])).sizes
    text = text.replace("_T(", f"_{syntax.suffix(operands[0].dtype)}(")
    formula = Formula(text, dtype, tuple(range(len(operands))))
    nest = Nest(sizes, formula, tuple([broadcast(x.sizes, sizes) for x in operands]), contiguous(sizes))
    return add_nests(b, "Elementwise", [nest], operands, dtype, sizes)


def is_one_number(x: TensorInfo) -> bool:
    return x.constant is not None and bytes_of(x) == x.dtype.itemsize
