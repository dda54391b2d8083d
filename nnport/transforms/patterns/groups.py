"""Parallel convolutions over the parts of one tensor."""

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.analysis.pieces import Piece, piece
from nnport.ir.patterns import op
from nnport.transforms.registry import rules

fuse_grouped_conv = rules("fuse_grouped_conv", "Split, parallel convolutions and Concat become one grouped convolution")


@fuse_grouped_conv(op.Concat(op["Conv", "ConvTranspose"]("part", op.constant("weights")).named("first"), axis=1))
def grouped_conv(
    b: Builder, root: OperationInfo, first: OperationInfo, part: TensorInfo, weights: TensorInfo
) -> TensorInfo | None:
    count = len(root.inputs)
    if count < 2 or (start := piece(part)) is None or start.source.size(1) != count * start.stop:
        return None
    convs = []
    for index in range(count):
        conv = sole_producer(root.input(index), first.kind)
        if conv is None or conv.attrs != first.attrs or conv.input(1).shape != weights.shape:
            return None
        wanted = Piece(start.source, 1, index * start.stop, (index + 1) * start.stop)
        if piece(conv.input(0)) != wanted or any(each and each.constant is None for each in conv.inputs[1:]):
            return None
        convs.append(conv)
    biases = [conv.optional_input(2) for conv in convs]
    zeros = np.zeros(first.output.size(1), weights.dtype)
    bias = b.Concat(*[each or zeros for each in biases], axis=0) if any(biases) else None
    joined = b.Concat(*[conv.input(1) for conv in convs], axis=0)
    return b.repeat(first, [start.source, joined, bias], group=count * first.attrs["group"])[0]
