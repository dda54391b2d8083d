"""Products and tables whose weights are quantized in blocks, which stay as narrow as they are."""

import math

from nnport.backends import packing
from nnport.backends.c.formulas import Formula
from nnport.backends.c.mappings.reductions import reduction
from nnport.backends.c.nests import Nest, View, add_nests
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.blocks import Blocks, blocks_of, of_product
from nnport.ir.ops.steps import gemm_result, padded

# By the bits: the data, a byte of weights, their zero point, their scale, and at 4 bits the next datum.
_TERMS = {
    4: "({0} * (float)(({1} & 15) - {2}) + {4} * (float)(({1} >> 4) - {2})) * {3}",
    8: "{0} * (float)({1} - {2}) * {3}",
}


def layer_in_blocks(b: Builder, op: OperationInfo) -> TensorInfo | None:
    if op.kind not in ("Gather", "Gemm", "MatMul") or op.output.dtype != dtypes.FLOAT32:
        return None
    blocks = blocks_of(op.input(0), 0) if op.kind == "Gather" else of_product(op)
    if blocks is None or blocks.are_channels or blocks.size % 2 or op.attrs.get("axis") or op.attrs.get("transA"):
        return None
    if op.kind == "Gather":
        return packing.rows(b, blocks, b.constant(blocks.scales), op.input(1)) if blocks.bits == 4 else None
    return gemm_result(b, _product(b, op.input(0), blocks, op.output.sizes), op) if 0 not in op.output.sizes else None


def _product(b: Builder, x: TensorInfo, blocks: Blocks, sizes: tuple[int, ...]) -> TensorInfo:
    (outputs, count), width, step = blocks.scales.shape, blocks.per_row * blocks.size, 8 // blocks.bits
    x = x if blocks.are_whole else padded(b, x, -1, 0, width - x.size(-1))
    loops = math.prod(x.sizes[:-1]), outputs, count, blocks.size // step
    data, each_block = View((width, 0, blocks.size, step)), View((0, count, 1, 0))
    reads = data, View((0, width // step, loops[-1], 1)), each_block, each_block, data._replace(offset=1)
    zeros = Constant.of(packing.unsigned(blocks.zero_points.array()))
    inputs = [x, *map(b.constant, (packing.in_bytes(blocks), zeros, blocks.scales)), x][: 3 + step]
    formula = Formula(_TERMS[blocks.bits], dtypes.FLOAT32, tuple(range(len(inputs))))
    nest = Nest(loops, formula, reads[: len(inputs)], View((outputs, 1, 0, 0)), reduction("add", x.dtype, loops[2:]))
    return add_nests(b, "Product", [nest], inputs, dtypes.FLOAT32, sizes)
