"""Scaled dot-product attention."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.analysis.masks import may_hide_a_row, may_hide_keys
from nnport.ir.ops import type_codes
from nnport.ir.ops.masks import as_bias, covers, is_all_masked
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import count_to, padded, permuted, plus, size, trailing, widened


def split_heads(b: Builder, x: TensorInfo, heads: int) -> TensorInfo:
    """From [batch, sequence, heads * size] to [batch, heads, sequence, size]."""
    return b.Transpose(by_head(b, x, heads), perm=(0, 2, 1, 3))


def by_head(b: Builder, x: TensorInfo, heads: int) -> TensorInfo:
    hidden = x.dims[2]
    return b.Reshape(x, [0, 0, heads, hidden // heads if isinstance(hidden, int) else -1])


def merge_heads(b: Builder, x: TensorInfo) -> TensorInfo:
    _, heads, _, each = x.dims
    hidden = heads * each if isinstance(heads, int) and isinstance(each, int) else -1
    return b.Reshape(b.Transpose(x, perm=(0, 2, 1, 3)), [0, 0, hidden])


def swapped(b: Builder, x: TensorInfo) -> TensorInfo:
    """With its last two axes exchanged, in one step with a Transpose before."""
    earlier = x.made_by("Transpose")
    source, (*outer, rows, columns) = (earlier.input(0), earlier.attrs["perm"]) if earlier else (x, range(x.rank))
    return permuted(b, source, (*outer, columns, rows))


class Operands(NamedTuple):
    """What an Attention comes to: [batch, heads, positions, size] each, or without the axis for a single head."""

    query: TensorInfo
    key: TensorInfo  # With those of the past.
    value: TensorInfo
    bias: TensorInfo | None  # Every kind of mask, as one term that broadcasts against the scores.
    blind: TensorInfo | None  # Which queries see no key, and give zeros. None if there can be no such.

    @property
    def is_grouped(self) -> bool:
        """Whether each head of the keys may serve several of the queries' but not all, which is no broadcast."""
        if self.query.rank < 4:
            return False
        return self.key.dims[1] != 1 and not shapes.alike(self.key.dims[1:2], self.query.dims[1:2])


def operands(
    b: Builder,
    query: TensorInfo,
    key: TensorInfo,
    value: TensorInfo,
    mask: TensorInfo | None = None,
    past_key: TensorInfo | None = None,
    past_value: TensorInfo | None = None,
    lengths: TensorInfo | None = None,
    *,
    outputs: int,
    **attrs: Any,
) -> Operands:
    is_single = attrs.get("q_num_heads") == 1 and past_key is None and lengths is None and outputs == 1
    if query.rank == 3 and not is_single:
        query = split_heads(b, query, attrs["q_num_heads"])
        key, value = (split_heads(b, each, attrs["kv_num_heads"]) for each in (key, value))
    offset, allowed = b.constant(0), []
    if past_key is not None:
        offset = size(b, past_key, 2)
        key, value = b.Concat(past_key, key, axis=2), b.Concat(past_value, value, axis=2)
    elif lengths is not None:
        offset = b.Sub(trailing(b, lengths, 3), size(b, query, 2))
        allowed.append(b.Less(count_to(b, b.dim(key, 2)), trailing(b, lengths, 3)))
    left, right = attrs["left_window_size"], 0 if attrs["is_causal"] else attrs["right_window_size"]
    allowed += _visible(b, query, key, offset, left, right)

    biases = [] if mask is None else [_mask_bias(b, mask, key)]
    if allowed:
        biases.append(as_bias(b, functools.reduce(b.And, allowed), query.dtype))
    bias = functools.reduce(b.Add, biases) if biases else None
    hides_rows = mask and (may_hide_a_row(mask) or (allowed and (may_hide_keys(mask) or not covers(mask, key))))
    blind = is_all_masked(b, bias, -1) if bias and (hides_rows or lengths or left >= 0) else None
    found = Operands(query, key, value, bias, blind)
    if found.is_grouped or outputs > 1:
        return found
    query, key, value = _broadcasting(query, key, value)
    return Operands(query, key, value, bias, blind)


def _broadcasting(*tensors: TensorInfo) -> list[TensorInfo]:
    """The queries, keys and values, without the steps that only spread them to each other's batch."""
    small = [spread.input(0) if (spread := x.made_by("Expand")) else x for x in tensors]
    if any(x.shape is None or x.dims[1:] != whole.dims[1:] for x, whole in zip(small, tensors)):
        return list(tensors)
    return small if shapes.broadcast(*[x.dims[:1] for x in small[:2]]) == tensors[0].dims[:1] else list(tensors)


