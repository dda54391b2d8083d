"""Rounding a layer's weights to int8, with a scale for each output channel."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnport.backends import x86
from nnport.ir import Array, Constant
from nnport.transforms.quantize.layers import Layer
from nnport.transforms.quantize.statistics import Moments

_LARGEST = 127
_DAMPING = 0.01
_BATCH = 32  # So many inputs take on the errors of all earlier ones in one product.


class Rounded(NamedTuple):
    integers: Constant
    scales: Array


def to_nearest(layer: Layer, limits_pairs: bool, least_scales: Array | float = 0) -> Rounded:
    matrices = layer.as_matrices(layer.weights.array())
    pairs = x86.pairs(layer.operation, matrices.shape[-1]) if limits_pairs else x86.NO_PAIRS
    scales = _scales(matrices, pairs, x86.LARGEST_PAIR - 1, least_scales)  # Rounding may add a half to each.
    levels = matrices / scales
    layer.weights.release()
    return _rounded(layer, np.rint(levels, out=levels), scales)


def with_feedback(
    layer: Layer, moments: Moments, limits_pairs: bool, least: Array | float, is_centred: bool
) -> Rounded:
    """Where a bias will make up for the mean error, the correlations are taken about the mean."""
    matrices = layer.as_matrices(layer.weights.array())
    pairs = x86.pairs(layer.operation, matrices.shape[-1]) if limits_pairs else x86.NO_PAIRS
    scales = _scales(matrices, pairs, x86.LARGEST_PAIR, least)
    exact = np.ascontiguousarray((matrices / scales).swapaxes(1, 2))  # [groups, inputs, outputs]
    partners: list[list[int]] = [[] for _ in range(exact.shape[1])]
    for first, second in pairs.T.tolist():
        partners[first].append(second)
        partners[second].append(first)

    def nearest(column: int, wanted: Array, integers: Array) -> Array:
        wanted = np.rint(wanted)
        for partner in partners[column]:
            wanted = wanted.clip(-x86.LARGEST_PAIR - integers[:, partner], x86.LARGEST_PAIR - integers[:, partner])
        return wanted.clip(-_LARGEST, _LARGEST)

    return _rounded(layer, pass_errors_on(exact, moments, is_centred, nearest).swapaxes(1, 2), scales)


def pass_errors_on(
    exact: Array, moments: Moments, is_centred: bool, nearest: Callable[[int, Array, Array], Array]
) -> Array:
    """Round one input's weights at a time, and let those not yet rounded make up for the error, as far as their inputs
    are correlated with it. Both arrays are [groups, inputs, outputs]. `nearest` also sees what is rounded so far.
    """
    rounded = np.zeros_like(exact)
    for block, products in moments.blocks(is_centred):
        order, feedback = _feedback(products)
        errors, columns = np.zeros_like(exact[:, block]), (order + block.start).tolist()
        for start in range(0, len(columns), _BATCH):
            earlier = feedback[:, start : start + _BATCH, :start] @ errors[:, :start]
            for step, column in enumerate(columns[start : start + _BATCH], start):
                recent = feedback[:, step, np.newaxis, start:step] @ errors[:, start:step]
                rounded[:, column] = nearest(
                    column, exact[:, column] + earlier[:, step - start] + recent[:, 0], rounded
                )
                errors[:, step] = exact[:, column] - rounded[:, column]
    return rounded


def _feedback(products: Array) -> tuple[Array, Array]:
    """The inputs, strongest first; and for each of them, how much of each earlier one's error it should take on."""
    strengths = np.diagonal(products, axis1=1, axis2=2)
    order = np.argsort(strengths.sum(0), kind="stable")
    damping = _DAMPING * strengths.mean(1) + 1e-30
    damped = products[:, order][:, :, order] + damping[:, np.newaxis, np.newaxis] * np.eye(len(order))
    lower = np.linalg.cholesky(damped)
    shares = lower / np.diagonal(lower, axis1=1, axis2=2)[:, np.newaxis]
    return order[::-1], np.ascontiguousarray(shares[:, ::-1, ::-1].swapaxes(1, 2), np.float32)


def _scales(matrices: Array, pairs: Array, largest_pair: float, least: Array | float) -> Array:
    sums = np.abs(matrices[..., pairs[0]] + matrices[..., pairs[1]]).max(-1, initial=0)
    scales = np.maximum(np.abs(matrices).max(-1) / _LARGEST, sums / largest_pair)
    scales = np.maximum(scales.reshape(-1), least)
    floor = max(float(scales.max()) * 1e-9, 1e-20)  # Runtimes flush the tiniest scales, and their products, to zero.
    return np.asarray(np.maximum(scales, floor), np.float32).reshape(*matrices.shape[:2], 1)


def _rounded(layer: Layer, integers: Array, scales: Array) -> Rounded:
    return Rounded(Constant.of(np.ascontiguousarray(layer.as_weights(integers), np.int8)), scales.reshape(-1))
