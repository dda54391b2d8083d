"""Einsum and determinants."""

import re
from collections.abc import Sequence

from nnport.errors import InvalidOperation, Unsupported
from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import part, permuted, positions, select, widened

_MOST_COLUMNS = 256
_Term = tuple[TensorInfo, list[str]]  # A tensor, and a label for each axis.


def _labels(text: str, spanned: int) -> list[str]:
    """The axes of an ellipsis are labelled by their distance from its end, so that they broadcast."""
    before, ellipsis, after = text.partition("...")
    return [*before, *(str(-index) for index in range(spanned, 0, -1) if ellipsis), *after]


def _parse(equation: str, operands: Sequence[TensorInfo]) -> tuple[list[_Term], list[str]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    spans = [x.rank - len(text.replace("...", "")) for x, text in zip(operands, texts)]
    terms = [(x, _labels(text, span)) for x, text, span in zip(operands, texts, spans)]
    if len(texts) != len(operands) or any(len(labels) != x.rank for x, labels in terms):
        raise InvalidOperation(f"the equation {equation!r} does not fit the inputs")
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in re.findall(r"\w", left) if left.count(letter) == 1))
    return terms, _labels(right, max(spans))


def _reduced(b: Builder, term: _Term, needed: set[str]) -> _Term:
    """With the diagonal of each repeated label taken, and summed over the labels that are not needed."""
    x, labels = term[0], list(term[1])
    while repeated := [axis for axis, label in enumerate(labels) if label in labels[:axis]]:
        on_diagonal = b.Equal(positions(b, x, repeated[0]), positions(b, x, labels.index(labels[repeated[0]])))
        x = b.ReduceSum(select(b, on_diagonal, x, b.constant(0, x.dtype)), repeated[:1], keepdims=0)
        del labels[repeated[0]]
    summed = [axis for axis, label in enumerate(labels) if label not in needed]
    return b.ReduceSum(x, summed, keepdims=0) if summed else x, [label for label in labels if label in needed]


def _contracted(b: Builder, left: _Term, right: _Term, needed: set[str]) -> _Term:
    """The product of two terms as one MatMul, summed over the shared labels that are not needed."""
    shared = [label for label in left[1] if label in right[1]]
    batch, inner = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in term[1] if label not in shared] for term in (left, right))

    def sizes(term: _Term, labels: list[str]) -> list[TensorInfo]:
        return [b.dim(term[0], term[1].index(label)) for label in labels]

    def matrices(term: _Term, *groups: list[str]) -> TensorInfo:
        x = permuted(b, term[0], [term[1].index(label) for group in (batch, *groups) for label in group])
        if all(len(group) == 1 for group in groups):
            return x
        return b.reshape(x, *sizes(term, batch), *[b.ReduceProd(b.vector(1, *sizes(term, each))) for each in groups])

    def stretched(term: _Term, other: _Term) -> _Term:
        """A summed axis of size 1 broadcasts too, which MatMul does not do."""
        x, labels = term
        short = [label for label, dim in zip(labels, x.dims) if label in inner and dim == 1]
        shape = [sizes(other, [label])[0] if label in short else 1 for label in labels]
        return b.Expand(x, b.vector(*shape)) if short else x, labels

    y = b.MatMul(matrices(stretched(left, right), rows, inner), matrices(stretched(right, left), inner, columns))
    if len(rows) != 1 or len(columns) != 1:
        y = b.reshape(y, b.Shape(y, end=len(batch)), *sizes(left, rows), *sizes(right, columns))
    return y, batch + rows + columns


@expands("Einsum")
def einsum(b: Builder, *operands: TensorInfo, equation: str) -> TensorInfo:
    terms, wanted = _parse(equation, operands)

    def needed_by(others: Sequence[_Term]) -> set[str]:
        return {*wanted, *(label for _, labels in others for label in labels)}

    result = _reduced(b, terms[0], needed_by(terms[1:]))
    for index, term in enumerate(terms[1:], 2):
        result = _contracted(
            b, result, _reduced(b, term, needed_by([result, *terms[index:]])), needed_by(terms[index:])
        )
    return permuted(b, result[0], [result[1].index(label) for label in wanted])


@expands("Det")
def determinant(b: Builder, x: TensorInfo) -> TensorInfo:
    """Gaussian elimination with partial pivoting, a column at a time."""
    if x.size(-1) > _MOST_COLUMNS:
        raise Unsupported(f"a matrix of more than {_MOST_COLUMNS} columns would take too many operators")
    rest = widened(b, x)
    product = b.full(b.vector(b.Shape(x, end=-2), 1, 1), 1, rest.dtype)
    for _ in range(x.size(-1) - 1):
        chosen = b.ArgMax(b.Abs(part(b, rest, -1, 0, 1)), axis=-2)
        is_pivot = b.Equal(positions(b, rest, -2), chosen)
        pivot_row = b.ReduceSum(b.Where(is_pivot, rest, 0), [-2])
        others = part(b, b.Where(is_pivot, part(b, rest, -2, 0, 1), rest), -2, 1)
        pivot = part(b, pivot_row, -1, 0, 1)
        product = b.Mul(product, b.Where(b.Equal(chosen, 0), pivot, b.Neg(pivot)))
        factors = b.Div(part(b, others, -1, 0, 1), b.Where(b.Equal(pivot, 0), 1, pivot))
        rest = part(b, b.Sub(others, b.Mul(factors, pivot_row)), -1, 1)
    return b.cast(b.Squeeze(b.Mul(product, rest) if x.size(-1) else product, [-2, -1]), x.dtype)
