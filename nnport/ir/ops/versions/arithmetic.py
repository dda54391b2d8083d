"""Elementwise operators, casts and Gemm."""

import functools
from typing import Any

import numpy as np

from nnport.ir import dtypes, shapes
from nnport.ir.builder import Builder
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.ops.versions.rules import ALWAYS, Inexpressible, Spelling, decomposes, respells, upgrades

_FLOAT32_MAX = float(np.finfo(np.float32).max)


@upgrades("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor", before=7)
def broadcast_from_axis(
    b: Builder, x: TensorInfo, y: TensorInfo, *, op_type: str, broadcast: int, axis: int | None = None
) -> list[TensorInfo]:
    if broadcast and axis is not None:
        y = _aligned(b, y, shapes.positive_axis(axis, x.rank), x.rank)
    return b.apply(op_type, [x, y])


@upgrades("PRelu", before=7)
def slope_per_channel(b: Builder, x: TensorInfo, slope: TensorInfo) -> TensorInfo:
    per_channel = slope.rank == 1 and x.rank > 2 and slope.dims[0] == x.dims[1]
    return b.PRelu(x, _aligned(b, slope, 1, x.rank) if per_channel else slope)


@upgrades("PRelu", before=ALWAYS)
def slope_that_widens(b: Builder, x: TensorInfo, slope: TensorInfo) -> TensorInfo:
    """The standard lets only the slope broadcast, but onnxruntime lets the data too."""
    if x.shape is not None and slope.shape is not None:
        pairs = zip(reversed(x.shape), reversed(slope.shape))
        if slope.rank > x.rank or any(own == 1 and other != 1 for own, other in pairs):
            x = b.Expand(x, b.Shape(slope))
    return b.PRelu(x, slope)


def _aligned(b: Builder, x: TensorInfo, axis: int, rank: int) -> TensorInfo:
    trailing = list(range(x.rank, rank - axis))
    return b.Unsqueeze(x, trailing) if trailing else x


@upgrades("Gemm", before=ALWAYS)
def gemm_of_matrices(
    b: Builder, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None, *, opset: int, **attrs: Any
) -> TensorInfo:
    """Opset 29 allows an input of any rank. Rewrites and older opsets rely on a Gemm of matrices."""
    if opset < 29 or (x.shape is not None and x.rank == 2):
        return b.Gemm(x, weights, bias, **attrs | {"broadcast": None})
    if attrs["transA"] and x.rank > 1:
        x = b.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    shape = b.vector(b.Shape(x, end=-1), b.dim(weights, 0 if attrs["transB"] else 1))
    if bias is not None and (bias.shape is None or bias.rank > 1):
        bias = b.Flatten(b.Expand(bias, shape), axis=-1)
    return b.reshape(b.Gemm(b.Flatten(x, axis=-1), weights, bias, **attrs | {"transA": 0}), shape)


@upgrades("Range", before=ALWAYS)
def range_of_scalars(b: Builder, *bounds: TensorInfo, **attrs: Any) -> TensorInfo:
    """Runtimes also take vectors of one element, and some files rely on that."""
    return b.Range(*[b.Reshape(each, []) if each.shape else each for each in bounds], **attrs)


@upgrades("Clip", before=11)
def clip_by_attributes(
    b: Builder, x: TensorInfo, *, min: float = -_FLOAT32_MAX, max: float = _FLOAT32_MAX
) -> TensorInfo:
    with np.errstate(over="ignore"):
        return b.Clip(x, None if min == -_FLOAT32_MAX else min, None if max == _FLOAT32_MAX else max)


@decomposes("Clip", before=12)
def integer_clip(b: Builder, op: OperationInfo) -> TensorInfo | None:
    return clip_by_extremes(b, op) if dtypes.is_integer(op.output.dtype) else None


def clip_by_extremes(b: Builder, op: OperationInfo) -> TensorInfo:
    x, low, high = op.input(0), op.optional_input(1), op.optional_input(2)
    x = x if low is None else b.Max(x, low)
    return x if high is None else b.Min(x, high)


@decomposes("Relu", before=14)
def integer_relu(b: Builder, op: OperationInfo) -> TensorInfo | None:
    return b.Max(op.input(0), 0) if dtypes.is_integer(op.output.dtype) else None


@decomposes("Max", "Min", before=12)
def integer_extreme(b: Builder, op: OperationInfo) -> TensorInfo | None:
    if not dtypes.is_integer(op.output.dtype):
        return None
    wins = b.Greater if op.op_type == "Max" else b.Less
    return functools.reduce(lambda x, y: b.Where(wins(x, y), x, y), op.reads())


