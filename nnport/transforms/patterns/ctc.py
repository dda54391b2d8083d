"""A greedy CTC decoder whose sparse result is made dense again."""

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.ops.expansions.ctc import NO_CLASS
from nnport.ir.ops.shape_rules import contents
from nnport.ir.patterns import Pattern, op, uniform_value
from nnport.transforms.registry import rules

fuse_ctc_decoder = rules("fuse_ctc_decoder", "CTCGreedyDecoder and SparseToDense become one dense decoder")


def _cast(pattern: Pattern) -> Pattern:
    return pattern | op.Cast(pattern) | op.Cast(op.Cast(pattern))


_DECODER = op.CTCGreedyDecoder().named("decoder")
_INDICES = op.Transpose(op.NonZero(op.Greater(_DECODER, NO_CLASS)), perm=(1, 0))
_VALUES = op.GatherND(_DECODER, _INDICES, batch_dims=0)
_SHAPE = op.Concat("batch", op.tensor("longest", op.ReduceMax(_DECODER.output(1))))


@fuse_ctc_decoder(
    op.ScatterND(op.Expand("fill", _cast(_SHAPE)), _cast(_INDICES), _VALUES | op.Cast(_VALUES), reduction="none"),
    shared=True,
)
def dense_decoder(
    b: Builder, decoder: OperationInfo, fill: TensorInfo, batch: TensorInfo, longest: TensorInfo
) -> TensorInfo | None:
    classes = decoder.output
    if contents(batch) != classes.dims[:1] or set(fill.dims) - {1} or fill.rank > 2:
        return None
    classes = b.Slice(classes, [0], longest, [1])
    values = b.cast(classes, fill.dtype)
    return values if uniform_value(fill) == NO_CLASS else b.Where(b.Equal(classes, NO_CLASS), fill, values)
