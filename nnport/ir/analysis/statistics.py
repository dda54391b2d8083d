"""Reading a tensor as a statistic of another, however its reduced axes were dropped and restored."""

import math
from typing import NamedTuple

from nnport.ir import OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.algebra import DEPTH, Line, close, line, square_of
from nnport.ir.analysis.operands import same_shape
from nnport.ir.ops.families import REDUCTIONS, RESHAPES

GLOBAL_POOLS = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}


class Statistic(NamedTuple):
    """A reduction, or "Variance" or "MeanSquare". Axes of size 1 are not listed, as it is the same with or without."""

    kind: str
    x: TensorInfo
    axes: tuple[int, ...]

    def lines_up(self, tensor: TensorInfo) -> bool:
        """Whether a tensor that holds this statistic meets the elements that it came from when it is broadcast."""
        kept = tuple([1 if axis in self.axes else dim for axis, dim in enumerate(self.x.dims)])
        return shapes.same((1,) * (self.x.rank - tensor.rank) + tensor.dims, kept)


def reduced_axes(reduction: OperationInfo) -> list[int]:
    rank = reduction.input(0).rank
    if reduction.kind in GLOBAL_POOLS:
        return list(range(2, rank))
    given = reduction.optional_input(1)
    axes = sorted({shapes.positive_axis(axis, rank) for axis in given.ints}) if given else []
    return axes or ([] if reduction.attrs["noop_with_empty_axes"] else list(range(rank)))


def unwrapped(tensor: TensorInfo) -> Line:
    """What a tensor is computed from by reshaping and by arithmetic with numbers."""
    found = line(tensor, shared=True)
    for _ in range(DEPTH):
        if (reshape := found.x.made_by(*RESHAPES)) is None:
            break
        found = found.of(line(reshape.input(0), shared=True))
    return found


def statistic(tensor: TensorInfo) -> Statistic | None:
    """The statistic that a tensor holds, in any shape."""
    found = unwrapped(tensor)
    return None if found.offset else scaled_statistic(found.x, found.scale)


def scaled_statistic(tensor: TensorInfo, scale: float) -> Statistic | None:
    """The statistic that a tensor holds once it is multiplied by a number."""
    if (reduction := tensor.made_by(*REDUCTIONS, *GLOBAL_POOLS)) is None:
        return _difference_of_means(tensor) if scale == 1 else None
    x, kind = reduction.input(0), GLOBAL_POOLS.get(reduction.kind, reduction.kind)
    axes = tuple([axis for axis in reduced_axes(reduction) if x.dims[axis] != 1])
    if scale != 1:
        if kind not in ("ReduceSum", "ReduceSumSquare") or not close(scale * math.prod(map(x.size, axes)), 1, x):
            return None
        kind = "ReduceMean" if kind == "ReduceSum" else "MeanSquare"
    if kind == "ReduceMean" and (base := square_of(x)):
        kind, x = "MeanSquare", base
    if kind == "MeanSquare" and (difference := x.made_by("Sub")):
        for value, other in (difference.inputs, difference.inputs[::-1]):
            if value and other and holds(other, Statistic("ReduceMean", value, axes)):
                return Statistic("Variance", value, axes)
    return Statistic(kind, x, axes) if axes else None


def _difference_of_means(tensor: TensorInfo) -> Statistic | None:
    """The variance as mean(x²) - mean(x)², which may be kept from rounding to below zero."""
    relu = tensor.made_by("Relu")
    difference = (relu.input(0) if relu else tensor).made_by("Sub")
    if difference is None or (mean := square_of(difference.input(1))) is None:
        return None
    if not _is_reduced(difference.input(0)) or not _is_reduced(mean) or not same_shape(difference.input(0), mean):
        return None
    squares, means = statistic(difference.input(0)), statistic(mean)
    if squares is None or means is None or (means.kind, means.axes) != ("ReduceMean", squares.axes):
        return None
    if squares.kind == "Variance":  # TensorFlow takes off the square of a mean that is only the rounding error.
        return squares if is_centred(means.x, squares) else None
    return squares._replace(kind="Variance") if squares[:2] == ("MeanSquare", means.x) else None


def is_centred(tensor: TensorInfo, like: Statistic) -> bool:
    """Whether a tensor is a statistic's input less its mean over the same axes."""
    difference = tensor.made_by("Sub")
    if difference is None or difference.input(0) is not like.x:
        return False
    return holds(difference.input(1), like._replace(kind="ReduceMean"))


def _is_reduced(tensor: TensorInfo) -> bool:
    return unwrapped(tensor).x.made_by(*REDUCTIONS, *GLOBAL_POOLS) is not None


def holds(tensor: TensorInfo, wanted: Statistic) -> bool:
    """Whether a tensor is this plain reduction, in a shape that lines up with what was reduced."""
    found = unwrapped(tensor).x.made_by(*REDUCTIONS, *GLOBAL_POOLS)
    if found is None or found.input(0) is not wanted.x:
        return False
    return statistic(tensor) == wanted and wanted.lines_up(tensor)
