"""Normalizations that are spelled in means, roots and arithmetic."""

import math
from typing import NamedTuple

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.algebra import Product, number, product, terms
from nnport.ir.analysis.operands import fits_into, is_fusable, same_shape, sole_producer
from nnport.ir.analysis.statistics import Statistic, holds, is_centred, scaled_statistic, unwrapped
from nnport.ir.ops.families import RESHAPES
from nnport.ir.ops.steps import moved
from nnport.ir.patterns import op, uniform_value
from nnport.transforms.registry import rules

fuse_normalization = rules(
    "fuse_normalization",
    "Means and roots that spell a layer, instance or RMS normalization become that operator, with its scale and bias",
)
_NORMS = ("InstanceNormalization", "LayerNormalization", "RMSNormalization")


class _Spread(NamedTuple):
    """A product that divides by sqrt(statistic + epsilon), and the rest of it."""

    statistic: Statistic
    epsilon: float
    rest: Product


def _spread(whole: Product) -> _Spread | None:
    for tensors, exponent in ((whole.divisors, 0.5), (whole.factors, -0.5)):
        for tensor in tensors:
            if (radicand := _base(tensor, exponent)) is None:
                continue
            inner, scale, epsilon = unwrapped(radicand)
            found = scaled_statistic(inner, scale)
            if found and found.kind in ("MeanSquare", "Variance") and epsilon >= 0 and found.lines_up(tensor):
                return _Spread(found, epsilon, whole.without(tensor))
    return None


def _base(tensor: TensorInfo, exponent: float) -> TensorInfo | None:
    """What a tensor is this power of."""
    if (power := tensor.made_by("Sqrt", "Pow")) is None or len(tensor.uses) > 2:
        return None
    found = 0.5 if power.kind == "Sqrt" else number(power.input(1), power.input(0))
    return power.input(0) if found == exponent else None


def _normalized(b: Builder, spread: _Spread) -> TensorInfo | None:
    """The operator that normalizes over the statistic's axes, if there is one, times the rest of the product."""
    kind, x, axes = spread.statistic

    def covers(start: int, stop: int) -> bool:
        return axes == tuple([axis for axis in range(start, stop) if x.dims[axis] != 1])

    def per_instance(x: TensorInfo) -> TensorInfo:
        ones = np.ones(x.size(1), x.dtype)
        return b.InstanceNormalization(x, ones, np.zeros_like(ones), epsilon=spread.epsilon)

    of_images = kind == "Variance" and x.rank > 3 and len(axes) > 1
    if of_images and covers(2, x.rank) and isinstance(x.dims[1], int):
        y = per_instance(x)
    elif covers(axes[0], x.rank) and shapes.is_static(sizes := x.dims[axes[0] :]):
        norm = b.LayerNormalization if kind == "Variance" else b.RMSNormalization
        y = norm(x, np.broadcast_to(np.ones((), x.dtype), sizes), axis=axes[0], epsilon=spread.epsilon)
    elif kind == "Variance" and x.rank > 2 and covers(2, x.rank):
        y = per_instance(x)
    elif of_images and covers(1, x.rank - 1):
        y = moved(b, per_instance(moved(b, x, -1, 1)), 1, -1)
    else:
        return None
    return spread.rest.times(b, y)


@fuse_normalization(op["Mul", "Div"]())
def divided_by_spread(b: Builder, root: OperationInfo) -> TensorInfo | None:
    """(x - mean) / sqrt(variance + epsilon), or x / sqrt(mean(x²) + epsilon)"""
    if not is_fusable(root.output) or (spread := _spread(product(root.output))) is None:
        return None
    kind, x, _ = spread.statistic
    for factor in spread.rest.factors:
        if factor is x if kind == "MeanSquare" else is_centred(factor, spread.statistic):
            return _normalized(b, spread._replace(rest=spread.rest.without(factor)))
    return None


@fuse_normalization(op["Add", "Sub"]())
def scaled_then_shifted(b: Builder, root: OperationInfo) -> TensorInfo | None:
    """x * k + (beta - mean * k), with k = gamma / sqrt(variance + epsilon), as TensorFlow and Keras spell it."""
    if not is_fusable(root.output) or root.input(0).constant or root.input(1).constant:
        return None
    summands = terms(root.output)
    computed = [(sign, tensor) for sign, tensor in summands if tensor.constant is None]
    if len(computed) != 2 or not all(sole_producer(tensor, "Mul", "Neg") for _, tensor in computed):
        return None
    parts = {sign * (each := product(tensor)).coefficient: each for sign, tensor in computed}
    if parts.keys() != {1, -1} or any(len(each.factors) != 2 or each.divisors for each in parts.values()):
        return None
    k = next((factor for factor in parts[1].factors if factor in parts[-1].factors), None)
    if k is None or (spread := _spread(product(k))) is None:
        return None
    [scaled], [mean] = (parts[sign].without(k).factors for sign in (1, -1))
    kind, x, axes = spread.statistic
    if kind != "Variance" or scaled is not x or not holds(mean, Statistic("ReduceMean", x, axes)):
        return None
    y = _normalized(b, spread)
    for sign, tensor in summands:
        if y and tensor.constant is not None:
            y = b.Add(y, tensor) if sign > 0 else b.Sub(y, tensor)
    return y


@fuse_normalization(op["Add", "Mul"](op[_NORMS]().named("norm"), op.constant("operand")))
def into_scale_and_bias(b: Builder, root: OperationInfo, norm: OperationInfo, operand: TensorInfo) -> TensorInfo | None:
    x, scale, bias = norm.input(0), norm.input(1), norm.optional_input(2)
    if len(norm.outputs) > 1 or scale.constant is None or (bias and bias.constant is None) or not fits_into(operand, x):
        return None
    axes = range(1, 2) if norm.kind == "InstanceNormalization" else range(norm.attrs["axis"], x.rank)
    sizes = (1,) * (x.rank - operand.rank) + operand.sizes
    if math.prod(sizes) != math.prod(own := [sizes[axis] for axis in axes]) or scale.rank > len(axes):
        return None
    operand = b.Expand(b.reshape(operand, *own), [x.size(axis) for axis in axes])
    if root.kind == "Mul":
        return b.repeat(norm, [x, b.Mul(scale, operand), bias and b.Mul(bias, operand)])[0]
    if norm.kind == "RMSNormalization":
        return None
    return b.repeat(norm, [x, scale, b.Add(bias, operand) if bias else operand])[0]


@fuse_normalization(op[RESHAPES](op[_NORMS](op[RESHAPES]("x")).named("norm")))
def between_reshapes(b: Builder, root: OperationInfo, norm: OperationInfo, x: TensorInfo) -> TensorInfo | None:
    """Keras folds the leading axes into one, so that FusedBatchNorm's statistics are those of a layer."""
    bias = norm.optional_input(2)
    if uniform_value(norm.input(1)) != 1 or (bias and uniform_value(bias) != 0) or not same_shape(x, root.output):
        return None
    count = shapes.product(norm.output.dims[norm.attrs.get("axis", 2) :])
    for axis in reversed(range(x.rank)):
        if shapes.is_static(sizes := x.dims[axis:]) and math.prod(sizes) == count:
            kind = b.RMSNormalization if norm.kind == "RMSNormalization" else b.LayerNormalization
            return kind(x, np.ones(sizes, x.dtype), axis=axis, epsilon=norm.attrs["epsilon"])
    return None
