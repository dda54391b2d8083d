"""New tensors, copies and casts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.lowering.vectors import Entry, filled
from nnport.frontends.pytorch.operands import Number, expanded, lowers, typed
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, scalar, trailing

_COPIES = "alias alias_copy clone contiguous detach detach_copy lift lift_fresh lift_fresh_copy pin_memory positive"
lowers(*_COPIES.split(), "resolve_conj", "resolve_neg", "_lazy_clone", "conj", "_conj", "conj_physical", "real")(
    lambda b, x: x
)
lowers("requires_grad")(lambda b, x, requires_grad=True: x)


@lowers("to", "_to_copy", "type_as")
def convert(b: Builder, x: TensorInfo, other: Any = None, *, dtype: DType) -> TensorInfo:
    return b.cast(x, dtype)


@lowers("copy")
def copy(b: Builder, x: TensorInfo, src: Number) -> TensorInfo:
    return expanded(b, typed(b, src, x.dtype), x)


@lowers("view.dtype", "view_copy.dtype")
def reinterpret(b: Builder, x: TensorInfo, *, dtype: DType) -> TensorInfo:
    if x.constant is not None:
        return b.constant(np.array(x.value, order="C").view(dtype))
    if x.dtype.itemsize != dtype.itemsize:
        raise Unsupported("only constants can be viewed as a type of another width")
    are_integers = dtypes.is_integer(x.dtype) and dtypes.is_integer(dtype)
    return b.cast(x, dtype) if are_integers or x.dtype == dtype else b.BitCast(x, to=dtype)


@lowers("full")
def full(b: Builder, size: Sequence[Entry], fill_value: Number, *, dtype: DType) -> TensorInfo:
    return filled(b, b.vector(*size), typed(b, fill_value, dtype))


@lowers("full_like", "fill")
def full_like(b: Builder, x: TensorInfo, fill_value: Number, *, dtype: DType) -> TensorInfo:
    return filled(b, b.Shape(x), typed(b, fill_value, dtype))


def _register_filled(value: int, plain: str, like: str, new: str) -> None:
    lowers(*plain.split())(lambda b, size, stride=(), physical_layout=(), *, dtype: full(b, size, value, dtype=dtype))
    lowers(*like.split())(lambda b, x, *, dtype: full_like(b, x, value, dtype=dtype))
    lowers(*new.split())(lambda b, x, size, stride=(), *, dtype: full(b, size, value, dtype=dtype))


_register_filled(1, "ones", "ones_like", "new_ones")
_register_filled(0, "zeros _efficientzerotensor", "zeros_like", "new_zeros")
_register_filled(0, "empty empty_strided empty_permuted", "empty_like", "new_empty new_empty_strided")
lowers("zero")(lambda b, x: full_like(b, x, 0, dtype=x.dtype))
lowers("new_full")(lambda b, x, size, fill_value, *, dtype: full(b, size, fill_value, dtype=dtype))
lowers("scalar_tensor")(lambda b, value, *, dtype: typed(b, value, dtype))


def _is_whole(x: Number) -> bool:
    return not dtypes.is_float(x.dtype) if isinstance(x, TensorInfo) else math.isfinite(x) and x == int(x)


@lowers("arange.start", "arange.start_step")
def arange(b: Builder, start: Number, end: Number, step: Number = 1, *, dtype: DType) -> TensorInfo:
    """A runtime's Range adds up its steps, and with them their errors. torch multiplies, in double precision."""
    if all(map(_is_whole, (start, end, step))) or dtype == dtypes.INT64:
        return b.Range(*[typed(b, x, dtypes.INT64) for x in (start, end, step)])
    is_known = not any(isinstance(x, TensorInfo) for x in (start, end, step))
    wide = dtypes.FLOAT64 if is_known or dtype == dtypes.FLOAT64 else dtypes.FLOAT32
    first, last, stride = (typed(b, x, wide) for x in (start, end, step))
    count = b.Ceil(b.Div(b.Sub(last, first), stride))
    if not dtypes.is_float(dtype):  # Only the number of steps heeds the fractions.
        wide, first, stride = dtypes.INT64, b.cast(first, dtypes.INT64), b.cast(stride, dtypes.INT64)
    return b.Add(b.Mul(count_to(b, count, wide), stride), first)


lowers("arange")(lambda b, end, *, dtype: arange(b, 0, end, dtype=dtype))


@lowers("linspace")
def linspace(b: Builder, start: Number, end: Number, steps: Entry, *, dtype: DType) -> TensorInfo:
    """Each half is counted from its own end, so that both ends are exact."""
    wide = dtypes.FLOAT32 if dtypes.is_float(dtype) and dtype != dtypes.FLOAT64 else dtypes.FLOAT64
    first, last = (b.cast(typed(b, x, wide if dtypes.is_float(dtype) else dtype), wide) for x in (start, end))
    intervals, index = b.Max(b.Sub(scalar(b, steps, wide), 1), 1), count_to(b, steps, wide)
    step = b.Div(b.Sub(last, first), intervals)
    from_the_end = b.Sub(last, b.Mul(b.Sub(intervals, index), step))
    return b.Where(b.Less(b.Mul(index, 2), intervals), b.Add(first, b.Mul(index, step)), from_the_end)


@lowers("logspace")
def logspace(b: Builder, start: Number, end: Number, steps: Entry, base: float = 10, *, dtype: DType) -> TensorInfo:
    if not dtypes.is_float(dtype):
        raise Unsupported("its integers depend on how each power is rounded")
    is_known = not any(isinstance(each, TensorInfo) for each in (start, end, steps))
    exponents = linspace(b, start, end, steps, dtype=dtypes.FLOAT64 if is_known else dtype)
    return b.Pow(typed(b, base, exponents.dtype), exponents)


@lowers("eye")
def eye(b: Builder, n: Entry, m: Entry | None = None) -> TensorInfo:
    return b.Equal(trailing(b, count_to(b, n), 1), count_to(b, n if m is None else m))


def _window(shape: Callable[..., Any]) -> Callable[..., TensorInfo]:
    def lower(b: Builder, length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46) -> TensorInfo:
        phase = b.Div(count_to(b, length, dtypes.FLOAT64), max(length - (not periodic), 1)).value
        return b.constant(shape(phase, alpha, beta) if length > 1 else np.ones(length))

    return lower


def _cosine(phase: Any, periods: int = 1) -> Any:
    return np.cos(2 * periods * math.pi * phase)


lowers("hann_window")(_window(lambda phase, *_: 0.5 - 0.5 * _cosine(phase)))
lowers("hamming_window")(_window(lambda phase, alpha, beta: alpha - beta * _cosine(phase)))
lowers("blackman_window")(_window(lambda phase, *_: 0.42 - 0.5 * _cosine(phase) + 0.08 * _cosine(phase, 2)))
lowers("bartlett_window")(_window(lambda phase, *_: 1 - abs(2 * phase - 1)))
