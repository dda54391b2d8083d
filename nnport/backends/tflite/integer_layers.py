"""The weights and biases of convolutions and dense layers, as the integer kernels take them."""

from typing import NamedTuple

import numpy as np

from nnport.backends.signedness import INT8, flipped
from nnport.backends.tflite.builtins import qparams_at
from nnport.ir import Array, Constant, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import QuantParams

_LARGEST_MULTIPLIER = 256  # XNNPACK's, from a sum of products to the result.
_LARGEST_BIAS = 3 / 4  # Of its type's range. The products are added to it.


class Layer(NamedTuple):
    """The positions of its data and its bias, and its weights' axis of output channels. They are the second input."""

    data: int = 0
    bias: int = 2
    axis: int = 0


LAYERS = {
    "CONV_2D": Layer(),
    "DEPTHWISE_CONV_2D": Layer(axis=3),
    "FULLY_CONNECTED": Layer(),
    "TRANSPOSE_CONV": Layer(data=2, bias=3),
}


class Stored(NamedTuple):
    """A float tensor's exact form as integers."""

    integers: TensorInfo
    qparams: QuantParams

    @property
    def dtype(self) -> DType:
        return self.integers.dtype


def dequantized_from(x: TensorInfo) -> Stored | None:
    dequantize = x.made_by("tflite.DEQUANTIZE")
    qparams = dequantize and qparams_at(dequantize, "input", 0)
    return Stored(dequantize.input(0), qparams) if dequantize and qparams else None


def is_symmetric(qparams: QuantParams) -> bool:
    return bool((qparams.zero_point.array() == (128 if qparams.zero_point.dtype == dtypes.UINT8 else 0)).all())


def flipped_qparams(qparams: QuantParams) -> QuantParams:
    return qparams._replace(zero_point=flipped(qparams.zero_point))


def weights_of(layer: OperationInfo, data: DType) -> Stored | None:
    """uint8 weights have one scale, and go with uint8 data. The others are symmetric, and go with signed data."""
    weights = dequantized_from(layer.input(1))
    if (
        weights is None
        or (values := weights.integers.constant) is None
        or not (weights.qparams.scale.array() > 0).all()
    ):
        return None
    is_per_axis = bool(weights.qparams.scale.shape)
    if is_per_axis and weights.qparams.axis != LAYERS[layer.op_type].axis:
        return None
    if weights.dtype.name == "int4" and is_symmetric(weights.qparams):
        widened = Constant.derived(np.asarray, [values], INT8, values.shape)
        is_taken = layer.op_type != "TRANSPOSE_CONV" and data == INT8 and not values.shape[-1] % 2
        return (
            weights
            if is_taken
            else Stored(TensorInfo(constant=widened), weights.qparams._replace(zero_point=Constant.of(0, INT8)))
        )
    if weights.dtype.itemsize != 1 or not dtypes.is_native(weights.dtype):
        return None
    is_signed = is_symmetric(weights.qparams) and (is_per_axis or data != dtypes.UINT8)
    if not is_signed and (is_per_axis or data.itemsize > 1):
        return None
    if is_signed == (weights.dtype == INT8):
        return weights
    return Stored(TensorInfo(constant=flipped(values)), flipped_qparams(weights.qparams))


def bias_of(layer: OperationInfo, data: QuantParams, weights: QuantParams, result: QuantParams) -> Stored | None:
    """In steps of the products' scale. None if the kernel would be less exact than a step of its result."""
    scale = data.scale.array() * weights.scale.array()
    dtype = dtypes.INT64 if data.zero_point.dtype == np.int16 else dtypes.INT32
    bias = layer.optional_input(LAYERS[layer.op_type].bias)
    values = np.zeros(layer.input(1).size(LAYERS[layer.op_type].axis)) if bias is None else _real_values(bias)
    if values is None or scale.max() >= _LARGEST_MULTIPLIER * result.scalars[0] or scale.min() < 1e-37:
        return None
    steps = np.rint(values / scale)
    leaves_room = np.abs(steps).max() < _LARGEST_BIAS * np.iinfo(dtype).max
    if not (leaves_room and np.abs(steps * scale - values).max() <= result.scalars[0] / 2):
        return None
    return Stored(
        TensorInfo(constant=Constant.of(steps, dtype)), QuantParams(Constant.of(scale), Constant.of(0, dtype))
    )


def _real_values(bias: TensorInfo) -> Array | None:
    """In float64, which holds an int32."""
    if (stored := dequantized_from(bias)) is None or stored.integers.constant is None:
        return None if bias.constant is None else bias.value.astype(float)
    scale, zero = (each.array().astype(float) for each in stored.qparams[:2])
    return np.asarray((stored.integers.value.astype(float) - zero) * scale)
