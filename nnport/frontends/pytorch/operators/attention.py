"""Scaled dot-product attention."""

from nnport.errors import Unsupported
from nnport.frontends.pytorch.operands import casting, lowers
from nnport.frontends.pytorch.operators.activations import IN_TRAINING
from nnport.frontends.pytorch.operators.shaping import flatten
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.analysis.values import filling
from nnport.ir.ops.masks import covering
from nnport.ir.ops.steps import with_rank


@lowers("scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu", by=casting)
@lowers("_scaled_dot_product_flash_attention", by=casting)
def attention(
    b: Builder,
    query: TensorInfo,
    key: TensorInfo,
    value: TensorInfo,
    attn_mask: TensorInfo | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | TensorInfo | None = None,
    enable_gqa: bool = False,
) -> TensorInfo:
    """torch takes any axes before the positions, and lets them broadcast. The core operator takes a batch and heads."""
    if dropout_p:
        raise Unsupported(IN_TRAINING)
    if isinstance(scale, TensorInfo) or (scale is not None and scale <= 0):  # Runtimes take its root.
        query, scale = b.Mul(query, b.cast(scale, query.dtype) if isinstance(scale, TensorInfo) else scale), 1.0
    rank = max(each.rank for each in (query, key, value))
    query, key, value = (with_rank(b, each, max(rank, 4)) for each in (query, key, value))
    for other in (key, value):
        query = _spread(b, query, other, -2)
    key = _spread(b, _spread(b, key, query, -3), value, -2)
    value = _spread(b, value, key, -2)
    hides_keys = attn_mask is not None and filling(attn_mask) != (attn_mask.dtype == dtypes.BOOL)
    mask = _mask(b, attn_mask, query, key) if attn_mask and hides_keys else None
    y = b.Attention(
        *[each and flatten(b, each, 0, -4) for each in (query, key, value, mask)], is_causal=is_causal, scale=scale
    )
    if rank < 4:
        return b.Squeeze(y, list(range(4 - rank)))
    return y if rank == 4 else b.reshape(y, b.Shape(query, end=-1), b.dim(value, -1))


def _spread(b: Builder, x: TensorInfo, other: TensorInfo, end: int) -> TensorInfo:
    """With the other's size wherever it has 1, in the axes before `end`."""
    stretches = [own == 1 != theirs for own, theirs in zip(x.dims[:end], other.dims)]
    sizes = [b.dim(other, axis) if stretched else 1 for axis, stretched in enumerate(stretches)]
    return b.Expand(x, b.vector(*sizes, *[1] * -end)) if any(stretches) else x


def _mask(b: Builder, mask: TensorInfo, query: TensorInfo, key: TensorInfo) -> TensorInfo:
    mask = covering(b, with_rank(b, mask, query.rank), key)
    return _spread(b, mask, query, -3) if query.rank > 4 else mask


@lowers("_scaled_dot_product_efficient_attention", by=casting)
def efficient_attention(
    b: Builder,
    query: TensorInfo,
    key: TensorInfo,
    value: TensorInfo,
    bias: TensorInfo | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
) -> TensorInfo:
    return attention(b, query, key, value, bias, dropout_p, is_causal, scale)
