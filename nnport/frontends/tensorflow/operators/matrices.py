"""Matrix products and small linear algebra."""

from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import END, count_to, moved, scalar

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


@lowers("MatrixSolve")
def solve(b: Builder, matrix: TensorInfo, sides: TensorInfo, *, adjoint: bool = False) -> TensorInfo:
    """Gauss-Jordan elimination, in which each column's largest remaining element is the pivot."""
    size = b.dim(matrix, -1)
    rows = b.Unsqueeze(count_to(b, size), [1])

    def eliminate(b: Builder, step: TensorInfo, going: TensorInfo, system: TensorInfo) -> list[TensorInfo]:
        def column(of: TensorInfo) -> TensorInfo:
            return b.Gather(of, b.vector(step), axis=-1)

        is_pivot = b.Equal(rows, b.ArgMax(b.Where(b.Less(rows, step), -1, b.Abs(column(system))), axis=-2))
        pivot_row = b.ReduceSum(b.Where(is_pivot, system, 0), [-2])
        swapped = b.Where(is_pivot, b.Gather(system, b.vector(step), axis=-2), system)
        unit_row = b.Div(pivot_row, column(pivot_row))
        return [going, b.Where(b.Equal(rows, step), unit_row, b.Sub(swapped, b.Mul(column(swapped), unit_row)))]

    system = b.Concat(moved(b, matrix, -1, -2) if adjoint else matrix, sides, axis=-1)
    (solved,) = b.loop(scalar(b, size, dtypes.INT64), b.constant(True), [system], eliminate)
    return b.reshape(b.Slice(solved, size, [END], [-1]), b.Shape(sides))


@lowers("MatrixTriangularSolve")
def triangular_solve(
    b: Builder, matrix: TensorInfo, sides: TensorInfo, *, lower: bool = True, adjoint: bool = False
) -> TensorInfo:
    def batched_like(x: TensorInfo, other: TensorInfo) -> TensorInfo:
        return b.Expand(x, b.vector(b.Shape(other, end=-2), 1, 1))

    return solve(b, batched_like(b.Trilu(matrix, upper=not lower), sides), batched_like(sides, matrix), adjoint=adjoint)


@lowers("MatrixInverse")
def inverse(b: Builder, x: TensorInfo, *, adjoint: bool = False) -> TensorInfo:
    index = count_to(b, b.dim(x, -1))
    identity = b.cast(b.Equal(b.Unsqueeze(index, [1]), index), x.dtype)
    return solve(b, x, b.Expand(identity, b.Shape(x)), adjoint=adjoint)
