"""Greedy decoding for connectionist temporal classification."""

from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import trailing


@lowers("CTCGreedyDecoderSeqLen")
def decode(
    b: Builder,
    logits: TensorInfo,
    lengths: TensorInfo,
    blank: TensorInfo | None = None,
    *,
    merge_repeated: bool = True,
    classes_index_type: DType = dtypes.INT32,
    sequence_length_type: DType = dtypes.INT32,
) -> list[TensorInfo]:
    attrs = {"blank_index": blank.ints[0] if blank else -1, "merge_repeated": merge_repeated}
    classes, counts = b.apply("CTCGreedyDecoder", [logits, lengths], attrs, 2)
    return [b.cast(classes, classes_index_type), b.cast(counts, sequence_length_type)]


@lowers("CTCGreedyDecoder")
def decode_by_mask(b: Builder, logits: TensorInfo, mask: TensorInfo, *, ctc_merge_repeated: bool = True) -> TensorInfo:
    """Time comes first, and a sequence ends at the first zero of its mask."""
    ended = b.CumSum(b.cast(b.Equal(mask, 0), dtypes.INT32), 0)
    lengths = b.ReduceSum(b.cast(b.Equal(ended, 0), dtypes.INT32), [0], keepdims=0)
    classes, _ = decode(b, b.Transpose(logits, perm=(1, 0, 2)), lengths, merge_repeated=ctc_merge_repeated)
    return trailing(b, b.cast(classes, logits.dtype), 2)
