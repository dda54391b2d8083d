"""Activations."""

import math

from nnport.backends.tflite.builtins import BuiltinBuilder, map_directly, maps
from nnport.ir import TensorInfo, dtypes
from nnport.ir.ops.steps import moved, times
from nnport.ir.patterns import uniform_value

map_directly({"HardSwish": "HARD_SWISH", "LeakyRelu": "LEAKY_RELU", "Sigmoid": "LOGISTIC", "Tanh": "TANH"})

_CLAMPS = {(0, math.inf): "RELU", (0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1"}


@maps("Relu")
def relu(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    return b.builtin("RELU", x) if dtypes.is_float(x.dtype) else b.Max(x, 0)


@maps("Clip")
def clip(b: BuiltinBuilder, x: TensorInfo, low: TensorInfo | None = None, high: TensorInfo | None = None) -> TensorInfo:
    lowest, highest = uniform_value(low) if low else -math.inf, uniform_value(high) if high else math.inf
    if dtypes.is_float(x.dtype) and (clamp := _CLAMPS.get((lowest, highest))):  # type: ignore[arg-type]
        return b.builtin(clamp, x)
    low, high = (bound and (b.reshape(bound) if bound.shape else bound) for bound in (low, high))
    if lowest != -math.inf:
        x = b.Relu(x) if lowest == 0 and dtypes.is_float(x.dtype) else b.Max(x, low)
    return x if highest == math.inf else b.Min(x, high)


@maps("HardSigmoid")
def hard_sigmoid(b: BuiltinBuilder, x: TensorInfo, *, alpha: float, beta: float) -> TensorInfo:
    """The sum takes a RELU6 in, and the usual slope of a sixth leaves no product before it."""
    slope = 1 if math.isclose(6 * alpha, 1, rel_tol=1e-7) else 6 * alpha
    return b.Mul(b.Clip(b.Add(times(b, x, slope), 6 * beta), 0, 6), 1 / 6)


@maps("PRelu")
def prelu(b: BuiltinBuilder, x: TensorInfo, slope: TensorInfo) -> TensorInfo | None:
    if not dtypes.is_float(x.dtype):
        return None
    if slope.constant is not None and slope.constant.size == 1:
        return b.LeakyRelu(x, alpha=float(slope.value.item()))
    return b.builtin("PRELU", x, slope)


@maps("Elu")
def elu(b: BuiltinBuilder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.builtin("ELU", x) if alpha == 1 else b.LeakyRelu(b.Elu(x), alpha=alpha)


@maps("Gelu")
def gelu(b: BuiltinBuilder, x: TensorInfo, *, approximate: str) -> TensorInfo:
    return b.builtin("GELU", x, approximate=approximate == "tanh")


@maps("Mish")
def mish(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    """The tanh of a softplus is a ratio of exponentials, and 1 in float32 from 10 on."""
    exponential = b.Exp(b.Min(x, 10))
    square = b.Mul(exponential, b.Add(exponential, 2))
    return b.Mul(x, b.Div(square, b.Add(square, 2)))


@maps("LogSoftmax", "Softmax")
def softmax(b: BuiltinBuilder, x: TensorInfo, *, axis: int) -> TensorInfo:
    if axis != -1 and axis != x.rank - 1:
        return moved(b, b.repeat(b.op, [moved(b, x, axis, -1)], axis=-1)[0], -1, axis)
    return b.builtin("SOFTMAX", x, beta=1.0) if b.op.kind == "Softmax" else b.builtin("LOG_SOFTMAX", x)
