"""onnxruntime's attention operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.expansions.attention import merge_heads, split_heads
from nnport.ir.ops.expansions.microsoft_quantized import scaled_product
from nnport.ir.ops.masks import as_bias
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import count_to, padded, part, plus, positions, refuse, size, trailing, widened

_LOWEST = float(np.finfo(np.float32).min)


def _unmasked(b: Builder, mask: TensorInfo, query: TensorInfo, key: TensorInfo) -> TensorInfo:
    """A mask is a flag for each key, or each sample's end, or all the ends and then all the starts."""
    if mask.rank in (2, 3):
        return b.Unsqueeze(b.Greater(mask, 0), [1, 2] if mask.rank == 2 else [1])
    if mask.rank != 1:
        raise Unsupported(f"a mask of rank {mask.rank} is not supported")
    batch, keys = b.dim(query, 0), count_to(b, b.dim(key, 2))
    bounds = padded(b, b.cast(mask, dtypes.INT64), 0, 0, batch)
    ends, starts = part(b, bounds, 0, 0, batch), part(b, bounds, 0, batch, b.Mul(batch, 2))
    if isinstance(count := mask.dims[0], int) and isinstance(samples := query.dims[0], int):
        refuse(packed_mask=count not in (samples, 2 * samples))
    return b.And(b.Less(keys, trailing(b, ends, 3)), b.Not(b.Less(keys, trailing(b, starts, 3))))


def _attend(
    b: Builder,
    heads: Sequence[TensorInfo],
    past: Sequence[TensorInfo],
    mask: TensorInfo | None,
    bias: TensorInfo | None,
    *,
    unidirectional: int = 0,
    mask_filter_value: float = -10000,
    scale: float = 0,
) -> list[TensorInfo]:
    """The result with its heads merged, and all the keys and values. Masks here are finite, unlike the standard's."""
    query, key, value = heads
    if past:
        key, value = b.Concat(past[0], key, axis=2), b.Concat(past[1], value, axis=2)
    penalty = mask and as_bias(b, _unmasked(b, mask, query, key), dtypes.FLOAT32, mask_filter_value)
    if unidirectional:
        rows = b.Add(trailing(b, count_to(b, b.dim(query, 2)), 1), size(b, past[0], 2) if past else 0)
        ahead = b.Greater(count_to(b, b.dim(key, 2)), rows)
        if heads[1].dims[2] != query.dims[2]:  # onnxruntime hides nothing from the last query.
            ahead = b.And(ahead, b.Less(rows, b.ReduceMax(rows)))
        penalty = b.Where(ahead, _LOWEST, penalty or b.constant(0.0))
    if bias is not None:
        penalty = plus(b, widened(b, bias), penalty)
    y = b.Attention(*[widened(b, each) for each in (query, key, value)], penalty, scale=scale or None)
    return [b.cast(merge_heads(b, y), query.dtype), key, value]


