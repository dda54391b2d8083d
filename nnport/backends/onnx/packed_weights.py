"""Weights in blocks, on onnxruntime's kernel for them, MatMulNBits."""

import numpy as np

from nnport.backends import packing
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.blocks import Blocks, blocks_of, of_product
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops.steps import gemm_result
from nnport.ir.precision import HALF_WEIGHTS, in_half_if_exact, may_round_data
from nnport.ir.rewriting import replace

_BLOCK_SIZES = (16, 32, 64, 128, 256)
_PRODUCTS = ("Gemm", "MatMul")
_DATA_AS_INT8 = 4  # An `accuracy_level`.


def use_kernels(graph: UGraph) -> None:
    for kernel in graph.find("MatMulNBits") if HALF_WEIGHTS in graph.metadata else ():
        _halve_the_scales(Builder(kernel.graph, kernel.origin), kernel)
    may_round = may_round_data(graph)
    for op in graph.find("Gather", *_PRODUCTS):
        if op.is_erased or op.domain or op.output.dtype.name not in ("float16", "float32") or not op.output.shape:
            continue
        b = Builder(op.graph, op.origin)
        if op.kind == "Gather":
            if not op.attrs["axis"] and (blocks := blocks_of(op.input(0), 0)) and _is_taken(blocks):
                replace(op, packing.rows(b, blocks, in_half_if_exact(b, blocks.scales), op.input(1)))
        elif op.attrs.get("transA") or op.input(0).made_by("DequantizeLinear") or not (blocks := of_product(op)):
            continue
        elif _is_taken(blocks):
            replace(op, _product(b, op, blocks, may_round))
        elif may_round and (even := _in_even_blocks(graph, op, blocks)):  # Only then is the kernel for 8 bits quick.
            replace(op, _product(b, op, even, may_round))
            _share_with_tables(graph, even)


def _is_taken(blocks: Blocks) -> bool:
    return blocks.bits == 4 and blocks.size in _BLOCK_SIZES


def _in_even_blocks(graph: UGraph, product: OperationInfo, blocks: Blocks) -> Blocks | None:
    """From int8 with a scale for each row, unless another product reads those weights the other way round."""
    rows, columns = blocks.integers.shape
    size = max((each for each in _BLOCK_SIZES[:4] if not columns % each), default=0)
    if not size or blocks.per_row > 1 or blocks.integers.dtype != np.int8 or not blocks.are_symmetric:
        return None
    stored = source_of(product.input(1), ("DequantizeLinear", "Transpose")).constant
    readers = [each for each in graph.find("DequantizeLinear") if each.input(0).constant == stored]
    if any(of_product(user) is None for each in readers for user in each.output.consumers if user.kind in _PRODUCTS):
        return None
    shape = rows, columns // size
    scales = Constant.derived(
        lambda each: np.broadcast_to(each, shape), [blocks.scales], blocks.scales.dtype, shape, shape
    )
    return Blocks(blocks.integers, scales, Constant.of(np.zeros(shape, np.int8)), size)


def _share_with_tables(graph: UGraph, blocks: Blocks) -> None:
    for table in graph.find("Gather"):
        if not table.domain and table.input(0).constant == blocks.integers:
            b = Builder(table.graph, table.origin)
            (rows,) = b.repeat(table, [packing.packed(blocks.integers, blocks.integers.shape[1]), table.input(1)])
            replace(table, b.cast(b.Sub(b.cast(rows, dtypes.INT32), 128), np.int8))


def _product(b: Builder, op: OperationInfo, blocks: Blocks, may_round: bool) -> TensorInfo:
    outputs, inputs = blocks.integers.shape
    attrs = {"K": inputs, "N": outputs, "bits": blocks.bits, "block_size": blocks.size}
    attrs |= {"accuracy_level": _DATA_AS_INT8} if may_round else {}
    stored = [packing.in_bytes(blocks), blocks.scales]
    stored += [] if blocks.are_symmetric else [packing.packed(blocks.zero_points, blocks.per_row)]
    (y,) = b.opaque("MatMulNBits", "com.microsoft", [op.input(0), *map(b.constant, stored)], attrs, [op.output.type])
    _halve_the_scales(b, b.created[-1])
    return gemm_result(b, y, op)


def _halve_the_scales(b: Builder, kernel: OperationInfo) -> None:
    """With its optimizer off, the runtime gives zeros for constant weights beside computed scales."""
    packed, scales = kernel.input(1), kernel.input(2).constant
    if scales and (halved := in_half_if_exact(b, scales)).constant is None:
        kernel.set_input(1, b.opaque("Identity", "", [packed], {}, [packed.type])[0])
        kernel.set_input(2, halved)
