"""Losses, which a model gives beside its predictions when it is handed the labels."""

from nnport.frontends.pytorch.operands import casting, lowers
from nnport.frontends.pytorch.operators.arithmetic import x_log_y
from nnport.frontends.pytorch.operators.reductions import reduce
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import along, size

_NONE, _MEAN = 0, 1
Optional = TensorInfo | None


def _reduced(b: Builder, losses: TensorInfo, reduction: int, weight: Optional = None) -> TensorInfo:
    losses = losses if weight is None else b.Mul(losses, weight)
    return losses if reduction == _NONE else reduce(b, "ReduceMean" if reduction == _MEAN else "ReduceSum", losses)


lowers("l1_loss", by=casting)(lambda b, x, target, reduction=_MEAN: _reduced(b, b.Abs(b.Sub(x, target)), reduction))
lowers("mse_loss", by=casting)(lambda b, x, target, reduction=_MEAN: _reduced(b, b.Pow(b.Sub(x, target), 2), reduction))


@lowers("smooth_l1_loss", by=casting)
def smooth_l1(b: Builder, x: TensorInfo, target: TensorInfo, reduction: int = _MEAN, beta: float = 1) -> TensorInfo:
    error = b.Abs(b.Sub(x, target))
    near = b.Div(b.Mul(error, error), 2 * beta)
    return _reduced(b, b.Where(b.Less(error, beta), near, b.Sub(error, beta / 2)), reduction)


@lowers("huber_loss", by=casting)
def huber(b: Builder, x: TensorInfo, target: TensorInfo, reduction: int = _MEAN, delta: float = 1) -> TensorInfo:
    return b.Mul(smooth_l1(b, x, target, reduction, delta), delta)


@lowers("kl_div", by=casting)
def divergence(
    b: Builder, x: TensorInfo, target: TensorInfo, reduction: int = _MEAN, log_target: bool = False
) -> TensorInfo:
    if log_target:
        return _reduced(b, b.Mul(b.Exp(target), b.Sub(target, x)), reduction)
    return _reduced(b, b.Sub(x_log_y(b, target, target), b.Mul(target, x)), reduction)


@lowers("binary_cross_entropy", by=casting)
def binary_cross_entropy(
    b: Builder, x: TensorInfo, target: TensorInfo, weight: Optional = None, reduction: int = _MEAN
) -> TensorInfo:
    positive, negative = b.Max(b.Log(x), -100), b.Max(b.Log1p(b.Neg(x)), -100)
    return _reduced(b, b.Sub(b.Mul(b.Sub(target, 1), negative), b.Mul(target, positive)), reduction, weight)


@lowers("binary_cross_entropy_with_logits", by=casting)
def binary_cross_entropy_of_logits(
    b: Builder,
    x: TensorInfo,
    target: TensorInfo,
    weight: Optional = None,
    pos_weight: Optional = None,
    reduction: int = _MEAN,
) -> TensorInfo:
    surprise = b.Softplus(b.Neg(x))
    if pos_weight is not None:
        surprise = b.Mul(surprise, b.Add(b.Mul(b.Sub(pos_weight, 1), target), 1))
    return _reduced(b, b.Add(b.Mul(b.Sub(1, target), x), surprise), reduction, weight)


@lowers("nll_loss_nd", "nll_loss", "nll_loss2d", by=casting)
def negative_log_likelihood(
    b: Builder,
    x: TensorInfo,
    target: TensorInfo,
    weight: Optional = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
) -> TensorInfo:
    x, target = (b.Unsqueeze(x, [0]), b.reshape(target, 1)) if x.rank == 1 else (x, target)
    attrs = {"reduction": ("none", "mean", "sum")[reduction], "ignore_index": ignore_index}
    return b.NegativeLogLikelihoodLoss(x, b.cast(target, dtypes.INT64), weight, **attrs)


@lowers("cross_entropy_loss", by=casting)
def cross_entropy(
    b: Builder,
    x: TensorInfo,
    target: TensorInfo,
    weight: Optional = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0,
) -> TensorInfo:
    axis = min(x.rank - 1, 1)
    logarithms, classes = b.LogSoftmax(x, axis=axis), b.cast(size(b, x, axis), x.dtype)
    weighted = logarithms if weight is None else b.Mul(logarithms, along(b, weight, axis, x))
    if dtypes.is_float(target.dtype):
        smoothed = b.Add(b.Mul(target, 1 - label_smoothing), b.Div(label_smoothing, classes))
        return _reduced(b, b.Neg(reduce(b, "ReduceSum", b.Mul(weighted, smoothed), axis)), reduction)
    loss = negative_log_likelihood(b, logarithms, target, weight, reduction, ignore_index)
    if not label_smoothing:
        return loss
    # Spread over the classes, and with each class's weight taken out, the uniform loss is a likelihood too.
    uniform = b.Expand(reduce(b, "ReduceMean", weighted, axis, keepdim=True), b.Shape(x))
    uniform = uniform if weight is None else b.Div(uniform, along(b, weight, axis, x))
    spread = negative_log_likelihood(b, uniform, target, weight, reduction, ignore_index)
    return b.Add(b.Mul(loss, 1 - label_smoothing), b.Mul(spread, label_smoothing))
