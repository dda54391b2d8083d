"""Attention, as ScaledDotProductAttention."""

from typing import Any

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.formats.openvino_state import CACHES_KEY
from nnport.ir import TensorInfo, shapes
from nnport.ir.ops.expansions.attention import Operands, merge_heads, operands, scale_of, stacked, unstacked
from nnport.ir.ops.steps import with_rank


@maps("Attention")
def attention(b: LayerBuilder, *inputs: TensorInfo, outputs: int, **attrs: Any) -> list[TensorInfo] | None:
    """The layer gives NaN in a row that is hidden wholly, and knows no grouped heads."""
    if attrs["softcap"] > 0 or b.wants(3) or any(each.shape is None for each in b.op.reads()):
        return None
    given = operands(b, *inputs, outputs=outputs, **attrs)
    query, key, value, bias, blind = given
    if value.dtype != query.dtype:
        return None
    scale = scale_of(b, query, attrs.get("scale"))
    if CACHES_KEY in b.graph.metadata and key.rank == 4 and key.dims[1] != query.dims[1]:
        y = _layer(b, query, _for_each_head(b, query, key), _for_each_head(b, query, value), bias, scale)
    elif given.is_grouped:
        y = _layer(
            b, stacked(b, given, query, b.dim(query, 3)), key, value, bias and _stacked_bias(b, given, bias), scale
        )
        y = unstacked(b, given, y)
    else:
        y = _layer(b, query, key, value, bias, scale)
    y = y if blind is None else b.Where(blind, 0, y)
    return [merge_heads(b, y) if y.rank > inputs[0].rank else y, key, value]


def _layer(
    b: LayerBuilder, query: TensorInfo, key: TensorInfo, value: TensorInfo, bias: TensorInfo | None, scale: TensorInfo
) -> TensorInfo:
    mask = b.constant(0, query.dtype) if bias is None else with_rank(b, bias, 2)
    like = query.type._replace(shape=(*query.dims[:-1], value.dims[-1]))
    return b.layer("ScaledDotProductAttention", query, key, value, mask, scale, like=like, causal=False)


def _for_each_head(b: LayerBuilder, query: TensorInfo, shared: TensorInfo) -> TensorInfo:
    """Repeated in the way that the kernel for a stateful cache sees through."""
    heads = b.dim(query, 1)
    spread = b.Expand(b.Unsqueeze(shared, [2]), b.vector(1, 1, b.Div(heads, b.dim(shared, 1)), 1, 1))
    length = shared.dims[2] if isinstance(shared.dims[2], int) else -1
    return b.Reshape(spread, b.vector(0, heads, length, b.dim(shared, 3)))


def _stacked_bias(b: LayerBuilder, given: Operands, bias: TensorInfo) -> TensorInfo:
    bias, heads = with_rank(b, bias, 4), b.dim(given.query, 1)
    if bias.dims[1:3] == (1, 1):
        return bias
    groups = 1 if bias.dims[1] == 1 else b.dim(given.key, 1)
    members = b.Div(heads, b.dim(given.key, 1))
    rows = b.dim(bias if shapes.alike(bias.dims[2:3], given.query.dims[2:3]) else given.query, 2)  # Layers share it.
    spread = b.Expand(bias, b.vector(b.Mul(members, groups), rows, 1))
    return b.reshape(spread, b.dim(bias, 0), groups, b.Mul(members, rows), b.dim(bias, 3))


@maps("UnguardedMask")
def unguarded_mask(b: LayerBuilder, mask: TensorInfo) -> None:
    """It stays until Attention has seen it, and is expanded only if something else needs it."""
