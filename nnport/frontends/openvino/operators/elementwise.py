"""Functions of each element, arithmetic, comparisons and logic."""

import functools
from collections.abc import Callable
from typing import Literal, TypeAlias

from nnport.formats.openvino_ir import ONE_TO_ONE
from nnport.frontends.legalization import Legalization
from nnport.frontends.lowering.division import floor_div, floor_mod, truncate_mod
from nnport.frontends.openvino.legalizer import lowers
from nnport.frontends.openvino.operators.dequantization import dequantization
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.ops.steps import select, truncated

Broadcasting: TypeAlias = Literal["numpy", "none", "explicit"]  # Annotating with it refuses PaddlePaddle's kind.
Binary: TypeAlias = Callable[[Builder, TensorInfo, TensorInfo], TensorInfo]


def _core(op_type: str) -> Callable[..., TensorInfo]:
    return lambda b, *inputs: b.apply(op_type, inputs)[0]


def _saturating(op_type: str) -> Binary:
    """The CPU plugin computes narrow integers in a wider type, and clamps the result."""

    def lower(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        if x.dtype.kind not in "iu" or x.dtype.itemsize >= 4:
            return _core(op_type)(b, x, y)
        wide = dtypes.INT32 if x.dtype.itemsize == 1 else dtypes.INT64
        return b.cast(b.Clip(_core(op_type)(b, b.cast(x, wide), b.cast(y, wide)), *dtypes.limits(x.dtype)), x.dtype)

    return lower


def _bitwise(name: str) -> Callable[..., TensorInfo]:
    return lambda b, *inputs: b.apply(name if inputs[0].dtype == dtypes.BOOL else f"Bitwise{name}", inputs)[0]


def _squared_difference(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    difference = b.Sub(x, y)
    return b.Mul(difference, difference)


def binary(
    compute: Binary, b: Builder, x: TensorInfo, y: TensorInfo, *, auto_broadcast: Broadcasting = "numpy"
) -> TensorInfo:
    return compute(b, x, y)


_UNARY = {layer: _core(op_type) for op_type, layer in ONE_TO_ONE.items()} | {
    "BitwiseNot": _bitwise("Not"),
    "Identity": lambda b, x: x,
    "IsFinite": lambda b, x: b.Not(b.Or(b.IsNaN(x), b.IsInf(x))),
    "IsNaN": _core("IsNaN"),
    "LogicalNot": _core("Not"),
    "Negative": _core("Neg"),
}
_BINARY: dict[str, Binary] = {
    "Add": _saturating("Add"),
    "BitwiseAnd": _bitwise("And"),
    "BitwiseLeftShift": lambda b, x, y: b.BitShift(x, y, direction="LEFT"),
    "BitwiseOr": _bitwise("Or"),
    "BitwiseRightShift": lambda b, x, y: b.BitShift(x, y, direction="RIGHT"),
    "BitwiseXor": _bitwise("Xor"),
    "Equal": _core("Equal"),
    "FloorMod": floor_mod,
    "Greater": _core("Greater"),
    "GreaterEqual": _core("GreaterOrEqual"),
    "Less": _core("Less"),
    "LessEqual": _core("LessOrEqual"),
    "LogicalAnd": _core("And"),
    "LogicalOr": _core("Or"),
    "LogicalXor": _core("Xor"),
    "Maximum": _core("Max"),
    "Minimum": _core("Min"),
    "Mod": truncate_mod,
    "NotEqual": lambda b, x, y: b.Not(b.Equal(x, y)),
    "Power": _core("Pow"),
    "SquaredDifference": _squared_difference,
    "Subtract": _saturating("Sub"),
    "Xor": _core("Xor"),
}
for _layer, _function in _UNARY.items():
    lowers(_layer)(_function)
for _layer, _function in _BINARY.items():
    lowers(_layer)(functools.partial(binary, _function))


@lowers("Multiply")
def multiply(
    b: Builder,
    x: TensorInfo,
    y: TensorInfo,
    *,
    auto_broadcast: Broadcasting = "numpy",
    op: OperationInfo,
    legalization: Legalization,
) -> TensorInfo:
    return dequantization(b, op.input(0), y, legalization) or _saturating("Mul")(b, x, y)


@lowers("Divide")
def divide(
    b: Builder,
    x: TensorInfo,
    y: TensorInfo,
    *,
    m_pythondiv: bool = True,
    auto_broadcast: Broadcasting = "numpy",
) -> TensorInfo:
    return floor_div(b, x, y) if m_pythondiv and dtypes.is_integer(x.dtype) else b.Div(x, y)


@lowers("Select")
def where(
    b: Builder,
    condition: TensorInfo,
    x: TensorInfo,
    y: TensorInfo,
    *,
    auto_broadcast: Broadcasting = "numpy",
) -> TensorInfo:
    return select(b, condition, x, y)


@lowers("Floor", "Ceiling")
def floor_or_ceiling(b: Builder, x: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    return x if dtypes.is_integer(x.dtype) else b.Floor(x) if op.op_type == "Floor" else b.Ceil(x)


@lowers("Round")
def round_(
    b: Builder, x: TensorInfo, *, mode: Literal["half_to_even", "half_away_from_zero"] = "half_to_even"
) -> TensorInfo:
    if dtypes.is_integer(x.dtype):
        return x
    if mode == "half_to_even":
        return b.Round(x)
    whole = truncated(b, x)  # Adding a half first would round once more.
    return b.Where(b.Equal(b.Abs(b.Sub(x, whole)), 0.5), b.Add(whole, b.Sign(x)), b.Round(x))


@lowers("IsInf")
def is_inf(b: Builder, x: TensorInfo, *, detect_negative: bool = True, detect_positive: bool = True) -> TensorInfo:
    return b.IsInf(x, detect_negative=detect_negative, detect_positive=detect_positive)
