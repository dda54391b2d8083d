"""Quantized weights that the runtime hands to a kernel which computes wrongly, or fails.

It keeps integers that are behind Convert and Multiply. Behind Convert and Divide, the file is as small, and the kernels
get floats.
"""

import math

import numpy as np

from nnport.backends.openvino import neighbours
from nnport.backends.openvino.layers import LayerBuilder
from nnport.backends.openvino.neighbours import is_made_by
from nnport.backends.openvino.workarounds.remedies import BEFORE_2025, on_layers
from nnport.ir import Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.traversal import uses_through

_FOLDED = frozenset({"Concat", "Convert", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze", "VariadicSplit"})
_RECURRENT = frozenset({"GRUCell", "GRUSequence", "LSTMCell", "LSTMSequence", "RNNSequence"})


def _divide(scaling: OperationInfo) -> None:
    with np.errstate(divide="ignore", over="ignore"):
        inverse = np.asarray(1 / scaling.input(1).value)
    scaling.graph.redirect(scaling.output, LayerBuilder(scaling).layer("Divide", scaling.input(0), inverse))
    scaling.graph.erase(scaling)


def _stored(x: TensorInfo) -> TensorInfo | None:
    """The narrow constant that a tensor is made of, with or without a zero point."""
    if x.producer is not None and x.producer.op_type == "Subtract":
        x = x.producer.input(0)
    source = x.producer.input(0) if x.producer is not None and x.producer.op_type == "Convert" else x
    return source if source is not x and source.constant is not None and dtypes.bits(source.dtype) <= 16 else None


def _is_scaling(op: OperationInfo) -> bool:
    return _stored(op.input(0)) is not None and op.input(1).constant is not None


_in_floats = on_layers("Multiply", stage="decompression", remedy=_divide, precondition=_is_scaling)


def _final_uses(scaling: OperationInfo, *layers: str) -> list[tuple[OperationInfo, int]]:
    """The uses by these layers, once the runtime has folded what only moves the weights."""

    def is_folded(user: OperationInfo, _: int = 0) -> bool:
        return user.op_type in _FOLDED or (user.op_type == "Gather" and user.input(1).constant is not None)

    return [use for use in uses_through(scaling.output, is_folded) if use[0].op_type in layers and not is_folded(*use)]


@_in_floats
def quantized_recurrent_weights(scaling: OperationInfo) -> bool:
    """The recurrent kernels take no quantized weights."""
    return bool(_final_uses(scaling, *_RECURRENT))


@_in_floats
def unsigned_convolution_weights(scaling: OperationInfo) -> bool:
    """Integer convolutions take only int8, and only those that are not transposed turn to floats for a zero point."""
    layers = {user.op_type for user, _ in _final_uses(scaling, *neighbours.CONVOLUTIONS, "DeformableConvolution")}
    if is_made_by(scaling.input(0), "Subtract"):
        return any(layer.endswith("BackpropData") for layer in layers)
    return bool(layers) and (stored := _stored(scaling.input(0))) is not None and stored.dtype == dtypes.UINT8


@_in_floats
def pointwise_convolution_as_product(scaling: OperationInfo, *, model: UGraph) -> bool:
    """A pointwise convolution with quantized weights becomes a MatMul, without its strides and pads."""
    uses = _final_uses(scaling, "Convolution")
    convs = [user for user, index in uses if (user.input(index).shape or ())[2:] == (1, 1)]
    if not convs or any(map(_is_no_matmul, convs)):
        return bool(convs)
    return not any(op.attrs.get("levels") == 256 and op.input(1).shape == () for op in model.operations)


def _is_no_matmul(conv: OperationInfo) -> bool:
    """With the integer kernels turned off, even an int8 model's convolution becomes a MatMul beside a move."""
    if is_made_by(conv.input(0), "Reshape", "Transpose"):  # The MatMul would read their input, whatever its shape.
        return True
    if set(conv.attrs["strides"]) == {1} and not any((*conv.attrs["pads_begin"], *conv.attrs["pads_end"])):
        return False
    results = [conv.output, *[user.output for user in conv.output.consumers if user.op_type == "Add"]]
    return any(user.op_type in ("Reshape", "Transpose") for each in results for user in each.consumers)


@_in_floats
def gather_from_quantized_table(scaling: OperationInfo) -> bool:
    """A Gather from a quantized table takes one scale, or those of each row that it gathers."""
    sizes, uses = scaling.input(1).sizes, _final_uses(scaling, "Gather")
    return math.prod(sizes) > 1 and not all(
        user.input(2).ints == [0] and _scales_each_row(scaling, user.input(at)) for user, at in uses
    )


def _scales_each_row(scaling: OperationInfo, table: TensorInfo) -> bool:
    if table is scaling.output:
        return math.prod(scaling.input(1).sizes[1:]) == 1
    return scaling.input(1).rank == 3 and _scales_each_output(scaling, table, 0)


@_in_floats
def scales_across_product(scaling: OperationInfo) -> bool:
    """A product takes quantized weights only as its second factor, with scales for its outputs or their blocks."""
    return math.prod(scaling.input(1).sizes) > 1 and any(
        index != 1 or not _scales_each_output(scaling, user.input(index), 0 if user.attrs["transpose_b"] else -1)
        for user, index in _final_uses(scaling, "MatMul")
    )


def _scales_each_output(scaling: OperationInfo, weights: TensorInfo, axis: int) -> bool:
    """Whether each output of a matrix, along this axis, has one scale, or one for each block of its weights."""
    scale, source = scaling.input(1), weights.producer
    if len(weights.shape or ()) != 2 or scale.dims[axis] != weights.dims[axis]:
        return False
    in_blocks = source is not None and source.op_type == "Reshape" and source.input(0) is scaling.output
    return (source is scaling or in_blocks) and scale.rank == 2 + in_blocks and scale.dims[-2 if axis else -1] == 1


def _scale_each_output(scaling: OperationInfo) -> None:
    (product, _), *others = _final_uses(scaling, "MatMul")
    if others or product.input(1) is not scaling.output or scaling.output.rank != 2:
        return _divide(scaling)
    rows, columns = scaling.output.sizes
    scales = np.full((rows, 1) if product.attrs["transpose_b"] else (1, columns), scaling.input(1).value.reshape(()))
    return scaling.set_input(1, TensorInfo(constant=Constant.of(scales)))


@on_layers("Multiply", stage="decompression", remedy=_scale_each_output, precondition=_is_scaling, versions=BEFORE_2025)
def one_scale_for_a_product(scaling: OperationInfo) -> bool:
    """A product of floats and quantized weights reads a scale for each output, even where there is only one."""
    uses = _final_uses(scaling, "MatMul")
    return math.prod(scaling.input(1).sizes) == 1 and any(index == 1 for _, index in uses)
