"""Operations on uint32, by signed ones."""

from collections.abc import Callable

import numpy as np

from nnport.backends.openvino.workarounds.remedies import on_operators
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.rewriting import Replacement

_SIGN_BIT = -(2**31)


def _bits(b: Builder, op: OperationInfo) -> list[TensorInfo]:
    return [b.cast(each, dtypes.INT32) for each in op.reads()]


def _in_order(b: Builder, x: TensorInfo) -> TensorInfo:
    """With the top bit flipped, signed integers are ordered as the unsigned ones were."""
    return b.BitwiseXor(x, _SIGN_BIT)


def _halved(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.BitwiseAnd(b.BitShift(x, 1, direction="RIGHT"), ~_SIGN_BIT)


def _comparison(b: Builder, op: OperationInfo) -> TensorInfo:
    return b.repeat(op, [_in_order(b, each) for each in _bits(b, op)])[0]


def _extremum(b: Builder, op: OperationInfo) -> TensorInfo:
    return _in_order(b, _comparison(b, op))


def _shift(b: Builder, op: OperationInfo) -> TensorInfo | None:
    if op.attrs["direction"] == "LEFT":
        return None
    x, count = _bits(b, op)
    return b.Where(b.Equal(count, 0), x, b.BitShift(_halved(b, x), b.Sub(count, 1), direction="RIGHT"))


def _division(b: Builder, op: OperationInfo) -> TensorInfo:
    """Twice the quotient of the half is short by at most one."""
    x, y = _bits(b, op)
    estimate = b.Where(b.Less(y, 0), 0, b.Mul(b.Div(_halved(b, x), y), 2))
    is_short = b.GreaterOrEqual(_in_order(b, b.Sub(x, b.Mul(estimate, y))), _in_order(b, y))
    quotient = b.Add(estimate, b.cast(is_short, dtypes.INT32))
    return quotient if op.kind == "Div" else b.Sub(x, b.Mul(quotient, y))


def _cast(b: Builder, op: OperationInfo) -> TensorInfo | None:
    if not dtypes.is_float(op.output.dtype):
        return None
    signed = b.cast(_bits(b, op)[0], dtypes.FLOAT32)
    return b.Where(b.Less(signed, 0), b.Add(signed, 2**32), signed)


_AS_SIGNED: dict[str, Callable[[Builder, OperationInfo], TensorInfo | None]] = {
    **dict.fromkeys(("Greater", "GreaterOrEqual", "Less", "LessOrEqual"), _comparison),
    **dict.fromkeys(("Max", "Min"), _extremum),
    **dict.fromkeys(("Div", "Mod"), _division),
    "BitShift": _shift,
    "Cast": _cast,
}


@on_operators(*_AS_SIGNED)
def uint32_as_int32(b: Builder, op: OperationInfo) -> Replacement:
    """uint32 is computed in int32, where the values from 2³¹ on are negative."""
    result = _AS_SIGNED[op.kind](b, op) if op.input(0).dtype == np.uint32 else None
    return result and b.cast(result, op.output.dtype)
