"""softmax(query @ key.T) @ value as one Attention, and the steps around it that the operator makes needless."""

import dataclasses
import functools
import itertools
import math

from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.analysis.masks import may_hide_a_row
from nnport.ir.analysis.operands import is_fusable
from nnport.ir.analysis.traversal import source_of, uses_through
from nnport.ir.ops import families, type_codes
from nnport.ir.ops.masks import covering
from nnport.ir.ops.steps import permuted, with_rank
from nnport.ir.patterns import op
from nnport.transforms.patterns.attention import weights as after_softmax
from nnport.transforms.patterns.attention.products import PRODUCTS, value_and_order
from nnport.transforms.patterns.attention.scores import (
    Scores,
    grouped_like,
    keeps_matrices,
    regrouped,
    spread_like,
    stacks_heads,
    steps_to,
)
from nnport.transforms.registry import rules

fuse_attention = rules(
    "fuse_attention", "Two products around a Softmax become Attention, with their scale, masks and grouped heads"
)
_MOST_USES = 24


@fuse_attention(op.Shape("scores") | op["Gather", "Slice"](op.Shape("scores")), shared=True)
def sizes_of_scores(b: Builder, scores: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    """A causal mask is often made to the scores' sizes, which the queries and the keys tell too."""
    sizes, steps = root.output.elements, steps_to(scores)
    if not sizes or steps is None or not _reaches_softmax(scores):
        return None
    places = {dim: (x, axis) for x in steps[0].operation.reads() for axis, dim in enumerate(x.dims)}
    if not all(isinstance(dim, int) or dim in places for dim in sizes):
        return None
    vector = b.vector(*[dim if isinstance(dim, int) else b.dim(*places[dim]) for dim in sizes])
    return vector if root.output.rank == 1 else b.reshape(vector, *root.output.sizes)


def _reaches_softmax(scores: TensorInfo) -> bool:
    uses = uses_through(scores, lambda user, _: user.kind in families.ELEMENTWISE | families.RESHAPES)
    return any(user.kind == "Softmax" for user, _ in itertools.islice(uses, _MOST_USES))


@fuse_attention(op[PRODUCTS]("left", "right"))
def weighted_values(b: Builder, left: TensorInfo, right: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    for index, operand in enumerate((left, right) if is_fusable(root.output) else ()):
        if (weights := after_softmax.read(operand)) and (found := value_and_order(b, root, index)):
            y = _attention(b, weights, found[0], root)
            return y and permuted(b, y, found[1])
    return None


def _attention(b: Builder, weights: after_softmax.Weights, value: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    logits = weights.softmax.input(0)
    widening = logits.made_by("Cast") if logits.dtype == dtypes.FLOAT32 else None
    if (steps := steps_to(widening.input(0) if widening else logits)) is None:
        return None
    inner = [*[step.operation for step in steps], *weights.operations, *filter(None, [widening])]
    if (scores := Scores.read(b, steps, weights.zeroed)) is None or not _can_go(inner, root):
        return None
    operands = (source_of(each, families.SELECTIONS) for each in (scores.query, scores.key, value))
    if any(each.made_by("DequantizeLinear") for each in operands):  # The products have integer kernels.
        return None
    if not set(weights.guarded) <= {logits, scores.mask}:
        return None
    attend = functools.partial(_built, b, is_guarded=bool(weights.guarded or weights.zeroed), precision=logits.dtype)
    if len(weights.reshapes) == 1 and stacks_heads(scores.dims, weights.reshapes[0].output, value):
        y, groups = attend(*_on_one_batch(b, scores, value)), value.size(1)
        return y and b.reshape(y, b.dim(y, 0), groups, b.Mul(b.dim(y, 2), y.size(1) // groups), b.dim(y, 3))
    if not weights.reshapes:
        return attend(*_on_one_batch(b, scores, value))
    if not all(map(keeps_matrices, weights.reshapes)):
        return None

    # The heads are folded into the batch again. Attention keeps the axes that its mask is made for.
    folded = functools.reduce(functools.partial(regrouped, b), weights.reshapes, scores.query)
    if scores.query.rank > 4 and not all(scores.regroup(b, each) for each in weights.reshapes):
        return None
    are_many = folded.rank == 3 and any(isinstance(dim, int) and dim > 1 for dim in scores.query.dims[:-2])
    value = spread_like(b, value, folded)
    if not are_many and spread_like(b, folded, value) is not folded:  # The weights may broadcast to the values.
        return None
    y = attend(scores, grouped_like(b, value, scores.query))
    return y and grouped_like(b, y, folded)


def _on_one_batch(b: Builder, scores: Scores, value: TensorInfo) -> tuple[Scores, TensorInfo]:
    """Products broadcast, and Attention does not."""
    value = spread_like(b, value, scores.query)
    query, key = (spread_like(b, each, value) for each in (scores.query, scores.key))
    return dataclasses.replace(scores, query=query, key=key), value


def _can_go(inner: list[OperationInfo], root: OperationInfo) -> bool:
    """Whether nothing else needs the scores or the weights."""
    return all(_is_about_the_mask(each) or {*each.output.consumers} <= {*inner, root} for each in inner)


def _is_about_the_mask(step: OperationInfo) -> bool:
    """Layers share the test for a mask's hidden rows."""
    return not dtypes.is_float(step.output.dtype) and step.kind != "IsNaN"


def _built(
    b: Builder, scores: Scores, value: TensorInfo, is_guarded: bool, precision: dtypes.DType
) -> TensorInfo | None:
    query, key, mask = scores.query, scores.key, scores.mask
    if not value.rank == query.rank <= 4 or value.dtype != query.dtype:
        return None
    if shapes.is_static(groups := (key.dims[-3], value.dims[-3])) and query.rank == 4 and groups[0] != groups[1]:
        return None
    if mask is not None:
        mask = b.Unsqueeze(mask, [1]) if mask.rank == query.rank == 3 else with_rank(b, mask, 2)
        mask = covering(b, mask if is_guarded or not may_hide_a_row(mask) else b.UnguardedMask(mask), key)
    heads, width = 1 if query.rank == 3 else None, query.dims[-1]
    is_usual = isinstance(width, int) and math.isclose(scores.scale**2 * width, 1, rel_tol=1e-6)
    return b.Attention(
        query,
        key,
        value,
        mask,
        scale=None if is_usual else scores.scale,
        softcap=scores.softcap,
        q_num_heads=heads,
        kv_num_heads=heads,
        softmax_precision=None if precision == query.dtype else type_codes.code_of(precision),
    )
