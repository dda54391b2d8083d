"""TensorLists and TensorArrays as plain tensors, which every target can run. A change gives a new list.

Sizes and indices here are int64 vectors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from nnport.errors import Unsupported
from nnport.ir import Builder, DType, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import END


class TensorList:
    """`parts` are the tensors that hold a list, for a branch to return or a loop to carry."""

    is_open = False  # Whether some sizes of the elements may still be the 0 that `Unwritten.like` gave them.

    def parts(self) -> list[TensorInfo]:
        raise NotImplementedError

    def with_parts(self, parts: list[TensorInfo]) -> TensorList:
        raise NotImplementedError

    def length(self, b: Builder) -> TensorInfo:
        raise NotImplementedError

    def resized(self, b: Builder, length: TensorInfo) -> TensorList:
        raise NotImplementedError

    def stack(self, b: Builder, element_shape: TensorInfo | None = None) -> TensorInfo:
        """All elements along a new first axis; `element_shape` says what an unwritten one looks like."""
        raise NotImplementedError

    def write(self, b: Builder, index: TensorInfo, item: TensorInfo) -> TensorList:
        return self.scatter(b, index, b.Unsqueeze(item, [0]))

    def scatter(self, b: Builder, indices: TensorInfo, items: TensorInfo) -> TensorList:
        raise Unsupported("a list whose elements differ in length can only be written one element at a time")

    def read(self, b: Builder, index: TensorInfo, element_shape: TensorInfo | None = None) -> TensorInfo:
        """`index` is a scalar."""
        return b.Gather(self.stack(b, element_shape), index, axis=0)

    def concat(self, b: Builder, element_shape: TensorInfo | None = None) -> list[TensorInfo]:
        """The elements joined along their first axis, and the length of each."""
        items = self.stack(b, element_shape)
        count, each = b.dim(items, 0), b.dim(items, 1)
        return [b.reshape(items, b.Mul(count, each), b.Shape(items, start=2)), b.Expand(each, count)]

    def grown_for(self, b: Builder, indices: TensorInfo) -> TensorList:
        """The list, long enough for these indices."""
        last = indices if indices.shape == (1,) else b.ReduceMax(b.vector(-1, indices), keepdims=1)
        return self.resized(b, b.Max(self.length(b), b.Add(last, 1)))


@dataclass(frozen=True)
class Unwritten(TensorList):
    """A list in which nothing is written yet, so that the shape of its elements may still be open."""

    dtype: DType
    count: TensorInfo
    element_shape: TensorInfo | None  # With -1 for an open size, or a scalar for an open rank.
    may_be_ragged: bool = False

    def parts(self) -> list[TensorInfo]:
        return [self.count]

    def with_parts(self, parts: list[TensorInfo]) -> TensorList:
        return replace(self, count=parts[0])

    def length(self, b: Builder) -> TensorInfo:
        return self.count

    def resized(self, b: Builder, length: TensorInfo) -> TensorList:
        return replace(self, count=length)

    def stack(self, b: Builder, element_shape: TensorInfo | None = None) -> TensorInfo:
        known = [b.vector(each) for each in (self.element_shape, element_shape) if each is not None and each.shape]
        if not known:
            raise Unsupported("it reads a list in which nothing is written, and whose elements have no known shape")
        return b.full(b.vector(self.count, b.Max(*known, 0)), 0, self.dtype)

    def write(self, b: Builder, index: TensorInfo, item: TensorInfo) -> TensorList:
        if self.may_be_ragged and item.rank:
            rows = b.Slice(item, [0], [0], [0])
            return Ragged(rows, b.full(self.count, 0, dtypes.INT64)).write(b, index, item)
        return super().write(b, index, item)

    def scatter(self, b: Builder, indices: TensorInfo, items: TensorInfo) -> TensorList:
        if counts_from_zero(indices):
            return self.written_from(b, b.vector(0), items)
        zeros = b.full(b.vector(self.count, b.Shape(items, start=1)), 0, self.dtype)
        return Stacked(zeros).scatter(b, indices, items)

    def written_from(self, b: Builder, start: TensorInfo, items: TensorInfo) -> Stacked:
        """The list with these elements one after another."""
        if start.constant is None or start.ints != [0]:
            items = b.Pad(items, b.vector(start, 0), None, [0])
        return Stacked(items).resized(b, self.count)

    def like(self, b: Builder, written: TensorList) -> TensorList:
        """This list in the form that it has once it is written. A size that only a write can tell starts as 0."""
        dims = written.parts()[0].dims[1:]
        sizes = b.vector(*[dim if isinstance(dim, int) else 0 for dim in dims])
        is_open = written.is_open or not shapes.is_static(dims)
        if isinstance(written, Ragged):
            return Ragged(b.full(b.vector(0, sizes), 0, self.dtype), b.full(self.count, 0, dtypes.INT64), is_open)
        if is_open and self.element_shape is not None and self.element_shape.shape == (len(dims),):
            sizes = b.Max(sizes, b.vector(self.element_shape))
        return Stacked(b.full(b.vector(self.count, sizes), 0, self.dtype), is_open)


@dataclass(frozen=True)
class Stacked(TensorList):
    """Elements of one shape, along the first axis. Those that are not written are zeros."""

    items: TensorInfo
    is_open: bool = False

    def parts(self) -> list[TensorInfo]:
        return [self.items]

    def with_parts(self, parts: list[TensorInfo]) -> TensorList:
        return replace(self, items=parts[0])

    def length(self, b: Builder) -> TensorInfo:
        return b.dim(self.items, 0)

    def resized(self, b: Builder, length: TensorInfo) -> Stacked:
        return replace(self, items=_resized(b, self.items, length))

    def stack(self, b: Builder, element_shape: TensorInfo | None = None) -> TensorInfo:
        return self.items

    def scatter(self, b: Builder, indices: TensorInfo, items: TensorInfo) -> TensorList:
        if self.items.dims[0] == 1 and indices.shape == (1,):
            return replace(self, items=items)
        before = _opened_to(b, self.items, items) if self.is_open else self.items
        return replace(self, items=b.ScatterND(before, b.Unsqueeze(b.vector(indices), [1]), items))


@dataclass(frozen=True)
class Ragged(TensorList):
    """Elements that differ in their first dimension, joined along it."""

    rows: TensorInfo
    lengths: TensorInfo
    is_open: bool = False

    def parts(self) -> list[TensorInfo]:
        return [self.rows, self.lengths]

    def with_parts(self, parts: list[TensorInfo]) -> TensorList:
        return replace(self, rows=parts[0], lengths=parts[1])

    def length(self, b: Builder) -> TensorInfo:
        return b.dim(self.lengths, 0)

    def resized(self, b: Builder, length: TensorInfo) -> TensorList:
        lengths = _resized(b, self.lengths, length)
        return replace(self, rows=b.Slice(self.rows, [0], self._start(b, length), [0]), lengths=lengths)

    def stack(self, b: Builder, element_shape: TensorInfo | None = None) -> TensorInfo:
        longest = b.ReduceMax(b.vector(0, self.lengths), keepdims=1)
        return b.reshape(self.rows, self.length(b), longest, b.Shape(self.rows, start=1))

    def write(self, b: Builder, index: TensorInfo, item: TensorInfo) -> TensorList:
        rows = _opened_to(b, self.rows, item) if self.is_open else self.rows
        before = b.Slice(rows, [0], self._start(b, index), [0])
        after = b.Slice(rows, self._start(b, b.Add(index, 1)), [END], [0])
        lengths = b.ScatterElements(self.lengths, index, b.dim(item, 0))
        return replace(self, rows=b.Concat(before, item, after, axis=0), lengths=lengths)

    def read(self, b: Builder, index: TensorInfo, element_shape: TensorInfo | None = None) -> TensorInfo:
        index = b.vector(index)
        return b.Slice(self.rows, self._start(b, index), self._start(b, b.Add(index, 1)), [0])

    def concat(self, b: Builder, element_shape: TensorInfo | None = None) -> list[TensorInfo]:
        return [self.rows, self.lengths]

    def _start(self, b: Builder, index: TensorInfo) -> TensorInfo:
        """The row at which an element starts. The leading 0 spares the runtimes a sum of nothing."""
        return b.ReduceSum(b.vector(0, b.Slice(self.lengths, [0], index, [0])), keepdims=1)


def same_number(left: TensorInfo, right: TensorInfo) -> bool:
    """Whether two integers are certain to be equal at run time."""
    contents = [tuple(each.ints) if each.constant is not None else each.elements for each in (left, right)]
    return left is right or shapes.same(*contents)


def counts_from_zero(indices: TensorInfo) -> bool:
    """Whether they are 0, 1, 2 and so on."""
    if indices.constant is not None:
        return indices.ints == list(range(indices.constant.size))
    if counting := indices.made_by("Range"):
        start, _, step = counting.reads()
        return start.constant is not None and step.constant is not None and (start.ints, step.ints) == ([0], [1])
    return False


def _resized(b: Builder, items: TensorInfo, length: TensorInfo) -> TensorInfo:
    """Cut short, or filled up with zeros."""
    present = b.dim(items, 0)
    if same_number(present, length):
        return items
    padded = b.Pad(items, b.vector(0, b.Max(b.Sub(length, present), 0)), None, [0])
    return b.Slice(padded, [0], length, [0])


def _opened_to(b: Builder, held: TensorInfo, new: TensorInfo) -> TensorInfo:
    """`held`, with each later size that is still 0 taken from `new`. Any other difference stays an error."""
    is_open = b.cast(b.Equal(b.Shape(held, start=1), 0), dtypes.INT64)
    return b.Pad(held, b.vector(*[0] * (held.rank + 1), b.Mul(is_open, b.Shape(new, start=1))))
