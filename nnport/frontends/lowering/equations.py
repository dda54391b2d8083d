"""Systems of linear equations."""

from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import END, count_to, moved, scalar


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


def triangular_solve(
    b: Builder, matrix: TensorInfo, sides: TensorInfo, *, lower: bool = True, adjoint: bool = False
) -> TensorInfo:
    triangle = b.Trilu(matrix, upper=not lower)
    return solve(b, batched_like(b, triangle, sides), batched_like(b, sides, matrix), adjoint=adjoint)


def batched_like(b: Builder, x: TensorInfo, other: TensorInfo) -> TensorInfo:
    return b.Expand(x, b.vector(b.Shape(other, end=-2), 1, 1))


def inverse(b: Builder, x: TensorInfo, *, adjoint: bool = False) -> TensorInfo:
    index = count_to(b, b.dim(x, -1))
    identity = b.cast(b.Equal(b.Unsqueeze(index, [1]), index), x.dtype)
    return solve(b, x, b.Expand(identity, b.Shape(x)), adjoint=adjoint)
