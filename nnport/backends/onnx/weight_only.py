"""Keeping a product of float activations and quantized weights in floats.

onnxruntime fuses it with the weights' DequantizeLinear, into a kernel that rounds the activations to int8. Spelled as
Cast and Mul, the weights are as small in the file, and the runtime turns them into floats when it loads the model.
"""

import numpy as np

from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.quantized import MOVES, Grid, before_moves, grid_of


def keep_in_floats(graph: UGraph) -> None:
    for product in graph.find("Gemm", "MatMul"):
        if product.domain or (stored := _quantized_weights(product)) is None or not _is_misfused(product, stored):
            continue
        if (grid := grid_of(stored)) is not None and grid.dtype in (np.float16, np.float32):
            floats = _as_arithmetic(Builder(stored.graph, stored.origin), stored.input(0), grid)
            floats.name = stored.output.name
            stored.graph.redirect(stored.output, floats)
            stored.graph.erase(stored)


def _is_8_bit(x: TensorInfo) -> bool:
    source = before_moves(x).made_by("DequantizeLinear")
    if source is None or source.input(0).dtype not in (np.int8, np.uint8):
        return False
    return source.output is x or source.input(1).shape in ((), (1,))  # The runtime moves only a single scale along.


def _is_misfused(product: OperationInfo, stored: OperationInfo) -> bool:
    if _is_8_bit(product.input(0)):  # The integer kernel that it would become does not load with 2-bit weights.
        return dtypes.bits(stored.input(0).dtype) == 2
    return not (product.attrs.get("transB") and product.input(1) is stored.output)


def _quantized_weights(product: OperationInfo) -> OperationInfo | None:
    """Their DequantizeLinear. The runtime may remove the moves behind it."""
    weights = product.input(1)
    while (move := weights.made_by("Cast", "Identity", *MOVES)) is not None:
        weights = move.input(0)
    stored = weights.made_by("DequantizeLinear")
    if stored is None or (integers := stored.input(0).constant) is None:
        return None
    is_narrow = dtypes.is_integer(integers.dtype) and dtypes.bits(integers.dtype) <= 8
    return stored if is_narrow and len(integers.shape) == 2 else None


def _as_arithmetic(b: Builder, integers: TensorInfo, grid: Grid) -> TensorInfo:
    """The operations are opaque, as the builder would fold them."""
    like = integers.type._replace(dtype=grid.dtype)

    def widened(x: TensorInfo) -> TensorInfo:
        if x.dtype == grid.dtype:
            return x
        return b.opaque("Cast", "", [x], {"to": grid.dtype}, [x.type._replace(dtype=grid.dtype)])[0]

    def spread(parameter: Constant) -> TensorInfo:
        if not parameter.shape:
            return widened(b.constant(parameter))
        if not grid.block_size:
            return widened(b.reshape(b.constant(parameter), -1, *[1] * (1 - grid.axis)))
        blocks = b.constant(np.arange(integers.size(grid.axis)) // grid.block_size, dtypes.INT32)
        return b.opaque("Gather", "", [widened(b.constant(parameter)), blocks], {"axis": grid.axis}, [like])[0]

    floats = widened(integers)
    if grid.zero.array().any():
        (floats,) = b.opaque("Sub", "", [floats, spread(grid.zero)], {}, [like])
    return b.opaque("Mul", "", [floats, spread(grid.scale)], {}, [like])[0]
