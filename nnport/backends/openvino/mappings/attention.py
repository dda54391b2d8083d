"""Attention, however it was spelled, as ScaledDotProductAttention."""

from nnport.backends.openvino.layers import LayerBuilder, scalar_value
from nnport.ir import TensorInfo, shapes
from nnport.ir.analysis.operands import sole_producer


def attention(b: LayerBuilder, weights: TensorInfo, value: TensorInfo) -> TensorInfo | None:
    """The product of the weights and the values, if the weights are a softmax of scaled and masked products."""
    if (choice := sole_producer(weights, "Where")) and scalar_value(choice.input(1)) == 0:
        blind, _, weights = choice.reads()
        by_rows = (blind.shape or ())[-1:] == (1,) and shapes.same(weights.shape, choice.output.shape)
        y = attention(b, weights, value) if by_rows else None
        return y and b.Where(blind, 0, y)
    softmax = sole_producer(weights, "Softmax")
    if softmax is None or len(weights.shape or ()) < 3 or softmax.attrs["axis"] != weights.rank - 1:
        return None
    masking = sole_producer(softmax.input(0), "Add")
    for scores, mask in (masking.reads(), masking.reads()[::-1]) if masking else [(softmax.input(0), None)]:
        if (factors := _factors(b, scores, value)) and _fits(mask, scores):
            query, key, scale = factors
            mask = b.constant(0, value.dtype) if mask is None else mask
            inputs = query, key, value, mask, b.constant(scale, value.dtype)
            return b.layer("ScaledDotProductAttention", *inputs, causal=False)
    return None


def _factors(b: LayerBuilder, scores: TensorInfo, value: TensorInfo) -> tuple[TensorInfo, TensorInfo, float] | None:
    """The queries, the keys and the scale."""
    scores, scale = _unscaled(scores)
    if (product := sole_producer(scores, "MatMul")) is None:
        return None
    (query, query_scale), (columns, key_scale) = map(_unscaled, product.reads())
    transpose = sole_producer(columns, "Transpose")
    operands = query, columns, value
    if transpose is None or any(each.shape is None or each.rank != scores.rank for each in operands):
        return None
    if any(each.made_by("DequantizeLinear") for each in operands):  # The layer has no integer kernel.
        return None
    *batch, features, positions = transpose.attrs["perm"]
    key = b.Transpose(transpose.input(0), perm=(*batch, positions, features))
    return query, key, scale * query_scale * key_scale


def _unscaled(x: TensorInfo) -> tuple[TensorInfo, float]:
    if scaling := sole_producer(x, "Mul", "Div"):
        for other, number in (scaling.reads(), scaling.reads()[::-1])[: 2 if scaling.kind == "Mul" else 1]:
            if (factor := scalar_value(number)) and shapes.same(other.shape, x.shape):
                return other, float(factor) if scaling.kind == "Mul" else 1 / float(factor)
    return x, 1


def _fits(mask: TensorInfo | None, scores: TensorInfo) -> bool:
    """Whether a mask has the rank that the layer wants, and does not enlarge an axis of size 1."""
    if mask is None:
        return True
    if mask.shape is None or not 2 <= mask.rank <= scores.rank:
        return False
    return all(size == 1 or own != 1 for size, own in zip(mask.dims[::-1], scores.dims[::-1]))
