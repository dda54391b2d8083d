"""Arithmetic, with the corrections that make the CPU plugin's results exact.

It divides integers as float32, divides floats by multiplying with the reciprocal, and saturates narrow integers.
"""

import functools

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder, maps, scalar
from nnport.errors import Unsupported
from nnport.ir import TensorInfo, TensorType, dtypes, shapes
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.ops import families

EXACT_IN_FLOAT32 = 2**24
_COUNTERS = frozenset({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size"})
_ON_COUNTS = families.RESHAPES | {
    *("Add", "Cast", "Ceil", "Concat", "Div", "Floor", "Identity", "Max", "Min", "Mod", "Mul", "Neg", "Range"),
    *("ReduceProd", "Sub", "Where"),
}
_MOST_TRACED = 200


def _binary(b: LayerBuilder, kind: str, x: TensorInfo, y: TensorInfo, **attrs: bool) -> TensorInfo:
    for tensor in (x, y):
        if _is_constant_beyond(tensor, 2**31):
            raise Unsupported("OpenVINO computes on integers of 32 bits, which one of its constants exceeds")
    x, y = _raised(b, x, y), _raised(b, y, x)
    shape = None if x.shape is None or y.shape is None else shapes.broadcast(x.shape, y.shape)
    return b.layer(kind, x, y, like=TensorType(x.dtype, shape), **attrs)


def is_narrow(x: TensorInfo) -> bool:
    """Whether results of this type would saturate where they should wrap."""
    return x.dtype.kind in "iu" and x.dtype.itemsize < 4


def _raised(b: LayerBuilder, x: TensorInfo, other: TensorInfo) -> TensorInfo:
    """The runtime takes a constant for a scalar or a bias where it can, and forgets the axes that it adds."""
    stored = source.input(0) if (source := other.made_by("DequantizeLinear")) else other
    if stored.constant is None or x.shape is None or x.rank >= other.rank:
        return x
    return b.Unsqueeze(x, list(range(other.rank - x.rank)))


def _is_constant_beyond(x: TensorInfo, limit: int) -> bool:
    if x.constant is None or not x.constant.size or x.dtype.kind not in "iu" or x.dtype.itemsize < 4:
        return False
    return int(x.value.min()) < -limit or int(x.value.max()) >= limit


def _are_counts(*tensors: TensorInfo) -> bool:
    """Whether integers are narrow, or computed only from sizes, positions and small constants."""
    pending, seen = list(tensors), set(tensors)
    while pending and len(seen) < _MOST_TRACED:
        tensor = pending.pop()
        kind = tensor.producer.kind if tensor.producer else ""
        if tensor.constant is not None:
            if _is_constant_beyond(tensor, EXACT_IN_FLOAT32):
                return False
        elif tensor.dtype.kind in "biu" and (tensor.dtype.itemsize < 4 or kind in _COUNTERS or _is_size(tensor)):
            continue
        elif tensor.producer and (kind in _ON_COUNTS or kind in families.SELECTIONS):
            sources = set(tensor.producer.reads()[: 1 if kind in families.SELECTIONS else None]) - seen
            pending += sources
            seen.update(sources)
        else:
            return False
    return not pending


def stays_an_integer(x: TensorInfo) -> bool:
    """Whether a result counts to its last digit, and is not just made a float."""
    return dtypes.is_integer(x.dtype) and not all(
        user.op_type == "Convert" and dtypes.is_float(user.output.dtype) for user in x.consumers
    )


def integer_range(x: TensorInfo) -> tuple[int, int] | None:
    """The least and the greatest value of a constant, or of integers that were widened and perhaps centred."""
    while (move := x.made_by("Transpose", *families.RESHAPES)) is not None:
        x = move.input(0)
    if x.constant is not None:
        return int(x.value.min(initial=0)), int(x.value.max(initial=0))
    if difference := x.made_by("Sub"):
        left, right = [None if each.made_by("Sub") else integer_range(each) for each in difference.reads()]
        return left and right and (left[0] - right[1], left[1] - right[0])
    source = x.producer.input(0) if x.producer and x.producer.op_type in ("Cast", "Convert") else x
    if source.dtype == dtypes.BOOL:
        return 0, 1
    return (np.iinfo(source.dtype).min, np.iinfo(source.dtype).max) if is_narrow(source) else None


def _is_size(tensor: TensorInfo) -> bool:
    return tensor.elements is not None and None not in tensor.elements


@maps("Add", "Sub", "Mul")
def wrapping(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    kind = b.op.op_type
    if is_narrow(x):
        return b.cast(b.repeat(b.op, [b.cast(x, dtypes.INT32), b.cast(y, dtypes.INT32)])[0], x.dtype)
    if kind == "Mul" and dtypes.is_float(x.dtype):
        if x is y and (difference := sole_producer(x, "Sub")):
            return b.layer("SquaredDifference", *difference.inputs)
        for value, gate in ((x, y), (y, x)):
            if (sigmoid := sole_producer(gate, "Sigmoid")) and sigmoid.input(0) is value:
                return b.layer("Swish", value)
    return _binary(b, {"Add": "Add", "Sub": "Subtract", "Mul": "Multiply"}[kind], x, y)


def _quotient(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return _binary(b, "Divide", x, y, m_pythondiv=False)


def _refined_quotient(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    estimate = _quotient(b, x, y)
    return b.Add(estimate, _quotient(b, b.Sub(x, b.Mul(estimate, y)), y))


def _integer_division(b: LayerBuilder, x: TensorInfo, y: TensorInfo, signed_as: TensorInfo) -> list[TensorInfo]:
    """The quotient, and the remainder with the sign of one of the operands."""
    quotient = _refined_quotient(b, x, y)
    remainder = b.Sub(x, b.Mul(quotient, y))
    sign = b.Sign(signed_as)
    excess = b.Where(b.Less(b.Mul(remainder, sign), 0), b.Mul(sign, b.Sign(y)), 0)
    return [b.Sub(quotient, excess), b.Add(remainder, b.Mul(excess, y))]


@maps("Div")
def divide(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if is_narrow(x):  # In their own type, the quotient would be rounded to the nearest.
        return b.cast(b.Div(b.cast(x, dtypes.INT32), b.cast(y, dtypes.INT32)), x.dtype)
    if dtypes.is_integer(x.dtype):
        return _quotient(b, x, y) if _are_counts(x, y) else _integer_division(b, x, y, x)[0]
    if _is_truncated(b.op.output) and not (y.constant is not None and (np.abs(np.frexp(y.value)[0]) == 0.5).all()):
        refined = _refined_quotient(b, x, y)
        return b.Where(b.IsNaN(refined), _quotient(b, x, y), refined)
    return _quotient(b, x, y)


def _is_truncated(x: TensorInfo) -> bool:
    """Whether a layer cuts off the fraction, so that an error in the last bit would become one of a whole unit."""
    return any(
        user.op_type in ("Floor", "Ceiling") or (user.op_type == "Convert" and dtypes.is_integer(user.output.dtype))
        for user in x.consumers
    )


@maps("Mod")
def modulo(b: LayerBuilder, x: TensorInfo, y: TensorInfo, *, fmod: int) -> TensorInfo:
    if dtypes.is_integer(x.dtype) and not _are_counts(x, y):
        return _integer_division(b, x, y, x if fmod else y)[1]
    remainder = _binary(b, "Mod" if fmod or x.dtype.kind == "u" else "FloorMod", x, y)
    if dtypes.is_integer(x.dtype) or (y.constant is not None and np.isfinite(y.value).all()):
        return remainder
    undivided = x if fmod else b.Where(b.Less(b.Mul(b.Sign(x), y), 0), y, x)
    return b.Where(b.And(b.IsInf(y), b.Less(b.Abs(x), np.inf)), undivided, remainder)


@maps("Pow")
def power(b: LayerBuilder, x: TensorInfo, exponent: TensorInfo) -> TensorInfo:
    if dtypes.is_integer(x.dtype) and dtypes.is_float(exponent.dtype):
        return b.cast(b.Pow(b.cast(x, exponent.dtype), exponent), x.dtype)
    if dtypes.is_integer(x.dtype) and (count := scalar(exponent)) in range(1, 9):  # Products are exact, and wrap.
        return functools.reduce(b.Mul, [_raised(b, x, exponent)] * count)
    return _binary(b, "Power", x, b.cast(exponent, x.dtype))


@maps("Reciprocal")
def reciprocal(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    if root := sole_producer(x, "Sqrt"):
        return b.Pow(root.input(0), -0.5)
    return b.Div(1, x)


@maps("Max", "Min")
def extremum(b: LayerBuilder, *inputs: TensorInfo) -> TensorInfo:
    if len(inputs) == 2:
        x, y = inputs
        return b.layer("Maximum" if b.op.op_type == "Max" else "Minimum", _raised(b, x, y), _raised(b, y, x))
    return functools.reduce(getattr(b, b.op.op_type), inputs)


@maps("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bitwise(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return _binary(b, b.op.op_type, x, y)


@maps("BitShift")
def bit_shift(b: LayerBuilder, x: TensorInfo, count: TensorInfo, *, direction: str) -> TensorInfo:
    """The processor takes the count modulo the width."""
    last = min(dtypes.bits(x.dtype), 32) - 1
    kind = "BitwiseLeftShift" if direction == "LEFT" else "BitwiseRightShift"
    if count.constant is not None and ((count.value >= 0) & (count.value <= last)).all():
        return _binary(b, kind, x, count)
    within = b.Equal(count, b.Clip(count, 0, last))
    if direction == "RIGHT" and x.dtype.kind == "i":
        return _binary(b, kind, x, b.Where(within, count, last))
    return b.Where(within, _binary(b, kind, x, count), 0)
