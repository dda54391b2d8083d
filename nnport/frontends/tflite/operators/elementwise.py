"""Activations, normalizations and changes of number format."""

from collections.abc import Callable

from nnport.errors import InvalidOperation
from nnport.frontends.lowering.borrowing import tensorflow
from nnport.frontends.tflite.activations import RANGES, activate
from nnport.frontends.tflite.operators.shared import lowers
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes


def _clamp(activation: str) -> Callable[..., TensorInfo]:
    return lambda b, x: activate(b, x, activation)


for _name in RANGES:
    lowers(_name)(_clamp(_name))


@lowers("QUANTIZE", "DENSIFY")
def unchanged(b: Builder, x: TensorInfo) -> TensorInfo:
    """Only the way in which the numbers are stored changes."""
    return x


@lowers("DEQUANTIZE")
def dequantize(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.cast(x, dtypes.FLOAT32)


@lowers("HARD_SWISH")
def hard_swish(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.HardSwish(x)


@lowers("GELU")
def gelu(b: Builder, x: TensorInfo, *, approximate: bool = False) -> TensorInfo:
    return b.Gelu(x, approximate="tanh" if approximate else "none")


@lowers("PRELU")
def prelu(b: Builder, x: TensorInfo, alpha: TensorInfo) -> TensorInfo:
    return b.PRelu(x, alpha)


@lowers("SOFTMAX")
def softmax(b: Builder, x: TensorInfo, *, beta: float = 0.0) -> TensorInfo:
    return b.Softmax(x if beta == 1 else b.Mul(x, beta), axis=-1)


@lowers("L2_NORMALIZATION")
def l2_normalization(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Div(x, b.Max(b.ReduceL2(x, [-1]), 1e-6))


@lowers("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(
    b: Builder, x: TensorInfo, *, radius: int, bias: float, alpha: float, beta: float
) -> TensorInfo:
    if not alpha or not beta:  # The neighbours do not count, and onnxruntime refuses such an LRN.
        return b.Mul(x, b.Pow(b.constant(bias, x.dtype), -beta))
    normalized: TensorInfo = tensorflow(b, "LRN", x, depth_radius=radius, bias=bias, alpha=alpha, beta=beta)
    return normalized


@lowers("FAKE_QUANT")
def fake_quant(b: Builder, x: TensorInfo, *, min: float, max: float, num_bits: int, op: OperationInfo) -> TensorInfo:
    if min >= max or num_bits < 1:
        raise InvalidOperation(f"{num_bits} bits from {min} to {max} give no steps")
    rounded: TensorInfo = tensorflow(b, "FakeQuantWithMinMaxArgs", x, **op.attrs)
    return rounded
