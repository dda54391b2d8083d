"""The two products of attention, whether each is a MatMul or an Einsum."""

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.analysis.algebra import step_of
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.ops import families
from nnport.ir.ops.expansions.attention import swapped
from nnport.ir.ops.steps import permuted

PRODUCTS = ("Einsum", "MatMul")
_MOVES = (*families.RESHAPES, "Transpose")


def _terms(einsum: OperationInfo) -> list[str] | None:
    """The letters of both operands and of the result, if each names every one of its axes once."""
    terms = einsum.attrs["equation"].replace(" ", "").replace("->", ",").split(",")
    is_plain = len(terms) == 3 == len(einsum.inputs) + 1 and all(len(set(term)) == len(term) for term in terms)
    return terms if is_plain and "".join(terms).isalpha() else None


def _arranged(b: Builder, x: TensorInfo, term: str, wanted: str) -> TensorInfo | None:
    return permuted(b, x, list(map(term.index, wanted))) if sorted(term) == sorted(wanted) else None


def query_and_key(b: Builder, product: OperationInfo) -> tuple[TensorInfo, TensorInfo, float] | None:
    """Each with its positions and then its features last, and the numbers by which they were multiplied."""
    if len(product.inputs) != 2:
        return None
    (left, left_scale), (right, right_scale) = (_unscaled(b, each) for each in product.reads())
    if product.kind == "MatMul":
        fits = left.rank == right.rank == product.output.rank > 2
        return (left, swapped(b, right), left_scale * right_scale) if fits else None
    if (terms := _terms(product)) is None or len(result := terms.pop()) < 3:
        return None
    if result[-2] not in terms[0]:
        left, right, terms = right, left, terms[::-1]
    feature = "".join(set(terms[0]) - set(result))
    query = _arranged(b, left, terms[0], result[:-1] + feature)
    key = _arranged(b, right, terms[1], result[:-2] + result[-1] + feature)
    return (query, key, left_scale * right_scale) if query and key and len(feature) == 1 else None


def value_and_order(b: Builder, product: OperationInfo, index: int) -> tuple[TensorInfo, list[int]] | None:
    """For the product whose operand at `index` is the weights: the values, and how it orders attention's axes."""
    value, rank = product.input(1 - index), product.input(index).rank
    if product.kind == "MatMul":
        return (value, list(range(rank))) if index == 0 and value.rank == rank else None
    if (terms := _terms(product)) is None:
        return None
    weights, feature = terms[index], "".join(set(terms[1 - index]) - set(terms[index]))
    arranged = _arranged(b, value, terms[1 - index], weights[:-2] + weights[-1] + feature)
    result = weights[:-1] + feature
    fits = arranged and len(feature) == 1 and sorted(result) == sorted(terms[2])
    return (arranged, list(map(result.index, terms[2]))) if arranged and fits else None


def scaling(step: OperationInfo) -> tuple[TensorInfo, float] | None:
    """The operand and the factor, if a step multiplies by a positive number."""
    line = step_of(step) if step.kind in ("Div", "Mul") else None
    return (line.x, line.scale) if line and line.scale > 0 else None


def _unscaled(b: Builder, x: TensorInfo) -> tuple[TensorInfo, float]:
    """A factor may stand before the steps that split a tensor into heads."""
    step = sole_producer(x, "Div", "Mul", *_MOVES)
    if step is None:
        return x, 1
    if step.kind not in _MOVES:
        return scaling(step) or (x, 1)
    source, scale = _unscaled(b, step.input(0))
    if source is step.input(0):
        return x, 1
    [moved] = b.repeat(step, [source, *step.inputs[1:]])
    moved.shape = x.shape
    return moved, scale
