"""Quantized models, whose scales the runtime moves towards the outputs, even across a barrier."""

import functools
import math

import numpy as np

from nnport.backends.openvino import neighbours
from nnport.backends.openvino.layers import scalar_value
from nnport.backends.openvino.neighbours import (
    before_chain,
    consumers_through,
    is_constant,
    is_made_by,
    post_ops,
)
from nnport.backends.openvino.quantized_moves import dequantization_of
from nnport.backends.openvino.workarounds.remedies import (
    barrier_after,
    on_layers,
    on_operators,
    read_through,
    without_scale,
)
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.rewriting import Replacement


def _stop_scale(x: TensorInfo) -> None:
    if _may_carry_a_scale(x):
        read_through(without_scale, x)


def _may_carry_a_scale(x: TensorInfo) -> bool:
    stops = [op for op in (x.producer, *x.consumers[:1] * (len(x.uses) == 1)) if op and op.op_type == "Maximum"]
    is_stopped = any(scalar_value(op.input(1)) == -np.inf for op in stops)
    return x.producer is not None and dtypes.is_float(x.dtype) and not is_constant(x) and not is_stopped


_in_floats = functools.partial(
    on_layers,
    stage="low precision",
    remedy=lambda op: _stop_scale(op.input(0)),
    precondition=lambda op: _may_carry_a_scale(op.input(0)),
)


@_in_floats(*neighbours.NORMALIZING)
def normalized_integers(op: OperationInfo) -> bool:
    """A normalization takes the integers, with an epsilon that is meant for the floats."""
    return neighbours.normalizes(op)


@_in_floats("Gather")
def gather_displaces_scales(gather: OperationInfo) -> bool:
    """Where a Gather changes the rank, a scale for each channel lands on another axis."""
    x, indices = gather.reads()[:2]
    has_one_scale = x.producer and is_made_by(x, "FakeQuantize") and not neighbours.reads_a_vector(x.producer)
    return len(indices.shape or ()) != 1 and not has_one_scale


@_in_floats(*neighbours.REDUCTIONS)
def scaled_rows_before_reduction(op: OperationInfo) -> bool:
    """Moved behind a reduction of rank 3, a vector is laid along the wrong axis."""
    before = op.input(0).producer if len(op.input(0).shape or ()) == 3 else None
    return before is not None and before.op_type in neighbours.ARITHMETIC and neighbours.reads_a_vector(before)


@_in_floats("GroupConvolution")
def quantized_groups_in_3d(op: OperationInfo) -> bool:
    """The integer kernels for groups in three dimensions are wrong."""
    return len(op.output.shape or ()) == 5


@on_layers("Add", "Subtract", stage="low precision", remedy=lambda op: list(map(_stop_scale, op.reads())))
def shift_becomes_zero_point(op: OperationInfo) -> bool:
    """A shift of quantized values on their way to a layer with weights passes for a zero point, and is rounded."""
    if not any(map(is_constant, op.reads())) or is_made_by(op.input(0), "Convert"):
        return False
    between = neighbours.ARITHMETIC | neighbours.DATA_MOVEMENT | {"MaxPool", "Negative"}
    is_quantized = is_made_by(before_chain(op.output, between), "Convert", "FakeQuantize")
    return is_quantized and any(user.op_type in neighbours.WEIGHTED for user in consumers_through(op.output, between))


@on_layers(
    "BatchNormInference", *neighbours.ARITHMETIC, stage="low precision", remedy=lambda op: _stop_scale(op.output)
)
def vector_before_dynamic_quantization(op: OperationInfo) -> bool:
    """A vector moves into a FakeQuantize of dynamic shape, which then applies one channel's value to all."""
    if shapes.is_static(op.output.shape) or not neighbours.reads_a_vector(op):
        return False
    is_bias = any(is_made_by(each, *neighbours.WEIGHTED) and len(each.uses) == 1 for each in op.reads())
    return not is_bias and any(each.op_type == "FakeQuantize" for each in post_ops(op.output))


def _spread_offsets(op: OperationInfo) -> None:
    for index, shape in _misplaced_offsets(op).items():
        op.set_input(index, Builder(op.graph).constant(np.broadcast_to(op.input(index).value, shape)))


@on_layers("Add", "Subtract", stage="offsets", remedy=_spread_offsets)
def offsets_along_another_axis(op: OperationInfo) -> bool:
    """Offsets that are as many as the factors before them are taken to lie along the same axis."""
    return bool(_misplaced_offsets(op))


def _misplaced_offsets(op: OperationInfo) -> dict[int, tuple[int, ...]]:
    """By their position, the shape that holds both them and the factors."""
    found = {}
    for index, offsets in enumerate(op.reads()):
        product = op.input(1 - index).producer
        if offsets.constant is None or product is None or product.op_type not in ("Divide", "Multiply"):
            continue
        for factors in filter(is_constant, product.reads()):
            both = np.broadcast_shapes(factors.sizes, offsets.sizes)
            if math.prod(factors.sizes) == offsets.constant.size < math.prod(both):
                found[index] = both
    return found


@barrier_after("FakeQuantize")
def factors_after_quantization(op: OperationInfo) -> bool:
    """The factors after a FakeQuantize join it, and the layer before it takes them for one per channel."""
    x, after = before_chain(op.input(0)), post_ops(op.output)
    if is_made_by(x, "MatMul"):
        return any(each.op_type in ("Divide", "Multiply") and neighbours.varies_by_row(each) for each in after)
    return is_made_by(x, "Convolution", "GroupConvolution") and any(map(neighbours.varies_in_space, after))


@barrier_after("Convert")
def quantized_short_integers(op: OperationInfo) -> bool:
    """A FakeQuantize reads the 16-bit integers before a Convert, which it cannot."""
    is_short = op.input(0).constant is None and op.input(0).dtype.name in ("int16", "uint16")
    return is_short and any(each.op_type == "FakeQuantize" for each in post_ops(op.output))


@on_operators("Clip")
def bound_between_levels(b: Builder, op: OperationInfo) -> Replacement:
    """A Clip is applied to the integers that a tensor is dequantized from, so that its bounds are rounded."""
    x, low, high = op.input(0), op.optional_input(1), op.optional_input(2)
    if (source := dequantization_of(x)) is None or source.input(1).constant is None:
        return None
    bounds = [bound for bound in map(scalar_value, (low, high)) if bound is not None]
    levels = np.divide.outer(np.array(bounds, float), source.input(1).value.astype(float))
    if not (np.abs(levels[np.abs(levels) < 256] % 1 - 0.5) < 0.5 - 1e-3).any():
        return None
    x = x if low is None else b.Where(b.Less(x, low), low, x)
    return x if high is None else b.Where(b.Less(high, x), high, x)
