"""Integers, which the runtime computes as float32 or in 32 bits, and the last bit of a quotient."""

import functools
import itertools

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder, scalar_value
from nnport.backends.openvino.mappings.arithmetic import divide, is_constant_beyond, is_narrow
from nnport.backends.openvino.narrowing import WIDE_TYPES
from nnport.backends.openvino.workarounds.remedies import BEFORE_2025, BEFORE_2026, on_operators
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.analysis.traversal import source_of, uses_through
from nnport.ir.ops import families
from nnport.ir.ops.steps import with_rank
from nnport.ir.rewriting import Replacement
from nnport.ir.search import reachable

EXACT_IN_FLOAT32 = 2**24
_COUNTERS = frozenset({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size"})
_ON_COUNTS = families.RESHAPES | {
    *("Add", "Cast", "Ceil", "Concat", "Div", "Floor", "Identity", "Max", "Min", "Mod", "Mul", "Neg", "Range"),
    *("ReduceProd", "Sub", "Where"),
}
_MOST_TRACED = 200
_FARTHEST = 2**31 - 128  # The largest float32 that is an int32.
_PASS_BOUNDS_ON = frozenset({"Concat", "Convert", "Reshape", "Select", "Squeeze", "Unsqueeze"})


def _are_counts(*tensors: TensorInfo) -> bool:
    """Whether integers are narrow, or computed only from sizes, positions and small constants."""

    def sources(x: TensorInfo) -> list[TensorInfo]:
        kind = x.producer.kind if x.producer and not _is_count(x) else ""
        count = 1 if kind in families.SELECTIONS else None if kind in _ON_COUNTS else 0
        return x.producer.reads()[:count] if x.producer else []

    traced = list(itertools.islice(reachable(tensors, sources), _MOST_TRACED))
    return len(traced) < _MOST_TRACED and all(_is_count(x) or sources(x) for x in traced)


def stays_an_integer(x: TensorInfo) -> bool:
    """Whether a result counts to its last digit, and is not just made a float."""
    return dtypes.is_integer(x.dtype) and not all(
        user.op_type == "Convert" and dtypes.is_float(user.output.dtype) for user in x.consumers
    )


def integer_range(x: TensorInfo) -> tuple[int, int] | None:
    """The least and the greatest value of a constant, or of integers that were widened and perhaps centred."""
    x = source_of(x, {"Transpose", *families.RESHAPES})
    if x.constant is not None:
        return int(x.value.min(initial=0)), int(x.value.max(initial=0))
    if difference := x.made_by("Sub"):
        left, right = [None if each.made_by("Sub") else integer_range(each) for each in difference.reads()]
        return left and right and (left[0] - right[1], left[1] - right[0])
    source = x.producer.input(0) if x.producer and x.producer.op_type in ("Cast", "Convert") else x
    if source.dtype == dtypes.BOOL:
        return 0, 1
    return dtypes.limits(source.dtype) if is_narrow(source) else None


def _is_count(x: TensorInfo) -> bool:
    if x.constant is not None:
        return not is_constant_beyond(x, EXACT_IN_FLOAT32)
    is_size = x.elements is not None and None not in x.elements
    return x.dtype.kind in "biu" and (x.dtype.itemsize < 4 or is_size or bool(x.made_by(*_COUNTERS)))


@on_operators("Add", "Div", "Mul", "ReduceL1", "ReduceProd", "ReduceSum", "Sub")
def narrow_integers_saturate(b: Builder, op: OperationInfo) -> Replacement:
    """Integers of 8 and 16 bits saturate where they should wrap, and their quotient is rounded to the nearest."""
    if not is_narrow(op.input(0)):
        return None
    (wide,) = b.repeat(op, [b.cast(x, dtypes.INT32) if is_narrow(x) else x for x in op.reads()])
    return b.cast(wide, op.output.dtype)


@on_operators("Cast")
def short_integers_do_not_wrap(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """A cast to 16 bits does not wrap, as those are held in 32, and before 2025 one to 8 bits saturates."""
    x, to = op.input(0), op.output.dtype
    if not is_narrow(op.output) or x.dtype.kind not in "iu" or np.can_cast(x.dtype, to):
        return None
    lowest, highest = dtypes.limits(to)
    x = b.BitwiseAnd(b.cast(x, dtypes.INT32), highest - lowest)
    return b.layer("Convert", b.Add(b.BitwiseXor(x, -lowest), lowest) if lowest else x, destination_type=to)


@on_operators("BitwiseNot", versions=BEFORE_2025)
def inverted_short_integers(b: Builder, op: OperationInfo) -> Replacement:
    """uint16 is inverted in 32 bits, and then saturates."""
    return b.BitwiseXor(op.input(0), 0xFFFF) if op.output.dtype == np.uint16 else None


@on_operators("Where", versions=BEFORE_2026)
def selected_slice_bound(b: Builder, op: OperationInfo) -> Replacement:
    """Integers are selected as float32, in which a slice's farthest end overflows to the other side."""
    if not dtypes.is_integer(op.output.dtype) or not any(map(_is_farthest, op.reads())):
        return None
    uses = uses_through(op.output, lambda user, _: user.op_type in _PASS_BOUNDS_ON)
    if not all(user.op_type in _PASS_BOUNDS_ON or (user.op_type == "Slice" and index) for user, index in uses):
        return None
    return b.repeat(op, [b.Min(x, _FARTHEST) if _is_farthest(x) else x for x in op.reads()])


def _is_farthest(x: TensorInfo) -> bool:
    return x.constant is not None and max(x.ints, default=0) > _FARTHEST


@on_operators("Div", "Mod")
def integer_division_in_floats(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """Integers are divided as float32."""
    x, y = op.reads()
    if not dtypes.is_integer(x.dtype) or x.dtype == np.uint32 or _are_counts(x, y):  # See `uint32_as_int32`.
        return None
    quotient = _refined_quotient(b, x, y)
    remainder, sign = b.Sub(x, b.Mul(quotient, y)), b.Sign(x if op.attrs.get("fmod", 1) else y)
    excess = b.Where(b.Less(b.Mul(remainder, sign), 0), b.Mul(sign, b.Sign(y)), 0)
    return b.Sub(quotient, excess) if op.kind == "Div" else b.Add(remainder, b.Mul(excess, y))


@on_operators("Div")
def truncated_quotient(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """Floats are divided by multiplying with the reciprocal, whose last bit shows where the fraction is cut off."""
    x, y = op.reads()
    if dtypes.is_integer(x.dtype) or not any(map(_truncates, op.output.consumers)):
        return None
    if y.constant is not None and (np.abs(np.frexp(y.value)[0]) == 0.5).all():  # Powers of two.
        return None
    refined = _refined_quotient(b, x, y)
    return b.Where(b.IsNaN(refined), divide(b, x, y), refined)


def _truncates(layer: OperationInfo) -> bool:
    is_cast = layer.op_type == "Convert" and dtypes.is_integer(layer.output.dtype)
    return is_cast or layer.op_type in ("Floor", "Ceiling")


def _refined_quotient(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    estimate = divide(b, x, y)
    return b.Add(estimate, divide(b, b.Sub(x, b.Mul(estimate, y)), y))


@on_operators("Pow")
def integer_power_in_floats(b: Builder, op: OperationInfo) -> Replacement:
    """Powers of integers are computed as float32, where products are exact, and wrap."""
    x, exponent = op.reads()
    if not dtypes.is_integer(x.dtype) or dtypes.is_float(exponent.dtype) or scalar_value(exponent) not in range(1, 9):
        return None
    x = x if x.shape is None else with_rank(b, x, exponent.rank)
    return functools.reduce(b.Mul, [x] * scalar_value(exponent))


@on_operators("Abs")
def absolute_value_of_sizes(b: Builder, op: OperationInfo) -> Replacement:
    """Whatever is computed from dynamic sizes is taken not to be negative, and its Abs is dropped."""

    def sources(x: TensorInfo) -> list[TensorInfo]:
        return x.producer.reads() if x.producer and shapes.is_static(x.shape) else []

    x = op.input(0)
    traced = itertools.islice(reachable([x], sources), _MOST_TRACED)
    has_sizes = any(each.made_by("Shape", "Size") for each in traced)
    return b.Max(x, b.Neg(x)) if has_sizes and x.dtype.kind != "u" else None


@on_operators("Pad")
def pad_value_in_floats(b: Builder, op: OperationInfo) -> Replacement:
    """The integer that a Pad adds is rounded to float32."""
    x, pads, value, axes = op.input(0), op.input(1), op.optional_input(2), op.optional_input(3)
    filler = scalar_value(value) or 0
    if op.attrs["mode"] != "constant" or not dtypes.is_integer(x.dtype) or abs(filler) <= EXACT_IN_FLOAT32:
        return None
    inside = b.Pad(b.full(b.Shape(x), 1, x.dtype), pads, None, axes)
    return b.Where(b.Equal(inside, 0), filler, b.Pad(x, pads, None, axes))


@on_operators("ScatterElements", "ScatterND")
def scattered_booleans(b: Builder, op: OperationInfo) -> Replacement:
    """Booleans are kept in bytes, where two that are true add up to 2."""
    return b.repeat(op, reduction="max") if op.attrs["reduction"] == "add" and op.output.dtype == dtypes.BOOL else None


def _cast_at_the_inputs(cast: OperationInfo) -> None:
    b, data = Builder(cast.graph, cast.origin), _moved_data(cast.input(0))
    early = {x: b.cast(x, cast.output.dtype) for x in data if x.producer is None}
    for move in filter({x.producer for x in data}.__contains__, cast.graph.topological_order()):
        inputs = [early[x] for x in _data_inputs(move.output)]
        early.update(zip(move.outputs, b.repeat(move, [*inputs, *move.inputs[len(inputs) :]])))
    cast.graph.substitute(cast.output, early[cast.input(0)])
    cast.graph.erase(cast)


@on_operators("Cast", stage="inputs", remedy=_cast_at_the_inputs)
def moved_wide_input(cast: OperationInfo) -> bool:
    """A layer that moves a 64-bit input keeps 32 bits of it, and only a Convert of the input itself gets all."""
    x, to = cast.input(0), cast.output.dtype
    needs_all = x.dtype in WIDE_TYPES and to != dtypes.BOOL and dtypes.is_float(x.dtype) != dtypes.is_float(to)
    if not needs_all or x.producer is None or cast.graph.parent is not None:
        return False
    return all(each.producer is None or _data_inputs(each) for each in _moved_data(x))


def _moved_data(x: TensorInfo) -> list[TensorInfo]:
    return list(reachable([x], _data_inputs))


def _data_inputs(x: TensorInfo) -> list[TensorInfo]:
    move = x.made_by(*families.DATA_MOVEMENT)
    return move.reads()[: None if move.kind == "Concat" else 1] if move else []
