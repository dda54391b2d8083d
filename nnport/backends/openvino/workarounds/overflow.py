"""The integer kernels of x86 without VNNI, which add two products in 16 bits.

A layer with weights becomes the sum of two, whose weights are small and even. The file holds the weights once: the
runtime computes the parts when it loads the model.
"""

import functools
import math

import numpy as np

from nnport.backends import x86
from nnport.backends.openvino import neighbours
from nnport.backends.openvino.layers import LayerBuilder, convert
from nnport.backends.openvino.neighbours import (
    is_constant,
    is_made_by,
)
from nnport.backends.openvino.workarounds.remedies import (
    on_layers,
    without_scale,
)
from nnport.ir import Array, Builder, Constant, OperationInfo, TensorInfo, dtypes
from nnport.ir.search import reachable

# The runtime hands these the integers, and scales their result.
_KEEP_INTEGERS = neighbours.DATA_MOVEMENT | {
    *("AvgPool", "Clamp", "Concat", "Interpolate", "MaxPool", "Negative", "Pad", "ReduceMax", "ReduceMin", "ReLU"),
    *("Slice", "SpaceToDepth", "Split", "StridedSlice", "Tile", "VariadicSplit"),
}
_AFFINE = frozenset({"Add", "Divide", "Multiply", "Subtract"})
_without_vnni = functools.partial(on_layers, stage="overflow", processor=x86.NO_VNNI)


def _quantized_factors(op: OperationInfo) -> list[int]:
    """Their positions, if a layer would multiply integers by integers."""
    factors = [index for index, x in enumerate(op.reads()) if _quantizations(x)]
    has_zero_point = op.op_type in neighbours.WEIGHTED and _is_for_a_zero_point(op.input(1))
    return [] if len(factors) < 2 or has_zero_point else factors


def _quantizations(x: TensorInfo) -> list[OperationInfo]:
    """The layers whose 8-bit integers the runtime may pass on, with a scale, in place of these floats."""

    def sources(y: TensorInfo) -> list[TensorInfo]:
        if (op := y.producer) is None or (op.op_type == "Divide" and is_constant(y)):  # It is decompressed on loading.
            return []
        passes = op.op_type in _KEEP_INTEGERS or (op.op_type in _AFFINE and any(map(is_constant, op.reads())))
        return [each for each in op.reads() if passes and dtypes.is_float(each.dtype)]

    layers = [y.producer for y in reachable([x] * dtypes.is_float(x.dtype), sources) if y.producer]
    from_bytes = [op for op in layers if op.op_type == "Convert" and op.input(0).dtype in (np.int8, np.uint8)]
    return from_bytes + [op for op in layers if op.op_type == "FakeQuantize"]


def _may_get_signed_data(op: OperationInfo) -> bool:
    if op.op_type.endswith("Convolution") and is_made_by(op.input(0), "FakeQuantize"):  # That is made unsigned for it.
        return False
    return any(map(_is_signed, _quantizations(op.input(0))))


def _is_signed(quantization: OperationInfo) -> bool:
    if quantization.op_type == "Convert":
        return quantization.input(0).dtype == np.int8
    low, high = quantization.input(3).value, quantization.input(4).value
    return bool((np.abs(low + high) < (high - low) / 100).any())  # Centred on zero, to within a step or so.


def _symmetric_weights(x: TensorInfo) -> Constant | None:
    """The int8 constant that only a scale makes this tensor of."""
    if not is_constant(x):
        return None
    for layer in ("Multiply", "Convert"):
        if x.producer is None or x.producer.op_type != layer:
            return None
        x = x.producer.input(0)
    return x.constant if x.dtype == np.int8 else None


def _is_for_a_zero_point(weights: TensorInfo) -> bool:
    """The runtime multiplies by weights with a zero point in floats, and `without_zero_point` makes a safe filter."""
    if (op := weights.producer) is None:
        return False
    if op.op_type == "FakeQuantize":
        return op.input(0).constant is not None and weights.size(0) == 1
    return is_constant(weights) and is_made_by(op.input(0), "Subtract")


def _can_overflow(op: OperationInfo, weights: Array) -> bool:
    if op.op_type == "MatMul":
        rows = weights if op.attrs["transpose_b"] or weights.ndim == 1 else weights.swapaxes(-1, -2)
        return x86.can_overflow(rows, rows.shape[-1])
    filters = weights if op.op_type.startswith("Group") else weights[None]  # [groups, outputs, channels, ...]
    filters = filters.swapaxes(1, 2) if op.op_type.endswith("BackpropData") else filters
    groups, outputs, channels, *_ = filters.shape
    if groups > 1 and outputs == channels == 1:  # Depthwise kernels widen their operands first.
        return False
    return x86.can_overflow(filters.reshape(groups * outputs, math.prod(filters.shape[2:])), channels)


def _split(op: OperationInfo) -> None:
    """With w = 4 * high + low, the parts are 2 * high at twice the scale, and 2 * low at half of it."""
    b, (x, weights), stored = LayerBuilder(op), op.reads(), TensorInfo(constant=_symmetric_weights(op.input(1)))
    assert weights.producer is not None
    scale, wide = weights.producer.input(1), stored.type._replace(dtype=dtypes.INT32)

    def product(part: TensorInfo, factor: float) -> TensorInfo:
        floats = convert(b, convert(b, part, stored.dtype), weights.dtype)
        return b.layer(op.op_type, x, b.layer("Multiply", floats, b.Mul(scale, factor), like=weights.type), **op.attrs)

    whole = convert(b, stored, wide.dtype)
    low = b.layer("FloorMod", whole, np.int32(4), like=wide)
    twice_high = b.layer("Divide", b.layer("Subtract", whole, low, like=wide), np.int32(2), like=wide)
    total = b.layer("Add", product(twice_high, 2), product(b.layer("Add", low, low, like=wide), 0.5))
    total.name = op.output.name
    op.graph.redirect(op.output, total)
    op.graph.erase(op)


@_without_vnni(*neighbours.WEIGHTED, remedy=_split)
def int8_overflow(op: OperationInfo, *, assume_vnni: bool = False) -> bool:
    """Large weights overflow in an integer kernel, and for signed data some halve them, which loses their last bit."""
    if assume_vnni or not _quantized_factors(op) or (stored := _symmetric_weights(op.input(1))) is None:
        return False
    is_inexact = _may_get_signed_data(op) or _can_overflow(op, stored.array())
    stored.release()
    return is_inexact


def _compute_in_floats(op: OperationInfo) -> None:
    for index in [index for index in _quantized_factors(op) if not is_constant(op.input(index))]:
        op.set_input(index, without_scale(Builder(op.graph, op.origin), op.input(index)))


@_without_vnni(*neighbours.WEIGHTED, "ScaledDotProductAttention", remedy=_compute_in_floats)
def activations_overflow(op: OperationInfo, *, assume_vnni: bool = False) -> bool:
    """A product of integers that has no weights to split, such as that of two activations, overflows."""
    has_weights = op.op_type in neighbours.WEIGHTED and _symmetric_weights(op.input(1)) is not None
    return not assume_vnni and not has_weights and bool(_quantized_factors(op))
