"""Products of matrices, and attention."""

import math

from nnport.frontends.lowering import equations
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, moved, part, scalar, trailing


def _transposed(b: Builder, x: TensorInfo) -> TensorInfo:
    return moved(b, x, -1, -2) if x.rank > 1 else x


@lowers("MatMul")
def matmul(
    b: Builder, x: TensorInfo, y: TensorInfo, *, transpose_a: bool = False, transpose_b: bool = False
) -> TensorInfo:
    return b.MatMul(_transposed(b, x) if transpose_a else x, _transposed(b, y) if transpose_b else y)


@lowers("Einsum")
def einsum(b: Builder, *inputs: TensorInfo, equation: str) -> TensorInfo:
    return b.Einsum(*inputs, equation=equation)


@lowers("Inverse")
def inverse(b: Builder, x: TensorInfo, *, adjoint: bool = False) -> TensorInfo:
    return equations.inverse(b, x, adjoint=adjoint)


@lowers("ScaledDotProductAttention")
def attention(
    b: Builder,
    query: TensorInfo,
    key: TensorInfo,
    value: TensorInfo,
    mask: TensorInfo | None = None,
    scale: TensorInfo | None = None,
    sink: TensorInfo | None = None,
    *,
    causal: bool = False,
) -> TensorInfo:
    """Spelled out, as any leading axes broadcast. The transforms fuse it again where a target's layer fits."""
    scale = scalar(b, scale) if scale else b.Reciprocal(b.Sqrt(scalar(b, b.dim(query, -1), query.dtype)))
    scores = b.Mul(b.MatMul(query, _transposed(b, key)), scale)
    if causal:
        mask = b.LessOrEqual(count_to(b, b.dim(key, -2)), trailing(b, count_to(b, b.dim(query, -2)), 1))
    if mask is not None and mask.shape != ():
        bias = b.Where(mask, b.constant(0, query.dtype), -math.inf) if mask.dtype == dtypes.BOOL else mask
        scores = b.Add(scores, bias)
    if sink is None:
        return b.MatMul(b.Softmax(scores, axis=-1), value)
    scores = b.Concat(scores, b.Expand(sink, b.vector(b.Shape(scores, end=-1), 1)), axis=-1)
    return b.MatMul(part(b, b.Softmax(scores, axis=-1), -1, 0, -1), value)
