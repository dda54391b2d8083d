"""Activation functions."""

from nnport.backends.openvino.layers import LayerBuilder, map_directly, maps
from nnport.ir import TensorInfo, dtypes

map_directly({"Elu": "Elu", "LogSoftmax": "LogSoftmax", "Softmax": "SoftMax"})


@maps("Relu")
def relu(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    return b.layer("ReLU", x) if dtypes.is_float(x.dtype) else b.Max(x, 0)


@maps("LeakyRelu")
def leaky_relu(b: LayerBuilder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.layer("PReLU", x, b.constant([alpha] if x.shape != () else alpha, x.dtype))


@maps("PRelu")
def prelu(b: LayerBuilder, x: TensorInfo, slope: TensorInfo) -> TensorInfo | None:
    if x.shape is None or slope.shape is None or not dtypes.is_float(x.dtype):
        return None
    if slope.rank < x.rank:  # OpenVINO would lay a vector along the channels.
        slope = b.Unsqueeze(slope, list(range(x.rank - slope.rank)))
    return b.layer("PReLU", x, slope)


@maps("Celu")
def celu(b: LayerBuilder, x: TensorInfo, *, alpha: float) -> TensorInfo | None:
    return b.Elu(x) if alpha == 1 else None


@maps("Selu")
def selu(b: LayerBuilder, x: TensorInfo, *, alpha: float, gamma: float) -> TensorInfo:
    return b.layer("Selu", x, b.constant(alpha, x.dtype), b.constant(gamma, x.dtype))


@maps("Gelu")
def gelu(b: LayerBuilder, x: TensorInfo, *, approximate: str) -> TensorInfo:
    return b.layer("Gelu", x, approximation_mode="TANH" if approximate == "tanh" else "ERF")


@maps("Swish")
def swish(b: LayerBuilder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.layer("Swish", x, None if alpha == 1 else b.constant(alpha, x.dtype))


@maps("HardSigmoid")
def hard_sigmoid(b: LayerBuilder, x: TensorInfo, *, alpha: float, beta: float) -> TensorInfo:
    if abs(alpha - 1 / 6) < 1e-7 and beta == 0.5:
        return b.layer("HSigmoid", x)
    return b.layer("HardSigmoid", x, b.constant(alpha, x.dtype), b.constant(beta, x.dtype))