@decomposes("Pow", before=12)
def power_in_one_type(b: Builder, op: OperationInfo) -> TensorInfo | None:
    x, y = op.input(0), op.input(1)
    if x.dtype == y.dtype and dtypes.is_float(x.dtype):
        return None
    exact = x.dtype == dtypes.FLOAT32 and y.constant is not None and (y.value.astype(x.dtype) == y.value).all()
    common = x.dtype if exact else dtypes.FLOAT64
    return b.cast(b.Pow(b.cast(x, common), b.cast(y, common)), x.dtype)


@respells("Mod", before=28)
def floor_mod_of_integers(node: Spelling) -> None:
    if not node.attrs["fmod"] and (x := node.input(0)) is not None and dtypes.is_float(x.dtype):
        raise Inexpressible("Mod on floats with fmod=0")


@decomposes("Mod", before=28)
def floor_mod_of_floats(b: Builder, op: OperationInfo) -> TensorInfo | None:
    x, y = op.input(0), op.input(1)
    if op.attrs["fmod"] or not dtypes.is_float(x.dtype):
        return None
    rest, sign = b.Mod(x, y, fmod=1), b.Sign(y)
    opposed = b.Less(b.Mul(rest, sign), 0)
    return b.Mul(b.Abs(b.Where(opposed, b.Add(rest, y), rest)), sign)  # A zero takes the divisor's sign too.


@respells("Range", before=27)
def range_without_stash_type(node: Spelling) -> None:
    """It only concerns the 16-bit floats, which came with it."""
    node.attrs["stash_type"] = None


@decomposes("ConstantOfShape", before=25)
def fill_by_expanding(b: Builder, op: OperationInfo) -> TensorInfo:
    return b.Expand(op.attrs["value"].reshaped(()), op.input(0))


@upgrades("Cast", before=6)
def cast_by_name(b: Builder, x: TensorInfo, *, to: str) -> TensorInfo:
    from onnx import TensorProto

    return b.Cast(x, to=TensorProto.DataType.Value(to))


@respells("Cast", before=19)
def cast_without_saturation(node: Spelling) -> None:
    """Only the 8-bit floats saturate, and they came with the attribute."""
    node.attrs["saturate"] = None


@respells("Cast", before=24)
def cast_without_rounding_mode(node: Spelling) -> None:
    node.attrs["round_mode"] = None


@decomposes("BitCast", before=26)
def integers_wrap_when_cast(b: Builder, op: OperationInfo) -> TensorInfo | None:
    x, to = op.input(0), op.output.dtype
    return b.cast(x, to) if x.dtype == to or {x.dtype.kind, to.kind} == {"i", "u"} else None


@decomposes("Equal", before=19)
def strings_by_their_numbers(b: Builder, op: OperationInfo) -> TensorInfo | None:
    """Unique gives equal strings the same number."""
    x, y = op.reads()
    if x.dtype != dtypes.STRING:
        return None
    numbers = b.apply("Unique", [b.Concat(b.reshape(x, -1), b.reshape(y, -1), axis=0)], outputs=3)[2]
    left, right = b.apply("Split", [numbers, b.vector(b.Size(x), b.Size(y))], outputs=2)
    return b.Equal(b.reshape(left, b.Shape(x)), b.reshape(right, b.Shape(y)))


@upgrades("Dropout", before=12)
def dropout_for_inference(b: Builder, x: TensorInfo, *, opset: int, outputs: int) -> list[TensorInfo]:
    kept, *masks = b.apply("Dropout", [x], outputs=outputs)
    return [kept, *[b.cast(mask, x.dtype if opset < 10 else dtypes.BOOL) for mask in masks]]


@respells("Dropout", before=12)
def dropout_without_inputs(node: Spelling) -> None:
    """It has no training mode there, and onnxruntime does not fill in its mask."""
    raise Inexpressible("Dropout")


@decomposes("Dropout", before=12)
def dropout_by_random_numbers(b: Builder, op: OperationInfo) -> list[TensorInfo]:
    x, ratio, training = op.input(0), op.optional_input(1), op.optional_input(2)
    switched_off = [each.constant is not None and not each.value.any() for each in (ratio, training) if each]
    if training is None or any(switched_off):
        return [x, b.full(b.Shape(x), True, dtypes.BOOL)]
    ratio = b.Mul(b.cast(ratio or b.constant(0.5), dtypes.FLOAT32), b.cast(training, dtypes.FLOAT32))
    seed = op.attrs.get("seed")
    kept = b.GreaterOrEqual(b.RandomUniformLike(x, dtype=dtypes.FLOAT32, seed=seed and float(seed)), ratio)
    return [b.Where(kept, b.Div(x, b.cast(b.Sub(1, ratio), x.dtype)), 0), kept]
