"""Weights in blocks as bytes: without a sign, and at 4 bits with the first of two values in the low bits."""

import functools

import numpy as np

from nnport.ir import Array, Builder, Constant, TensorInfo, dtypes
from nnport.ir.analysis.blocks import Blocks
from nnport.ir.ops.steps import part, trailing


def unsigned(integers: Array) -> Array:
    return integers.astype(np.int8, copy=False).view(np.uint8) + np.uint8(-dtypes.limits(integers.dtype)[0])


def _pack(integers: Array, *, columns: int) -> Array:
    padded = np.pad(unsigned(integers), [(0, 0), (0, columns - integers.shape[1])])
    return np.asarray(padded[:, ::2] | padded[:, 1::2] << 4) if dtypes.bits(integers.dtype) == 4 else padded


def packed(matrix: Constant, columns: int) -> Constant:
    """Each row is filled up to so many values, and to whole bytes."""
    per_byte = 8 // dtypes.bits(matrix.dtype)
    width = -(-columns // per_byte)
    pack = functools.partial(_pack, columns=width * per_byte)
    return Constant.derived(pack, [matrix], dtypes.UINT8, (matrix.shape[0], width), "pack")


def in_bytes(blocks: Blocks) -> Constant:
    """[rows, blocks, bytes of a block]"""
    shape = *blocks.scales.shape, blocks.size * blocks.bits // 8
    return packed(blocks.integers, blocks.per_row * blocks.size).reshaped(shape)


def rows(b: Builder, blocks: Blocks, scales: TensorInfo, indices: TensorInfo) -> TensorInfo:
    """Of a table of 4 bits. Only those that are read are unpacked, from the bytes that a tied product reads too."""
    pairs, outer = b.constant([[byte & 15, byte >> 4] for byte in range(256)], scales.dtype), b.Shape(indices)

    def unpacked(table: Constant, *sizes: int) -> TensorInfo:
        return b.reshape(b.Gather(pairs, b.cast(b.Gather(table, indices), dtypes.INT32)), outer, *sizes)

    middle = b.constant(8, scales.dtype)
    if not blocks.are_symmetric:
        zeros = packed(blocks.zero_points, blocks.per_row)
        middle = trailing(b, part(b, unpacked(zeros, 2 * zeros.shape[1]), -1, 0, blocks.per_row), 1)
    levels = b.Sub(unpacked(in_bytes(blocks), blocks.per_row, blocks.size), middle)
    real = b.reshape(b.Mul(levels, trailing(b, b.Gather(scales, indices), 1)), outer, blocks.per_row * blocks.size)
    return real if blocks.are_whole else part(b, real, -1, 0, blocks.integers.shape[1])
