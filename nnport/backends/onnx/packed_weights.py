"""Weights in blocks, as onnxruntime's MatMulNBits takes them: packed into bytes, without a sign."""

import functools
from collections import Counter

import numpy as np

from nnport.ir import Array, Builder, Constant, OperationInfo, TensorInfo, TensorType, UGraph, dtypes
from nnport.ir.analysis.blocks import Blocks, blocks_of, of_product
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops.steps import gemm_result, part, trailing
from nnport.ir.precision import in_half_if_exact, may_round_data
from nnport.ir.rewriting import replace

_BLOCK_SIZES = (16, 32, 64, 128, 256)
_DATA_AS_INT8 = 4  # An `accuracy_level`.


def use_kernels(graph: UGraph) -> None:
    may_round = may_round_data(graph)
    readers = Counter(x.constant for op in graph.walk() for x in op.inputs if may_round and x and x.dtype == np.int8)
    for op in graph.find("Gather", "Gemm", "MatMul"):
        if op.domain or op.output.dtype.name not in ("float16", "float32") or not op.output.shape:
            continue
        b = Builder(op.graph, op.origin)
        if op.kind == "Gather":
            if not op.attrs["axis"] and (blocks := blocks_of(op.input(0), 0)) and _is_taken(blocks):
                replace(op, _rows(b, blocks, op.input(1)))
        elif op.attrs.get("transA") or op.input(0).made_by("DequantizeLinear") or not (blocks := of_product(op)):
            continue
        elif _is_taken(blocks):
            replace(op, _product(b, op, _operands(b, blocks), blocks, may_round))
        elif may_round and (size := _block_size_for_bytes(blocks)):  # Only then is the kernel for 8 bits quick.
            stored = source_of(op.input(1), ("DequantizeLinear", "Transpose"))
            operands = _in_even_blocks(b, blocks, size, stored if readers[stored.constant] > 1 else None)
            replace(op, _product(b, op, operands, blocks._replace(size=size), may_round))


def _is_taken(blocks: Blocks) -> bool:
    return blocks.bits == 4 and blocks.size in _BLOCK_SIZES


def _block_size_for_bytes(blocks: Blocks) -> int:
    """For int8 with a scale for each row; 0 for anything else."""
    fits = blocks.per_row == 1 and blocks.integers.dtype == np.int8 and blocks.are_symmetric
    return max((size for size in _BLOCK_SIZES[:3] if fits and not blocks.integers.shape[1] % size), default=0)


def _at_load(b: Builder, kind: str, inputs: list[TensorInfo], like: TensorType, **attrs: object) -> TensorInfo:
    """An operation on constants that the runtime is to fold, as its result would make the file larger."""
    return b.opaque(kind, "", inputs, attrs, [like])[0]


def _product(b: Builder, op: OperationInfo, operands: list[TensorInfo], blocks: Blocks, may_round: bool) -> TensorInfo:
    packed, scales, *zero_points = operands
    if packed.constant and not scales.constant:  # With its optimizer off, the runtime would give zeros for this mix.
        packed = _at_load(b, "Identity", [packed], packed.type)
    outputs, inputs = blocks.integers.shape
    attrs = {"K": inputs, "N": outputs, "bits": blocks.bits, "block_size": blocks.size}
    attrs |= {"accuracy_level": _DATA_AS_INT8} if may_round else {}
    operands = [op.input(0), packed, scales, *zero_points]
    return gemm_result(b, b.opaque("MatMulNBits", "com.microsoft", operands, attrs, [op.output.type])[0], op)


def _unsigned(integers: Array) -> Array:
    return (integers.astype(np.int16) - dtypes.limits(integers.dtype)[0]).astype(np.uint8)


def _pack(integers: Array, *, columns: int) -> Array:
    padded = np.pad(_unsigned(integers), [(0, 0), (0, columns - integers.shape[1])])
    return np.asarray(padded[:, ::2] | padded[:, 1::2] << 4)


def _packed(matrix: Constant, columns: int) -> Constant:
    """Each row is filled up to an even number of values, two to a byte and the first in the low bits."""
    pack = functools.partial(_pack, columns=columns + columns % 2)
    return Constant.derived(pack, [matrix], dtypes.UINT8, (matrix.shape[0], -(-columns // 2)), "pack")


def _operands(b: Builder, blocks: Blocks) -> list[TensorInfo]:
    packed = _packed(blocks.integers, blocks.per_row * blocks.size)
    stored = [b.constant(packed.reshaped([*blocks.scales.shape, blocks.size // 2])), in_half_if_exact(b, blocks.scales)]
    return stored if blocks.are_symmetric else [*stored, b.constant(_packed(blocks.zero_points, blocks.per_row))]


def _in_even_blocks(b: Builder, blocks: Blocks, size: int, shared: TensorInfo | None) -> list[TensorInfo]:
    """`shared` is the integers as they are stored, if something else reads them so."""
    rows, columns = blocks.integers.shape
    shape = rows, columns // size, size
    spread = [b.constant(blocks.scales), b.constant(shape[:2])]
    scales = _at_load(b, "Expand", spread, TensorType(blocks.scales.dtype, shape[:2]))
    if shared is None:
        unsigned = Constant.derived(_unsigned, [blocks.integers], dtypes.UINT8, blocks.integers.shape)
        return [b.constant(unsigned.reshaped(shape)), scales]
    signed = _at_load(b, "Cast", [shared], shared.type._replace(dtype=dtypes.INT32), to=dtypes.INT32)
    signed = signed if shared.constant is blocks.integers else b.Transpose(signed)
    return [b.reshape(b.cast(b.Add(signed, 128), dtypes.UINT8), *shape), scales]


def _rows(b: Builder, blocks: Blocks, indices: TensorInfo) -> TensorInfo:
    """Only the rows that are read are unpacked, from the bytes that a tied product reads too."""
    packed, scales, *zeros = (b.Gather(each, indices) for each in _operands(b, blocks))
    pairs, outer = b.constant([[byte & 15, byte >> 4] for byte in range(256)], scales.dtype), b.Shape(indices)

    def unpacked(x: TensorInfo, *sizes: int) -> TensorInfo:
        return b.reshape(b.Gather(pairs, b.cast(x, dtypes.INT32)), outer, *sizes)

    middle = b.constant(8, scales.dtype)
    if zeros:
        middle = trailing(b, part(b, unpacked(zeros[0], 2 * zeros[0].size(-1)), -1, 0, blocks.per_row), 1)
    rows = b.Mul(b.Sub(unpacked(packed, blocks.per_row, blocks.size), middle), trailing(b, scales, 1))
    rows = b.reshape(rows, outer, blocks.per_row * blocks.size)
    return rows if blocks.are_whole else part(b, rows, -1, 0, blocks.integers.shape[1])
