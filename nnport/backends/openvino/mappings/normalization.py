"""Normalizations."""

from typing import Any

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.pooling import spatial_axes
from nnport.errors import Unsupported
from nnport.ir import Operand, TensorInfo
from nnport.ir.ops.expansions.normalization import affine
from nnport.ir.ops.registry import expand_operation


def _normalized(b: LayerBuilder, x: TensorInfo, axes: Operand, epsilon: float, mode: str = "INSIDE_SQRT") -> TensorInfo:
    return b.layer("MVN", x, axes, eps=epsilon, normalize_variance=True, eps_mode=mode)


def per_channel(b: LayerBuilder, x: TensorInfo, scale: TensorInfo, shift: TensorInfo) -> TensorInfo:
    return affine(b, x, *[b.Reshape(vector, [1, -1] + [1] * (x.rank - 2)) for vector in (scale, shift)])


@maps("BatchNormalization")
def batch_normalization(
    b: LayerBuilder, x: TensorInfo, *statistics: TensorInfo, epsilon: float, training_mode: int
) -> TensorInfo:
    if training_mode or (x.shape is not None and x.rank < 2):
        raise Unsupported("OpenVINO normalizes only channels, and only by given statistics")
    return b.layer("BatchNormInference", x, *[b.cast(each, x.dtype) for each in statistics], epsilon=epsilon)


@maps("InstanceNormalization")
def instance_normalization(
    b: LayerBuilder, x: TensorInfo, scale: TensorInfo, shift: TensorInfo, *, epsilon: float
) -> TensorInfo:
    return per_channel(b, _normalized(b, x, spatial_axes(b, x), epsilon), scale, shift)


@maps("LayerNormalization")
def layer_normalization(
    b: LayerBuilder, x: TensorInfo, scale: TensorInfo, shift: TensorInfo | None = None, *, axis: int, epsilon: float
) -> list[TensorInfo]:
    axes = list(range(axis, 0 if axis < 0 else x.rank))
    y = affine(b, _normalized(b, x, axes, epsilon), scale, shift)
    return [y, *expand_operation(b, b.op)[1:]] if b.wants(1) or b.wants(2) else [y]


@maps("GroupNormalization")
def group_normalization(
    b: LayerBuilder, x: TensorInfo, scale: TensorInfo, shift: TensorInfo, *, num_groups: int, epsilon: float
) -> TensorInfo:
    return b.layer("GroupNormalization", x, scale, shift, num_groups=num_groups, epsilon=epsilon)


@maps("MeanVarianceNormalization")
def mean_variance_normalization(b: LayerBuilder, x: TensorInfo, *, axes: tuple[int, ...], epsilon: float) -> TensorInfo:
    return _normalized(b, x, axes, epsilon, "OUTSIDE_SQRT")


@maps("LpNormalization")
def lp_normalization(b: LayerBuilder, x: TensorInfo, *, axis: int, p: int) -> TensorInfo | None:
    tiny = float(np.finfo(np.float32).tiny)  # Only so that a vector of zeros stays one.
    return b.layer("NormalizeL2", x, [axis], eps=tiny, eps_mode="max") if p == 2 else None


@maps("LRN")
def local_response_normalization(b: LayerBuilder, x: TensorInfo, **attrs: Any) -> TensorInfo:
    """The layer's window has an odd size."""
    window = {name: attrs[name] for name in ("alpha", "beta", "bias", "size")}
    return b.layer("LRN", x, [1], **window) if window["size"] % 2 else lrn_by_pooling(b, x, **window)


def lrn_by_pooling(b: LayerBuilder, x: TensorInfo, *, alpha: float, beta: float, bias: float, size: int) -> TensorInfo:
    squares = b.Reshape(b.Mul(x, x), b.vector(0, 1, b.dim(x, 1), -1))
    pads = ((size - 1) // 2, 0, size // 2, 0)
    means = b.AveragePool(squares, kernel_shape=(size, 1), pads=pads, count_include_pad=1)
    return b.Div(x, b.Pow(b.Add(b.Mul(b.reshape(means, b.Shape(x)), alpha), bias), beta))
