"""Steps that build attention masks."""

import math

from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.analysis.traversal import source_of
from nnport.ir.analysis.values import filling
from nnport.ir.ops import families
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.steps import with_rank

_DEEPEST = 6


def as_bias(b: Builder, allowed: TensorInfo, dtype: dtypes.DType, otherwise: float = -math.inf) -> TensorInfo:
    return b.Where(allowed, b.constant(0, dtype), otherwise)


def is_all_masked(b: Builder, scores: TensorInfo, axis: int) -> TensorInfo:
    """Some runtimes' maximum of floats is never below the lowest finite one."""
    return b.Equal(b.ReduceMax(b.cast(b.Greater(scores, -math.inf), dtypes.INT32), [axis]), 0)


def covers(mask: TensorInfo, key: TensorInfo) -> bool:
    """Whether a mask has a value for every key. Attention hides the keys that it is short of."""
    spread = mask.made_by("Expand")
    lengths = [*mask.dims[-1:], *(contents(spread.input(1))[-1:] if spread else ())]
    return any(shapes.alike([length], [key.dims[-2]]) for length in lengths)


def covering(b: Builder, mask: TensorInfo, key: TensorInfo) -> TensorInfo:
    """A mask that broadcasts against the scores, as Attention takes it."""
    mask = with_rank(b, mask, 2)
    return mask if covers(mask, key) else b.Expand(mask, b.dim(key, -2))


def unspread(b: Builder, mask: TensorInfo, depth: int = _DEEPEST) -> TensorInfo:
    """A mask without the steps that only repeat its values, which broadcasting does anyway."""
    if (step := mask.producer) is None or not depth:
        return mask
    if (value := filling(mask)) is not None:
        return b.constant(value, mask.dtype)
    if step.kind == "Expand":
        return unspread(b, step.input(0), depth - 1)
    if step.kind == "And" and len(telling := [each for each in step.reads() if not _is_true(each)]) == 1:
        return unspread(b, telling[0], depth - 1)
    if step.kind not in families.ELEMENTWISE:
        return mask
    inputs = tuple([each and unspread(b, each, depth - 1) for each in step.inputs])
    return mask if inputs == step.inputs else b.repeat(step, inputs)[0]


def _is_true(flags: TensorInfo) -> bool:
    """transformers spells a mask that hides nothing as `positions >= 0`."""
    comparison = source_of(flags, families.SELECTIONS).made_by("GreaterOrEqual")
    if comparison is None or filling(comparison.input(1)) != 0:
        return filling(flags) == 1
    count = source_of(comparison.input(0), families.SELECTIONS).made_by("Range")
    return count is not None and (filling(count.input(0)), filling(count.input(2))) == (0, 1)
