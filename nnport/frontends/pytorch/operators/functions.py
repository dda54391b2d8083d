"""Functions of one element at a time."""

import math
from collections.abc import Callable

import numpy as np

from nnport.frontends.lowering.special_functions import digamma, erfc, has_sign_bit, log_gamma, polynomial
from nnport.frontends.pytorch.operands import lowers, promoting
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import truncated, widened

_SAME_NAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Log Log1p Neg Reciprocal Sigmoid Sign Sin Sinh"
)
_ONE_TO_ONE = {name.lower(): name for name in f"{_SAME_NAME} Sqrt Tan Tanh".split()} | {
    "absolute": "Abs", "arccos": "Acos", "arccosh": "Acosh", "arcsin": "Asin", "arcsinh": "Asinh", "arctan": "Atan",
    "arctanh": "Atanh", "negative": "Neg", "sgn": "Sign", "special_erf": "Erf", "special_expit": "Sigmoid",
    "special_expm1": "Expm1", "special_log1p": "Log1p",
}  # fmt: skip


def _renamed(op_type: str) -> Callable[[Builder, TensorInfo], TensorInfo]:
    return lambda b, x: b.apply(op_type, [x])[0]


for _name, _op_type in _ONE_TO_ONE.items():
    lowers(_name, by=promoting)(_renamed(_op_type))

lowers("square", by=promoting)(lambda b, x: b.Mul(x, x))
lowers("rsqrt", by=promoting)(lambda b, x: b.Reciprocal(b.Sqrt(x)))
lowers("exp2", "special_exp2", by=promoting)(lambda b, x: b.Pow(b.constant(2, x.dtype), x))
lowers("deg2rad", by=promoting)(lambda b, x: b.Mul(x, math.pi / 180))
lowers("rad2deg", by=promoting)(lambda b, x: b.Mul(x, 180 / math.pi))
lowers("erfc", "special_erfc", by=promoting)(lambda b, x: erfc(b, widened(b, x)))
lowers("special_ndtr", by=promoting)(lambda b, x: b.Mul(erfc(b, b.Mul(widened(b, x), -math.sqrt(0.5))), 0.5))
lowers("lgamma", "special_gammaln", by=promoting)(lambda b, x: log_gamma(b, widened(b, x)))
lowers("digamma", "special_digamma", "special_psi", by=promoting)(lambda b, x: digamma(b, widened(b, x)))
lowers("angle", by=promoting)(lambda b, x: b.Where(b.Less(x, 0), math.pi, b.Where(b.IsNaN(x), x, 0)))


def _logarithm(base: int) -> Callable[[Builder, TensorInfo], TensorInfo]:
    """Exact at the powers of the base, since what follows is often a floor."""

    def lower(b: Builder, x: TensorInfo) -> TensorInfo:
        x = widened(b, x)
        y = b.Div(b.Log(x), math.log(base))
        return b.Where(b.Equal(b.Pow(b.constant(base, x.dtype), b.Round(y)), x), b.Round(y), y)

    return lower


lowers("log2", by=promoting)(_logarithm(2))
lowers("log10", by=promoting)(_logarithm(10))


@lowers("sinc", "special_sinc", by=promoting)
def sinc(b: Builder, x: TensorInfo) -> TensorInfo:
    angle = b.Mul(x, math.pi)
    return b.Where(b.Equal(x, 0), 1, b.Div(b.Sin(angle), angle))


@lowers("logit", "special_logit", by=promoting)
def logit(b: Builder, x: TensorInfo, eps: float | None = None) -> TensorInfo:
    if eps is not None and eps >= 0:
        x = b.Where(b.Less(x, eps), eps, b.Min(x, 1 - eps))
    return b.Log(b.Div(x, b.Sub(1, x)))


@lowers("erfinv", "special_erfinv", by=promoting)
def inverse_erf(b: Builder, x: TensorInfo) -> TensorInfo:
    """Winitzki's approximation, and then Newton's steps. In the tail they follow erfc, where erf would cancel."""
    x = widened(b, x)
    size = b.Abs(x)
    logarithm = b.Add(b.Log1p(size), b.Log1p(b.Neg(size)))
    middle = polynomial(b, logarithm, (0.5, 2 / (math.pi * 0.147)))
    y = b.Sqrt(b.Max(b.Sub(b.Sqrt(b.Sub(b.Mul(middle, middle), b.Div(logarithm, 0.147))), middle), 0))
    for _ in range(2):
        excess = b.Where(b.Less(size, 0.5), b.Sub(b.Erf(y), size), b.Sub(b.Sub(1, size), erfc(b, y)))
        y = b.Sub(y, b.Mul(b.Mul(excess, b.Exp(b.Mul(y, y))), math.sqrt(math.pi) / 2))
    return b.Mul(b.Where(b.Equal(size, 1), math.inf, y), b.Sign(x))


# Rounding


def _on_floats(function: Callable[[Builder, TensorInfo], TensorInfo]) -> Callable[[Builder, TensorInfo], TensorInfo]:
    return lambda b, x: function(b, x) if dtypes.is_float(x.dtype) else x


lowers("floor")(_on_floats(_renamed("Floor")))
lowers("ceil")(_on_floats(_renamed("Ceil")))
lowers("trunc", "fix")(_on_floats(truncated))
lowers("frac")(lambda b, x: b.Sub(x, truncated(b, x)))


@lowers("round", "special_round")
def round_to_even(b: Builder, x: TensorInfo, decimals: int = 0) -> TensorInfo:
    if not dtypes.is_float(x.dtype):
        return x
    if decimals < 0:
        return b.Mul(b.Round(b.Div(widened(b, x), 10.0**-decimals)), 10.0**-decimals)
    return b.Div(b.Round(b.Mul(widened(b, x), 10.0**decimals)), 10.0**decimals) if decimals else b.Round(x)


# Infinities and NaN


def _test(
    function: Callable[[Builder, TensorInfo], TensorInfo], of_integers: bool = False
) -> Callable[..., TensorInfo]:
    return lambda b, x: function(b, x) if dtypes.is_float(x.dtype) else b.full(b.Shape(x), of_integers, dtypes.BOOL)


lowers("isnan")(_test(_renamed("IsNaN")))
lowers("isinf")(_test(_renamed("IsInf")))
lowers("isposinf")(_test(lambda b, x: b.IsInf(x, detect_negative=0)))
lowers("isneginf")(_test(lambda b, x: b.IsInf(x, detect_positive=0)))
lowers("isfinite")(_test(lambda b, x: b.Not(b.Or(b.IsNaN(x), b.IsInf(x))), of_integers=True))


@lowers("signbit")
def sign_bit(b: Builder, x: TensorInfo) -> TensorInfo:
    return has_sign_bit(b, x) if dtypes.is_float(x.dtype) else b.Less(b.cast(x, dtypes.INT64), 0)


@lowers("nan_to_num")
def nan_to_num(
    b: Builder, x: TensorInfo, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> TensorInfo:
    if not dtypes.is_float(x.dtype):
        return x
    largest = float(np.nextafter(np.array(math.inf, x.dtype), np.array(0, x.dtype)))
    y = b.Where(b.IsNaN(x), nan or 0, x)
    y = b.Where(b.IsInf(x, detect_negative=0), largest if posinf is None else posinf, y)
    return b.Where(b.IsInf(x, detect_positive=0), -largest if neginf is None else neginf, y)
