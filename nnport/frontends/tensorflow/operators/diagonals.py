"""Reading and writing the diagonals of matrices. Diagonal k holds the elements whose column less their row is k."""

from collections.abc import Callable
from typing import NamedTuple

from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, scalar

lowers = lowerings("tensorflow").register


class _Band(NamedTuple):
    """The diagonals from `low` to `high`, packed as rows of one length, the highest first."""

    low: int
    high: int
    rows: TensorInfo
    columns: TensorInfo
    align: str

    def longest(self, b: Builder) -> TensorInfo:
        return b.Min(b.Add(self.rows, min(self.high, 0)), b.Sub(self.columns, max(self.low, 0)))

    def lengths(self, b: Builder, k: TensorInfo) -> TensorInfo:
        return b.Min(b.Add(self.rows, b.Min(k, 0)), b.Sub(self.columns, b.Max(k, 0)))

    def indents(self, b: Builder, k: TensorInfo) -> TensorInfo:
        """Where in its row each diagonal starts."""
        spare = b.Sub(self.longest(b), self.lengths(b, k))
        above, below = (b.Mul(spare, int(side == "RIGHT")) for side in self.align.split("_"))
        return b.Where(b.Greater(k, 0), above, below)


def _band(b: Builder, matrices: TensorInfo, k: TensorInfo | None, align: str) -> _Band:
    chosen = [0] if k is None else k.ints
    return _Band(chosen[0], chosen[-1], scalar(b, b.dim(matrices, -2)), scalar(b, b.dim(matrices, -1)), align)


def _flat_matrices(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.reshape(x, b.Shape(x, end=-2), b.Mul(b.dim(x, -2), b.dim(x, -1)))


def _diagonal_numbers(b: Builder, rows: TensorInfo, columns: TensorInfo) -> TensorInfo:
    return b.Sub(count_to(b, columns), b.Unsqueeze(count_to(b, rows), [1]))


def _diag_part(
    b: Builder, x: TensorInfo, k: TensorInfo | None = None, padding: TensorInfo | None = None, *, align: str
) -> TensorInfo:
    band = _band(b, x, k, align)
    numbers = b.constant(band.low if band.low == band.high else [[each] for each in range(band.high, band.low - 1, -1)])
    steps = b.Sub(count_to(b, band.longest(b)), band.indents(b, numbers))
    present = b.And(b.GreaterOrEqual(steps, 0), b.Less(steps, band.lengths(b, numbers)))
    places = b.Add(b.Mul(b.Sub(steps, b.Min(numbers, 0)), band.columns), b.Add(steps, b.Max(numbers, 0)))
    found = b.Gather(_flat_matrices(b, x), b.Where(present, places, 0), axis=-1)
    return found if band.low == band.high else b.Where(present, found, padding)


def _written(b: Builder, band: _Band, diagonals: TensorInfo, background: TensorInfo) -> TensorInfo:
    numbers = _diagonal_numbers(b, band.rows, band.columns)
    inside = b.And(b.GreaterOrEqual(numbers, band.low), b.LessOrEqual(numbers, band.high))
    steps = b.Add(b.Sub(count_to(b, band.columns), b.Max(numbers, 0)), band.indents(b, numbers))
    places = b.Add(b.Mul(b.Sub(band.high, numbers), band.longest(b)), steps)
    flat = diagonals if band.low == band.high else _flat_matrices(b, diagonals)
    return b.Where(inside, b.Gather(flat, b.Where(inside, places, 0), axis=-1), background)


def _set_diag(
    b: Builder, x: TensorInfo, diagonals: TensorInfo, k: TensorInfo | None = None, *, align: str
) -> TensorInfo:
    return _written(b, _band(b, x, k, align), diagonals, x)


def _diag(b: Builder, diagonals: TensorInfo, *inputs: TensorInfo, align: str) -> TensorInfo:
    k, rows, columns, padding = inputs or (*map(b.constant, (0, -1, -1)), b.constant(0, diagonals.dtype))
    low, high, length = k.ints[0], k.ints[-1], scalar(b, b.dim(diagonals, -1))
    given = [scalar(b, rows, dtypes.INT64), scalar(b, columns, dtypes.INT64)]
    least = [b.Sub(length, min(high, 0)), b.Add(length, max(low, 0))]
    is_square = b.Less(b.Max(*given), 0)
    rows, columns = (b.Where(is_square, b.Max(*least), b.Max(*pair)) for pair in zip(given, least))
    return _written(b, _Band(low, high, rows, columns, align), diagonals, padding)


def _aligned(function: Callable[..., TensorInfo], default: str) -> Callable[..., TensorInfo]:
    return lambda b, *inputs, align=default: function(b, *inputs, align=align)


for _name, _function in (("MatrixDiag", _diag), ("MatrixDiagPart", _diag_part), ("MatrixSetDiag", _set_diag)):
    lowers(_name, f"{_name}V2")(_aligned(_function, "LEFT_LEFT"))
    lowers(f"{_name}V3")(_aligned(_function, "RIGHT_LEFT"))


@lowers("Diag")
def diag(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.reshape(_diag(b, b.reshape(x, b.Size(x)), align="LEFT_LEFT"), b.Shape(x), b.Shape(x))


@lowers("DiagPart")
def diag_part(b: Builder, x: TensorInfo) -> TensorInfo:
    shape = b.Shape(x, end=x.rank // 2)
    size = b.ReduceProd(shape)
    return b.reshape(_diag_part(b, b.reshape(x, size, size), align="LEFT_LEFT"), shape)


@lowers("MatrixBandPart")
def band_part(b: Builder, x: TensorInfo, below: TensorInfo, above: TensorInfo) -> TensorInfo:
    """A negative count keeps the whole triangle."""
    for upper, count, size in ((1, below, b.dim(x, -2)), (0, above, b.dim(x, -1))):
        reach = scalar(b, count, dtypes.INT64)
        if reach.constant is None:
            reach = b.Where(b.Less(reach, 0), scalar(b, size, dtypes.INT64), reach)
        elif reach.ints[0] < 0:
            continue
        x = b.Trilu(x, b.Neg(reach) if upper else reach, upper=upper)
    return x
