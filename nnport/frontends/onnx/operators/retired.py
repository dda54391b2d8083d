"""The operators that files hold in the standard domain although no opset has them, such as the retired ones."""

from collections.abc import Sequence

from nnport.errors import InvalidOperation
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops import type_codes
from nnport.ir.ops.steps import END

lowers = lowerings("onnx").register


@lowers("ai.onnx.Affine")
def affine(b: Builder, x: TensorInfo, *, alpha: float = 1.0, beta: float = 0.0) -> TensorInfo:
    return b.Add(b.Mul(x, alpha), beta)


@lowers("ai.onnx.Scale")
def scale(b: Builder, x: TensorInfo, *, scale: float = 1.0) -> TensorInfo:
    return b.Mul(x, scale)


@lowers("ai.onnx.ImageScaler")
def image_scaler(b: Builder, x: TensorInfo, *, scale: float = 1.0, bias: Sequence[float] = ()) -> TensorInfo:
    scaled = b.Mul(x, scale)
    return b.Add(scaled, [[[each]] for each in bias]) if bias else scaled


@lowers("ai.onnx.ScaledTanh")
def scaled_tanh(b: Builder, x: TensorInfo, *, alpha: float, beta: float) -> TensorInfo:
    return b.Mul(b.Tanh(b.Mul(x, beta)), alpha)


@lowers("ai.onnx.ParametricSoftplus")
def parametric_softplus(b: Builder, x: TensorInfo, *, alpha: float, beta: float) -> TensorInfo:
    return b.Mul(b.Softplus(b.Mul(x, beta)), alpha)


@lowers("ai.onnx.Crop")
def crop(b: Builder, x: TensorInfo, *, border: Sequence[int], scale: Sequence[int] = ()) -> TensorInfo:
    """`scale`, despite its name, is the height and width of the result."""
    if len(border) != 4 or len(scale) not in (0, 2):
        raise InvalidOperation("it needs four borders, and two sizes or none")
    left, top, right, bottom = border
    ends = [top + scale[0], left + scale[1]] if scale else [-bottom or END, -right or END]
    return b.Slice(x, [top, left], ends, [2, 3])


@lowers("ai.onnx.DynamicSlice")
def dynamic_slice(b: Builder, x: TensorInfo, *bounds: TensorInfo) -> TensorInfo:
    return b.Slice(x, *bounds)


@lowers("ai.onnx.ConstantFill")
def constant_fill(
    b: Builder,
    x: TensorInfo | None = None,
    *,
    dtype: int = 1,
    value: float = 0.0,
    shape: Sequence[int] = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: int = 0,
) -> TensorInfo:
    leading = b.constant(shape, dtypes.INT64) if x is None else x if input_as_shape else b.Shape(x)
    return b.full(b.vector(leading, *extra_shape), value, type_codes.dtype_of(dtype))


@lowers("ai.onnx.SimplifiedLayerNormalization")
def simplified_layer_normalization(
    b: Builder, x: TensorInfo, scale: TensorInfo, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> TensorInfo:
    return b.RMSNormalization(x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)


@lowers("ai.onnx.MemcpyFromHost", "ai.onnx.MemcpyToHost")
def copy_between_devices(b: Builder, x: TensorInfo) -> TensorInfo:
    return x
