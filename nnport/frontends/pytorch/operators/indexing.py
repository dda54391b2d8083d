"""Gathering and scattering by tensors of indices or by masks."""

from collections.abc import Sequence
from typing import NamedTuple

from nnport.errors import Unsupported
from nnport.frontends.lowering.division import floor_div
from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import (
    Number,
    axis_of,
    bounds_reached,
    countable,
    expanded,
    lowers,
    on_vectors,
    typed,
)
from nnport.frontends.pytorch.operators.arithmetic import scaled
from nnport.frontends.pytorch.operators.shaping import broadcast, flatten, move
from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.steps import along, count_to, part, select, trailing

Indices = Sequence[TensorInfo | None]


def _long(b: Builder, index: TensorInfo) -> TensorInfo:
    return b.cast(index, dtypes.INT64)


def _is_mask(index: TensorInfo) -> bool:
    return index.dtype in (dtypes.BOOL, dtypes.UINT8)


class _Selection(NamedTuple):
    """What advanced indexing picks: an index for each of some axes. The indices broadcast against each other."""

    axes: list[int]
    indices: list[TensorInfo]

    @staticmethod
    def of(b: Builder, given: Indices) -> "_Selection":
        columns: list[TensorInfo | None] = []
        for index in given:
            if index is not None and _is_mask(index):
                if not index.rank:
                    raise Unsupported("a mask needs an axis")
                columns += [b.Gather(b.NonZero(index), axis) for axis in range(index.rank)]
            else:
                columns.append(index and _long(b, index))
        return _Selection([axis for axis, each in enumerate(columns) if each], [each for each in columns if each])

    @property
    def rank(self) -> int:
        return max(index.rank for index in self.indices)

    @property
    def place(self) -> int:
        """Where the indices' axes stand in the result: in place of the indexed ones, if those are neighbours."""
        return self.axes[0] if self.axes[-1] - self.axes[0] < len(self.axes) else 0

    def tuples(self, b: Builder) -> TensorInfo:
        return b.Concat(*[trailing(b, index, 1) for index in broadcast(b, self.indices)], axis=-1)

    def in_front(self, b: Builder, x: TensorInfo) -> TensorInfo:
        return move(b, x, self.axes, list(range(len(self.axes))))


@lowers("index", "_unsafe_index")
def index_by(b: Builder, x: TensorInfo, indices: Indices) -> TensorInfo:
    chosen = _Selection.of(b, indices)
    if len(chosen.axes) == 1:
        return b.Gather(x, chosen.indices[0], axis=chosen.axes[0])
    if chosen.place == chosen.axes[0] and (varying := _own_axes(chosen)):
        return _index_each_axis(b, x, chosen, varying)
    leading = list(range(chosen.rank))
    return move(b, b.GatherND(chosen.in_front(b, x), chosen.tuples(b)), leading, [chosen.place + at for at in leading])


def _own_axes(chosen: _Selection) -> list[int] | None:
    """If each index varies along an axis of its own, and these come in order, as those of a mesh do."""
    axes: list[int] = []
    for index in chosen.indices:
        free = range(axes[-1] + 1 if axes else 0, chosen.rank)
        long = [chosen.rank - index.rank + axis for axis, dim in enumerate(index.dims) if dim != 1] or list(free[:1])
        if len(long) != 1 or long[0] not in free:
            return None
        axes += long
    return axes


def _index_each_axis(b: Builder, x: TensorInfo, chosen: _Selection, varying: list[int]) -> TensorInfo:
    for axis, index in zip(chosen.axes, chosen.indices):
        x = x if _counts_through(index, x.dims[axis]) else b.Gather(x, flatten(b, index), axis=axis)
    new = [chosen.place + axis for axis in range(chosen.rank) if axis not in varying]
    return b.Unsqueeze(x, new) if new else x


def _counts_through(index: TensorInfo, size: shapes.Dim) -> bool:
    while step := index.made_by("Unsqueeze", "Reshape"):
        index = step.input(0)
    counting = index.made_by("Range")
    return counting is not None and [contents(each) for each in counting.reads()] == [(0,), (size,), (1,)]


@lowers("index_put", "_unsafe_index_put", "_index_put_impl")
def index_put(b: Builder, x: TensorInfo, indices: Indices, values: TensorInfo, accumulate: bool = False) -> TensorInfo:
    values, given = b.cast(values, x.dtype), [(axis, index) for axis, index in enumerate(indices) if index]
    if len(given) == 1 and _is_mask(mask := given[0][1]):
        later = x.rank - given[0][0] - mask.rank
        if not accumulate and all(dim == 1 for dim in values.dims[: max(values.rank - later, 0)]):
            row = b.reshape(values, b.Shape(values, start=max(values.rank - later, 0)))
            return select(b, trailing(b, b.cast(mask, dtypes.BOOL), later), row, x)  # No size depends on the mask.
    chosen = _Selection.of(b, indices)
    leading = list(range(chosen.rank))
    updates = move(b, expanded(b, values, index_by(b, x, indices)), [chosen.place + at for at in leading], leading)
    y = b.ScatterND(chosen.in_front(b, x), chosen.tuples(b), updates, reduction="add" if accumulate else "none")
    return move(b, y, list(range(len(chosen.axes))), chosen.axes)


lowers("embedding")(lambda b, weight, indices, padding_idx=-1: b.Gather(weight, indices))
lowers("index_select", by=on_vectors)(lambda b, x, dim, index: b.Gather(x, index, axis=dim))
lowers("gather", by=on_vectors)(lambda b, x, dim, index: b.GatherElements(x, _long(b, index), axis=dim))
lowers("take")(lambda b, x, index: b.Gather(flatten(b, x), index))


