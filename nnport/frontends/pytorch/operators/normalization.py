"""Normalizations, of activations and of weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnport.frontends.pytorch.operands import LOWERINGS, axis_of, casting, lowers
from nnport.frontends.pytorch.operators.reductions import reduce, variance_and_mean, vector_norm
from nnport.frontends.pytorch.operators.shaping import flatten, unflatten
from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.steps import widened

Optional = TensorInfo | None


def _or_filled(b: Builder, given: Optional, value: int, shape: TensorInfo, x: TensorInfo) -> TensorInfo:
    return b.full(shape, value, x.dtype) if given is None else given


def _by_channel(b: Builder, x: TensorInfo, weight: Optional, bias: Optional) -> tuple[TensorInfo, TensorInfo]:
    """The scale and the shift, in the data's type."""
    scale, shift = _or_filled(b, weight, 1, b.dim(x, 1), x), _or_filled(b, bias, 0, b.dim(x, 1), x)
    return b.cast(scale, x.dtype), b.cast(shift, x.dtype)


def _statistics(b: Builder, x: TensorInfo, axes: Sequence[int], eps: float, keepdim: bool = False) -> list[TensorInfo]:
    """The mean, and the reciprocal of the deviation."""
    variance, mean = variance_and_mean(b, x, axes, unbiased=False, keepdim=keepdim)
    return [mean, b.Reciprocal(b.Sqrt(b.Add(variance, eps)))]


@lowers("layer_norm", by=casting)
def layer_norm(
    b: Builder, x: TensorInfo, shape: Sequence[Any], weight: Optional = None, bias: Optional = None, eps: float = 1e-5
) -> TensorInfo:
    scale = _or_filled(b, weight, 1, b.Shape(x, start=-len(shape)), x)
    return b.LayerNormalization(x, scale, bias, axis=-len(shape), epsilon=eps)


@lowers("native_layer_norm", by=casting)
def layer_norm_and_statistics(
    b: Builder, x: TensorInfo, shape: Sequence[Any], weight: Optional, bias: Optional, eps: float
) -> list[TensorInfo]:
    return [layer_norm(b, x, shape, weight, bias, eps), *_statistics(b, x, range(-len(shape), 0), eps, keepdim=True)]


@lowers("rms_norm", "_fused_rms_norm", by=casting)
def rms_norm(
    b: Builder, x: TensorInfo, shape: Sequence[Any], weight: Optional = None, eps: float | None = None
) -> TensorInfo:
    eps = float(np.finfo(widened(b, x).dtype).eps) if eps is None else eps
    scale = _or_filled(b, weight, 1, b.Shape(x, start=-len(shape)), x)
    return b.RMSNormalization(x, scale, axis=-len(shape), epsilon=eps)


@lowers("group_norm", by=casting)
def group_norm(
    b: Builder, x: TensorInfo, groups: int, weight: Optional = None, bias: Optional = None, eps: float = 1e-5
) -> TensorInfo:
    scale, shift = _by_channel(b, x, weight, bias)
    return b.GroupNormalization(x, scale, shift, num_groups=groups, epsilon=eps)


@lowers("native_group_norm", by=casting)
def group_norm_and_statistics(
    b: Builder, x: TensorInfo, weight: Optional, bias: Optional, N: Any, C: Any, HxW: Any, groups: int, eps: float
) -> list[TensorInfo]:
    by_group = unflatten(b, flatten(b, x, 1), 1, [groups, -1])
    return [group_norm(b, x, groups, weight, bias, eps), *_statistics(b, by_group, [2], eps)]


@lowers("batch_norm")
def batch_norm(
    b: Builder,
    x: TensorInfo,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    variance: Optional,
    training: bool,
    momentum: float,
    eps: float,
) -> TensorInfo:
    """The statistics are often wider than the data, and runtimes want one type."""
    if training or mean is None or variance is None:
        variance, mean = variance_and_mean(b, x, [0, *range(2, x.rank)], unbiased=False)
    x = b.cast(x, mean.dtype)
    scale, shift = _by_channel(b, x, weight, bias)
    return b.BatchNormalization(x, scale, shift, mean, variance, epsilon=eps)


@lowers("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_functional")
def batch_norm_and_statistics(
    b: Builder,
    x: TensorInfo,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    variance: Optional,
    training: bool,
    momentum: float,
    eps: float,
) -> list[TensorInfo]:
    y = batch_norm(b, x, weight, bias, mean, variance, training, momentum, eps)
    if not training:
        return [y, *[b.constant([])] * 2, *[each for each in (mean, variance) if each]]
    running = learn(b, x, mean, variance, momentum, by_instance=False) if mean and variance else []
    return [y, *_statistics(b, x, [0, *range(2, x.rank)], eps), *running]


@lowers("_native_batch_norm_legit.no_stats")
def batch_norm_untracked(
    b: Builder, x: TensorInfo, weight: Optional, bias: Optional, training: bool, momentum: float, eps: float
) -> list[TensorInfo]:
    return batch_norm_and_statistics(b, x, weight, bias, None, None, training, momentum, eps)


@lowers("_native_batch_norm_legit_no_training", "_batch_norm_no_update")
def batch_norm_frozen(
    b: Builder,
    x: TensorInfo,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    variance: Optional,
    momentum: float,
    eps: float,
) -> list[TensorInfo]:
    return batch_norm_and_statistics(b, x, weight, bias, mean, variance, False, momentum, eps)[:3]


@lowers("instance_norm")
def instance_norm(
    b: Builder,
    x: TensorInfo,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    variance: Optional,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> TensorInfo:
    if not use_input_stats:
        return batch_norm(b, x, weight, bias, mean, variance, False, momentum, eps)
    scale, shift = _by_channel(b, x, weight, bias)
    return b.InstanceNormalization(x, scale, shift, epsilon=eps)


@LOWERINGS.register("nnport.learn")
def learn(
    b: Builder, x: TensorInfo, mean: TensorInfo, variance: TensorInfo, momentum: float, by_instance: bool
) -> list[TensorInfo]:
    """The running mean and variance after one step of training."""
    spatial = list(range(2, x.rank))
    found = variance_and_mean(b, x, spatial if by_instance else [0, *spatial])[::-1]
    found = [reduce(b, "ReduceMean", each, 0) for each in found] if by_instance else found
    return [
        b.Add(b.Mul(old, 1 - momentum), b.Mul(b.cast(new, old.dtype), momentum))
        for old, new in zip((mean, variance), found)
    ]


@lowers("norm_except_dim")
def norm_except(b: Builder, v: TensorInfo, pow: int = 2, dim: int = 0) -> TensorInfo:
    """-1 is no axis here, but the norm of all."""
    if dim == -1:
        return vector_norm(b, v, pow, dtype=v.dtype)
    others = [axis for axis in range(v.rank) if axis != axis_of(v, dim)]
    return vector_norm(b, v, pow, others, True, dtype=v.dtype) if others else b.Abs(v)


@lowers("_weight_norm", "_weight_norm_interface", by=casting)
def weight_norm(b: Builder, v: TensorInfo, g: TensorInfo, dim: int = 0) -> TensorInfo:
    return b.Mul(v, b.Div(g, b.cast(norm_except(b, v, 2, dim), v.dtype)))
