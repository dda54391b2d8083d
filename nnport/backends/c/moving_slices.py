"""A slice of a fixed length at a position that is only known at run time has a fixed shape as a Gather."""

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.builder import rebuilt
from nnport.ir.ops import families
from nnport.ir.ops.steps import part
from nnport.ir.patterns import op
from nnport.ir.rewriting import apply_rules, rule

_INDICES = {dtypes.INT32, dtypes.INT64}


def gather_moving_slices(graph: UGraph) -> UGraph:
    """Where such a slice would come out shorter, the run is an error."""
    return rebuilt(graph) if apply_rules(graph, [("gather_moving_slices", _as_gather)]) else graph


@rule(op.Slice("x", "starts", "ends"))
def _as_gather(
    b: Builder, x: TensorInfo, starts: TensorInfo, ends: TensorInfo, root: OperationInfo
) -> TensorInfo | None:
    axes, steps = root.optional_input(3), root.optional_input(4)
    if (starts.constant and ends.constant) or (steps and set(steps.ints) != {1}):
        return None
    for at, axis in enumerate(axes.ints if axes else range(starts.size(0))):
        (base, start), (other, end) = _as_sum(starts, at), _as_sum(ends, at)
        if base is other is None:
            x = part(b, x, axis, start, end)
        elif base == other and 0 < end - start <= x.size(axis):
            first = b.cast(b.Gather(starts, at), dtypes.INT64)
            wraps = b.And(b.Less(first, 0), b.Greater(first, start - end - 1))
            x = b.Gather(x, b.Add(b.Where(wraps, x.size(axis), first), np.arange(end - start)), axis=axis)
        else:
            return None
    return x


def _as_sum(x: TensorInfo, at: int) -> tuple[tuple[TensorInfo, int] | None, int]:
    """An element of a vector, as an element of some tensor, if any, and a number that is added to it."""
    if x.constant is not None:
        return None, x.ints[at]
    producer = x.producer
    if producer is None or x.rank > 1:
        return (x, at), 0
    first, *others = producer.reads() or [x]
    if producer.kind in families.RESHAPES or (producer.kind == "Cast" and {first.dtype, x.dtype} <= _INDICES):
        return _as_sum(first, at)
    if producer.kind == "Concat":
        return _as_sum(*[(each, index) for each in producer.reads() for index in range(each.size(0))][at])
    if producer.kind == "Add":
        (left, a), (right, b) = (_as_sum(each, at * (each.sizes == x.sizes)) for each in (first, *others))
        if left is None or right is None:
            return left or right, a + b
    return (x, at), 0