def _self_attention(
    b: Builder,
    projected: TensorInfo,
    mask: TensorInfo | None,
    past: TensorInfo | None,
    bias: TensorInfo | None,
    attrs: dict[str, Any],
) -> list[TensorInfo]:
    refuse(**{name: attrs.pop(name, 0) for name in ("do_rotary", "past_present_share_buffer")})
    attrs.pop("rotary_embedding_dim", None)  # It only matters with do_rotary.
    count, sizes = attrs.pop("num_heads"), attrs.pop("qkv_hidden_sizes", None) or [projected.size(2) // 3] * 3
    heads = [split_heads(b, each, count) for each in b.apply("Split", [projected, sizes], {"axis": 2}, 3)]
    y, *cache = _attend(b, heads, [b.Gather(past, 0), b.Gather(past, 1)] if past else [], mask, bias, **attrs)
    return [y, b.Concat(*[b.Unsqueeze(each, [0]) for each in cache], axis=0)] if sizes[1] == sizes[2] else [y]


@expands("com.microsoft.Attention")
def attention(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    bias: TensorInfo | None = None,
    mask: TensorInfo | None = None,
    past: TensorInfo | None = None,
    attention_bias: TensorInfo | None = None,
    **attrs: Any,
) -> list[TensorInfo]:
    return _self_attention(b, plus(b, b.MatMul(x, weights), bias), mask, past, attention_bias, attrs)


@expands("com.microsoft.QAttention")
def quantized_attention(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    bias: TensorInfo,
    x_scale: TensorInfo,
    w_scale: TensorInfo,
    mask: TensorInfo | None = None,
    x_zero: TensorInfo | None = None,
    w_zero: TensorInfo | None = None,
    past: TensorInfo | None = None,
    **attrs: Any,
) -> list[TensorInfo]:
    return _self_attention(
        b, scaled_product(b, x, weights, x_scale, w_scale, x_zero, w_zero, bias), mask, past, None, attrs
    )


@expands("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    b: Builder,
    query: TensorInfo,
    key: TensorInfo | None = None,
    value: TensorInfo | None = None,
    bias: TensorInfo | None = None,
    mask: TensorInfo | None = None,
    attention_bias: TensorInfo | None = None,
    past_key: TensorInfo | None = None,
    past_value: TensorInfo | None = None,
    **attrs: Any,
) -> list[TensorInfo]:
    if key is None or value is None:  # Packed as [batch, sequence, heads, 3 or 2, size].
        packed = key or query
        unpacked = [b.Reshape(b.Gather(packed, index, axis=3), [0, 0, -1]) for index in range(packed.size(3))]
        query, key, value = [query, *unpacked][-3:]
    count, heads, start = attrs.pop("num_heads"), [], b.vector(0)
    for x in (query, key, value):
        if x.rank == 3:  # Keys and values that come split into heads have their bias already.
            end = b.Add(start, b.dim(x, 2))
            x, start = split_heads(b, plus(b, x, bias and part(b, bias, 0, start, end)), count), end
        heads.append(x)
    past = [past_key, past_value] if past_key and past_value else []
    return _attend(b, heads, past, mask, attention_bias, **attrs)


@expands("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    b: Builder,
    x: TensorInfo,
    position_ids: TensorInfo,
    cos: TensorInfo,
    sin: TensorInfo,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1,
) -> TensorInfo:
    refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    if position_ids.rank < 2:  # The first position alone.
        position_ids = b.Unsqueeze(b.Add(count_to(b, b.dim(x, -2)), position_ids), [0])
    width = rotary_embedding_dim or 2 * cos.size(1)
    cos, sin = (part(b, each, 1, 0, width // 2) if each.size(1) > width // 2 else each for each in (cos, sin))
    heads = (num_heads or x.size(2) // width) if x.rank == 3 else None
    return b.RotaryEmbedding(
        x, cos, sin, position_ids, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=width
    )


def _cached(b: Builder, past: TensorInfo | None, new: TensorInfo, starts: TensorInfo, total: TensorInfo) -> TensorInfo:
    """Each sample's past up to its start, then what is new, then zeros."""
    if past is None:
        return padded(b, new, 2, 0, b.Sub(total, b.dim(new, 2)))
    room = b.Sub(total, b.dim(past, 2))
    cache = padded(b, past, 2, 0, b.Where(b.Less(room, 0), 0, room))
    return b.TensorScatter(b.Where(b.Less(positions(b, cache, 2), trailing(b, starts, 3)), cache, 0), new, starts)


@expands("com.microsoft.GroupQueryAttention")
def group_query_attention(
    b: Builder,
    query: TensorInfo,
    key: TensorInfo | None,
    value: TensorInfo | None,
    past_key: TensorInfo | None,
    past_value: TensorInfo | None,
    last_positions: TensorInfo,
    total: TensorInfo,
    cos: TensorInfo | None = None,
    sin: TensorInfo | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
    causal: int = 1,
) -> list[TensorInfo]:
    refuse(smooth_softmax=smooth_softmax == 1, qk_output=qk_output, causal=not causal)
    if key is None or value is None:
        packed, counts = split_heads(b, query, num_heads + 2 * kv_num_heads), [num_heads, kv_num_heads, kv_num_heads]
        query, key, value = b.apply("Split", [packed, counts], {"axis": 1}, 3)
    else:
        query = split_heads(b, query, num_heads)
        key, value = split_heads(b, key, kv_num_heads), split_heads(b, value, kv_num_heads)
    total, length = b.vector(total), b.dim(query, 2)
    ends = b.Add(b.reshape(b.cast(last_positions, dtypes.INT64), -1), 1)
    starts = b.Where(b.Equal(total, length), 0, b.Sub(ends, length))  # A first prompt is padded on the right.
    places = b.Add(trailing(b, starts, 1), count_to(b, length))
    if do_rotary and cos is not None:
        rotation = {"interleaved": rotary_interleaved, "rotary_embedding_dim": 2 * cos.size(1)}
        query, key = (b.RotaryEmbedding(each, cos, sin, places, **rotation) for each in (query, key))
    key, value = _cached(b, past_key, key, starts, total), _cached(b, past_value, value, starts, total)
    keys, rows = count_to(b, b.dim(key, 2)), b.Unsqueeze(places, [1, 3])
    visible = b.And(b.Not(b.Greater(keys, rows)), b.Less(keys, trailing(b, ends, 3)))
    if local_window_size >= 0:
        visible = b.And(visible, b.Greater(keys, b.Sub(rows, local_window_size)))
    return [merge_heads(b, b.Attention(query, key, value, visible, scale=scale or None, softcap=softcap)), key, value]
