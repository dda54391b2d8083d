"""Functions of real numbers that no core operator computes."""

import math
from collections.abc import Sequence

from nnport.ir import Builder, TensorInfo


def has_sign_bit(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Less(b.Add(x, b.Div(1, x)), 0)  # The reciprocal tells -0 from 0.


def atan2(b: Builder, y: TensorInfo, x: TensorInfo) -> TensorInfo:
    height, width = b.Abs(y), b.Abs(x)
    angle = b.Atan(b.Where(b.Equal(height, width), b.Sign(height), b.Div(height, width)))
    angle = b.Where(has_sign_bit(b, x), b.Sub(math.pi, angle), angle)
    return b.Where(has_sign_bit(b, y), b.Neg(angle), angle)


def polynomial(b: Builder, x: TensorInfo, coefficients: Sequence[float]) -> TensorInfo:
    """The highest power comes first."""
    total = b.constant(coefficients[0], x.dtype)
    for coefficient in coefficients[1:]:
        total = b.Add(b.Mul(total, x), coefficient)
    return total


def erfc(b: Builder, x: TensorInfo) -> TensorInfo:
    """1 - erf(x) cancels to nothing in the tail, where Laplace's continued fraction converges quickly."""
    tail = fraction = b.Max(x, 1.5)
    for step in range(24, 0, -1):
        fraction = b.Add(tail, b.Div(step / 2, fraction))
    small = b.Div(b.Exp(b.Neg(b.Mul(tail, tail))), b.Mul(fraction, math.sqrt(math.pi)))
    return b.Where(b.Greater(x, 1.5), small, b.Sub(1, b.Erf(x)))


_SHIFT = 6  # From here on, the asymptotic series of the gamma function are exact to single precision and beyond.


def _reflected(b: Builder, x: TensorInfo) -> tuple[TensorInfo, TensorInfo, TensorInfo]:
    """Where x is negative; x, or there 1 - x; and pi times its distance from the nearest integer."""
    negative = b.Less(x, 0)
    return negative, b.Where(negative, b.Sub(1, x), x), b.Mul(b.Sub(x, b.Round(x)), math.pi)


def log_gamma(b: Builder, x: TensorInfo) -> TensorInfo:
    negative, z, angle = _reflected(b, x)
    shifted = b.Add(z, _SHIFT)
    series = b.Div(polynomial(b, b.Pow(shifted, -2), (-1 / 1680, 1 / 1260, -1 / 360, 1 / 12)), shifted)
    y = b.Sub(b.Mul(b.Sub(z, 0.5), b.Log(shifted)), b.Add(z, _SHIFT - math.log(2 * math.pi) / 2))
    for step in range(_SHIFT):
        y = b.Sub(y, b.Log(b.Div(b.Add(z, step), shifted)))
    y = b.Add(y, series)
    return b.Where(negative, b.Sub(b.Log(b.Div(math.pi, b.Abs(b.Sin(angle)))), y), y)


def digamma(b: Builder, x: TensorInfo) -> TensorInfo:
    negative, z, angle = _reflected(b, x)
    shifted = b.Add(z, _SHIFT)
    series = polynomial(b, b.Pow(shifted, -2), (-1 / 240, 1 / 252, -1 / 120, 1 / 12, 0))
    y = b.Sub(b.Sub(b.Log(shifted), b.Div(0.5, shifted)), series)
    for step in range(_SHIFT):
        y = b.Sub(y, b.Reciprocal(b.Add(z, step)))
    reflection = b.Where(b.Equal(angle, 0), math.nan, b.Div(math.pi, b.Tan(angle)))  # A pole has no sign.
    return b.Where(negative, b.Sub(y, reflection), y)
