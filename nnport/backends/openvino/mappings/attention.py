"""Attention, as ScaledDotProductAttention."""

from typing import Any

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.ir import TensorInfo
from nnport.ir.ops.expansions.attention import Operands, merge_heads, operands, scale_of
from nnport.ir.ops.steps import with_rank


@maps("Attention")
def attention(b: LayerBuilder, *inputs: TensorInfo, outputs: int, **attrs: Any) -> list[TensorInfo] | None:
    """The layer gives NaN in a row that is hidden wholly."""
    if attrs["softcap"] > 0 or b.wants(3) or any(each.shape is None for each in b.op.reads()):
        return None
    given = operands(b, *inputs, outputs=outputs, **attrs)
    query, key, value, bias, blind = given
    if value.dtype != query.dtype:
        return None
    mask = b.constant(0, query.dtype) if bias is None else with_rank(b, bias, 2)
    like = query.type._replace(shape=(*query.dims[:-1], value.dims[-1]))
    heads = query, _for_each_head(b, given, key), _for_each_head(b, given, value)
    y = b.layer(
        "ScaledDotProductAttention", *heads, mask, scale_of(b, query, attrs.get("scale")), like=like, causal=False
    )
    y = y if blind is None else b.Where(blind, 0, y)
    return [merge_heads(b, y) if y.rank > inputs[0].rank else y, key, value]


def _for_each_head(b: LayerBuilder, given: Operands, shared: TensorInfo) -> TensorInfo:
    """Repeated in the way that the kernel for a cache sees through."""
    if not given.is_grouped and (shared.rank < 4 or shared.dims[1] != 1 or given.query.dims[1] == 1):
        return shared
    heads = b.dim(given.query, 1)
    spread = b.Expand(b.Unsqueeze(shared, [2]), b.vector(1, 1, b.Div(heads, b.dim(shared, 1)), 1, 1))
    length = shared.dims[2] if isinstance(shared.dims[2], int) else -1
    return b.Reshape(spread, b.vector(0, heads, length, b.dim(shared, 3)))


@maps("UnguardedMask")
def unguarded_mask(b: LayerBuilder, mask: TensorInfo) -> None:
    """It stays until Attention has seen it, and is expanded only if something else needs it."""
