"""Attention, and the rotary embedding of positions."""

import functools
import math

from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops import protos
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import count_to, padded, part, size, trailing, widened


def split_heads(b: Builder, x: TensorInfo, heads: int) -> TensorInfo:
    """From [batch, sequence, heads * size] to [batch, heads, sequence, size]."""
    return b.Transpose(_by_head(b, x, heads), perm=(0, 2, 1, 3))


def _by_head(b: Builder, x: TensorInfo, heads: int) -> TensorInfo:
    hidden = x.dims[2]
    return b.Reshape(x, [0, 0, heads, hidden // heads if isinstance(hidden, int) else -1])


def merge_heads(b: Builder, x: TensorInfo) -> TensorInfo:
    _, heads, _, each = x.dims
    hidden = heads * each if isinstance(heads, int) and isinstance(each, int) else -1
    return b.Reshape(b.Transpose(x, perm=(0, 2, 1, 3)), [0, 0, hidden])


def as_bias(b: Builder, allowed: TensorInfo, dtype: dtypes.DType, otherwise: float = -math.inf) -> TensorInfo:
    return b.Where(allowed, b.constant(0, dtype), otherwise)


def is_all_masked(b: Builder, scores: TensorInfo, axis: int) -> TensorInfo:
    """Some runtimes' maximum of floats is never below the lowest finite one."""
    return b.Equal(b.ReduceMax(b.cast(b.Greater(scores, -math.inf), dtypes.INT32), [axis]), 0)


def _repeat_heads(b: Builder, x: TensorInfo, query: TensorInfo) -> TensorInfo:
    """Each head once for every head of the query that shares it."""
    if x.dims[1] in (1, query.dims[1]):
        return x
    heads = size(b, query, 1)
    return b.Gather(x, b.Div(count_to(b, heads), b.Div(heads, size(b, x, 1))), axis=1)


def _scores(b: Builder, query: TensorInfo, key: TensorInfo, scale: float | None) -> TensorInfo:
    if scale is None:
        factor = b.cast(b.Reciprocal(b.Sqrt(widened(b, b.cast(size(b, query, 3), query.dtype)))), query.dtype)
    else:
        factor = b.constant(scale, query.dtype)
    return b.MatMul(query if scale == 1 else b.Mul(query, factor), _columns(b, _repeat_heads(b, key, query)))


def _columns(b: Builder, key: TensorInfo) -> TensorInfo:
    """The keys transposed, in one step with the Transpose that split them into heads."""
    earlier = key.made_by("Transpose")
    source, (*outer, rows, columns) = (earlier.input(0), earlier.attrs["perm"]) if earlier else (key, range(4))
    return b.Transpose(source, perm=(*outer, columns, rows))


def _mask_bias(b: Builder, mask: TensorInfo, key: TensorInfo) -> TensorInfo:
    bias = as_bias(b, mask, key.dtype) if mask.dtype == dtypes.BOOL else b.cast(mask, key.dtype)
    if mask.dims[-1] == key.dims[2]:
        return bias
    return padded(b, bias, -1, 0, b.Sub(b.dim(key, 2), b.dim(mask, -1)), -math.inf)


def _visible(
    b: Builder, query: TensorInfo, key: TensorInfo, offset: TensorInfo, left: int, right: int
) -> list[TensorInfo]:
    """Which keys are near enough to each query, on either side that has a bound."""
    rows = b.Add(trailing(b, count_to(b, b.dim(query, 2)), 1), offset)
    columns = count_to(b, b.dim(key, 2))
    bounds = [b.Greater(columns, b.Sub(rows, left + 1))] if left >= 0 else []
    return bounds + ([b.Less(columns, b.Add(rows, right + 1))] if right >= 0 else [])


@expands("Attention")
def attention(
    b: Builder,
    query: TensorInfo,
    key: TensorInfo,
    value: TensorInfo,
    mask: TensorInfo | None = None,
    past_key: TensorInfo | None = None,
    past_value: TensorInfo | None = None,
    lengths: TensorInfo | None = None,
    *,
    is_causal: int,
    left_window_size: int,
    right_window_size: int,
    qk_matmul_output_mode: int,
    softcap: float,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softmax_precision: int = 0,
) -> list[TensorInfo]:
    merged = query.rank == 3
    if merged:
        query = split_heads(b, query, q_num_heads)
        key, value = split_heads(b, key, kv_num_heads), split_heads(b, value, kv_num_heads)
    offset, allowed = b.constant(0), []
    if past_key is not None:
        offset = size(b, past_key, 2)
        key, value = b.Concat(past_key, key, axis=2), b.Concat(past_value, value, axis=2)
    elif lengths is not None:
        offset = b.Sub(trailing(b, lengths, 3), size(b, query, 2))
        allowed.append(b.Less(count_to(b, b.dim(key, 2)), trailing(b, lengths, 3)))
    allowed += _visible(b, query, key, offset, left_window_size, 0 if is_causal else right_window_size)
    biases = [] if mask is None else [_mask_bias(b, mask, key)]
    if allowed:
        biases.append(as_bias(b, functools.reduce(b.And, allowed), query.dtype))
    bias = functools.reduce(b.Add, biases) if biases else None

    raw = _scores(b, query, key, scale)
    capped = b.Mul(b.Tanh(b.Div(raw, softcap)), softcap) if softcap > 0 else raw
    biased = capped if bias is None else b.Add(capped, bias)
    precision = protos.dtype_of(softmax_precision) if softmax_precision else query.dtype
    weights = b.cast(b.Softmax(b.cast(biased, precision), axis=-1), query.dtype)
    if bias is not None and (mask is not None or lengths is not None or left_window_size >= 0):
        weights = b.Where(is_all_masked(b, bias, -1), 0, weights)
    y = b.MatMul(b.cast(weights, value.dtype), _repeat_heads(b, value, query))
    y = b.cast(merge_heads(b, y) if merged else y, query.dtype)
    return [y, key, value, (raw, capped, biased, weights)[qk_matmul_output_mode]]


@expands("RotaryEmbedding")
def rotary_embedding(
    b: Builder,
    x: TensorInfo,
    cos: TensorInfo,
    sin: TensorInfo,
    position_ids: TensorInfo | None = None,
    *,
    interleaved: int,
    rotary_embedding_dim: int,
    num_heads: int = 0,
) -> TensorInfo:
    heads = _by_head(b, x, num_heads) if x.rank == 3 else x
    if position_ids is not None:
        cos, sin = b.Gather(cos, position_ids), b.Gather(sin, position_ids)
    cos, sin = (b.Unsqueeze(each, [2 if x.rank == 3 else 1]) for each in (cos, sin))
    width = b.vector(rotary_embedding_dim or b.dim(heads, 3))
    if interleaved:
        first, second = part(b, heads, 3, 0, width, 2), part(b, heads, 3, 1, width, 2)
    else:
        half = b.Div(width, 2)
        first, second = part(b, heads, 3, 0, half), part(b, heads, 3, half, width)
    pieces = [b.Sub(b.Mul(cos, first), b.Mul(sin, second)), b.Add(b.Mul(sin, first), b.Mul(cos, second))]
    if interleaved:
        pairs = b.Concat(*[trailing(b, each, 1) for each in pieces], axis=4)
        pieces = [b.Reshape(pairs, b.vector(0, 0, 0, width))]
    if rotary_embedding_dim not in (0, heads.dims[3]):
        pieces.append(part(b, heads, 3, width))
    y = b.Concat(*pieces, axis=3) if len(pieces) > 1 else pieces[0]
    return b.Reshape(y, b.vector(0, 0, b.dim(x, 2))) if x.rank == 3 else y