def _mask_bias(b: Builder, mask: TensorInfo, key: TensorInfo) -> TensorInfo:
    is_whole = covers(mask, key)
    while is_whole and (step := mask.made_by("Expand", "UnguardedMask")) and step.input(0).shape:
        mask = step.input(0)
    if mask.rank > key.rank:
        step = mask.made_by("Unsqueeze")
        mask = step.input(0) if step and step.input(1).ints == [1] else b.Squeeze(mask, [1])
    bias = as_bias(b, mask, key.dtype) if mask.dtype == dtypes.BOOL else b.cast(mask, key.dtype)
    return bias if is_whole else padded(b, bias, -1, 0, b.Sub(b.dim(key, -2), b.dim(mask, -1)), -math.inf)


def _visible(
    b: Builder, query: TensorInfo, key: TensorInfo, offset: TensorInfo, left: int, right: int
) -> list[TensorInfo]:
    """Which keys are near enough to each query, on either side that has a bound."""
    if left < 0 and right < 0:
        return []
    rows = b.Add(trailing(b, count_to(b, b.dim(query, -2)), 1), offset)
    columns = count_to(b, b.dim(key, -2))
    bounds = [b.Greater(columns, b.Sub(rows, left + 1))] if left >= 0 else []
    return bounds + ([b.Less(columns, b.Add(rows, right + 1))] if right >= 0 else [])


def scale_of(b: Builder, query: TensorInfo, scale: float | None) -> TensorInfo:
    if scale is not None:
        return b.constant(scale, query.dtype)
    return b.cast(b.Reciprocal(b.Sqrt(widened(b, b.cast(size(b, query, -1), query.dtype)))), query.dtype)


def stacked(b: Builder, given: Operands, x: TensorInfo, columns: TensorInfo) -> TensorInfo:
    """The rows of the heads that share their keys and values as one matrix, so that those need not be copied."""
    query, groups = given.query, b.dim(given.key, 1)
    return b.reshape(x, b.dim(query, 0), groups, b.Mul(b.Div(b.dim(query, 1), groups), b.dim(query, 2)), columns)


def unstacked(b: Builder, given: Operands, x: TensorInfo) -> TensorInfo:
    return b.reshape(x, b.Shape(given.query, end=3), b.dim(x, 3))


def by_groups(b: Builder, given: Operands, rows: TensorInfo, shared: TensorInfo) -> TensorInfo:
    """A product with the keys or the values."""
    if not given.is_grouped:
        return b.MatMul(rows, shared)
    return unstacked(b, given, b.MatMul(stacked(b, given, rows, b.dim(shared, 2)), shared))


def scaled_scores(b: Builder, given: Operands, scale: float | None) -> TensorInfo:
    """The queries are scaled first, as the product may overflow in half precision."""
    query = given.query if scale == 1 else b.Mul(given.query, scale_of(b, given.query, scale))
    return by_groups(b, given, query, swapped(b, given.key))


def attend(
    b: Builder, x: TensorInfo, given: Operands, scores: TensorInfo, attrs: Mapping[str, Any], outputs: int
) -> list[TensorInfo]:
    """The operator's results, from the scaled scores on. `x` is its first input."""
    query, key, value, bias, blind = given
    softcap = attrs["softcap"]
    capped = b.Mul(b.Tanh(b.Div(scores, softcap)), softcap) if softcap > 0 else scores
    biased = plus(b, capped, bias)
    precision = type_codes.dtype_of(attrs["softmax_precision"]) if attrs.get("softmax_precision") else query.dtype
    weights = b.cast(b.Softmax(b.cast(biased, precision), axis=-1), query.dtype)
    y = b.cast(by_groups(b, given, b.cast(weights, value.dtype), value), query.dtype)
    if blind is not None:
        y, weights = b.Where(blind, 0, y), b.Where(blind, 0, weights) if outputs > 3 else weights
    inner = (scores, capped, biased, weights)[attrs["qk_matmul_output_mode"]]
    return [merge_heads(b, y) if x.rank < y.rank else y, key, value, inner]


@expands("Attention")
def attention(b: Builder, x: TensorInfo, *others: TensorInfo, outputs: int, **attrs: Any) -> list[TensorInfo]:
    given = operands(b, x, *others, outputs=outputs, **attrs)
    return attend(b, x, given, scaled_scores(b, given, attrs.get("scale")), attrs, outputs)


@expands("UnguardedMask")
def unguarded_mask(b: Builder, mask: TensorInfo) -> TensorInfo:
    """A plain Softmax gives NaN in a row that is hidden wholly, and Attention gives zeros. With this mask, NaN too."""
    return b.Where(is_all_masked(b, mask, -1), math.nan, mask)
