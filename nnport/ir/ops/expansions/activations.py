"""Activations, and other functions of one number."""

import math

from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import times, widened


@expands("Celu")
def celu(b: Builder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.Where(b.Greater(x, 0), x, times(b, b.Sub(b.Exp(b.Div(x, alpha)), 1), alpha))


@expands("Elu")
def elu(b: Builder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.Where(b.Less(x, 0), times(b, b.Sub(b.Exp(x), 1), alpha), x)


@expands("Selu")
def selu(b: Builder, x: TensorInfo, *, alpha: float, gamma: float) -> TensorInfo:
    return b.Mul(b.Elu(x, alpha=alpha), gamma)


@expands("LeakyRelu")
def leaky_relu(b: Builder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.Where(b.Less(x, 0), b.Mul(x, alpha), x)


@expands("PRelu")
def prelu(b: Builder, x: TensorInfo, slope: TensorInfo) -> TensorInfo:
    return b.Where(b.Less(x, 0), b.Mul(x, slope), x)


@expands("ThresholdedRelu")
def thresholded_relu(b: Builder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.Where(b.Greater(x, alpha), x, 0)


@expands("Shrink")
def shrink(b: Builder, x: TensorInfo, *, bias: float, lambd: float) -> TensorInfo:
    wide = widened(b, x)
    above = b.Where(b.Greater(wide, lambd), b.Sub(wide, bias), 0)
    return b.cast(b.Where(b.Less(wide, -lambd), b.Add(wide, bias), above), x.dtype)


@expands("Gelu")
def gelu(b: Builder, x: TensorInfo, *, approximate: str) -> TensorInfo:
    """In the order of operations that onnxruntime fuses again."""
    wide = widened(b, x)
    if approximate == "none":
        curve = b.Erf(b.Div(wide, math.sqrt(2)))
    else:
        curve = b.Tanh(b.Mul(b.Add(wide, b.Mul(b.Pow(wide, 3), 0.044715)), math.sqrt(2 / math.pi)))
    return b.cast(b.Mul(b.Mul(wide, 0.5), b.Add(curve, 1)), x.dtype)


@expands("GeGLU")
def geglu(b: Builder, gate: TensorInfo, x: TensorInfo, *, approximate: str) -> TensorInfo:
    return b.cast(b.Mul(b.Gelu(widened(b, gate), approximate=approximate), widened(b, x)), x.dtype)


@expands("Swish")
def swish(b: Builder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.Mul(x, b.Sigmoid(times(b, x, alpha)))


@expands("SwiGLU")
def swiglu(b: Builder, gate: TensorInfo, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.Mul(b.Swish(gate, alpha=alpha), x)


@expands("HardSigmoid")
def hard_sigmoid(b: Builder, x: TensorInfo, *, alpha: float, beta: float) -> TensorInfo:
    return b.Clip(b.Add(b.Mul(x, alpha), beta), 0, 1)


@expands("HardSwish")
def hard_swish(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Mul(x, b.HardSigmoid(x, alpha=1 / 6, beta=0.5))


@expands("Mish")
def mish(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Mul(x, b.Tanh(b.Softplus(x)))


@expands("Softplus")
def softplus(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Add(b.Relu(x), b.Log1p(b.Exp(b.Neg(b.Abs(x)))))


@expands("Softsign")
def softsign(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Div(x, b.Add(b.Abs(x), 1))


def _series(b: Builder, x: TensorInfo, coefficients: list[float]) -> TensorInfo:
    """The polynomial with these coefficients, of the first power and up."""
    total = b.Mul(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = b.Mul(x, b.Add(total, coefficient))
    return total


# Near 0, adding 1 loses the digits, so a series takes over. Unlike corrections such as (1 + x) - 1, it survives a
# runtime's algebraic simplifications. By the size of an element: how near, and how many terms that takes.
_NEAR_ZERO = {4: (0.1, 6), 8: (0.02, 9)}


@expands("Expm1")
def expm1(b: Builder, x: TensorInfo) -> TensorInfo:
    wide = widened(b, x)
    near, terms = _NEAR_ZERO[wide.dtype.itemsize]
    series = _series(b, wide, [1 / math.factorial(power) for power in range(1, terms + 1)])
    return b.cast(b.Where(b.Greater(b.Abs(wide), near), b.Sub(b.Exp(wide), 1), series), x.dtype)


@expands("Log1p")
def log1p(b: Builder, x: TensorInfo) -> TensorInfo:
    wide = widened(b, x)
    near, terms = _NEAR_ZERO[wide.dtype.itemsize]
    series = _series(b, wide, [(-1) ** (power + 1) / power for power in range(1, terms + 1)])
    return b.cast(b.Where(b.Less(b.Abs(wide), near), series, b.Log(b.Add(wide, 1))), x.dtype)
