"""Activations, softmax and dropout."""

from nnport.errors import Unsupported
from nnport.frontends.pytorch.operands import casting, lowers, on_vectors, promoting, typed
from nnport.frontends.pytorch.operators.arithmetic import clamp, scaled
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.masks import is_all_masked
from nnport.ir.ops.steps import along, select

IN_TRAINING = "it draws random numbers, since the model was exported in training mode. Call model.eval() first"
_SOFTPLUS_IS_LINEAR = 16  # From here on, in single precision.

lowers("relu")(lambda b, x: b.Relu(x) if x.dtype.kind != "u" else x)
lowers("relu6")(lambda b, x: clamp(b, x, 0, 6))
lowers("silu")(lambda b, x: b.Swish(x))
lowers("mish")(lambda b, x: b.Mish(x))
lowers("selu")(lambda b, x: b.Selu(x))
lowers("hardswish")(lambda b, x: b.HardSwish(x))
lowers("hardsigmoid")(lambda b, x: b.HardSigmoid(x, alpha=1 / 6, beta=0.5))
lowers("hardtanh")(lambda b, x, min_val=-1, max_val=1: clamp(b, x, min_val, max_val))
lowers("gelu")(lambda b, x, approximate="none": b.Gelu(x, approximate=approximate))
lowers("leaky_relu")(lambda b, x, negative_slope=0.01: b.LeakyRelu(x, alpha=float(negative_slope)))
lowers("log_sigmoid", "log_sigmoid_forward")(lambda b, x: b.Neg(b.Softplus(b.Neg(x))))
lowers("hardshrink")(lambda b, x, lambd=0.5: b.Where(b.LessOrEqual(b.Abs(x), lambd), 0, x))
lowers("softshrink")(lambda b, x, lambd=0.5: b.Sub(x, b.Clip(x, -lambd, lambd)))


@lowers("elu")
def elu(b: Builder, x: TensorInfo, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> TensorInfo:
    if input_scale == 1:
        return scaled(b, b.Elu(x, alpha=float(alpha)), scale)
    return scaled(b, b.Where(b.Greater(x, 0), x, b.Mul(b.Expm1(b.Mul(x, input_scale)), alpha)), scale)


lowers("celu")(lambda b, x, alpha=1.0: elu(b, x, alpha, 1, 1 / alpha))


@lowers("softplus")
def softplus(b: Builder, x: TensorInfo, beta: float = 1, threshold: float = 20) -> TensorInfo:
    steep = scaled(b, x, beta)
    y = scaled(b, b.Softplus(steep), 1 / beta)
    return y if threshold >= _SOFTPLUS_IS_LINEAR else b.Where(b.Greater(steep, threshold), x, y)


@lowers("threshold", by=promoting)
def thresholded(b: Builder, x: TensorInfo, threshold: TensorInfo, value: TensorInfo) -> TensorInfo:
    return select(b, b.LessOrEqual(x, threshold), value, x)


@lowers("prelu", by=casting)
def prelu(b: Builder, x: TensorInfo, weight: TensorInfo) -> TensorInfo:
    return b.PRelu(x, along(b, b.reshape(weight, -1), 1, x) if x.rank > 1 else b.reshape(weight, *[1] * x.rank))


lowers("_prelu_kernel", by=casting)(lambda b, x, weight: b.PRelu(x, weight))


@lowers("rrelu")
def rrelu(b: Builder, x: TensorInfo, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> TensorInfo:
    if training:
        raise Unsupported(IN_TRAINING)
    return b.LeakyRelu(x, alpha=(lower + upper) / 2)


lowers("rrelu_with_noise_functional")(lambda b, x, noise, **options: [rrelu(b, x, **options), noise])


@lowers("glu")
def gated_linear_unit(b: Builder, x: TensorInfo, dim: int = -1) -> TensorInfo:
    value, gate = b.apply("Split", [x], {"axis": dim, "num_outputs": 2}, 2)
    return b.Mul(value, b.Sigmoid(gate))


@lowers("softmax", "_softmax", "special_softmax", by=on_vectors)
def softmax(b: Builder, x: TensorInfo, dim: int, *, dtype: DType) -> TensorInfo:
    return b.Softmax(b.cast(x, dtype), axis=dim)


@lowers("log_softmax", "_log_softmax", "special_log_softmax", by=on_vectors)
def log_softmax(b: Builder, x: TensorInfo, dim: int, *, dtype: DType) -> TensorInfo:
    return b.LogSoftmax(b.cast(x, dtype), axis=dim)


@lowers("_safe_softmax", by=on_vectors)
def safe_softmax(b: Builder, x: TensorInfo, dim: int, *, dtype: DType) -> TensorInfo:
    """A row that is masked throughout gives zeros."""
    return b.Where(is_all_masked(b, x, dim), typed(b, 0, dtype), softmax(b, x, dim, dtype=dtype))


@lowers("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
def dropout(b: Builder, x: TensorInfo, p: float, train: bool | None) -> TensorInfo:
    if p and train is not False:
        raise Unsupported(IN_TRAINING)
    return x


@lowers("native_dropout")
def dropout_with_mask(b: Builder, x: TensorInfo, p: float, train: bool | None) -> list[TensorInfo]:
    return [dropout(b, x, p, train), b.full(b.Shape(x), True, dtypes.BOOL)]
