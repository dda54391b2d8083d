"""Stored tensors as constants that stay in the file."""

import math
from typing import Any

import numpy as np

from nnport.errors import NnportError
from nnport.frontends.pytorch.program import Stored
from nnport.ir import Array, Constant

_MOST_SPREAD_BYTES = 2 << 30


def constant_of(stored: Stored) -> Constant:
    (file, start, length), dtype = stored.storage, stored.dtype
    layout: Any = stored.layout
    if 0 in layout.dims:
        return Constant.of(np.zeros(layout.dims, dtype))
    size = math.prod(layout.dims) * dtype.itemsize
    if size > max(length, _MOST_SPREAD_BYTES):
        raise NnportError(f"a stored tensor repeats its values to {size:,} bytes, which is too many.")
    start += layout.offset * dtype.itemsize
    if layout.is_contiguous:
        return file.constant(start, size, dtype, layout.dims)
    count = extent(stored)
    strides = tuple([stride * dtype.itemsize for stride in layout.strides])

    def view(elements: Array) -> Array:
        return np.lib.stride_tricks.as_strided(elements.view(f"V{dtype.itemsize}"), layout.dims, strides).view(dtype)

    elements = file.constant(start, count * dtype.itemsize, dtype, [count])
    return Constant.derived(view, [elements], dtype, layout.dims, ("strided", strides))


def extent(stored: Stored) -> int:
    """How many elements of the storage lie between a tensor's first and its last."""
    layout: Any = stored.layout
    return 0 if 0 in layout.dims else 1 + sum((size - 1) * stride for size, stride in zip(layout.dims, layout.strides))


def overlap(a: Stored, b: Stored) -> bool:
    def span(stored: Stored) -> range:
        first = int(stored.layout.offset)
        return range(first * stored.dtype.itemsize, (first + extent(stored)) * stored.dtype.itemsize)

    return a.storage == b.storage and max(span(a).start, span(b).start) < min(span(a).stop, span(b).stop)
