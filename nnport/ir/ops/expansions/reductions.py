"""Reductions, running totals and losses."""

import math
from typing import Any

from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import moved, padded, part, positions, select, size, widened


@expands("ReduceL1")
def reduce_l1(b: Builder, x: TensorInfo, axes: TensorInfo | None = None, **attrs: Any) -> TensorInfo:
    return b.ReduceSum(b.Abs(x), axes, **attrs)


@expands("ReduceSumSquare")
def reduce_sum_square(b: Builder, x: TensorInfo, axes: TensorInfo | None = None, **attrs: Any) -> TensorInfo:
    return b.ReduceSum(b.Mul(x, x), axes, **attrs)


@expands("ReduceL2")
def reduce_l2(b: Builder, x: TensorInfo, axes: TensorInfo | None = None, **attrs: Any) -> TensorInfo:
    return b.cast(b.Sqrt(reduce_sum_square(b, widened(b, x), axes, **attrs)), x.dtype)


@expands("ReduceLogSum")
def reduce_log_sum(b: Builder, x: TensorInfo, axes: TensorInfo | None = None, **attrs: Any) -> TensorInfo:
    return b.cast(b.Log(b.ReduceSum(widened(b, x), axes, **attrs)), x.dtype)


@expands("ReduceLogSumExp")
def reduce_log_sum_exp(b: Builder, x: TensorInfo, axes: TensorInfo | None = None, **attrs: Any) -> TensorInfo:
    wide = widened(b, x)
    peak = b.ReduceMax(wide, axes, **attrs | {"keepdims": 1})
    shift = b.Where(b.Less(b.Abs(peak), math.inf), peak, 0)
    total = b.ReduceSum(b.Exp(b.Sub(wide, shift)), axes, **attrs)
    return b.cast(b.Add(b.Log(total), b.Reshape(shift, b.Shape(total), allowzero=1)), x.dtype)


@expands("LogSoftmax")
def log_softmax(b: Builder, x: TensorInfo, *, axis: int) -> TensorInfo:
    shifted = b.Sub(x, b.ReduceMax(x, [axis]))
    return b.Sub(shifted, b.Log(b.ReduceSum(b.Exp(shifted), [axis])))


@expands("Hardmax")
def hardmax(b: Builder, x: TensorInfo, *, axis: int) -> TensorInfo:
    return b.cast(b.Equal(b.ArgMax(x, axis=axis), positions(b, x, axis)), x.dtype)


@expands("CumProd")
def cumulative_product(b: Builder, x: TensorInfo, axis: TensorInfo, *, exclusive: int, reverse: int) -> TensorInfo:
    if axis.constant is not None or x.rank == 1:
        return _running_product(b, x, axis.ints[0] if x.rank > 1 else 0, exclusive, reverse)
    result = _running_product(b, x, 0, exclusive, reverse)
    for each in range(1, x.rank):
        chosen = b.Equal(b.Mod(b.reshape(axis), x.rank), each)
        result = select(b, chosen, _running_product(b, x, each, exclusive, reverse), result)
    return result


def _running_product(b: Builder, x: TensorInfo, axis: int, exclusive: int, reverse: int) -> TensorInfo:
    """Each round doubles the span of every product, so a length of n takes log n rounds."""
    axis = shapes.positive_axis(axis, x.rank)

    def shifted(b: Builder, y: TensorInfo, by: TensorInfo | int) -> TensorInfo:
        if reverse:
            return part(b, padded(b, y, axis, 0, by, 1), axis, by)
        return part(b, padded(b, y, axis, by, 0, 1), axis, 0, b.dim(x, axis))

    def one_round(b: Builder, _: TensorInfo, __: TensorInfo, y: TensorInfo, span: TensorInfo) -> list[TensorInfo]:
        doubled = b.Mul(span, 2)
        return [b.Less(doubled, size(b, x, axis)), b.Mul(y, shifted(b, y, span)), doubled]

    y = shifted(b, x, 1) if exclusive else x
    if not isinstance(length := x.dims[axis], int):
        return b.Reshape(b.loop(None, True, [y, b.constant(1)], one_round)[0], b.Shape(x), allowzero=1)
    for power in range(max(length - 1, 0).bit_length()):
        y = b.Mul(y, shifted(b, y, 2**power))
    return y


@expands("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    b: Builder,
    x: TensorInfo,
    target: TensorInfo,
    weight: TensorInfo | None = None,
    *,
    reduction: str,
    ignore_index: int | None = None,
) -> TensorInfo:
    target = b.cast(target, dtypes.INT64)
    ignored = None if ignore_index is None else b.Equal(target, ignore_index)
    classes = target if ignored is None else b.Where(ignored, 0, target)
    loss = b.Neg(b.Squeeze(b.GatherElements(x, b.Unsqueeze(classes, [1]), axis=1), [1]))
    weights = None if weight is None else b.Gather(weight, classes)
    if ignored is not None:
        loss = b.Where(ignored, 0, loss)
        weights = b.Where(ignored, 0, b.constant(1, x.dtype) if weights is None else weights)
    if weights is not None:
        loss = b.Mul(loss, weights)
    if reduction == "none":
        return loss
    if reduction == "mean" and weights is None:
        return b.ReduceMean(loss, keepdims=0)
    total = b.ReduceSum(loss, keepdims=0)
    return total if reduction == "sum" else b.Div(total, b.ReduceSum(weights, keepdims=0))


@expands("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(b: Builder, scores: TensorInfo, *others: TensorInfo, **attrs: Any) -> list[TensorInfo]:
    log_probabilities = moved(b, b.LogSoftmax(moved(b, scores, 1, -1), axis=-1), -1, 1)
    return [negative_log_likelihood(b, log_probabilities, *others, **attrs), log_probabilities]
