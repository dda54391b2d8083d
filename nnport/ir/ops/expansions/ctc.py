"""Greedy decoding for connectionist temporal classification."""

from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import padded, part, positions

NO_CLASS = -1  # What CTCGreedyDecoder fills its rows up with.


@expands("CTCGreedyDecoder")
def ctc_greedy_decoder(
    b: Builder, logits: TensorInfo, lengths: TensorInfo, *, blank_index: int, merge_repeated: int
) -> list[TensorInfo]:
    """From logits [batch, time, classes], the classes [batch, time] filled up with NO_CLASS, and each row's count."""
    best = b.ArgMax(logits, axis=2, keepdims=0)
    blank = blank_index if blank_index >= 0 else b.Add(b.dim(logits, 2), blank_index)
    in_time = b.Less(positions(b, best, 1), b.Unsqueeze(b.cast(lengths, dtypes.INT64), [1]))
    kept = b.And(in_time, b.Not(b.Equal(best, blank)))
    if merge_repeated:
        previous = part(b, padded(b, best, 1, 1, 0, NO_CLASS), 1, 0, -1)
        kept = b.And(kept, b.Not(b.Equal(best, previous)))
    ones = b.Cast(kept, to=dtypes.INT64)
    # The kept classes go to the columns from 1 on, and the others to a column 0 that is then cut off.
    columns = b.Mul(b.CumSum(ones, 1), ones)
    empty = b.full(b.Add(b.Shape(best), [0, 1]), NO_CLASS, dtypes.INT64)
    classes = part(b, b.ScatterElements(empty, columns, best, axis=1), 1, 1)
    return [classes, b.ReduceSum(ones, [1], keepdims=0)]


def sparse(b: Builder, classes: TensorInfo, counts: TensorInfo) -> list[TensorInfo]:
    """The decoder's results as a sparse tensor's indices, values and dense shape."""
    indices = b.Transpose(b.NonZero(b.Greater(classes, NO_CLASS)), perm=(1, 0))
    return [indices, b.GatherND(classes, indices), b.vector(b.dim(classes, 0), b.ReduceMax(counts))]
