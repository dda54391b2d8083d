"""Operators on single elements."""

import functools

import numpy as np

from nnport.backends.c import syntax
from nnport.backends.c.nests import elementwise
from nnport.backends.c.tables import maps
from nnport.errors import Unsupported
from nnport.ir import Builder, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import is_per_tensor, qparams_of
from nnport.ir.ops.steps import scalar

# Those of <math.h>, by their names for double.
_FUNCTIONS = {
    **{name: name.lower() for name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh")},
    **{name: name.lower() for name in ("Erf", "Exp", "Expm1", "Floor", "Log", "Log1p", "Sin", "Sinh", "Sqrt", "Tan")},
    "Round": "rint",
    "Tanh": "tanh",
}
# For floats, and for integers and booleans if that differs.
_FORMULAS = {
    "Add": ("{0} + {1}", "add_T({0}, {1})"),
    "And": ("{0} && {1}",),
    "BitwiseAnd": ("{0} & {1}",),
    "BitwiseOr": ("{0} | {1}",),
    "BitwiseXor": ("{0} ^ {1}",),
    "Div": ("{0} / {1}", "divide_T({0}, {1}, &status)"),
    "Equal": ("is_equal_T({0}, {1})",),
    "Greater": ("is_less_T({1}, {0})",),
    "GreaterOrEqual": ("is_at_most_T({1}, {0})",),
    "Less": ("is_less_T({0}, {1})",),
    "LessOrEqual": ("is_at_most_T({0}, {1})",),
    "Mul": ("{0} * {1}", "multiply_T({0}, {1})"),
    "Neg": ("-{0}", "subtract_T(0, {0})"),
    "Not": ("!{0}",),
    "Or": ("{0} || {1}",),
    "PRelu": ("{0} < 0 ? {0} * {1} : {0}", "is_less_T({0}, 0) ? multiply_T({0}, {1}) : {0}"),
    "Reciprocal": ("1 / {0}",),
    "Relu": ("max_T({0}, 0)",),
    "Sigmoid": ("sigmoid_T({0})",),
    "Sign": ("sign_T({0})",),
    "Sub": ("{0} - {1}", "subtract_T({0}, {1})"),
    "Where": ("{0} ? {1} : {2}",),
    "Xor": ("!{0} != !{1}",),
}


def _of_math(name: str, x: TensorInfo, operands: str = "{0}") -> str:
    if not dtypes.is_float(x.dtype):
        raise Unsupported(f"generated C computes it only on floats, not on {x.dtype}")
    return f"{name}{'f' * (x.dtype == dtypes.FLOAT32)}({operands})"


@maps(*_FUNCTIONS)
def function(b: Builder, x: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    return elementwise(b, _of_math(_FUNCTIONS[op.kind], x), x.dtype, x)


@maps(*_FORMULAS)
def formula(b: Builder, *operands: TensorInfo, op: OperationInfo) -> TensorInfo:
    text = _FORMULAS[op.kind][0 if dtypes.is_float(operands[0].dtype) else -1]
    return elementwise(b, text, op.output.dtype, *operands)


@maps("Abs")
def absolute(b: Builder, x: TensorInfo) -> TensorInfo:
    return elementwise(b, _of_math("fabs", x) if dtypes.is_float(x.dtype) else "magnitude_T({0})", x.dtype, x)


@maps("Max", "Min")
def extreme(b: Builder, *operands: TensorInfo, op: OperationInfo) -> TensorInfo:
    text = f"{op.kind.lower()}_T({{0}}, {{1}})"
    return functools.reduce(lambda left, right: elementwise(b, text, left.dtype, left, right), operands)


@maps("Clip")
def clip(b: Builder, x: TensorInfo, low: TensorInfo | None = None, high: TensorInfo | None = None) -> TensorInfo:
    x = b.Max(x, scalar(b, low)) if low else x
    return b.Min(x, scalar(b, high)) if high else x


@maps("LeakyRelu")
def leaky_relu(b: Builder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.PRelu(x, alpha)


@maps("Mod")
def modulo(b: Builder, x: TensorInfo, y: TensorInfo, *, fmod: int) -> TensorInfo:
    text = _of_math("fmod", x, "{0}, {1}") if dtypes.is_float(x.dtype) else "remainder_T({0}, {1}, &status)"
    return elementwise(b, text if fmod else f"floored_T({text}, {{1}})", x.dtype, x, y)


@maps("Pow")
def power(b: Builder, x: TensorInfo, exponent: TensorInfo) -> TensorInfo:
    if exponent.constant is not None and exponent.constant.size == 1 and exponent.value == 2:
        squared = "{0} * {0}" if dtypes.is_float(x.dtype) else "multiply_T({0}, {0})"
        return b.reshape(elementwise(b, squared, x.dtype, x), *np.broadcast_shapes(x.sizes, exponent.sizes))
    if dtypes.is_float(x.dtype):
        return elementwise(b, _of_math("pow", x, "{0}, {1}"), x.dtype, x, b.cast(exponent, x.dtype))
    if dtypes.is_float(exponent.dtype):
        return b.cast(b.Pow(b.cast(x, dtypes.FLOAT64), exponent), x.dtype)
    return elementwise(b, "power_T({0}, {1})", x.dtype, x, b.cast(exponent, dtypes.INT64))


@maps("Cast")
def cast(b: Builder, x: TensorInfo, *, to: DType) -> TensorInfo:
    if x.dtype == to:
        return x
    if dtypes.FLOAT16 in (x.dtype, to):
        if dtypes.FLOAT32 not in (x.dtype, to):
            return b.cast(b.cast(x, dtypes.FLOAT32), to)
        return elementwise(b, "to_half({0})" if to == dtypes.FLOAT16 else "from_half({0})", to, x)
    if dtypes.BOOL in (x.dtype, to):
        return elementwise(b, "{0} != 0", to, x)
    value = "{0}"
    if dtypes.is_float(x.dtype) and dtypes.is_integer(to):
        value = f"to_{'uint64' if to == np.uint64 else 'int32' if np.can_cast(to, np.int32) else 'int64'}_T({{0}})"
    return elementwise(b, f"({syntax.type_of(to)}){value}", to, x)


@maps("QuantizeLinear")
def quantize(b: Builder, x: TensorInfo, scale: TensorInfo, *_: TensorInfo, op: OperationInfo) -> TensorInfo | None:
    """Any other form is expanded."""
    dtype, qparams = op.output.dtype, qparams_of(op)
    is_plain = x.dtype == scale.dtype == dtypes.FLOAT32 and dtype.kind in "iu" and not op.attrs.get("precision")
    if qparams is None or not is_plain or not is_per_tensor(op):
        return None
    zero = qparams.scalars[1]
    low, high = (limit - zero for limit in dtypes.limits(dtype))
    text = syntax.plus(f"round_within({{0}} / {{1}}, {low}, {high})", zero)
    return elementwise(b, f"({syntax.type_of(dtype)})({text})", dtype, x, scalar(b, scale))


@maps("DequantizeLinear")
def dequantize(b: Builder, x: TensorInfo, scale: TensorInfo, *_: TensorInfo, op: OperationInfo) -> TensorInfo | None:
    if (qparams := qparams_of(op)) is None or op.output.dtype != dtypes.FLOAT32:
        return None
    if not is_per_tensor(op) or x.dtype.kind not in "iu" or x.dtype.itemsize > 2 or scale.dtype != dtypes.FLOAT32:
        return None
    text = f"(float)({syntax.plus('(int32_t){0}', -qparams.scalars[1])}) * {{1}}"
    return elementwise(b, text, dtypes.FLOAT32, x, scalar(b, scale))
