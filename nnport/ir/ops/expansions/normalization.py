"""Normalizations."""

from collections.abc import Sequence

from nnport.ir import Builder, DType, TensorInfo
from nnport.ir.ops import type_codes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import along, widened


def _axes_from(axis: int, x: TensorInfo) -> list[int]:
    return list(range(axis, 0 if axis < 0 else x.rank))


def _stashed(b: Builder, x: TensorInfo, stash_type: int) -> TensorInfo:
    """In the precision that is asked for, or in the input's where that is higher."""
    wanted: DType = type_codes.dtype_of(stash_type)
    return b.cast(x, wanted) if wanted.itemsize > x.dtype.itemsize else x


def _root_mean_square(b: Builder, x: TensorInfo, axes: Sequence[int], epsilon: float) -> TensorInfo:
    """With the square as a power, which is the spelling that onnxruntime fuses again."""
    return b.Sqrt(b.Add(b.ReduceMean(b.Pow(x, 2), axes), epsilon))


def affine(b: Builder, x: TensorInfo, scale: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
    """Less the steps that change nothing, as in a normalization that was fused without a scale of its own."""
    if scale.constant is None or not (scale.value == 1).all():
        x = b.Mul(x, b.cast(scale, x.dtype))
    return x if bias is None or (bias.constant and not bias.value.any()) else b.Add(x, b.cast(bias, x.dtype))


@expands("LayerNormalization")
def layer_normalization(
    b: Builder,
    x: TensorInfo,
    scale: TensorInfo,
    bias: TensorInfo | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
    outputs: int,
) -> list[TensorInfo]:
    wide, axes = _stashed(b, x, stash_type), _axes_from(axis, x)
    mean = b.ReduceMean(wide, axes)
    centred = b.Sub(wide, mean)
    deviation = _root_mean_square(b, centred, axes, epsilon)
    y = affine(b, b.cast(b.Div(centred, deviation), x.dtype), scale, bias)
    statistics = [mean, b.Reciprocal(deviation)] if outputs > 1 else []
    return [y, *[b.cast(each, type_codes.dtype_of(stash_type)) for each in statistics]]


@expands("RMSNormalization")
def rms_normalization(
    b: Builder, x: TensorInfo, scale: TensorInfo, *, axis: int, epsilon: float, stash_type: int
) -> TensorInfo:
    wide = _stashed(b, x, stash_type)
    normalized = b.Div(wide, _root_mean_square(b, wide, _axes_from(axis, x), epsilon))
    return affine(b, b.cast(normalized, scale.dtype), scale)


def _standardized(b: Builder, x: TensorInfo, axes: Sequence[int], epsilon: float) -> TensorInfo:
    centred = b.Sub(x, b.ReduceMean(x, axes))
    return b.Div(centred, _root_mean_square(b, centred, axes, epsilon))


def _per_channel(b: Builder, x: TensorInfo, scale: TensorInfo, bias: TensorInfo) -> TensorInfo:
    return b.Add(b.Mul(b.cast(x, scale.dtype), along(b, scale, 1, x)), along(b, bias, 1, x))


@expands("GroupNormalization")
def group_normalization(
    b: Builder, x: TensorInfo, scale: TensorInfo, bias: TensorInfo, *, num_groups: int, epsilon: float, stash_type: int
) -> TensorInfo:
    groups = b.Reshape(_stashed(b, x, stash_type), [0, num_groups, -1])
    return _per_channel(b, b.Reshape(_standardized(b, groups, [2], epsilon), b.Shape(x)), scale, bias)


@expands("InstanceNormalization")
def instance_normalization(
    b: Builder, x: TensorInfo, scale: TensorInfo, bias: TensorInfo, *, epsilon: float
) -> TensorInfo:
    return _per_channel(b, _standardized(b, widened(b, x), _axes_from(2, x), epsilon), scale, bias)


@expands("BatchNormalization")
def batch_normalization(
    b: Builder, x: TensorInfo, *parameters: TensorInfo, epsilon: float, momentum: float, training_mode: int
) -> list[TensorInfo]:
    wide = widened(b, x)
    scale, bias, mean, variance = (b.cast(each, wide.dtype) for each in parameters)
    channels, running = min(1, x.rank - 1), []  # A vector is a batch of one channel.
    if training_mode:
        axes, before = [0, *range(2, x.rank)], (mean, variance)
        mean = b.reshape(b.ReduceMean(wide, axes), -1)
        centred = b.Sub(wide, along(b, mean, channels, x))
        variance = b.reshape(b.ReduceMean(b.Mul(centred, centred), axes), -1)
        running = [b.Add(b.Mul(old, momentum), b.Mul(new, 1 - momentum)) for old, new in zip(before, (mean, variance))]
    factor = b.Div(scale, b.Sqrt(b.Add(variance, epsilon)))
    mean, factor, bias = (along(b, each, channels, x) for each in (mean, factor, bias))
    y = b.Add(b.Mul(b.Sub(wide, mean), factor), bias)
    return [b.cast(y, x.dtype), *[b.cast(each, parameters[2].dtype) for each in running]]


@expands("MeanVarianceNormalization")
def mean_variance_normalization(b: Builder, x: TensorInfo, *, axes: Sequence[int], epsilon: float) -> TensorInfo:
    wide, chosen = widened(b, x), list(axes) or None
    centred = b.Sub(wide, b.ReduceMean(wide, chosen))
    deviation = b.Sqrt(b.ReduceMean(b.Mul(centred, centred), chosen))
    return b.cast(b.Div(centred, b.Add(deviation, epsilon)), x.dtype)


@expands("LpNormalization")
def lp_normalization(b: Builder, x: TensorInfo, *, axis: int, p: int) -> TensorInfo:
    norm = b.ReduceL1(x, [axis]) if p == 1 else b.ReduceL2(x, [axis])
    return b.Div(x, b.Where(b.Equal(norm, 0), 1, norm))
