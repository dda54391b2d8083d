"""Attention for the opsets that lack it, in the steps that onnxruntime's transformer optimizer looks for."""

import math

from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.algebra import line
from nnport.ir.analysis.traversal import source_of
from nnport.ir.analysis.values import filling
from nnport.ir.ops import families
from nnport.ir.ops.expansions.attention import Operands, attend, by_groups, operands, scaled_scores, swapped


def spelled_out(b: Builder, op: OperationInfo) -> list[TensorInfo]:
    """The optimizer takes any scale for the usual one, so another is not written where it would be found."""
    given = operands(b, *op.inputs, outputs=len(op.outputs), **op.attrs)  # type: ignore[arg-type]
    width, scale = given.query.dims[-1], op.attrs.get("scale")
    if scale is not None or not isinstance(width, int) or dtypes.is_half(given.query.dtype):
        return attend(b, op.input(0), given, scaled_scores(b, given, scale), op.attrs, len(op.outputs))
    scores = b.Div(by_groups(b, given, given.query, swapped(b, given.key)), math.sqrt(width))
    given = given._replace(bias=_as_padding(b, given) or given.bias)
    return attend(b, op.input(0), given, scores, op.attrs, len(op.outputs))


def _as_padding(b: Builder, given: Operands) -> TensorInfo | None:
    """A bias that hides the padding of each sample, as (1 - mask) * fill."""
    bias = given.bias
    if bias is None or given.blind or given.is_grouped or bias.rank != 4 or bias.dims[1:3] != (1, 1):
        return None
    if (found := _mask_and_fill(b, bias)) is None or not -math.inf < found[1] < 0 or found[0].rank != 4:
        return None
    mask, fill = found
    rows = source_of(mask, families.RESHAPES)
    rows = rows if rows.shape == (mask.dims[0], mask.dims[3]) else b.Squeeze(mask, [1, 2])
    return b.Mul(b.Sub(1, b.Cast(b.Unsqueeze(b.Unsqueeze(rows, [1]), [2]), to=bias.dtype)), fill)


def _mask_and_fill(b: Builder, bias: TensorInfo) -> tuple[TensorInfo, float] | None:
    if choice := bias.made_by("Where"):
        flags, (if_true, if_false) = choice.input(0), map(filling, choice.reads()[1:])
        if if_true is None or if_false is None or flags.shape != bias.shape or 0 not in (if_true, if_false):
            return None
        return (b.Not(flags), if_true) if if_true else (flags, if_false)
    x, scale, offset = line(bias, shared=True)
    cast = x.made_by("Cast")
    return (cast.input(0), offset) if cast and scale == -offset and not dtypes.is_float(cast.input(0).dtype) else None
