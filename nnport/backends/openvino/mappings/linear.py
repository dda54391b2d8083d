"""Products of matrices."""

import functools
import math

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.arithmetic import EXACT_IN_FLOAT32, integer_range, stays_an_integer
from nnport.backends.openvino.mappings.attention import attention
from nnport.ir import TensorInfo, dtypes, shapes

_MOST_PARTS = 256


def _untransposed(x: TensorInfo, transposed: bool = False) -> tuple[TensorInfo, bool]:
    """A factor without the Transpose of its last two axes, which the layer does itself."""
    if (transpose := x.made_by("Transpose")) and (perm := transpose.attrs.get("perm")):
        rank = len(perm)
        if perm == (*range(rank - 2), rank - 1, rank - 2):
            return transpose.input(0), not transposed
    return x, transposed


def _product(b: LayerBuilder, left: tuple[TensorInfo, bool], right: tuple[TensorInfo, bool]) -> TensorInfo:
    if 0 in (left[0].shape or ()) and shapes.is_static(b.op.output.shape):  # The CPU plugin crashes on an empty sum.
        return b.full(b.op.output.shape, 0, b.op.output.dtype)
    return b.layer("MatMul", left[0], right[0], transpose_a=left[1], transpose_b=right[1])


@maps("MatMul")
def matmul(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if stays_an_integer(b.op.output) and (exact := _in_exact_parts(b, x, y)):
        return exact
    is_stored = (source := y.made_by("DequantizeLinear")) is not None and source.input(0).constant is not None
    is_fixed = is_stored or y.constant is not None
    if is_fixed and y.rank == 1:
        # A factor after the product would join the vector along the wrong axis.
        return b.Squeeze(b.MatMul(x, b.Unsqueeze(y, [1])), [-1])
    if is_stored and len(x.shape or ()) > 1 and set(y.dims[:-2]) == {1}:
        # The kernel for quantized weights takes only a matrix.
        product = b.MatMul(x, b.Squeeze(y, list(range(y.rank - 2))))
        return b.Unsqueeze(product, list(range(y.rank - x.rank))) if y.rank > x.rank else product
    if is_fixed and _may_broadcast_to_a_stack(x, y):  # The CPU plugin would fail, or give an empty result.
        x = b.Expand(x, [*y.sizes[:-2], 1, 1])
    return attention(b, x, y) or _product(b, _untransposed(x), _untransposed(y))


def _in_exact_parts(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo | None:
    """The CPU plugin multiplies integers as float32, so a long sum of narrow ones is cut into parts that fit."""
    left, right = integer_range(x), integer_range(y)
    if left is None or right is None or not x.shape or not y.shape or not isinstance(terms := x.shape[-1], int):
        return None
    step = EXACT_IN_FLOAT32 // max(max(map(abs, left)) * max(map(abs, right)), 1)
    if not step < terms <= step * _MOST_PARTS:
        return None

    def part(start: int) -> TensorInfo:
        columns = b.Slice(x, [start], [start + step], [-1])
        return b.MatMul(columns, b.Slice(y, [start], [start + step], [max(y.rank - 2, 0)]))

    return functools.reduce(b.Add, map(part, range(0, terms, step)))


def _may_broadcast_to_a_stack(x: TensorInfo, weights: TensorInfo) -> bool:
    stack = weights.sizes[:-2]
    if math.prod(stack) == 1 or len(x.shape or ()) < 2 or shapes.is_static(x.shape):
        return False
    return x.dims[-weights.rank : -2] != stack


@maps("Gemm")
def gemm(
    b: LayerBuilder,
    x: TensorInfo,
    y: TensorInfo,
    bias: TensorInfo | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> TensorInfo:
    if alpha != 1 and y.constant is not None and dtypes.is_float(y.dtype):
        y, alpha = b.Mul(y, alpha), 1
    product = _scaled(b, _product(b, _untransposed(x, bool(transA)), _untransposed(y, bool(transB))), alpha)
    if bias is None or not beta:
        return product
    return b.Add(product, _scaled(b, bias, beta))


def _scaled(b: LayerBuilder, x: TensorInfo, factor: float) -> TensorInfo:
    if dtypes.is_integer(x.dtype) and factor != int(factor):
        return b.cast(b.Mul(b.cast(x, dtypes.FLOAT32), factor), x.dtype)
    return x if factor == 1 else b.Mul(x, factor)


@maps("Einsum")
def einsum(b: LayerBuilder, *inputs: TensorInfo, equation: str) -> TensorInfo:
    return b.layer("Einsum", *inputs, equation=equation.replace(" ", ""))
