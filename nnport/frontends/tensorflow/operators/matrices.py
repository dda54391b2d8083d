"""Matrix products and small linear algebra."""

from nnport.frontends.lowering.equations import inverse, solve, triangular_solve
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import moved

lowers = lowerings("tensorflow").register


@lowers("MatMul", "SparseMatMul")
def matmul(
    b: Builder, x: TensorInfo, y: TensorInfo, *, transpose_a: bool = False, transpose_b: bool = False
) -> TensorInfo:
    if None in (x.shape, y.shape) and dtypes.is_float(x.dtype):  # Unlike MatMul, Gemm says that the rank is 2.
        return b.Gemm(x, y, transA=transpose_a, transB=transpose_b)
    return b.MatMul(
        b.Transpose(x, perm=(1, 0)) if transpose_a else x, b.Transpose(y, perm=(1, 0)) if transpose_b else y
    )


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(
    b: Builder, x: TensorInfo, y: TensorInfo, *, adj_x: bool = False, adj_y: bool = False, Tout: DType | None = None
) -> TensorInfo:
    if Tout is not None and Tout.kind != "c":
        x, y = b.cast(x, Tout), b.cast(y, Tout)
    if (adj_x and x.shape is None) or (adj_y and y.shape is None):  # Unlike Transpose, Einsum needs no rank.
        return b.Einsum(x, y, equation=f"...{'ji' if adj_x else 'ij'},...{'kj' if adj_y else 'jk'}->...ik")
    return b.MatMul(moved(b, x, -1, -2) if adj_x else x, moved(b, y, -1, -2) if adj_y else y)


@lowers("Einsum")
def einsum(b: Builder, *operands: TensorInfo, equation: str) -> TensorInfo:
    return b.Einsum(*operands, equation=equation.replace(" ", ""))


@lowers("Cross")
def cross(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    def rotated(vectors: TensorInfo) -> TensorInfo:
        return b.Gather(vectors, [1, 2, 0], axis=-1)

    return rotated(b.Sub(b.Mul(x, rotated(y)), b.Mul(rotated(x), y)))


@lowers("MatrixDeterminant")
def determinant(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Det(x)


lowers("MatrixInverse")(inverse)
lowers("MatrixSolve")(solve)
lowers("MatrixTriangularSolve")(triangular_solve)
