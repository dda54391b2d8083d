"""Quotients and remainders that round down, or towards zero."""

from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import truncated


def _is_never_negative(x: TensorInfo) -> bool:
    if x.constant is not None:
        return bool((x.value >= 0).all())
    if x.elements is not None:  # A name stands for a size.
        return all(isinstance(each, str) or (each is not None and each >= 0) for each in x.elements)
    return x.dtype.kind == "u"


def floor_div(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    quotient = b.Div(x, y)
    if dtypes.is_float(x.dtype):
        return b.Floor(quotient)
    if _is_never_negative(x) and _is_never_negative(y):
        return quotient
    # Div rounds towards zero, which is one too high where the remainder and the divisor differ in sign.
    remainder = b.Sub(x, b.Mul(quotient, y))
    return b.Sub(quotient, b.cast(_differ_in_sign(b, remainder, y), x.dtype))


def _differ_in_sign(b: Builder, remainder: TensorInfo, divisor: TensorInfo) -> TensorInfo:
    return b.Less(remainder if _is_never_negative(divisor) else b.Mul(remainder, b.Sign(divisor)), 0)


def floor_mod(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if not dtypes.is_float(x.dtype):
        return b.Mod(x, y)
    remainder = b.Mod(x, y, fmod=1)
    return b.Where(_differ_in_sign(b, remainder, y), b.Add(remainder, y), remainder)


def truncate_div(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    quotient = b.Div(x, y)
    return truncated(b, quotient) if dtypes.is_float(x.dtype) else quotient


def truncate_mod(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return b.Mod(x, y, fmod=1) if dtypes.is_float(x.dtype) else b.Sub(x, b.Mul(b.Div(x, y), y))
