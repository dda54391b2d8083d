"""Weights that are stored sparsely: a tree with a level for each axis, and then for each axis of a block."""

import math

import numpy as np

from nnport.errors import NnportError
from nnport.formats.flatbuffer import Table
from nnport.ir import Array, Constant

_DENSE = 0
_VECTORS = {1: "Int32Vector", 2: "Uint16Vector", 3: "Uint8Vector"}  # The members of the union SparseIndexVector.


def dense(values: Constant, layout: Table, shape: list[int]) -> tuple[Constant, tuple[int, ...]]:
    """The whole tensor, with zeros where nothing is stored, and the shape of its blocks."""
    order, blocked = layout.traversal_order.tolist(), layout.block_map.tolist()
    levels = layout.dim_metadata
    if sorted(order) != list(range(len(shape) + len(blocked))) or len(levels) != len(order):
        raise NnportError("its sparse layout does not fit its shape")
    sizes, parts = list(shape), [[axis] for axis in range(len(shape))]
    for block_axis, axis in enumerate(blocked, len(shape)):
        sizes.append(levels[order.index(block_axis)].dense_size)
        sizes[axis] //= sizes[-1]
        parts[axis].append(block_axis)
    if math.prod(sizes) != math.prod(shape) or min(sizes) < 0:
        raise NnportError("its sparse blocks do not fit its shape")
    traversed = [sizes[axis] for axis in order]
    back = [order.index(part) for axis in parts for part in axis]
    compressed = [_compression(level) for level in levels]

    def compute(stored: Array) -> Array:
        positions = _positions(compressed, traversed)
        if len(positions) > len(stored):
            raise NnportError("a sparse tensor has fewer values than indices; the TFLite model is damaged")
        flat = np.zeros(math.prod(shape), stored.dtype)
        flat[positions] = stored[: len(positions)]
        return flat.reshape(traversed).transpose(back).reshape(shape)

    block = tuple([math.prod(sizes[part] for part in axis[1:]) for axis in parts])
    return Constant.derived(compute, [values], values.dtype, shape), block


def _compression(level: Table) -> tuple[Array, Array] | None:
    """Where each parent's children start, and their indices; None for a dense level."""
    if level.format == _DENSE:
        return None

    def numbers(field: str) -> Array:
        if (member := level.member(field, _VECTORS[getattr(level, f"{field}_type")])) is None:
            raise LookupError(field)
        return np.asarray(member.values)

    return numbers("array_segments"), numbers("array_indices")


def _positions(levels: list[tuple[Array, Array] | None], sizes: list[int]) -> Array:
    """The flat position of each stored value, in a tensor whose axes are the levels."""
    positions = np.zeros(1, np.int64)
    for level, size in zip(levels, sizes):
        if level is None:
            positions = (positions[:, None] * size + np.arange(size)).reshape(-1)
            continue
        starts, indices = level[0].astype(np.int64), level[1].astype(np.int64)
        counts = starts[1:] - starts[:-1]
        fits = len(counts) == len(positions) and counts.sum() == len(indices) <= len(positions) * size
        if not fits or (counts < 0).any() or ((indices < 0) | (indices >= size)).any():
            raise NnportError("a sparse tensor's indices do not fit its shape; the TFLite model is damaged")
        positions = np.repeat(positions, counts) * size + indices
    return positions
