"""Normalizations."""

from collections.abc import Callable

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.pooling import spatial_axes
from nnport.backends.openvino.neighbours import LANES, MOST_TERMS, is_long_sum
from nnport.errors import Unsupported
from nnport.ir import Operand, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import widened

_LARGE_PLANE = 256 * 256


def _normalized(b: LayerBuilder, x: TensorInfo, axes: Operand, epsilon: float, mode: str = "INSIDE_SQRT") -> TensorInfo:
    axes = axes if isinstance(axes, TensorInfo) else b.constant(axes)
    if not is_long_sum(x, axes):
        return b.layer("MVN", x, axes, eps=epsilon, normalize_variance=True, eps_mode=mode)
    centred, variance = _moments(b, widened(b, x), lambda each: b.ReduceMean(each, axes))
    deviation = b.Sqrt(b.Add(variance, epsilon)) if mode == "INSIDE_SQRT" else b.Add(b.Sqrt(variance), epsilon)
    return b.cast(b.Div(centred, deviation), x.dtype)


def _normalized_in_lanes(b: LayerBuilder, x: TensorInfo, epsilon: float) -> TensorInfo:
    """Each plane's mean from eight running sums, as in onnxruntime: on a large flat plane, their rounding shows."""
    rows = b.Flatten(widened(b, x), axis=2)
    count = b.dim(rows, 1)
    lanes = b.Reshape(b.Pad(rows, b.vector(0, b.Mod(b.Neg(count), LANES)), None, [1]), [0, -1, LANES])
    centred = b.Sub(rows, b.Div(b.ReduceSum(b.ReduceSum(lanes, [1], keepdims=0), [1]), b.cast(count, rows.dtype)))
    y = b.Div(centred, b.Sqrt(b.Add(b.ReduceMean(b.Mul(centred, centred), [1]), epsilon)))
    return b.reshape(b.cast(y, x.dtype), b.Shape(x))


def _moments(b: LayerBuilder, x: TensorInfo, mean: Callable[[TensorInfo], TensorInfo]) -> list[TensorInfo]:
    """The centred values and their variance. A reduction sums axis by axis, which loses less than MVN's one sum."""
    centred = b.Sub(x, mean(x))
    return [centred, mean(b.Mul(centred, centred))]


def _affine(b: LayerBuilder, x: TensorInfo, scale: TensorInfo, shift: TensorInfo | None) -> TensorInfo:
    if scale.constant is None or np.any(scale.value != 1):
        x = b.Mul(x, b.cast(scale, x.dtype))
    if shift is not None and (shift.constant is None or np.any(shift.value != 0)):
        x = b.Add(x, b.cast(shift, x.dtype))
    return x


def _along_channels(b: LayerBuilder, vector: TensorInfo, x: TensorInfo) -> TensorInfo:
    return b.Reshape(vector, [1, -1] + [1] * (x.rank - 2))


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
    plane = None if x.shape is None else shapes.product(x.shape[2:])
    is_small = isinstance(plane, int) and plane <= _LARGE_PLANE
    y = _normalized(b, x, spatial_axes(b, x), epsilon) if is_small else _normalized_in_lanes(b, x, epsilon)
    return _affine(b, y, _along_channels(b, scale, x), _along_channels(b, shift, x))


@maps("LayerNormalization")
def layer_normalization(
    b: LayerBuilder, x: TensorInfo, scale: TensorInfo, shift: TensorInfo | None = None, *, axis: int, epsilon: float
) -> list[TensorInfo]:
    axes = list(range(axis, 0 if axis < 0 else x.rank))
    y = _affine(b, _normalized(b, x, axes, epsilon), scale, shift)
    if not b.wants(1) and not b.wants(2):
        return [y]
    x = b.cast(x, dtypes.FLOAT32)
    mean = b.ReduceMean(x, axes)
    deviation = b.Sub(x, mean)
    inverse = b.Reciprocal(b.Sqrt(b.Add(b.ReduceMean(b.Mul(deviation, deviation), axes), epsilon)))
    return [y, *[b.cast(new, old.dtype) for new, old in zip((mean, inverse), b.op.outputs[1:])]]


@maps("GroupNormalization")
def group_normalization(
    b: LayerBuilder, x: TensorInfo, scale: TensorInfo, shift: TensorInfo, *, num_groups: int, epsilon: float
) -> TensorInfo:
    if b.graph.parent is not None or scale.shape == (1,) or len(x.shape or ()) == 2:
        raise Unsupported("the CPU plugin has no GroupNormalization for a body, a matrix or one channel")
    size = shapes.quotient(shapes.product(x.dims[1:]), num_groups)
    if isinstance(size, int) and size <= MOST_TERMS * LANES:
        return b.layer("GroupNormalization", x, scale, shift, num_groups=num_groups, epsilon=epsilon)

    def group_mean(each: TensorInfo) -> TensorInfo:
        channels = b.ReduceMean(each, spatial_axes(b, x))
        groups = b.Reshape(channels, [0, num_groups, -1])
        return b.reshape(b.Expand(b.ReduceMean(groups, [2]), b.Shape(groups)), b.Shape(channels))

    centred, variance = _moments(b, widened(b, x), group_mean)
    y = b.cast(b.Div(centred, b.Sqrt(b.Add(variance, epsilon))), x.dtype)
    return _affine(b, y, _along_channels(b, scale, x), _along_channels(b, shift, x))


@maps("MeanVarianceNormalization")
def mean_variance_normalization(b: LayerBuilder, x: TensorInfo, *, axes: tuple[int, ...], epsilon: float) -> TensorInfo:
    return _normalized(b, x, axes, epsilon, "OUTSIDE_SQRT")


@maps("LpNormalization")
def lp_normalization(b: LayerBuilder, x: TensorInfo, *, axis: int, p: int) -> TensorInfo:
    tiny = float(np.finfo(np.float32).tiny)  # Only so that a vector of zeros stays one.
    if p == 2:
        return b.layer("NormalizeL2", x, [axis], eps=tiny, eps_mode="max")
    norm = b.ReduceL1(x, [axis])
    return b.Div(x, b.Where(b.Equal(norm, 0), 1, norm))


@maps("LRN")
def local_response_normalization(
    b: LayerBuilder, x: TensorInfo, *, alpha: float, beta: float, bias: float, size: int
) -> TensorInfo:
    if size % 2 and isinstance(x.dims[1], int):  # The CPU plugin's kernel needs the number of channels.
        return b.layer("LRN", x, [1], alpha=alpha, beta=beta, bias=bias, size=size)
    squares = b.Reshape(b.Mul(x, x), b.vector(0, 1, b.dim(x, 1), -1))
    pads = ((size - 1) // 2, 0, size // 2, 0)
    means = b.AveragePool(squares, kernel_shape=(size, 1), pads=pads, count_include_pad=1)
    return b.Div(x, b.Pow(b.Add(b.Mul(b.reshape(means, b.Shape(x)), alpha), bias), beta))
