"""Arithmetic."""

import functools

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.errors import Unsupported
from nnport.ir import TensorInfo, TensorType, dtypes, shapes
from nnport.ir.analysis.operands import sole_producer


def _binary(b: LayerBuilder, kind: str, x: TensorInfo, y: TensorInfo, **attrs: bool) -> TensorInfo:
    for tensor in (x, y):
        if is_constant_beyond(tensor, 2**31):
            raise Unsupported("OpenVINO computes on integers of 32 bits, which one of its constants exceeds")
    shape = None if x.shape is None or y.shape is None else shapes.broadcast(x.shape, y.shape)
    return b.layer(kind, x, y, like=TensorType(x.dtype, shape), **attrs)


def is_narrow(x: TensorInfo) -> bool:
    return x.dtype.kind in "iu" and x.dtype.itemsize < 4


def is_constant_beyond(x: TensorInfo, limit: int) -> bool:
    if x.constant is None or not x.constant.size or x.dtype.kind not in "iu" or x.dtype.itemsize < 4:
        return False
    return int(x.value.min()) < -limit or int(x.value.max()) >= limit


@maps("Add", "Sub", "Mul")
def add_or_multiply(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    kind = b.op.op_type
    if kind == "Mul" and dtypes.is_float(x.dtype):
        if x is y and (difference := sole_producer(x, "Sub")):
            return b.layer("SquaredDifference", *difference.inputs)
        for value, gate in ((x, y), (y, x)):
            if (sigmoid := sole_producer(gate, "Sigmoid")) and sigmoid.input(0) is value:
                return b.layer("Swish", value)
    return _binary(b, {"Add": "Add", "Sub": "Subtract", "Mul": "Multiply"}[kind], x, y)


@maps("Div")
def divide(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return _binary(b, "Divide", x, y, m_pythondiv=False)


@maps("Mod")
def modulo(b: LayerBuilder, x: TensorInfo, y: TensorInfo, *, fmod: int) -> TensorInfo:
    return _binary(b, "Mod" if fmod or x.dtype.kind == "u" else "FloorMod", x, y)


@maps("Pow")
def power(b: LayerBuilder, x: TensorInfo, exponent: TensorInfo) -> TensorInfo:
    if dtypes.is_integer(x.dtype) and dtypes.is_float(exponent.dtype):
        return b.cast(b.Pow(b.cast(x, exponent.dtype), exponent), x.dtype)
    return _binary(b, "Power", x, b.cast(exponent, x.dtype))


@maps("Reciprocal")
def reciprocal(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    if root := sole_producer(x, "Sqrt"):
        return b.Pow(root.input(0), -0.5)
    return b.Div(1, x)


@maps("Max", "Min")
def extremum(b: LayerBuilder, *inputs: TensorInfo) -> TensorInfo:
    if len(inputs) == 2:
        return b.layer("Maximum" if b.op.op_type == "Max" else "Minimum", *inputs)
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
