"""Products of vectors, matrices and tensors, and distances."""

import functools
import re
import string
from collections.abc import Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.frontends.lowering import equations
from nnport.frontends.pytorch.operands import LOWERINGS, Number, bounds_reached, casting, lowers, promoting
from nnport.frontends.pytorch.operators.arithmetic import scaled
from nnport.frontends.pytorch.operators.diagonals import triangle_indices
from nnport.frontends.pytorch.operators.reductions import reduce, vector_norm
from nnport.frontends.pytorch.operators.shaping import broadcast
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops import weights
from nnport.ir.ops.steps import count_to, moved, padded, part, plus, trailing


@lowers("linear", by=casting)
def linear(b: Builder, x: TensorInfo, weight: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
    if weight.rank == 1:
        return plus(b, b.MatMul(x, weight), bias)
    if x.rank == 2 and dtypes.is_float(x.dtype):
        return b.Gemm(x, weight, bias, transB=1)
    return plus(b, b.MatMul(x, weights.transposed(b, weight, (1, 0))), bias)


@lowers("matmul", "mm", "bmm", "mv", "dot", "vdot", "linalg_matmul", "_int_mm")
def matmul(b: Builder, x: TensorInfo, other: TensorInfo, *, dtype: DType) -> TensorInfo:
    return b.MatMul(b.cast(x, dtype), b.cast(other, dtype))


def _accumulated(b: Builder, x: TensorInfo, product: TensorInfo, beta: Number, alpha: Number) -> TensorInfo:
    """With a beta of 0, not even a NaN is taken from `x`."""
    return scaled(b, product, alpha) if beta == 0 else b.Add(scaled(b, product, alpha), scaled(b, x, beta))


@lowers("addmm", "addmv", "baddbmm", by=casting)
def add_product(
    b: Builder, x: TensorInfo, first: TensorInfo, second: TensorInfo, beta: Number = 1, alpha: Number = 1
) -> TensorInfo:
    return _accumulated(b, x, b.MatMul(first, second), beta, alpha)


@lowers("addbmm", by=casting)
def add_products(
    b: Builder, x: TensorInfo, first: TensorInfo, second: TensorInfo, beta: Number = 1, alpha: Number = 1
) -> TensorInfo:
    return _accumulated(b, x, reduce(b, "ReduceSum", b.MatMul(first, second), 0), beta, alpha)


@lowers("_grouped_mm")
@LOWERINGS.register("transformers.grouped_mm_fallback")
def grouped_product(b: Builder, x: TensorInfo, matrices: TensorInfo, offs: TensorInfo | None = None) -> TensorInfo:
    """A mixture of experts: the rows up to each offset meet one matrix. Those after the last give zeros."""
    if offs is None:
        return b.MatMul(x, matrices)
    if (x.rank, matrices.rank) != (2, 3):
        raise Unsupported("only the rows of one matrix can be grouped")
    # Each group gets one row more, since some runtimes fail on a product without rows.
    rows, starts, ends = padded(b, x, 0, 0, 1), b.vector(0, offs), b.Add(b.vector(offs), 1)
    groups = [part(b, rows, 0, b.Gather(starts, [at]), b.Gather(ends, [at])) for at in range(matrices.size(0))]
    products = b.Concat(*[b.MatMul(group, b.Gather(matrices, at)) for at, group in enumerate(groups)], axis=0)
    places = count_to(b, b.dim(x, 0))
    skipped = bounds_reached(b, places, b.vector(offs))
    return b.Gather(padded(b, products, 0, 0, 1), b.Min(b.Add(places, skipped), b.dim(products, 0)))


@lowers("outer", "ger", by=promoting)
def outer(b: Builder, x: TensorInfo, other: TensorInfo) -> TensorInfo:
    return b.Mul(trailing(b, x, 1), other)


@lowers("addr", by=promoting)
def add_outer(
    b: Builder, x: TensorInfo, first: TensorInfo, second: TensorInfo, beta: Number = 1, alpha: Number = 1
) -> TensorInfo:
    return _accumulated(b, x, outer(b, first, second), beta, alpha)


lowers("linalg_multi_dot", "chain_matmul", by=casting)(lambda b, tensors: functools.reduce(b.MatMul, tensors))
lowers("linalg_vecdot", by=casting)(lambda b, x, y, dim=-1: reduce(b, "ReduceSum", b.Mul(x, y), dim))
lowers("linalg_det", "det", "_linalg_det")(lambda b, x: b.Det(x))
lowers("linalg_inv", "linalg_inv_ex", "inverse")(lambda b, x, check_errors=False: equations.inverse(b, x))


@lowers("linalg_solve", "linalg_solve_ex", "_linalg_solve_ex")
def solve(
    b: Builder, matrix: TensorInfo, sides: TensorInfo, left: bool = True, check_errors: bool = False
) -> TensorInfo:
    if sides.rank == 1 or sides.dims == matrix.dims[:-1]:
        return b.Squeeze(solve(b, matrix, trailing(b, sides, 1)), [-1])
    if not left:
        return moved(b, solve(b, moved(b, matrix, -1, -2), moved(b, sides, -1, -2)), -1, -2)
    return equations.solve(b, equations.batched_like(b, matrix, sides), equations.batched_like(b, sides, matrix))


@lowers("einsum", by=casting)
def einsum(b: Builder, equation: str, tensors: Sequence[TensorInfo]) -> TensorInfo:
    """The equation is spelled out: runtimes differ on capitals, an implied result, and ellipses that broadcast."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    spare = [letter for letter in string.ascii_letters if letter not in equation]
    covered = [x.rank - len(term.replace("...", "")) for term, x in zip(terms, tensors)]
    batch = "".join(spare[: max(covered)])
    if not arrow:
        wanted = "..." + "".join(
            sorted(letter for letter in set(given) if letter.isalpha() and given.count(letter) == 1)
        )
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, covered)]
    wanted = wanted.replace("...", batch)
    # An axis of size 1 broadcasts, which is the same as not having it.
    long = {letter for term, x in zip(terms, tensors) for letter, dim in zip(term, x.dims) if dim != 1}
    operands = list(tensors)
    for at, (term, x) in enumerate(zip(terms, tensors)):
        if axes := [axis for axis, letter in enumerate(term) if x.dims[axis] == 1 and letter in long]:
            operands[at], terms[at] = b.Squeeze(x, axes), "".join(c for axis, c in enumerate(term) if axis not in axes)
    renamed = dict(zip(dict.fromkeys("".join(terms)), string.ascii_letters))
    spelled = re.sub(r"\w", lambda letter: renamed[letter[0]], f"{','.join(terms)}->{wanted}")
    return b.Einsum(*operands, equation=spelled)


@lowers("tensordot", by=casting)
def tensordot(
    b: Builder, x: TensorInfo, other: TensorInfo, dims: Sequence[int], other_dims: Sequence[int]
) -> TensorInfo:
    left, right = list(string.ascii_lowercase[: x.rank]), list(string.ascii_uppercase[: other.rank])
    for own, theirs in zip(dims, other_dims):
        right[theirs] = left[own]
    kept = [letter for letter in (*left, *right) if (letter in left) != (letter in right)]
    return einsum(b, f"{''.join(left)},{''.join(right)}->{''.join(kept)}", [x, other])


@lowers("inner", by=casting)
def inner(b: Builder, x: TensorInfo, other: TensorInfo) -> TensorInfo:
    return tensordot(b, x, other, [-1], [-1]) if x.rank and other.rank else b.Mul(x, other)


@lowers("bilinear", by=casting)
def bilinear(
    b: Builder, x: TensorInfo, y: TensorInfo, weight: TensorInfo, bias: TensorInfo | None = None
) -> TensorInfo:
    return plus(b, einsum(b, "...i,oij,...j->...o", [x, weight, y]), bias)


@lowers("_trilinear", by=casting)
def trilinear(b: Builder, *given: Any, unroll_dim: int = 1) -> TensorInfo:
    """Three tensors, the axes that each of them lacks, and the axes that their product is summed over."""
    tensors, (*lacking, summed) = given[:3], given[3:]
    letters = string.ascii_lowercase[: tensors[0].rank + len(lacking[0])]
    terms = ["".join(c for axis, c in enumerate(letters) if axis not in axes) for axes in (*lacking, summed)]
    return einsum(b, f"{','.join(terms[:3])}->{terms[3]}", tensors)


@lowers("kron", by=promoting)
def kronecker(b: Builder, x: TensorInfo, other: TensorInfo) -> TensorInfo:
    rank = max(x.rank, other.rank)
    if not rank:
        return b.Mul(x, other)
    x, other = (b.reshape(each, *[1] * (rank - each.rank), b.Shape(each)) for each in (x, other))
    product = b.Mul(b.Unsqueeze(x, list(range(1, 2 * rank, 2))), b.Unsqueeze(other, list(range(0, 2 * rank, 2))))
    return b.reshape(product, b.Mul(b.Shape(x), b.Shape(other)))


@lowers("linalg_cross")
def cross(b: Builder, x: TensorInfo, y: TensorInfo, dim: int = -1) -> TensorInfo:
    def turned(vectors: TensorInfo, steps: int) -> TensorInfo:
        return b.Gather(vectors, [(index + steps) % 3 for index in range(3)], axis=dim)

    return b.Sub(b.Mul(turned(x, 1), turned(y, 2)), b.Mul(turned(x, 2), turned(y, 1)))


lowers("cross")(lambda b, x, y, dim=None: cross(b, x, y, x.dims.index(3) if dim is None else dim))

# Distances


@lowers("cdist", "_cdist_forward", by=casting)
def distances(b: Builder, x: TensorInfo, y: TensorInfo, p: float = 2) -> TensorInfo:
    return vector_norm(b, b.Sub(b.Unsqueeze(x, [-2]), b.Unsqueeze(y, [-3])), p, -1, dtype=x.dtype)


lowers("_euclidean_dist", by=casting)(lambda b, x, y: distances(b, x, y))
lowers("dist", by=casting)(lambda b, x, y, p=2: vector_norm(b, b.Sub(x, y), p, dtype=x.dtype))


@lowers("pdist", "_pdist_forward")
def distances_within(b: Builder, x: TensorInfo, p: float = 2) -> TensorInfo:
    pairs = triangle_indices(b, b.dim(x, 0), b.dim(x, 0), 1, upper=1)
    first, second = (b.Gather(x, b.Gather(pairs, side)) for side in (0, 1))
    return vector_norm(b, b.Sub(first, second), p, -1, dtype=x.dtype)


@lowers("pairwise_distance", by=casting)
def pairwise_distance(
    b: Builder, x: TensorInfo, y: TensorInfo, p: float = 2, eps: float = 1e-6, keepdim: bool = False
) -> TensorInfo:
    return vector_norm(b, b.Add(b.Sub(x, y), eps), p, -1, keepdim, dtype=x.dtype)


@lowers("cosine_similarity", by=casting)
def cosine_similarity(b: Builder, x: TensorInfo, y: TensorInfo, dim: int = 1, eps: float = 1e-8) -> TensorInfo:
    def unit(vectors: TensorInfo) -> TensorInfo:
        norms = b.Max(vector_norm(b, vectors, 2, dim, True, dtype=x.dtype), eps)
        return b.Div(b.cast(vectors, norms.dtype), norms)

    return reduce(b, "ReduceSum", b.Mul(*map(unit, broadcast(b, [x, y]))), dim)
