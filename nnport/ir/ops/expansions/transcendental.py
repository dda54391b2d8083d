"""Trigonometric and hyperbolic functions, and the error function, from those that every target has."""

import math

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import widened

_START_OF_PI = (201 / 2**6, 507 / 2**19)  # So short that their multiples are exact,
_MOST_TURNS = 2**14  # up to here.
_HUGE = 2.0**28  # From here on, 1 is nothing beside a square.


@expands("Tan")
def tan(b: Builder, x: TensorInfo) -> TensorInfo:
    """The cosine is the sine of the distance to the nearest pole, which keeps its digits there."""
    turns = b.Floor(b.Div(x, math.pi))
    middle, distance = b.Add(turns, 0.5), x
    for piece in (*_START_OF_PI, math.pi - sum(_START_OF_PI)):
        distance = b.Sub(distance, b.Mul(middle, piece))
    sign = b.Sub(b.Mul(b.Sub(turns, b.Mul(b.Floor(b.Mul(turns, 0.5)), 2)), 2), 1)
    cosine = b.Where(b.Less(b.Abs(turns), _MOST_TURNS), b.Mul(b.Sin(distance), sign), b.Cos(x))
    return b.Div(b.Sin(x), cosine)


@expands("Asin")
def asin(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Mul(b.Atan(b.Div(x, b.Add(b.Sqrt(b.Mul(b.Sub(1, x), b.Add(1, x))), 1))), 2)


@expands("Acos")
def acos(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Mul(b.Atan(b.Div(b.Sqrt(b.Sub(1, x)), b.Sqrt(b.Add(1, x)))), 2)


@expands("Cosh")
def cosh(b: Builder, x: TensorInfo) -> TensorInfo:
    """By the root of the exponential, which overflows no earlier than the result."""
    root = b.Exp(b.Mul(b.Abs(x), 0.5))
    return b.Add(b.Mul(b.Mul(root, 0.5), root), b.Div(b.Div(0.5, root), root))


@expands("Sinh")
def sinh(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Mul(b.Tanh(x), b.Cosh(x))


def _or_of_huge(b: Builder, x: TensorInfo, usual: TensorInfo) -> TensorInfo:
    """Both inverse functions tend to the logarithm of twice their argument, whose square would overflow."""
    return b.Where(b.Greater(x, _HUGE), b.Add(b.Log(x), math.log(2)), usual)


@expands("Asinh")
def asinh(b: Builder, x: TensorInfo) -> TensorInfo:
    size = b.Abs(widened(b, x))
    square = b.Mul(size, size)
    usual = b.Log1p(b.Add(size, b.Div(square, b.Add(b.Sqrt(b.Add(square, 1)), 1))))
    return b.Mul(b.Sign(x), b.cast(_or_of_huge(b, size, usual), x.dtype))


@expands("Acosh")
def acosh(b: Builder, x: TensorInfo) -> TensorInfo:
    wide = widened(b, x)
    excess = b.Sub(wide, 1)
    usual = b.Log1p(b.Add(excess, b.Mul(b.Sqrt(excess), b.Sqrt(b.Add(wide, 1)))))
    return b.cast(_or_of_huge(b, wide, usual), x.dtype)


@expands("Atanh")
def atanh(b: Builder, x: TensorInfo) -> TensorInfo:
    size = b.Abs(x)
    return b.Mul(b.Mul(b.Sign(x), 0.5), b.Log1p(b.Div(b.Add(size, size), b.Sub(1, size))))


_ERF_IS_ONE = 3.93  # In float32, from here on.
_ERF_TERMS = 7


def _erf_coefficients() -> list[float]:
    """Of the odd polynomial whose tanh is nearest to erf, relatively: within 1e-8, by weighted least squares."""
    x = _ERF_IS_ONE * np.cos(np.linspace(0, math.pi / 2, 200, endpoint=False))
    erf = np.array(list(map(math.erf, x)))
    weights = (1 - erf**2) / erf
    powers = x[:, np.newaxis] ** np.arange(1, 2 * _ERF_TERMS, 2)
    return [float(each) for each in np.linalg.lstsq(powers * weights[:, np.newaxis], np.arctanh(erf) * weights)[0]]


@expands("Erf")
def erf(b: Builder, x: TensorInfo) -> TensorInfo:
    if x.dtype == dtypes.FLOAT64:
        raise Unsupported("its polynomial is only as exact as float32")
    clipped = b.Clip(widened(b, x), -_ERF_IS_ONE, _ERF_IS_ONE)
    square, (*lower, highest) = b.Mul(clipped, clipped), _erf_coefficients()
    total = b.constant(highest)
    for coefficient in reversed(lower):
        total = b.Add(b.Mul(total, square), coefficient)
    return b.cast(b.Tanh(b.Mul(total, clipped)), x.dtype)