@lowers("take_along_dim")
def take_along(b: Builder, x: TensorInfo, index: TensorInfo, dim: int | None = None) -> TensorInfo:
    if dim is None:
        return b.Gather(flatten(b, x), flatten(b, index))
    axis = axis_of(x, dim)

    def spread(tensor: TensorInfo, other: TensorInfo) -> TensorInfo:
        return b.Expand(tensor, b.vector(b.Shape(other, end=axis), 1, b.Shape(other, start=axis + 1)))

    return b.GatherElements(spread(x, index), spread(index, x), axis=axis)


@lowers("masked_select")
def masked_select(b: Builder, x: TensorInfo, mask: TensorInfo) -> TensorInfo:
    return b.Compress(*[flatten(b, each) for each in broadcast(b, [x, mask])], axis=0)


@lowers("masked_scatter")
def masked_scatter(b: Builder, x: TensorInfo, mask: TensorInfo, source: TensorInfo) -> TensorInfo:
    """Each chosen element takes the next of the source. The 0 before those is for the elements before the first."""
    x, mask = broadcast(b, [x, mask])
    values = b.Concat(b.constant([0], source.dtype), flatten(b, source), axis=0)
    places = b.CumSum(flatten(b, _long(b, mask)), 0)
    return select(b, b.cast(mask, dtypes.BOOL), b.reshape(b.Gather(values, places), b.Shape(x)), x)


@lowers("one_hot")
def one_hot(b: Builder, x: TensorInfo, num_classes: Entry = -1) -> TensorInfo:
    return b.Equal(trailing(b, x, 1), count_to(b, b.Add(b.ReduceMax(x), 1) if num_classes == -1 else num_classes))


# Scattering along one axis

_REDUCTIONS = {None: "none", "add": "add", "sum": "add", "mean": "add", "multiply": "mul", "prod": "mul"}
_REDUCTIONS |= {"amax": "max", "amin": "min"}


def _neutral(reduction: str, dtype: dtypes.DType) -> float:
    lowest, highest = dtypes.extremes(dtype)
    return {"add": 0, "mul": 1, "max": lowest, "min": highest}[reduction]


@lowers("scatter", by=on_vectors)
def scatter(
    b: Builder,
    x: TensorInfo,
    dim: int,
    index: TensorInfo,
    src: Number,
    reduce: str | None = None,
    include_self: bool = True,
) -> TensorInfo:
    if 0 in index.dims:
        return x
    x = countable(b, x) if reduce else x
    updates = typed(b, src, x.dtype)
    if updates.shape in ((), (1,)):
        updates = expanded(b, updates, index)
    for axis in range(index.rank):  # The source may be larger.
        updates = updates if updates.dims[axis] == index.dims[axis] else part(b, updates, axis, 0, b.dim(index, axis))

    def scattered(onto: TensorInfo, values: TensorInfo) -> TensorInfo:
        if not include_self:
            neutral = b.full(b.Shape(index), _neutral(_REDUCTIONS[reduce], x.dtype), x.dtype)
            onto = b.ScatterElements(onto, index, neutral, axis=dim)
        return b.ScatterElements(onto, index, values, axis=dim, reduction=_REDUCTIONS[reduce])

    y = scattered(x, updates)
    if reduce != "mean":
        return y
    counts = scattered(b.full(b.Shape(x), 1, x.dtype), b.full(b.Shape(index), 1, x.dtype))
    return b.Div(y, counts) if dtypes.is_float(x.dtype) else floor_div(b, y, counts)


lowers("scatter_add", by=on_vectors)(lambda b, x, dim, index, src: scatter(b, x, dim, index, src, "sum"))
lowers("scatter_reduce", by=on_vectors)(
    lambda b, x, dim, index, src, reduce, include_self=True: scatter(b, x, dim, index, src, reduce, include_self)
)


@lowers("index_reduce", by=on_vectors)
def index_reduce(
    b: Builder, x: TensorInfo, dim: int, index: TensorInfo, source: TensorInfo, reduce: str, include_self: bool = True
) -> TensorInfo:
    return scatter(b, x, dim, expanded(b, along(b, index, dim, source), source), source, reduce, include_self)


@lowers("index_add", by=on_vectors)
def index_add(
    b: Builder, x: TensorInfo, dim: int, index: TensorInfo, source: TensorInfo, alpha: Number = 1
) -> TensorInfo:
    return index_reduce(b, x, dim, index, scaled(b, source, alpha), "sum")


@lowers("index_copy", "index_fill", by=on_vectors)
def index_copy(b: Builder, x: TensorInfo, dim: int, index: TensorInfo, source: Number) -> TensorInfo:
    return index_put(b, x, [*[None] * axis_of(x, dim), index], typed(b, source, x.dtype))


@lowers("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    b: Builder,
    weight: TensorInfo,
    indices: TensorInfo,
    offsets: TensorInfo,
    mode: int = 0,
    per_sample_weights: TensorInfo | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> TensorInfo:
    """Padding, and what follows a last offset, go to a further bag, which is cut off."""
    indices, offsets = _long(b, flatten(b, indices)), _long(b, offsets)
    count = b.Sub(b.dim(offsets, 0), int(include_last_offset))
    bags = b.Sub(bounds_reached(b, count_to(b, b.dim(indices, 0)), offsets), 1)
    if padding_idx is not None and padding_idx >= 0:
        bags = b.Where(b.Equal(indices, padding_idx), count, bags)
    rows = b.Gather(weight, indices)
    if per_sample_weights is not None:
        rows = b.Mul(rows, trailing(b, flatten(b, per_sample_weights), 1))
    empty = b.full(b.vector(b.Add(count, 1), b.dim(weight, 1)), 0, weight.dtype)
    return part(b, index_reduce(b, empty, 0, bags, rows, ("sum", "mean", "amax")[mode], not mode), 0, 0, -1)
