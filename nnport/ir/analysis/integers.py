"""Between which numbers an integer tensor's elements lie, so that indices and sizes can be told from other data."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

from nnport.ir import OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.ops import families

_LARGEST_SIZE = 2**24  # What a dynamic size is taken to stay below.
_DEEPEST = 32
_POSITIONS = frozenset({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size"})
_PICKS = families.SELECTIONS | {"Cast", "GatherElements", "GatherND", "Identity"}


class Bounds(NamedTuple):
    low: int
    high: int

    def within(self, other: "Bounds") -> bool:
        return other.low <= self.low and self.high <= other.high


_SIZES = Bounds(0, _LARGEST_SIZE)


def fits_int32(x: TensorInfo) -> bool:
    return bounds(x).within(Bounds(*dtypes.limits(dtypes.INT32)))


def bounds(x: TensorInfo) -> Bounds:
    @functools.cache
    def of(x: TensorInfo, depth: int) -> Bounds:
        if x.constant is not None and dtypes.is_native(x.dtype) and x.dtype.kind in "biu":
            return Bounds(int(x.value.min()), int(x.value.max())) if x.constant.size else Bounds(0, 0)
        if not dtypes.is_integer(x.dtype):
            return Bounds(0, 1) if x.dtype == dtypes.BOOL else Bounds(-(2**64), 2**64)
        whole = Bounds(*dtypes.limits(x.dtype))
        if x.producer is None or x.producer.domain or not depth:
            return _SIZES if x.elements and all(isinstance(each, str) for each in x.elements) else whole
        found = _of_result(x, x.producer, lambda operand: of(operand, depth - 1))
        return found if found and found.within(whole) else whole  # Otherwise it may wrap around.

    return of(x, _DEEPEST)


def _of_result(x: TensorInfo, op: OperationInfo, of: Callable[[TensorInfo], Bounds]) -> Bounds | None:
    if op.kind in _POSITIONS or (op.kind in ("MaxPool", "TopK") and x is not op.output):
        sizes = [dim for dim in op.input(0).shape or () if isinstance(dim, int)]
        return Bounds(0, max([_LARGEST_SIZE, *sizes]))
    if op.kind in _PICKS or (op.kind in ("ReduceMax", "ReduceMin") and shapes.is_static(op.input(0).shape)):
        return of(op.input(0))
    if op.kind == "Clip" and len(op.reads()) == 3:
        return Bounds(min(of(op.input(1)).low, of(op.input(2)).low), of(op.input(2)).high)
    operands = op.reads()[1:] if op.kind == "Where" else op.reads()[:2] if op.kind == "Range" else op.reads()
    return _COMBINED[op.kind](*map(of, operands)) if op.kind in _COMBINED else None


def _hull(*parts: Bounds) -> Bounds:
    return Bounds(min(each.low for each in parts), max(each.high for each in parts))


def _product(x: Bounds, y: Bounds) -> Bounds:
    corners = [left * right for left, right in itertools.product(x, y)]
    return Bounds(min(corners), max(corners))


def _magnitude(x: Bounds) -> int:
    return max(-x.low, x.high)


def _no_larger(x: Bounds, *others: Bounds) -> Bounds:
    """Than `x` in magnitude, and negative only if an operand can be."""
    return Bounds(-_magnitude(x) * (_hull(x, *others).low < 0), _magnitude(x))


_COMBINED: dict[str, Callable[..., Bounds]] = {
    **dict.fromkeys(["Concat", "Range", "Where"], _hull),
    "Abs": lambda x: Bounds(0, _magnitude(x)),
    "Add": lambda x, y: Bounds(x.low + y.low, x.high + y.high),
    "Div": _no_larger,
    "Max": lambda *parts: Bounds(max(each.low for each in parts), max(each.high for each in parts)),
    "Min": lambda *parts: Bounds(min(each.low for each in parts), min(each.high for each in parts)),
    "Mod": lambda x, y: _no_larger(y, x),
    "Mul": _product,
    "Neg": lambda x: Bounds(-x.high, -x.low),
    "Sub": lambda x, y: Bounds(x.low - y.high, x.high - y.low),
}
