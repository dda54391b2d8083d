"""Masks that the kernel of Attention refuses, or reads in its own way."""

import numpy as np

from nnport.backends.onnx.tables import WORKAROUNDS
from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.masks import bounds
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops import families
from nnport.ir.ops.steps import with_rank

workaround = WORKAROUNDS.record
_MASK = 3


def _raise_the_lowest(op: OperationInfo) -> None:
    b, mask = Builder(op.graph, op.origin), op.input(_MASK)
    lowest = np.finfo(mask.dtype).min
    op.set_input(_MASK, b.Where(b.Equal(mask, lowest), np.nextafter(lowest, 0), mask))


@workaround("Attention", stage="mask values", remedy=_raise_the_lowest)
def lowest_mask_hides_rows(op: OperationInfo) -> bool:
    """A row of the mask that is the lowest finite number throughout gives zeros, not the mean of the values."""
    if any(label.partition(" ")[0] == "Attention" for label in op.origin):  # Those zeros are the source's own.
        return False
    mask = op.optional_input(_MASK)
    return mask is not None and mask.dtype.kind == "f" and _may_be_lowest(mask)


def _may_be_lowest(mask: TensorInfo) -> bool:
    mask, lowest = source_of(mask, families.SELECTIONS), np.finfo(mask.dtype).min
    if choice := mask.made_by("Where"):
        return any(map(_may_be_lowest, choice.reads()[1:]))
    return lowest in mask.value if mask.constant else not bounds(mask)[0] > lowest


def _repeat_the_rows(op: OperationInfo) -> None:
    b = Builder(op.graph, op.origin)
    op.set_input(_MASK, b.Expand(with_rank(b, op.input(_MASK), 2), b.vector(b.dim(op.input(0), -2), 1)))


@workaround("Attention", stage="mask rows", remedy=_repeat_the_rows)
def mask_without_rows(op: OperationInfo) -> bool:
    """A mask must have a row for each query."""
    query, mask = op.input(0), op.optional_input(_MASK)
    if mask is None or mask.shape is None or query.shape is None:
        return False
    return not shapes.same(mask.shape[-2:-1], query.shape[-2:-1])
