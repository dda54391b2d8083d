"""Functions of each element, comparisons, logic and casts."""

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder, map_directly, maps, scalar_value
from nnport.errors import Unsupported
from nnport.formats.openvino_ir import ONE_TO_ONE
from nnport.ir import DType, TensorInfo, dtypes
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.ops.registry import expand

map_directly(ONE_TO_ONE | {name: name for name in ("BitwiseNot", "Equal", "Floor", "Less")})
map_directly({
    "And": "LogicalAnd",
    "Ceil": "Ceiling",
    "LessOrEqual": "LessEqual",
    "Or": "LogicalOr",
    "Where": "Select",
    "Xor": "LogicalXor",
})  # fmt: skip
map_directly({"Round": "Round"}, mode="half_to_even")


@maps("Neg")
def negate(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    return b.Sub(0, x) if x.dtype.kind == "u" else b.layer("Negative", x)


@maps("Greater", "GreaterOrEqual")
def greater(b: LayerBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    """To the CPU plugin, NaN is greater than everything."""
    return b.Less(y, x) if b.op.op_type == "Greater" else b.LessOrEqual(y, x)


@maps("Expm1", "Log1p")
def near_zero(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    (y,) = expand(b, b.op.kind, [x], {})
    return b.Where(b.IsNaN(x), x, y)  # The CPU plugin's Exp makes NaN infinite.


@maps("Clip")
def clip(b: LayerBuilder, x: TensorInfo, low: TensorInfo | None = None, high: TensorInfo | None = None) -> TensorInfo:
    least, most = scalar_value(low), scalar_value(high)
    if least is not None and most is not None and -np.inf < least <= most < np.inf and dtypes.is_float(x.dtype):
        return b.layer("Clamp", x, min=least, max=most)
    if low is not None and least != -np.inf:
        x = b.Max(x, low)
    return x if high is None or most == np.inf else b.Min(x, high)


@maps("Not")
def logical_not(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    if equal := sole_producer(x, "Equal"):
        return b.layer("NotEqual", *equal.inputs)
    return b.layer("LogicalNot", x)


@maps("IsNaN")
def is_nan(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    """Without AVX-512, the kernels of the layers IsNaN and IsInf overwrite their input, which others may still read."""
    return b.layer("NotEqual", x, x)


@maps("IsInf")
def is_inf(b: LayerBuilder, x: TensorInfo, *, detect_negative: int, detect_positive: int) -> TensorInfo:
    if not (detect_negative or detect_positive):
        return b.full(b.Shape(x), False, dtypes.BOOL)
    wide = b.cast(x, dtypes.FLOAT32)
    signed = b.Abs(wide) if detect_negative and detect_positive else b.Neg(wide) if detect_negative else wide
    return b.Less(np.finfo(np.float32).max, signed)


@maps("Cast")
def cast(b: LayerBuilder, x: TensorInfo, *, to: DType) -> TensorInfo:
    if x.dtype == to:
        return x
    if dtypes.STRING in (x.dtype, to):
        raise Unsupported("OpenVINO does not convert between strings and numbers")
    if to == dtypes.BOOL:  # Convert would make NaN false, and does not load after a layer with several results.
        return b.Not(b.Equal(x, 0))
    return b.layer("Convert", x, destination_type=to)
