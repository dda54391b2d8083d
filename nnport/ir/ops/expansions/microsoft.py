"""onnxruntime's fused float operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops import families, signatures
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import count_to, moved, permuted, plus, refuse, times, widened

_ACTIVATIONS = families.UNARY - {"Shrink"}


def _activated(b: Builder, x: TensorInfo, activation: str, **parameters: float | None) -> TensorInfo:
    if not activation:
        return x
    signature = signatures.signature(activation)
    if activation not in _ACTIVATIONS or signature is None:
        raise Unsupported(f"its activation {activation} is not supported")
    return b.apply(activation, [x], {name: parameters.get(name) for name in signature.attribute_types})[0]


@expands("com.microsoft.FusedConv")
def fused_conv(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    bias: TensorInfo | None = None,
    addend: TensorInfo | None = None,
    **attrs: Any,
) -> TensorInfo:
    activation, parameters = attrs.pop("activation", ""), attrs.pop("activation_params", ())
    y = plus(b, b.Conv(x, weights, bias, **attrs), addend)
    if activation == "Clip":
        return b.Clip(y, *parameters)
    return _activated(b, y, activation, **dict(zip(("alpha", "beta"), parameters)))


@expands("com.microsoft.FusedGemm")
def fused_gemm(b: Builder, *inputs: TensorInfo, **attrs: Any) -> TensorInfo:
    activation = attrs.pop("activation", "")
    parameters = {name: attrs.pop(f"activation_{name}", None) for name in ("alpha", "beta", "gamma")}
    return _activated(b, b.Gemm(*inputs, **attrs), activation, **parameters)


@expands("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(
    b: Builder,
    left: TensorInfo,
    right: TensorInfo,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> TensorInfo:
    def arranged(x: TensorInfo, transposed: int, rows_first: int) -> TensorInfo:
        x = moved(b, x, 0, -2) if rows_first else x
        return moved(b, x, -1, -2) if transposed and x.rank > 1 else x

    return times(b, b.MatMul(arranged(left, transA, transBatchA), arranged(right, transB, transBatchB)), alpha)


@expands("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def gelu(b: Builder, x: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
    return b.Gelu(plus(b, x, bias))


@expands("com.microsoft.FastGelu")
def fast_gelu(b: Builder, x: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
    return b.Gelu(plus(b, x, bias), approximate="tanh")


@expands("com.microsoft.QuickGelu")
def quick_gelu(b: Builder, x: TensorInfo, *, alpha: float = 1.702) -> TensorInfo:
    return b.Swish(x, alpha=alpha)


@expands("com.microsoft.BiasAdd")
def bias_add(b: Builder, x: TensorInfo, bias: TensorInfo, skip: TensorInfo) -> TensorInfo:
    return b.Add(b.Add(x, bias), skip)


@expands("com.microsoft.BiasSplitGelu")
def bias_split_gelu(b: Builder, x: TensorInfo, bias: TensorInfo) -> TensorInfo:
    value, gate = b.apply("Split", [b.Add(x, bias)], {"axis": -1, "num_outputs": 2}, 2)
    return b.Mul(value, b.Gelu(gate))


@expands("com.microsoft.GroupNorm")
def group_norm(
    b: Builder,
    x: TensorInfo,
    scale: TensorInfo,
    bias: TensorInfo,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> TensorInfo:
    perm: Sequence[int] = (0, 3, 1, 2) if channels_last else range(4)
    wide = [widened(b, each) for each in (permuted(b, x, perm), scale, bias)]
    y = b.GroupNormalization(*wide, num_groups=groups, epsilon=epsilon)
    return b.cast(permuted(b, b.Swish(y) if activation else y, np.argsort(perm).tolist()), x.dtype)


def _with_statistics(
    b: Builder, y: TensorInfo, total: TensorInfo, mean: TensorInfo, epsilon: float
) -> list[TensorInfo]:
    centred = b.Sub(widened(b, total), mean)
    variance = b.ReduceMean(b.Mul(centred, centred), [-1])
    return [y, mean, b.Reciprocal(b.Sqrt(b.Add(variance, epsilon))), total]


@expands("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    b: Builder,
    x: TensorInfo,
    skip: TensorInfo,
    scale: TensorInfo,
    shift: TensorInfo | None = None,
    bias: TensorInfo | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[TensorInfo]:
    total = b.Add(plus(b, x, bias), skip)
    y = b.LayerNormalization(total, scale, shift, epsilon=epsilon)
    return _with_statistics(b, y, total, b.ReduceMean(widened(b, total), [-1]), epsilon)


@expands("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    b: Builder,
    x: TensorInfo,
    skip: TensorInfo,
    scale: TensorInfo,
    bias: TensorInfo | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[TensorInfo]:
    total = b.Add(plus(b, x, bias), skip)
    no_mean = b.full(b.vector(b.Shape(total, end=-1), 1), 0, dtypes.FLOAT32)
    return _with_statistics(b, b.RMSNormalization(total, scale, epsilon=epsilon), total, no_mean, epsilon)


@expands("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(
    b: Builder,
    ids: TensorInfo,
    segment_ids: TensorInfo | None,
    words: TensorInfo,
    places: TensorInfo,
    segments: TensorInfo | None,
    scale: TensorInfo,
    shift: TensorInfo,
    mask: TensorInfo | None = None,
    position_ids: TensorInfo | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[TensorInfo]:
    refuse(mask_index_type=mask_index_type not in (0, 1))
    total = b.Add(b.Gather(words, ids), b.Gather(places, position_ids or count_to(b, b.dim(ids, 1))))
    total = plus(b, total, segment_ids and b.Gather(segments, segment_ids))
    if mask is None:
        lengths = b.full(b.dim(ids, 0), 0, dtypes.INT32)
    else:
        lengths = b.ReduceSum(b.cast(b.Equal(mask, 1), dtypes.INT32), [1], keepdims=0)
    return [b.LayerNormalization(total, scale, shift, epsilon=epsilon), lengths, total]
