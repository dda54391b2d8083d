"""Diagonals and triangles of matrices."""

from collections.abc import Sequence

from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import Number, lowers, typed
from nnport.frontends.pytorch.operators.shaping import at_least, flatten, move
from nnport.frontends.pytorch.operators.slicing import pad, put_into_view
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, padded, positions, scalar, select, trailing


@lowers("diagonal", "diagonal_copy")
def diagonal(b: Builder, x: TensorInfo, offset: int = 0, dim1: int = 0, dim2: int = 1) -> TensorInfo:
    matrices = move(b, x, [dim1, dim2], [-2, -1])
    rows, columns = b.dim(matrices, -2), b.dim(matrices, -1)
    row, column = max(-offset, 0), max(offset, 0)
    steps = count_to(b, b.Max(b.Min(b.Sub(rows, row), b.Sub(columns, column)), 0))
    places = b.Add(b.Mul(b.Add(steps, row), columns), b.Add(steps, column))
    return b.Gather(flatten(b, matrices, -2), places, axis=-1)


lowers("linalg_diagonal")(lambda b, x, offset=0, dim1=-2, dim2=-1: diagonal(b, x, offset, dim1, dim2))
lowers("trace")(lambda b, x, *, dtype: b.ReduceSum(b.cast(diagonal(b, x), dtype), keepdims=0))


@lowers("diagonal_scatter")
def diagonal_scatter(
    b: Builder, x: TensorInfo, src: TensorInfo, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> TensorInfo:
    return put_into_view(b, x, lambda places: diagonal(b, places, offset, dim1, dim2), src)


@lowers("fill_diagonal")
def fill_diagonal(b: Builder, x: TensorInfo, value: Number, wrap: bool = False) -> TensorInfo:
    rows = positions(b, x, 0)
    rows = b.Mod(rows, b.Add(b.dim(x, 1), 1)) if wrap and x.rank == 2 else rows
    chosen = b.Equal(rows, positions(b, x, 1))
    for axis in range(2, x.rank):
        chosen = b.And(chosen, b.Equal(rows, positions(b, x, axis)))
    return select(b, chosen, typed(b, value, x.dtype), x)


@lowers("diag_embed")
def embed_diagonal(b: Builder, x: TensorInfo, offset: int = 0, dim1: int = -2, dim2: int = -1) -> TensorInfo:
    rows = trailing(b, padded(b, x, -1, max(-offset, 0), max(offset, 0)) if offset else x, 1)
    places = count_to(b, b.dim(rows, -2))
    matrices = select(b, b.Equal(b.Add(trailing(b, places, 1), offset), places), rows, typed(b, 0, x.dtype))
    return move(b, matrices, [-2, -1], [dim1, dim2])


@lowers("diag")
def diag(b: Builder, x: TensorInfo, **given: int) -> TensorInfo:
    return (embed_diagonal if x.rank == 1 else diagonal)(b, x, given.get("diagonal", 0))


lowers("diagflat")(lambda b, x, offset=0: embed_diagonal(b, flatten(b, x), offset))
lowers("tril")(lambda b, x, diagonal=0: b.Trilu(x, scalar(b, diagonal), upper=0))
lowers("triu")(lambda b, x, diagonal=0: b.Trilu(x, scalar(b, diagonal), upper=1))


def triangle_indices(b: Builder, rows: Entry, columns: Entry, offset: int, upper: int) -> TensorInfo:
    return b.NonZero(b.Trilu(b.full(b.vector(rows, columns), 1, dtypes.INT32), offset, upper=upper))


lowers("tril_indices")(lambda b, rows, columns, offset=0: triangle_indices(b, rows, columns, offset, upper=0))
lowers("triu_indices")(lambda b, rows, columns, offset=0: triangle_indices(b, rows, columns, offset, upper=1))


@lowers("block_diag")
def block_diagonal(b: Builder, tensors: Sequence[TensorInfo], *, dtype: DType) -> TensorInfo:
    blocks = [b.cast(at_least(b, x, 2), dtype) for x in tensors]
    widths = [block.size(1) for block in blocks]
    return b.Concat(*[pad(b, x, [sum(widths[:at]), sum(widths[at + 1 :])]) for at, x in enumerate(blocks)], axis=0)
