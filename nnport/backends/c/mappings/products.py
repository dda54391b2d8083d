"""Convolutions and products of matrices. The usual ones on floats have a kernel, and any other is a loop nest."""

import math

import numpy as np

from nnport.backends.c import syntax
from nnport.backends.c.formulas import Formula
from nnport.backends.c.layers import LAYERS, Convolution, clamp_of, layer_ending_in, narrowest
from nnport.backends.c.mappings.reductions import reduction
from nnport.backends.c.nests import Nest, View, add_nests, broadcast, contiguous
from nnport.backends.c.tables import maps
from nnport.backends.c.windows import add_sliding
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.ops.steps import permuted, plus, times
from nnport.ir.ops.weights import is_read_both_ways
from nnport.ir.rewriting import joined_origins


def float_layer(b: Builder, op: OperationInfo) -> TensorInfo | None:
    """A layer, with the bias and the activation that end in this operation. Quantized weights stay so."""
    low, high = clamp_of(op) or (-math.inf, math.inf)
    last = sole_producer(op.input(0), "Add", *LAYERS) if clamp_of(op) else op
    if last is None or op.output.dtype != dtypes.FLOAT32 or (found := layer_ending_in(last)) is None:
        return None
    source, layer = found
    if (bias := layer.constant_bias()) is None and source is not op:
        return None
    if _reads_in_place(source):
        return None
    b.origin = joined_origins([source, op])
    epilogue: dict[str, dtypes.Array | str] = {
        "low": syntax.literal(low, dtypes.FLOAT32),
        "high": syntax.literal(high, dtypes.FLOAT32),
    }
    if bias is not None and bias.any():
        epilogue["bias"] = bias.astype(np.float32)
    if quantized := layer.quantized_weights():
        weights, epilogue["scales"] = b.constant(narrowest(quantized[0])), quantized[1]
    else:
        weights = permuted(b, layer.weights, layer.axes)
    kernel = Convolution(layer.window, (dtypes.FLOAT32, weights.dtype, dtypes.FLOAT32, dtypes.FLOAT32), **epilogue)
    y = add_sliding(b, layer.name, kernel, [layer.x, weights], dtypes.FLOAT32, op.output.sizes)
    return plus(b, y, layer.bias if bias is None else None)


def _reads_in_place(layer: OperationInfo) -> bool:
    """The kernel would need a transposed copy of weights that something else reads as they are."""
    is_transposed = bool(layer.attrs.get("transB"))
    return is_transposed and layer.input(1).constant is not None and is_read_both_ways(layer.input(1), True)


def _contracted(
    b: Builder, left: TensorInfo, right: TensorInfo, loops: list[tuple[int, int, int]], summed: int, y: TensorInfo
) -> TensorInfo:
    """Sums of products. Each loop is a size and the operands' strides, and the last so many are summed over."""
    sizes, *strides = zip(*loops)
    text = "{0} * {1}" if dtypes.is_float(y.dtype) else f"multiply_{syntax.suffix(y.dtype)}({{0}}, {{1}})"
    write = View(contiguous(sizes[:-summed]).strides + (0,) * summed)
    total = reduction("add", y.dtype, sizes[-summed:])
    nest = Nest(sizes, Formula(text, y.dtype, (0, 1)), tuple(map(View, strides)), write, total)
    return add_nests(b, "Product", [nest], [left, right], y.dtype, y.sizes)


@maps("MatMul")
def matmul(b: Builder, left: TensorInfo, right: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    *left_batch, rows, depth = (1, *left.sizes)
    *right_batch, _, columns = right.sizes if right.rank > 1 else (*right.sizes, 1)
    batch = np.broadcast_shapes(left_batch, right_batch)
    strides = broadcast((*left_batch, rows, depth), (*batch, rows, depth)).strides
    other_strides = broadcast((*right_batch, depth, columns), (*batch, depth, columns)).strides
    loops = [*zip(batch, strides, other_strides), (rows, depth, 0), (columns, 0, 1), (depth, 1, columns)]
    return _contracted(b, left, right, loops, 1, op.output)


@maps("Gemm")
def gemm(
    b: Builder,
    left: TensorInfo,
    right: TensorInfo,
    bias: TensorInfo | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
    op: OperationInfo,
) -> TensorInfo:
    left = b.Transpose(left) if transA else left
    if _reads_in_place(op):
        (rows, depth), columns = left.sizes, right.size(0)
        product = _contracted(b, left, right, [(rows, depth, 0), (columns, 0, depth), (depth, 1, 1)], 1, op.output)
    else:
        product = b.MatMul(left, b.Transpose(right) if transB else right)
    return plus(b, times(b, product, alpha), times(b, bias, beta) if bias and beta else None)


@maps("NhwcConv")
def conv(
    b: Builder, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None, *, op: OperationInfo
) -> TensorInfo:
    attrs, y, count = op.attrs, op.output, x.rank - 2
    if any(pads := attrs["pads"]):
        x = b.Pad(x, [0, *pads[:count], 0, 0, *pads[count:], 0])
    (image, *steps, _), (kernel, channel, *taps) = contiguous(x.sizes).strides, contiguous(weights.sizes).strides
    depth, outputs = weights.size(1), y.size(-1) // attrs["group"]
    loops = [(y.size(0), image, 0), *[(n, step * by, 0) for n, step, by in zip(y.sizes[1:], steps, attrs["strides"])]]
    loops += [(attrs["group"], depth, kernel * outputs), (outputs, 0, kernel)]
    loops += [*zip(weights.sizes[2:], map(int.__mul__, steps, attrs["dilations"]), taps), (depth, 1, channel)]
    return plus(b, _contracted(b, x, weights, loops, count + 1, y), bias)
