"""Pools of a fixed window, and adaptive ones."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.frontends.lowering import adaptive_pools
from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import lowers, repeated
from nnport.frontends.pytorch.operators.convolution import Ints, batched
from nnport.frontends.pytorch.operators.shaping import flatten, unflatten
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes


def window(count: int, kernel: Ints, stride: Ints, padding: Ints, ceil_mode: bool) -> dict[str, Any]:
    """Without a stride, the windows touch."""
    strides, pads = repeated(stride or kernel, count), repeated(padding, count) * 2
    return {"kernel_shape": repeated(kernel, count), "strides": strides, "pads": pads, "ceil_mode": ceil_mode}


def max_pool(
    count: int,
    b: Builder,
    x: TensorInfo,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    op: OperationInfo,
) -> list[TensorInfo]:
    """torch's indices count within each channel."""
    attrs = window(count, kernel, stride, padding, ceil_mode) | {"dilations": repeated(dilation, count)}

    def layer(images: TensorInfo) -> list[TensorInfo]:
        y, *indices = b.apply("MaxPool", [images], attrs, 1 + any(each.uses for each in op.outputs[1:]))
        return [y, *[b.Mod(each, adaptive_pools.plane_size(b, images)) for each in indices]]

    return batched(b, x, count + 2, layer)


def average_pool(
    count: int,
    b: Builder,
    x: TensorInfo,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> TensorInfo:
    if not dtypes.is_float(x.dtype):
        raise Unsupported("it is not supported on integers")
    attrs = window(count, kernel, stride, padding, ceil_mode)

    def layer(images: TensorInfo) -> TensorInfo:
        y = b.AveragePool(images, count_include_pad=count_include_pad and any(attrs["pads"]), **attrs)
        if divisor_override is None:
            return y
        # With zeros wherever a window may reach, each mean is one of a whole window.
        after = [before + (step - 1) * ceil_mode for before, step in zip(attrs["pads"], attrs["strides"])]
        spacious = b.Pad(images, [0, 0, *attrs["pads"][:count], 0, 0, *after])
        means = b.AveragePool(spacious, kernel_shape=attrs["kernel_shape"], strides=attrs["strides"])
        return b.Mul(b.Slice(means, [0] * y.rank, b.Shape(y)), math.prod(attrs["kernel_shape"]) / divisor_override)

    return batched(b, x, count + 2, layer)[0]


def adaptive_average_pool(count: int, b: Builder, x: TensorInfo, output_size: Any) -> TensorInfo:
    return batched(b, x, count + 2, lambda y: adaptive_pools.average(b, y, repeated(output_size, count)))[0]


def adaptive_max_pool(
    count: int, b: Builder, x: TensorInfo, output_size: Any, *, op: OperationInfo
) -> list[TensorInfo]:
    sizes, needs_indices = repeated(output_size, count), any(each.uses for each in op.outputs[1:])
    return batched(b, x, count + 2, lambda y: adaptive_pools.maximum(b, y, sizes, needs_indices))


def unpool(
    b: Builder, x: TensorInfo, indices: TensorInfo, sizes: Sequence[Entry], reduction: str = "none"
) -> TensorInfo:
    rows, places = flatten(b, x, -len(sizes)), flatten(b, indices, -len(sizes))
    plane = functools.reduce(b.Mul, map(b.vector, sizes))
    zeros = b.full(b.vector(b.Shape(rows, end=-1), plane), 0, x.dtype)
    return unflatten(b, b.ScatterElements(zeros, places, rows, axis=-1, reduction=reduction), -1, sizes)


lowers("max_unpool2d", "max_unpool3d")(lambda b, x, indices, sizes, stride=(), padding=(): unpool(b, x, indices, sizes))

for _count in (1, 2, 3):
    lowers(f"max_pool{_count}d", f"max_pool{_count}d_with_indices")(functools.partial(max_pool, _count))
    lowers(f"avg_pool{_count}d")(functools.partial(average_pool, _count))
    lowers(f"adaptive_max_pool{_count}d")(functools.partial(adaptive_max_pool, _count))
    lowers(f"adaptive_avg_pool{_count}d", f"_adaptive_avg_pool{_count}d")(
        functools.partial(adaptive_average_pool, _count)
    )
