"""Parts of a tensor: taking them, putting them back, and padding."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.frontends.lowering.vectors import Entry, split_into
from nnport.frontends.pytorch.operands import Number, axis_of, lowers, on_vectors, typed
from nnport.frontends.pytorch.operators.shaping import flatten
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import END, count_to, moved, padded, part, permuted, scalar, size, trailing


@lowers("slice", "slice_copy")
def slice_along(
    b: Builder, x: TensorInfo, dim: int = 0, start: Entry | None = None, end: Entry | None = None, step: Entry = 1
) -> TensorInfo:
    if not start and end in (None, END) and step == 1:
        return x
    return b.Slice(x, b.vector(start or 0), b.vector(END if end is None else end), [axis_of(x, dim)], b.vector(step))


@lowers("select", "select_copy")
def select_along(b: Builder, x: TensorInfo, dim: int, index: Entry) -> TensorInfo:
    return b.Gather(x, scalar(b, index, dtypes.INT64), axis=dim)


def from_the_start(b: Builder, x: TensorInfo, axis: int, index: Entry) -> TensorInfo:
    """An index that may count from the end, as a vector of one."""
    index = b.vector(index)
    if index.constant is not None:
        return b.Add(index, b.dim(x, axis)) if index.ints[0] < 0 else index
    return index if index.elements else b.Where(b.Less(index, 0), b.Add(index, b.dim(x, axis)), index)


@lowers("narrow", "narrow_copy")
def narrow(b: Builder, x: TensorInfo, dim: int, start: Entry, length: Entry) -> TensorInfo:
    first = from_the_start(b, x, dim, start)
    return part(b, x, axis_of(x, dim), first, b.Add(first, b.vector(length)))


@lowers("slice_scatter")
def slice_scatter(
    b: Builder,
    x: TensorInfo,
    src: TensorInfo,
    dim: int = 0,
    start: Entry | None = None,
    end: Entry | None = None,
    step: Entry = 1,
) -> TensorInfo:
    axis, src = axis_of(x, dim), b.cast(src, x.dtype)
    if step != 1:
        places = slice_along(b, count_to(b, b.dim(x, axis)), 0, start, end, step)
        return moved(b, b.ScatterND(moved(b, x, axis, 0), trailing(b, places, 1), moved(b, src, axis, 0)), 0, axis)
    before = [part(b, x, axis, 0, start)] if start else []
    stop = functools.reduce(b.Add, [b.dim(each, axis) for each in (*before, src)])
    after = [part(b, x, axis, stop)] if end not in (None, END) else []
    parts = [each for each in (*before, src, *after) if each.dims[axis] != 0]
    return b.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0] if parts else x


@lowers("select_scatter")
def select_scatter(b: Builder, x: TensorInfo, src: TensorInfo, dim: int, index: Entry) -> TensorInfo:
    axis, row = axis_of(x, dim), b.Unsqueeze(b.cast(src, x.dtype), [dim])
    if isinstance(index, int):
        return slice_scatter(b, x, row, axis, index, index + 1 or None)
    place = trailing(b, from_the_start(b, x, axis, index), 1)
    return moved(b, b.ScatterND(moved(b, x, axis, 0), place, moved(b, row, axis, 0)), 0, axis)


@lowers("roll", by=on_vectors)
def roll(b: Builder, x: TensorInfo, shifts: Sequence[Entry], dims: Sequence[int] = ()) -> TensorInfo:
    if not dims:
        return b.reshape(roll(b, flatten(b, x), shifts, [0]), b.Shape(x))
    for shift, dim in zip(shifts, dims):
        cut = b.Mod(b.Neg(b.vector(shift)), b.Max(b.dim(x, dim), 1))
        if cut.constant is None or cut.ints[0]:
            x = b.Concat(part(b, x, dim, cut), part(b, x, dim, 0, cut), axis=dim)
    return x


# Splitting. The export fixed the number of parts, even of an axis whose size is dynamic.


@lowers("split_with_sizes", "split_with_sizes_copy", "unsafe_split_with_sizes", "split.sizes")
def split_with_sizes(b: Builder, x: TensorInfo, sizes: Sequence[Entry], dim: int = 0) -> list[TensorInfo]:
    return split_into(b, x, dim, sizes)


@lowers("split", "split_copy", "unsafe_split")
def split(b: Builder, x: TensorInfo, length: Entry, dim: int = 0, *, outputs: int) -> list[TensorInfo]:
    last = b.Sub(b.dim(x, dim), b.Mul(b.vector(length), outputs - 1))
    return split_with_sizes(b, x, [*[length] * (outputs - 1), last], dim)


@lowers("chunk", "unsafe_chunk")
def chunk(b: Builder, x: TensorInfo, chunks: int, dim: int = 0, *, outputs: int) -> list[TensorInfo]:
    return split(b, x, b.Div(b.Add(b.dim(x, dim), chunks - 1), chunks), dim, outputs=outputs)


@lowers("tensor_split")
def tensor_split(b: Builder, x: TensorInfo, cuts: Any, dim: int = 0) -> list[TensorInfo]:
    if isinstance(cuts, TensorInfo):
        cuts = cuts.ints if cuts.rank else cuts.ints[0]
    if isinstance(cuts, int):
        length = b.dim(x, dim)
        return split_with_sizes(b, x, [b.Div(b.Add(length, cuts - 1 - index), cuts) for index in range(cuts)], dim)
    return [slice_along(b, x, dim, *bounds) for bounds in itertools.pairwise([None, *cuts, None])]


lowers("vsplit")(lambda b, x, cuts: tensor_split(b, x, cuts))
lowers("hsplit")(lambda b, x, cuts: tensor_split(b, x, cuts, int(x.rank > 1)))
lowers("dsplit")(lambda b, x, cuts: tensor_split(b, x, cuts, 2))


@lowers("unbind", "unbind_copy")
def unbind(b: Builder, x: TensorInfo, dim: int = 0, *, outputs: int) -> list[TensorInfo]:
    return [select_along(b, x, dim, index) for index in range(outputs)]


# Windows and strides


def windows(b: Builder, length: TensorInfo, size: Entry, step: Entry, dilation: int = 1) -> TensorInfo:
    """The positions in each window that fits an axis, as [window, position]."""
    offsets = b.Mul(count_to(b, size), dilation)
    last = b.Sub(length, b.Mul(b.Sub(scalar(b, size), 1), dilation))
    return b.Add(trailing(b, b.Range(0, last, scalar(b, step)), 1), offsets)


@lowers("unfold", "unfold_copy")
def unfold(b: Builder, x: TensorInfo, dimension: int, length: Entry, step: Entry) -> TensorInfo:
    if not x.rank:
        return part(b, b.Unsqueeze(x, [0]), 0, 0, length)
    axis = axis_of(x, dimension)
    return moved(b, b.Gather(x, windows(b, size(b, x, axis), length, step), axis=axis), axis + 1, -1)


def _storage(b: Builder, x: TensorInfo, order: Sequence[int] | None) -> TensorInfo:
    if order is None:
        raise Unsupported("its input's memory holds other values too; give it a clone")
    return flatten(b, permuted(b, x, order))


def _places(b: Builder, sizes: Sequence[Entry], strides: Sequence[Entry], offset: Entry | str) -> TensorInfo:
    if isinstance(offset, str):
        raise Unsupported("its offset depends on dynamic sizes; give it as storage_offset")
    places = scalar(b, offset, dtypes.INT64)
    for length, stride in zip(sizes, strides):
        places = b.Add(trailing(b, places, 1), b.Mul(count_to(b, length), scalar(b, stride)))
    return places


@lowers("as_strided", "as_strided_copy")
def as_strided(
    b: Builder, x: TensorInfo, sizes: Any, strides: Any, *, storage_offset: Entry | str, order: Sequence[int] | None
) -> TensorInfo:
    return b.Gather(_storage(b, x, order), _places(b, sizes, strides, storage_offset))


@lowers("as_strided_scatter")
def as_strided_scatter(
    b: Builder, x: TensorInfo, src: TensorInfo, sizes: Any, strides: Any, *, storage_offset: Entry | str, order: Any
) -> TensorInfo:
    storage = put(b, _storage(b, x, order), _places(b, sizes, strides, storage_offset), src)
    return permuted(b, b.reshape(storage, b.Shape(permuted(b, x, order))), [order.index(i) for i in range(x.rank)])


@lowers("resize")
def resize(b: Builder, x: TensorInfo, sizes: Sequence[Entry], *, storage_offset: int, order: Any) -> TensorInfo:
    """What torch leaves uninitialized is 0."""
    storage = slice_along(b, _storage(b, x, order), 0, storage_offset)
    count = functools.reduce(b.Mul, map(b.vector, sizes), b.vector(1))
    longer = padded(b, storage, 0, 0, b.Max(b.Sub(count, b.dim(storage, 0)), 0))
    return b.reshape(part(b, longer, 0, 0, count), *sizes)


def put(b: Builder, x: TensorInfo, places: TensorInfo, values: TensorInfo) -> TensorInfo:
    """With other values at these positions of the flattened tensor."""
    rows = trailing(b, flatten(b, places), 1)
    return b.reshape(b.ScatterND(flatten(b, x), rows, flatten(b, b.cast(values, x.dtype))), b.Shape(x))


def put_into_view(
    b: Builder, x: TensorInfo, view: Callable[[TensorInfo], TensorInfo], values: TensorInfo
) -> TensorInfo:
    """With other values where any selection of elements would look."""
    return put(b, x, view(b.reshape(count_to(b, b.Size(x)), b.Shape(x))), values)


# Padding

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@lowers("pad")
def pad(
    b: Builder, x: TensorInfo, pads: Sequence[Entry], mode: str = "constant", value: Number | None = None
) -> TensorInfo:
    """The pads come in pairs, from the last axis on. A negative one cuts."""
    if all(each == 0 for each in pads):
        return x
    others: list[Entry] = [0] * (x.rank - len(pads) // 2)
    amounts = b.vector(*others, *pads[-2::-2], *others, *pads[::-2])
    if mode == "constant":
        return b.Pad(x, amounts, typed(b, value, x.dtype) if value else None)
    if mode == "circular" or (amounts.constant and min(amounts.ints) >= 0):
        return b.Pad(x, amounts, mode=_PAD_MODES[mode])
    # What is cut off one end is still repeated at the other.
    return b.Pad(b.Pad(x, b.Max(amounts, 0), mode=_PAD_MODES[mode]), b.Min(amounts, 0))


lowers("constant_pad_nd")(lambda b, x, pads, value=0: pad(b, x, pads, value=value))
lowers("_pad_circular")(lambda b, x, pads: pad(b, x, pads, "circular"))
lowers(*[f"reflection_pad{count}d" for count in (1, 2, 3)])(lambda b, x, pads: pad(b, x, pads, "reflect"))
lowers(*[f"replication_pad{count}d" for count in (1, 2, 3)])(lambda b, x, pads: pad(b, x, pads, "replicate"))
