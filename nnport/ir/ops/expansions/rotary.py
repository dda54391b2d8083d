"""The rotary embedding of positions."""

from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.expansions.attention import by_head
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import part, trailing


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
    heads = by_head(b, x, num_heads) if x.rank == 3 else x
    tables = [b.Gather(each, position_ids) if position_ids else _unspread(each) for each in (cos, sin)]
    cos, sin = (b.Unsqueeze(each, [2 if x.rank == 3 else 1]) for each in tables)
    is_partial = rotary_embedding_dim not in (0, heads.dims[3])
    turning = part(b, heads, 3, 0, rotary_embedding_dim) if is_partial else heads
    y = (_by_pairs if interleaved else _by_halves)(b, turning, cos, sin)
    y = b.Concat(y, part(b, heads, 3, rotary_embedding_dim), axis=3) if is_partial else y
    return b.Reshape(y, b.vector(0, 0, b.dim(x, 2))) if x.rank == 3 else y


def _unspread(table: TensorInfo) -> TensorInfo:
    spread = table.made_by("Expand")
    return spread.input(0) if spread and (spread.input(0).shape or ())[2:] == table.dims[2:] else table


def _by_halves(b: Builder, x: TensorInfo, cos: TensorInfo, sin: TensorInfo) -> TensorInfo:
    """As transformers spells it, which is what OpenVINO has a kernel for."""
    half = b.Div(b.dim(x, 3), 2)
    first, second = b.apply("Split", [x, b.vector(half, half)], {"axis": 3}, 2)
    cos, sin = (b.Concat(each, each, axis=3) for each in (cos, sin))
    return b.Add(b.Mul(x, cos), b.Mul(b.Concat(b.Mul(second, -1), first, axis=3), sin))


def _by_pairs(b: Builder, x: TensorInfo, cos: TensorInfo, sin: TensorInfo) -> TensorInfo:
    first, second = (part(b, x, 3, start, step=2) for start in (0, 1))
    turned = b.Sub(b.Mul(cos, first), b.Mul(sin, second)), b.Add(b.Mul(sin, first), b.Mul(cos, second))
    return b.Reshape(b.Concat(*[trailing(b, each, 1) for each in turned], axis=4), b.vector(0, 0, 0, b.dim(x, 3)))
