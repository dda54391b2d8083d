"""Weights that are quantized in blocks, in the products and the tables that read them."""

import numpy as np
from ml_dtypes import int4

from nnport.backends.tflite.builtins import add_builtin
from nnport.backends.tflite.weights import widened_half
from nnport.ir import Array, Builder, Constant, OperationInfo, TensorInfo, TensorType, UGraph, dtypes
from nnport.ir.analysis.blocks import Blocks, blocks_of, of_product
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.ops.steps import gemm_result, part
from nnport.ir.precision import fits_half, in_half_if_exact
from nnport.ir.rewriting import replace

_INT4 = np.dtype(int4)
_BLOCK_MULTIPLE = 32
_MOST_AXES = 6


def keep_in_blocks(graph: UGraph, may_round: bool) -> None:
    """The kernel for blocks rounds its data to int8. Where it may not, the weights become floats at run time."""
    for op in graph.find("Gather", "Gemm", "MatMul"):
        if op.domain or op.output.dtype != dtypes.FLOAT32 or not 0 < len(op.output.shape or ()) < _MOST_AXES:
            continue
        b = Builder(op.graph, op.origin)
        if op.kind == "Gather" and not op.attrs["axis"] and (blocks := _if_taken(blocks_of(op.input(0), 0))):
            replace(op, _dequantized(b, blocks, op.input(1)))
        elif op.kind != "Gather" and not op.attrs.get("transA") and (blocks := _if_taken(of_product(op))):
            replace(op, gemm_result(b, _fully_connected(b, op, blocks, may_round), op))


def _if_taken(blocks: Blocks | None) -> Blocks | None:
    """Other operators take a scale for each channel, but none takes uint4."""
    return blocks if blocks and (not blocks.are_channels or blocks.integers.dtype.name == "uint4") else None


def _fully_connected(b: Builder, op: OperationInfo, blocks: Blocks, may_round: bool) -> TensorInfo:
    options: dict[str, object] = {"keep_num_dims": op.input(0).rank != 2}
    if may_round and _has_kernel(blocks):
        weights = b.constant(_storable(blocks.integers))
        qparams = QuantParams(blocks.scales, Constant.of(0, _INT4), 1, blocks.size)
        options |= {"input_quantization": (None, qparams), "asymmetric_quantize_inputs": True}
    else:
        weights = _dequantized(b, blocks)
    return add_builtin(b, "FULLY_CONNECTED", [op.input(0), weights, None], [op.output.type], options)[0]


def _has_kernel(blocks: Blocks) -> bool:
    if blocks.bits != 4 or blocks.size % _BLOCK_MULTIPLE or not blocks.are_whole or not blocks.are_symmetric:
        return False
    return fits_half(blocks.scales) and bool((blocks.scales.array() > 0).all())


def _storable(integers: Constant, columns: int = 0) -> Constant:
    """Filled up to so many columns. TFLite's 4 bits have a sign, so those without one are shifted."""
    (rows, width), is_shifted = integers.shape, integers.dtype.name == "uint4"

    def compute(values: Array) -> Array:
        return np.pad(values.astype(np.int16) - 8 * is_shifted, [(0, 0), (0, max(columns - width, 0))])

    if not is_shifted and columns <= width:
        return integers
    dtype = _INT4 if is_shifted else integers.dtype
    return Constant.derived(compute, [integers], dtype, (rows, max(columns, width)), "storable")


def _dequantized(b: Builder, blocks: Blocks, indices: TensorInfo | None = None) -> TensorInfo:
    """The matrix, or these rows of it. DEQUANTIZE knows no blocks, and would store 12 bytes for each as a channel."""

    def picked(x: TensorInfo) -> TensorInfo:
        return x if indices is None else b.Gather(x, indices)

    def as_floats(integers: Constant) -> TensorInfo:
        integers = integers.reshaped([*blocks.scales.shape, integers.size // blocks.scales.size])
        options = {
            "input_quantization": (
                QuantParams(
                    Constant.of(1, np.float32), Constant.of(128 * (integers.dtype == np.uint8), integers.dtype)
                ),
            )
        }
        return picked(
            add_builtin(b, "DEQUANTIZE", [integers], [TensorType(dtypes.FLOAT32, integers.shape)], options)[0]
        )

    width = blocks.per_row * blocks.size
    levels = as_floats(_storable(blocks.integers, width))
    levels = levels if blocks.are_symmetric else b.Sub(levels, as_floats(_storable(blocks.zero_points)))
    scales = in_half_if_exact(b, blocks.scales.reshaped([*blocks.scales.shape, 1]), widened_half)
    rows = b.reshape(b.Mul(levels, picked(scales)), b.Shape(levels, end=-2), width)
    return rows if blocks.are_whole else part(b, rows, -1, 0, blocks.integers.shape[1])
