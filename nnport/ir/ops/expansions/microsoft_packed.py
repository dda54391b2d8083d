"""onnxruntime's operators on weights that are quantized in blocks and packed into bytes."""

import functools
import math
from typing import Any

import numpy as np
from ml_dtypes import uint4

from nnport.errors import InvalidOperation, Unsupported
from nnport.ir import Array, Builder, Constant, TensorInfo, dtypes, shapes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import part, plus, refuse, trailing

# What the 16 codes of bitsandbytes stand for: a 4-bit float, and quantiles of the normal distribution.
_FP4 = [sign * each / 12 for sign in (1, -1) for each in (0, 1 / 16, 8, 12, 4, 6, 2, 3)]
NORMAL_FLOATS = [
    -1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
]  # fmt: skip


def _level_type(bits: int) -> dtypes.DType:
    return dtypes.UINT8 if bits == 8 else np.dtype(uint4)


def _middle(b: Builder, shape: tuple[int, ...], bits: int) -> TensorInfo:
    """The zero points, where none are given."""
    return b.constant(np.full(shape, 2 ** (bits - 1), _level_type(bits)))


def _unpack(packed: Array, *, bits: int, shape: tuple[int, int]) -> Any:
    fields = (packed.reshape(shape[0], -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)) & (2**bits - 1)
    return fields.reshape(shape[0], -1)[:, : shape[1]]


def _unpacked(b: Builder, packed: TensorInfo, bits: int, shape: tuple[int, int]) -> TensorInfo:
    """A matrix whose rows are packed into whole bytes, lowest bits first."""
    if packed.constant is None:
        raise Unsupported("its packed weights and zero points must be constants")
    if packed.constant.size != shape[0] * -(-shape[1] * bits // 8):
        raise InvalidOperation(f"{packed.label} does not hold {shape[0]} rows of {shape[1]} values")
    if bits == 8:
        return b.reshape(packed, *shape)
    unpack = functools.partial(_unpack, bits=bits, shape=shape)
    flat = packed.constant.reshaped([packed.constant.size])  # So a table and a product that share it go on doing so.
    return b.constant(Constant.derived(unpack, [flat], _level_type(bits), shape, ("unpack", bits)))


@expands("com.microsoft.MatMulNBits")
def matmul_n_bits(
    b: Builder,
    x: TensorInfo,
    packed: TensorInfo,
    scales: TensorInfo,
    zeros: TensorInfo | None = None,
    group_indices: TensorInfo | None = None,
    bias: TensorInfo | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # The least precision that will do; ours is the input's.
    weight_prepacked: int = 0,
) -> TensorInfo:
    refuse(g_idx=group_indices, weight_prepacked=weight_prepacked, bits=bits not in (2, 4, 8))
    blocks = -(-K // block_size)
    levels, scales = _unpacked(b, packed, bits, (N, blocks * block_size)), b.reshape(scales, N, blocks)
    if zeros is None or zeros.dtype == dtypes.UINT8:
        zeros = _unpacked(b, zeros, bits, (N, blocks)) if zeros else _middle(b, (N, blocks), bits)
        levels = part(b, levels, 1, 0, K) if K % block_size else levels
        weights = b.DequantizeLinear(levels, scales, zeros, axis=1, block_size=block_size)
    else:
        offsets = b.Gather(b.Mul(b.reshape(zeros, N, blocks), scales), np.arange(K) // block_size, axis=1)
        weights = b.Sub(part(b, b.DequantizeLinear(levels, scales, axis=1, block_size=block_size), 1, 0, K), offsets)
    return plus(b, b.MatMul(x, b.Transpose(weights)), bias)


@expands("com.microsoft.MatMulBnb4")
def matmul_by_codes(
    b: Builder,
    x: TensorInfo,
    packed: TensorInfo,
    scales: TensorInfo,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: int = 0,  # It only concerns gradients.
) -> TensorInfo:
    """Each byte looks up two weights, the one in its high bits first. The blocks run on from row to row."""
    values = {0: _FP4, 1: NORMAL_FLOATS}[quant_type]
    pairs = b.constant([[high, low] for high in values for low in values], x.dtype)
    weights = b.reshape(b.Gather(pairs, b.cast(packed, dtypes.INT32)), -1)
    if missing := scales.size(0) * block_size - weights.size(0):
        weights = b.Pad(weights, [0, missing])
    weights = b.Mul(b.reshape(weights, -1, block_size), trailing(b, scales, 1))
    weights = b.reshape(part(b, b.reshape(weights, -1), 0, 0, N * K) if N * K % block_size else weights, N, K)
    return b.MatMul(x, b.Transpose(weights) if transB else weights)


@expands("com.microsoft.GatherBlockQuantized")
def gather_blocks(
    b: Builder,
    data: TensorInfo,
    indices: TensorInfo,
    scales: TensorInfo,
    zeros: TensorInfo | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> TensorInfo:
    """An index out of range gives zeros."""
    axis, blocked = (shapes.positive_axis(each, data.rank) for each in (gather_axis, quantize_axis))
    in_bytes = data.dtype == dtypes.UINT8
    refuse(
        float_data=dtypes.is_float(data.dtype),
        quantize_axis=blocked == axis or (in_bytes and bits < 8 and blocked != data.rank - 1),
    )

    def levels(x: TensorInfo, columns: int) -> TensorInfo:
        if not in_bytes:
            return x
        unpacked = _unpacked(b, x, bits, (math.prod(x.sizes[:-1]), columns))
        return unpacked if x.rank == 2 else b.reshape(unpacked, *x.sizes[:-1], columns)

    inside = b.And(b.GreaterOrEqual(indices, -data.size(axis)), b.Less(indices, data.size(axis)))
    indices = b.Where(inside, indices, 0)
    if zeros is not None:
        zeros = levels(zeros, scales.size(-1))
    elif in_bytes:
        zeros = _middle(b, scales.sizes, bits)
    table = b.DequantizeLinear(
        levels(data, data.size(-1) * 8 // bits), scales, zeros, axis=blocked, block_size=block_size
    )
    return b.Where(trailing(b, inside, data.rank - axis - 1), b.Gather(table, indices, axis=axis), 0)
