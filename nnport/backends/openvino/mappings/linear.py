"""Products of matrices."""

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.ir import TensorInfo, dtypes
from nnport.ir.ops.steps import times


def _untransposed(x: TensorInfo, transposed: bool = False) -> tuple[TensorInfo, bool]:
    """A factor without the Transpose of its last two axes, which the layer does itself."""
    if (transpose := x.made_by("Transpose")) and (perm := transpose.attrs.get("perm")):
        rank = len(perm)
        if perm == (*range(rank - 2), rank - 1, rank - 2):
            return transpose.input(0), not transposed
    return x, transposed


def _product(b: LayerBuilder, left: tuple[TensorInfo, bool], right: tuple[TensorInfo, bool]) -> TensorInfo:
    return b.layer("MatMul", left[0], right[0], transpose_a=left[1], transpose_b=right[1])


@maps("MatMul")
def matmul(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return _product(b, _untransposed(x), _untransposed(y))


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
    product = times(b, _product(b, _untransposed(x, bool(transA)), _untransposed(y, bool(transB))), alpha)
    if bias is None or not beta:
        return product
    return b.Add(product, times(b, bias, beta))
