"""Sums, means, extremes, norms and running totals."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.frontends.pytorch.operands import Axes, axes_of, axis_of, countable, lowers, on_vectors
from nnport.frontends.pytorch.operators.shaping import concatenate, flatten
from nnport.frontends.pytorch.sizes import depends_on_data
from nnport.ir import Builder, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, moved, part, select, widened


def reduce(b: Builder, op_type: str, x: TensorInfo, dim: Axes = None, keepdim: bool = False) -> TensorInfo:
    if not x.rank:
        return b.Squeeze(reduce(b, op_type, b.Unsqueeze(x, [0]), 0, True), [0])
    axes = axes_of(x, dim)
    if op_type == "ReduceMean" and any(x.dims[axis] == 0 for axis in axes):
        return _mean_of_any_number(b, x, dim, keepdim)
    return b.apply(op_type, [x, axes], {"keepdims": keepdim})[0]


def _mean_of_any_number(b: Builder, x: TensorInfo, dim: Axes, keepdim: bool) -> TensorInfo:
    """That of nothing is NaN, where a runtime's own mean gives 0."""
    x = widened(b, x)
    return b.Div(reduce(b, "ReduceSum", x, dim, keepdim), count_of(b, x, axes_of(x, dim)))


@lowers("mean")
def mean(
    b: Builder, x: TensorInfo, dim: Axes = None, keepdim: bool = False, *, dtype: DType, op: OperationInfo
) -> TensorInfo:
    if any(depends_on_data(op.input(0).dims[axis]) for axis in axes_of(x, dim)):
        return _mean_of_any_number(b, b.cast(x, dtype), dim, keepdim)
    return reduce(b, "ReduceMean", b.cast(x, dtype), dim, keepdim)


def _reduction(op_type: str) -> Callable[..., TensorInfo]:
    def lower(b: Builder, x: TensorInfo, dim: Axes = None, keepdim: bool = False, *, dtype: DType) -> TensorInfo:
        return reduce(b, op_type, countable(b, b.cast(x, dtype)), dim, keepdim)

    return lower


lowers("sum")(_reduction("ReduceSum"))
lowers("prod")(_reduction("ReduceProd"))
lowers("amax", "max")(_reduction("ReduceMax"))
lowers("amin", "min")(_reduction("ReduceMin"))
lowers("logsumexp", "special_logsumexp")(_reduction("ReduceLogSumExp"))


@lowers("aminmax")
def extremes(b: Builder, x: TensorInfo, dim: Axes = None, keepdim: bool = False) -> list[TensorInfo]:
    return [reduce(b, op_type, countable(b, x), dim, keepdim) for op_type in ("ReduceMin", "ReduceMax")]


def _register_extreme(name: str) -> None:
    @lowers(f"arg{name.lower()}")
    def position(b: Builder, x: TensorInfo, dim: int | None = None, keepdim: bool = False) -> TensorInfo:
        if dim is not None and x.rank:
            return b.apply(f"Arg{name}", [countable(b, x)], {"axis": dim, "keepdims": keepdim})[0]
        return b.reshape(position(b, flatten(b, x), 0), *[1] * x.rank * keepdim)

    @lowers(f"{name.lower()}.dim")
    def with_position(b: Builder, x: TensorInfo, dim: int, keepdim: bool = False) -> list[TensorInfo]:
        return [reduce(b, f"Reduce{name}", countable(b, x), dim, keepdim), position(b, x, dim, keepdim)]


_register_extreme("Max")
_register_extreme("Min")


@lowers("count_nonzero")
def count_nonzero(b: Builder, x: TensorInfo, dim: Axes = None, keepdim: bool = False) -> TensorInfo:
    return reduce(b, "ReduceSum", b.cast(b.cast(x, dtypes.BOOL), dtypes.INT32), dim, keepdim)


@lowers("any", "_is_any_true")
def any_true(b: Builder, x: TensorInfo, dim: Axes = None, keepdim: bool = False) -> TensorInfo:
    return b.cast(x, dtypes.BOOL) if dim == [] else b.Greater(count_nonzero(b, x, dim, keepdim), 0)


