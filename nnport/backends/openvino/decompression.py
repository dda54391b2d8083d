"""Choosing the quantized weights that the runtime is to turn into floats when it loads the model.

It keeps integers that are behind Convert and Multiply, and hands them to kernels of which some compute wrongly, or
fail. Behind Convert and Divide, the file is as small, and the kernels get floats.
"""

import math

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder
from nnport.backends.openvino.neighbours import is_made_by
from nnport.ir import OperationInfo, TensorInfo, UGraph, dtypes

_MOVES = frozenset({"Concat", "Convert", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze", "VariadicSplit"})
_RECURRENT = frozenset({"GRUCell", "GRUSequence", "LSTMCell", "LSTMSequence", "RNNSequence"})


def choose_decompression(graph: UGraph) -> None:
    on_integers = any(op.attrs.get("levels") == 256 and op.input(1).shape == () for op in graph.operations)
    scalings = [op for op in graph.find("Multiply") if _stored(op.input(0)) and op.input(1).constant is not None]
    for op in scalings:
        if any(_mishandles(*use, op, on_integers) for use in _final_uses(op.output)):
            with np.errstate(divide="ignore", over="ignore"):
                inverse = np.asarray(1 / op.input(1).value)
            op.graph.redirect(op.output, LayerBuilder(op).layer("Divide", op.input(0), inverse))
            op.graph.erase(op)


def _stored(x: TensorInfo) -> TensorInfo | None:
    """The narrow constant that a tensor is made of, with or without a zero point."""
    if x.producer is not None and x.producer.op_type == "Subtract":
        x = x.producer.input(0)
    source = x.producer.input(0) if x.producer is not None and x.producer.op_type == "Convert" else x
    return source if source is not x and source.constant is not None and dtypes.bits(source.dtype) <= 16 else None


def _final_uses(weights: TensorInfo) -> list[tuple[OperationInfo, int]]:
    """The uses that are left once the runtime has done what only moves the weights."""
    uses, pending, seen = [], [weights], set()
    while pending:
        for user, index in pending.pop().uses:
            if user.op_type not in _MOVES and not (user.op_type == "Gather" and user.input(1).constant is not None):
                uses.append((user, index))
            elif user not in seen:
                seen.add(user)
                pending += user.outputs
    return uses


def _mishandles(user: OperationInfo, index: int, scaling: OperationInfo, on_integers: bool) -> bool:
    weights, scale = user.input(index), scaling.input(1)
    if user.op_type in _RECURRENT:
        return True
    if "Convolution" in user.op_type and not _suits_integer_convolutions(scaling.input(0), user):
        return True
    if user.op_type == "Convolution":  # It may become a MatMul, without its strides and pads.
        return (weights.shape or ())[2:] == (1, 1) and (not on_integers or _is_no_matmul(user))
    if math.prod(scale.sizes) == 1:
        return False
    if user.op_type == "Gather":
        return weights is not scaling.output or user.input(2).ints != [0] or math.prod(scale.sizes[1:]) != 1
    if user.op_type == "MatMul":
        return index != 1 or not _scales_each_output(scaling, weights, 0 if user.attrs["transpose_b"] else -1)
    return False


def _is_no_matmul(conv: OperationInfo) -> bool:
    """With the integer kernels turned off, even an int8 model's convolution becomes a MatMul beside a move."""
    if is_made_by(conv.input(0), "Reshape", "Transpose"):  # The MatMul would read their input, whatever its shape.
        return True
    if set(conv.attrs["strides"]) == {1} and not any((*conv.attrs["pads_begin"], *conv.attrs["pads_end"])):
        return False
    results = [conv.output, *[user.output for user in conv.output.consumers if user.op_type == "Add"]]
    return any(user.op_type in ("Reshape", "Transpose") for each in results for user in each.consumers)


def _suits_integer_convolutions(weights: TensorInfo, user: OperationInfo) -> bool:
    """They take only int8. With a zero point the runtime turns to floats by itself, unless they are transposed."""
    stored = _stored(weights)
    if weights.producer is not None and weights.producer.op_type == "Subtract":
        return not user.op_type.endswith("BackpropData")
    return stored is not None and stored.dtype != dtypes.UINT8


def _scales_each_output(scaling: OperationInfo, weights: TensorInfo, axis: int) -> bool:
    """Whether each output of a matrix, along this axis, has one scale, or one for each block of its weights."""
    scale, source = scaling.input(1), weights.producer
    if len(weights.shape or ()) != 2 or scale.dims[axis] != weights.dims[axis]:
        return False
    in_blocks = source is not None and source.op_type == "Reshape" and source.input(0) is scaling.output
    return (source is scaling or in_blocks) and scale.rank == 2 + in_blocks and scale.dims[-2 if axis else -1] == 1
