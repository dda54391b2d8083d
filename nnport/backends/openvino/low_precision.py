"""Keeping the numbers where the runtime moves a quantized model's scales towards its outputs. They pass barriers."""

import math

import numpy as np

from nnport.backends.openvino.layers import add_layer
from nnport.backends.openvino.neighbours import (
    ARITHMETIC,
    MOVES,
    REDUCTIONS,
    WEIGHTED,
    before_chain,
    chain,
    is_fixed,
    is_made_by,
    normalizes,
    readers_past,
    reads_a_vector,
)
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes, shapes


def guard_scales(graph: UGraph) -> None:
    if not graph.find("FakeQuantize"):
        return
    for op in graph.find("Add", "Subtract"):
        _spread_offsets(op)
    # A normalization would take the integers, with an epsilon meant for the floats.
    normalized = [op.input(0) for op in graph.walk() if normalizes(op)]
    offset = [x for op in graph.find("Add", "Subtract") if _passes_for_a_zero_point(op) for x in op.reads()]
    shifted = [op.output for op in graph.find("BatchNormInference", *ARITHMETIC) if _shifts_a_dynamic_quantization(op)]
    gathered = [op.input(0) for op in graph.find("Gather") if _displaces_scales(op)]
    reduced = [op.input(0) for op in graph.walk() if _reduces_scaled_rows(op)]
    # The integer kernels for groups in three dimensions are wrong.
    volumes = [op.input(0) for op in graph.find("GroupConvolution") if len(op.output.shape or ()) == 5]
    for x in dict.fromkeys(normalized + offset + shifted + gathered + reduced + volumes):
        _stop_scale(x)


def _spread_offsets(op: OperationInfo) -> None:
    """Offsets that are as many as the factors before them are taken to lie along the same axis, so repeat them."""
    for index, offsets in enumerate(op.reads()):
        product = op.input(1 - index).producer
        if offsets.constant is None or product is None or product.op_type not in ("Divide", "Multiply"):
            continue
        for factors in filter(is_fixed, product.reads()):
            both = np.broadcast_shapes(factors.sizes, offsets.sizes)
            if math.prod(factors.sizes) == offsets.constant.size < math.prod(both):
                op.set_input(index, Builder(op.graph).constant(np.broadcast_to(offsets.value, both)))


def _passes_for_a_zero_point(op: OperationInfo) -> bool:
    """Whether this shifts quantized values on their way to a layer with weights, so that the shift would be rounded."""
    if not any(map(is_fixed, op.reads())) or is_made_by(op.input(0), "Convert"):
        return False
    between = ARITHMETIC | MOVES | {"MaxPool", "Negative"}
    is_quantized = is_made_by(before_chain(op.output, between), "Convert", "FakeQuantize")
    return is_quantized and any(user.op_type in WEIGHTED for user in readers_past(op.output, between))


def _shifts_a_dynamic_quantization(op: OperationInfo) -> bool:
    """Whether a vector would move into a FakeQuantize of dynamic shape, which then applies one channel's to all."""
    if shapes.is_static(op.output.shape) or not reads_a_vector(op):
        return False
    is_bias = any(is_made_by(each, *WEIGHTED) and len(each.uses) == 1 for each in op.reads())
    return not is_bias and any(each.op_type == "FakeQuantize" for each in chain(op.output))


def _displaces_scales(gather: OperationInfo) -> bool:
    """Whether the rank changes, so that a scale for each channel would land on another axis."""
    x, indices = gather.reads()[:2]
    has_one_scale = x.producer is not None and x.producer.op_type == "FakeQuantize" and not reads_a_vector(x.producer)
    return len(indices.shape or ()) != 1 and not is_fixed(x) and not has_one_scale


def _reduces_scaled_rows(op: OperationInfo) -> bool:
    """Behind a reduction of rank 3, a vector would be laid along the wrong axis."""
    if op.op_type not in REDUCTIONS or len(op.input(0).shape or ()) != 3:
        return False
    before = op.input(0).producer
    return before is not None and before.op_type in ARITHMETIC and reads_a_vector(before)


def _stop_scale(x: TensorInfo) -> None:
    if x.producer is not None and dtypes.is_float(x.dtype) and not is_fixed(x):
        b = Builder(x.producer.graph, x.producer.origin)
        b.graph.redirect(x, without_scale(b, x), spare=b.created)


def without_scale(b: Builder, x: TensorInfo) -> TensorInfo:
    """The same values, which the runtime holds as floats. No scale passes a Maximum, even one that changes nothing."""
    return add_layer(b, "Maximum", [x, b.constant(-np.inf, x.dtype)], [x.type], {})[0]