@lowers("all", "_is_all_true")
def all_true(b: Builder, x: TensorInfo, dim: Axes = None, keepdim: bool = False) -> TensorInfo:
    return b.Not(any_true(b, b.Not(b.cast(x, dtypes.BOOL)), dim, keepdim))


@lowers("nansum")
def sum_of_numbers(b: Builder, x: TensorInfo, dim: Axes = None, keepdim: bool = False, *, dtype: DType) -> TensorInfo:
    numbers = b.Where(b.IsNaN(x), 0, x) if dtypes.is_float(x.dtype) else x
    return reduce(b, "ReduceSum", b.cast(numbers, dtype), dim, keepdim)


@lowers("nanmean")
def mean_of_numbers(b: Builder, x: TensorInfo, dim: Axes = None, keepdim: bool = False, *, dtype: DType) -> TensorInfo:
    count = count_nonzero(b, b.Not(b.IsNaN(x)), dim, keepdim)
    return b.Div(sum_of_numbers(b, x, dim, keepdim, dtype=dtype), b.cast(count, dtype))


@lowers("sum_to_size")
def sum_to_size(b: Builder, x: TensorInfo, size: Sequence[Any], *, dtype: DType) -> TensorInfo:
    axes = [axis for axis, each in enumerate([*[1] * (x.rank - len(size)), *size]) if each == 1]
    return b.reshape(reduce(b, "ReduceSum", b.cast(x, dtype), axes, True) if axes else x, *size)


# Moments


def count_of(b: Builder, x: TensorInfo, axes: Sequence[int]) -> TensorInfo:
    """How many elements a reduction takes in, in the tensor's own type."""
    count = b.ReduceProd(b.Gather(b.Shape(x), list(axes)), keepdims=0) if axes else b.constant(1)
    return b.cast(count, x.dtype)


@lowers("var_mean")
def variance_and_mean(
    b: Builder,
    x: TensorInfo,
    dim: Axes = None,
    unbiased: bool = True,
    correction: float | None = None,
    keepdim: bool = False,
) -> list[TensorInfo]:
    x, correction = widened(b, x), int(unbiased) if correction is None else correction
    centred = b.Sub(x, reduce(b, "ReduceMean", x, dim, True))
    variance = reduce(b, "ReduceMean", b.Mul(centred, centred), dim, keepdim)
    if correction:
        count = count_of(b, x, axes_of(x, dim))
        variance = b.Mul(variance, b.Div(count, b.Max(b.Sub(count, correction), 0)))
    return [variance, reduce(b, "ReduceMean", x, dim, keepdim)]


@lowers("std_mean")
def deviation_and_mean(b: Builder, x: TensorInfo, **options: Any) -> list[TensorInfo]:
    variance, centre = variance_and_mean(b, x, **options)
    return [b.Sqrt(variance), centre]


lowers("var")(lambda b, x, **options: variance_and_mean(b, x, **options)[0])
lowers("std")(lambda b, x, **options: deviation_and_mean(b, x, **options)[0])

# Norms


@lowers("linalg_vector_norm")
def vector_norm(
    b: Builder, x: TensorInfo, ord: float = 2, dim: Axes = None, keepdim: bool = False, *, dtype: DType
) -> TensorInfo:
    x = widened(b, b.cast(x, dtype))
    if ord in (1, 2):
        return reduce(b, f"ReduceL{int(ord)}", x, dim, keepdim)
    if math.isinf(ord) and 0 not in x.dims:
        return reduce(b, "ReduceMax" if ord > 0 else "ReduceMin", b.Abs(x), dim, keepdim)
    if ord == 0 or math.isinf(ord):
        return b.cast(count_nonzero(b, x, dim, keepdim), x.dtype)
    return b.Pow(reduce(b, "ReduceSum", b.Pow(b.Abs(x), ord), dim, keepdim), 1 / ord)


