"""What an attention mask may hold. Only a row that is hidden wholly, by minus infinity, needs special care."""

import math

import numpy as np

from nnport.ir import OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.traversal import source_of
from nnport.ir.analysis.values import fill_value
from nnport.ir.ops import families

_ANY = -math.inf, math.inf
_ACTIVATIONS = -1e3, 1e3  # What a layer computes, such as the terms of relative positions, hides nothing.
_PICKING = families.SELECTIONS | {"GatherElements", "GatherND", "Identity"}
_ARITHMETIC = {"Add": np.add, "Max": np.maximum, "Min": np.minimum, "Mul": np.multiply, "Sub": np.subtract}
_DEEPEST = 12


def may_hide_a_row(mask: TensorInfo) -> bool:
    """Whether a mask may leave a query no key at all."""
    if source_of(mask, ["Expand"]).made_by("UnguardedMask"):
        return False
    if mask.constant is None:
        return may_hide_keys(mask)
    visible = mask.value if mask.dtype == dtypes.BOOL else mask.value > -np.inf
    return not np.atleast_1d(visible).any(-1).all()


def may_hide_keys(mask: TensorInfo) -> bool:
    return mask.dtype == dtypes.BOOL or not bounds(mask)[0] > -math.inf


def bounds(mask: TensorInfo, depth: int = _DEEPEST) -> tuple[float, float]:
    """The least and the greatest value."""
    if mask.constant is not None:
        values = mask.value.astype(np.float64)
        return (values.min(), values.max()) if values.size else _ANY
    if not dtypes.is_float(mask.dtype):
        return (0, 1) if mask.dtype == dtypes.BOOL else dtypes.limits(mask.dtype)
    if mask.producer is None or not depth:
        return _ANY
    with np.errstate(all="ignore"):
        ends = np.asarray(_ends(mask.producer, depth - 1), np.float64).astype(mask.dtype).astype(np.float64)
    return _ANY if np.isnan(ends).any() else (ends.min(), ends.max())


def _ends(step: OperationInfo, depth: int) -> list[float]:
    """Values among which are the least and the greatest of an operation's result."""
    kind, operands = step.kind, step.reads()
    if kind in families.PRODUCTS:
        return list(_ACTIVATIONS)
    if kind == "ConstantOfShape":
        return [float(fill_value(step))]
    if kind in _PICKING or kind in ("Cast", "UnguardedMask"):
        return list(bounds(operands[0], depth))
    if kind in ("Concat", "Where"):
        return [end for each in operands[kind == "Where" :] for end in bounds(each, depth)]
    if kind == "Trilu":
        return [0, *bounds(operands[0], depth)]
    if kind == "Neg":
        return [-end for end in bounds(operands[0], depth)]
    if kind == "Div" and (divisor := operands[1]).constant is not None and divisor.constant.size == 1:
        return list(np.divide(bounds(operands[0], depth), divisor.value.item()))
    if kind in _ARITHMETIC and len(operands) == 2:
        return list(_ARITHMETIC[kind].outer(*[bounds(each, depth) for each in operands]).flat)
    return list(_ANY)
