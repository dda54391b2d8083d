"""Matrices of weights that are quantized in blocks."""

from typing import NamedTuple

import numpy as np

from nnport.ir import Constant, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import qparams_of


class Blocks(NamedTuple):
    """Each has a row for each of a product's outputs, or of a table's entries."""

    integers: Constant
    scales: Constant  # With a column for each block.
    zero_points: Constant
    size: int
    are_channels: bool = False  # Whether the source has a scale for each row, which other kernels take.

    @property
    def bits(self) -> int:
        return dtypes.bits(self.integers.dtype)

    @property
    def per_row(self) -> int:
        return self.scales.shape[1]

    @property
    def are_whole(self) -> bool:
        return self.per_row * self.size == self.integers.shape[1]

    @property
    def are_symmetric(self) -> bool:
        """Whether each zero point is in the middle of its type's range."""
        return bool(
            (self.zero_points.array().astype(np.int16) == (sum(dtypes.limits(self.integers.dtype)) + 1) // 2).all()
        )


def blocks_of(weights: TensorInfo, row_axis: int) -> Blocks | None:
    """Those of a constant matrix of 4 or 8 bits. With one scale for each row, that is one block."""
    if (transpose := weights.made_by("Transpose")) and transpose.attrs.get("perm") == (1, 0):
        return blocks_of(transpose.input(0), 1 - row_axis)
    dequantize = weights.made_by("DequantizeLinear")
    if dequantize is None or (integers := dequantize.input(0).constant) is None or len(integers.shape) != 2:
        return None
    qparams = qparams_of(dequantize)
    if qparams is None or integers.dtype.name not in ("int4", "int8", "uint4", "uint8") or not integers.size:
        return None
    scales, zeros = qparams.scale, qparams.zero_point
    if not scales.shape or (qparams.axis == row_axis) == bool(qparams.block_size) or scales.dtype != weights.dtype:
        return None
    if zeros.shape != scales.shape:
        zeros = Constant.of(np.broadcast_to(zeros.array().reshape(()), scales.shape))
    integers = _transposed(integers) if row_axis else integers
    if not qparams.block_size:
        column = scales.size, 1
        return Blocks(integers, scales.reshaped(column), zeros.reshaped(column), integers.shape[1], are_channels=True)
    scales, zeros = (_transposed(each) if row_axis else each for each in (scales, zeros))
    return Blocks(integers, scales, zeros, qparams.block_size)


def of_product(product: OperationInfo) -> Blocks | None:
    """The second factor of a MatMul or a Gemm."""
    return blocks_of(product.input(1), 1 - product.attrs.get("transB", 0))


def _transposed(matrix: Constant) -> Constant:
    return Constant.derived(np.transpose, [matrix], matrix.dtype, matrix.shape[::-1])
