"""Integers behind Convert, Subtract and Multiply, as the DequantizeLinear that keeps them small in every target."""

import math

import numpy as np

from nnport.formats.openvino_ir import DOMAIN
from nnport.frontends.legalization import Legalization
from nnport.ir import Builder, Constant, TensorInfo, dtypes, shapes


def dequantization(b: Builder, source: TensorInfo, scale: TensorInfo, legalization: Legalization) -> TensorInfo | None:
    """What a Multiply computes from a source tensor and a scale, if that is to dequantize."""
    zero = b.constant(0.0)
    if subtract := source.made_by(f"{DOMAIN}.Subtract"):
        source, zero = subtract.input(0), legalization.value(b, subtract.input(1))
    if (convert := source.made_by(f"{DOMAIN}.Convert")) is None or scale.dtype != dtypes.FLOAT32:
        return None
    codes = legalization.value(b, convert.input(0))
    if not dtypes.is_integer(codes.dtype) or dtypes.bits(codes.dtype) > 8 or codes.shape is None:
        return None
    return None if scale.constant is None or zero.constant is None else dequantized(b, codes, scale, zero)


def dequantized(b: Builder, codes: TensorInfo, scale: TensorInfo, zero: TensorInfo) -> TensorInfo | None:
    """`(codes - zero) * scale` for constants that broadcast against the codes, if DequantizeLinear can say that."""
    zeros, (least, most) = zero.value, dtypes.limits(codes.dtype)
    if max(scale.rank, zero.rank) > codes.rank or not np.array_equal(zeros, np.clip(np.rint(zeros), least, most)):
        return None
    sizes = np.broadcast_shapes(scale.sizes, zero.sizes, (1,) * codes.rank)
    axes = [axis for axis, size in enumerate(sizes) if size != 1]
    if any(codes.dims[axis] != sizes[axis] for axis in axes):
        return None

    def linear(x: TensorInfo, shape: tuple[int, ...], **attrs: int) -> TensorInfo:
        scales, points = (_spread(each, sizes, shape, dtype) for each, dtype in ((scale, scale.dtype), (zero, x.dtype)))
        return b.DequantizeLinear(x, scales, points, **attrs)

    if len(axes) <= 1:
        return linear(codes, (sizes[axes[0]],), axis=axes[0]) if axes else linear(codes, ())
    if not shapes.is_static(dims := codes.shape):
        return None
    shared = [axis for axis in range(codes.rank) if axis not in axes and dims[axis] != 1]
    if codes.rank == 3 and shared and shared[0] > 0:  # A matrix with an axis for its blocks, and one within each.
        within = shared[0]
        matrix = b.reshape(codes, *dims[: within - 1], dims[within - 1] * dims[within], *dims[within + 1 :])
        y = linear(matrix, sizes[:within] + sizes[within + 1 :], axis=within - 1, block_size=dims[within])
    elif all(axis > axes[-1] for axis in shared):  # Channels, with an axis for their groups.
        y = linear(b.reshape(codes, math.prod(sizes), *dims[axes[-1] + 1 :]), (math.prod(sizes),), axis=0)
    else:
        return None
    return b.reshape(y, *dims)


def _spread(parameter: TensorInfo, sizes: tuple[int, ...], shape: tuple[int, ...], dtype: dtypes.DType) -> Constant:
    assert parameter.constant is not None
    return Constant.derived(
        lambda values: np.broadcast_to(values, sizes).reshape(shape), [parameter.constant], dtype, shape, (sizes, shape)
    )