@lowers("norm", "frobenius_norm")
def norm(
    b: Builder, x: TensorInfo, p: float | None = 2, dim: Axes = None, keepdim: bool = False, *, dtype: DType
) -> TensorInfo:
    return vector_norm(b, x, 2 if p is None else p, dim, keepdim, dtype=dtype)


@lowers("linalg_matrix_norm")
def matrix_norm(
    b: Builder,
    x: TensorInfo,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType,
) -> TensorInfo:
    if ord == "fro" or 0 in x.dims:
        return vector_norm(b, x, 2, dim, keepdim, dtype=dtype)
    if isinstance(ord, str) or abs(ord) == 2:
        raise Unsupported(f"the norm {ord!r} needs singular values, which no target computes")
    sums = vector_norm(b, x, 1, dim[math.isinf(ord)], True, dtype=dtype)
    return reduce(b, "ReduceMax" if ord > 0 else "ReduceMin", sums, dim, keepdim)


@lowers("linalg_norm")
def any_norm(
    b: Builder, x: TensorInfo, ord: Any = None, dim: Axes = None, keepdim: bool = False, *, dtype: DType
) -> TensorInfo:
    if ord is not None and len(axes := axes_of(x, dim)) == 2:
        return matrix_norm(b, x, ord, axes, keepdim, dtype=dtype)
    return norm(b, x, ord, dim, keepdim, dtype=dtype)


@lowers("renorm")
def renormalize(b: Builder, x: TensorInfo, p: float, dim: int, maxnorm: float) -> TensorInfo:
    norms = vector_norm(b, x, p, [axis for axis in range(x.rank) if axis != axis_of(x, dim)], True, dtype=x.dtype)
    return b.Mul(x, b.cast(b.Where(b.Greater(norms, maxnorm), b.Div(maxnorm, b.Add(norms, 1e-7)), 1), x.dtype))


# Along an axis

lowers("cumsum", by=on_vectors)(lambda b, x, dim, *, dtype: b.CumSum(b.cast(x, dtype), axis_of(x, dim)))
lowers("cumprod", by=on_vectors)(lambda b, x, dim, *, dtype: b.CumProd(b.cast(x, dtype), axis_of(x, dim)))
lowers("logcumsumexp", "_logcumsumexp", by=on_vectors)(lambda b, x, dim: b.LogCumSumExp(x, axis=dim))


def _running_extreme(is_at_least: str) -> Callable[..., list[TensorInfo]]:
    """Of equal values, the last counts."""

    def lower(b: Builder, x: TensorInfo, dim: int) -> list[TensorInfo]:
        def step(
            b: Builder, best: TensorInfo, place: TensorInfo, row: TensorInfo, index: TensorInfo
        ) -> list[TensorInfo]:
            wins = b.apply(is_at_least, [row, best])[0]
            wins = b.Or(wins, b.IsNaN(row)) if dtypes.is_float(row.dtype) else wins
            return [select(b, wins, row, best), b.Where(wins, index, place)] * 2

        rows = moved(b, countable(b, x), dim, 0)
        first = b.Gather(rows, 0)
        results = b.scan([first, b.full(b.Shape(first), 0, dtypes.INT64)], [rows, count_to(b, b.dim(rows, 0))], step)
        return [moved(b, each, 0, dim) for each in results[2:]]

    return lower


lowers("cummax", by=on_vectors)(_running_extreme("GreaterOrEqual"))
lowers("cummin", by=on_vectors)(_running_extreme("LessOrEqual"))


@lowers("diff")
def differences(
    b: Builder,
    x: TensorInfo,
    n: int = 1,
    dim: int = -1,
    prepend: TensorInfo | None = None,
    append: TensorInfo | None = None,
    *,
    dtype: DType,
) -> TensorInfo:
    x = concatenate(b, [each for each in (prepend, x, append) if each], dim, dtype=dtype) if n else x
    for _ in range(n):
        x = b.apply("Xor" if dtype == dtypes.BOOL else "Sub", [part(b, x, dim, 1), part(b, x, dim, 0, -1)])[0]
    return x
