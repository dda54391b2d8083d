"""Folding what has become constant. The builder folds as it builds, so an operation is simply built again."""

import numpy as np

from nnport.errors import InvalidOperation
from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.graph import CORE
from nnport.ir.patterns import op
from nnport.transforms.registry import rules

fold_constants = rules(
    "fold_constants",
    "Compute what depends only on constants and known shapes, and resolve an If with a constant condition",
)
# An Identity of a constant is how a graph outputs one.
_KEPT = frozenset({"DequantizeLinear", "Identity"})


@fold_constants(None)
def constant_operation(b: Builder, root: OperationInfo) -> TensorInfo | list[TensorInfo] | None:
    result = root.output
    if result.elements is not None and shapes.is_static(result.elements) and root.kind not in _KEPT:
        return b.constant(np.reshape(result.elements, result.sizes), result.dtype)
    for tensor in root.inputs:
        if tensor is not None and tensor.constant is None:
            return None
    if root.kind in _KEPT or root.subgraphs or root.domain not in ("", CORE):
        return None
    try:
        results = b.repeat(root)
    except InvalidOperation:  # It may lie in a branch that is never taken.
        return None
    return results if results[0].constant is not None else None


@fold_constants(op.If(op.constant("condition")))
def constant_condition(b: Builder, condition: TensorInfo, root: OperationInfo) -> list[TensorInfo]:
    return b.inline(root.attrs["then_branch" if condition.value.item() else "else_branch"], [])
