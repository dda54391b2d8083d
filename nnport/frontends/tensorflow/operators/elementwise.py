"""The operators that are core ones under another name, and functions of one element at a time."""

from collections.abc import Callable

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.lowering.special_functions import digamma, erfc, log_gamma
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes

lowers = lowerings("tensorflow").register

_SAME_NAME = """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Expm1 Floor Log Log1p Neg Relu Selu Sigmoid Sign Sin
    Sinh Softplus Softsign Sqrt Tan Tanh
    Add BitwiseAnd BitwiseOr BitwiseXor Div Greater Less Mul Pow Sub
"""
_ONE_TO_ONE = {name: name for name in _SAME_NAME.split()} | {
    "AddV2": "Add",
    "GreaterEqual": "GreaterOrEqual",
    "Invert": "BitwiseNot",
    "IsInf": "IsInf",
    "IsNan": "IsNaN",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "LogSoftmax": "LogSoftmax",
    "Maximum": "Max",
    "Minimum": "Min",
    "RealDiv": "Div",
    "Rint": "Round",
    "Softmax": "Softmax",
}


def _renamed(op_type: str) -> Callable[..., TensorInfo]:
    return lambda b, *inputs: b.apply(op_type, inputs)[0]


for _name, _op_type in _ONE_TO_ONE.items():
    lowers(_name)(_renamed(_op_type))

lowers("Digamma")(digamma)
lowers("Erfc")(erfc)
lowers("Lgamma")(log_gamma)


def cast(b: Builder, x: TensorInfo, *, DstT: DType, Truncate: bool = False) -> TensorInfo:
    """Cast between real types."""
    if Truncate and dtypes.is_float(x.dtype) and dtypes.is_float(DstT) and DstT.itemsize < x.dtype.itemsize:
        raise Unsupported("a cast between floats can only round, not truncate")
    return b.cast(x, DstT)


@lowers("StringToNumber")
def string_to_number(b: Builder, x: TensorInfo, *, out_type: DType = dtypes.FLOAT32) -> TensorInfo:
    return b.cast(x, out_type)


@lowers("AsString")
def as_string(b: Builder, x: TensorInfo, *, width: int = -1) -> TensorInfo:
    if not dtypes.is_integer(x.dtype) or width > 0:
        raise Unsupported("only integers, without padding, are written alike everywhere")
    return b.cast(x, dtypes.STRING)


@lowers("Bitcast")
def bitcast(b: Builder, x: TensorInfo, *, type: DType) -> TensorInfo:
    if x.constant is not None:
        flat = np.ascontiguousarray(x.value).reshape(-1).view(type)
        ratio = x.dtype.itemsize // type.itemsize
        return b.constant(flat.reshape(x.sizes if ratio == 1 else (*x.sizes, ratio) if ratio else x.sizes[:-1]))
    if x.dtype.itemsize != type.itemsize:
        raise Unsupported("only constants can be reinterpreted as a type of another width")
    if x.dtype == type or (dtypes.is_integer(x.dtype) and dtypes.is_integer(type)):
        return b.cast(x, type)
    return b.BitCast(x, to=type)


@lowers("Square")
def square(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Mul(x, x)


@lowers("Rsqrt")
def rsqrt(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Reciprocal(b.Sqrt(x))


@lowers("Reciprocal", "Inv")
def reciprocal(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Reciprocal(x) if dtypes.is_float(x.dtype) else b.Div(1, x)


@lowers("Round")
def round_to_even(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Round(x) if dtypes.is_float(x.dtype) else x


@lowers("IsFinite")
def is_finite(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Not(b.Or(b.IsNaN(x), b.IsInf(x)))


@lowers("Relu6")
def relu6(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Clip(x, 0, 6)


@lowers("LeakyRelu")
def leaky_relu(b: Builder, x: TensorInfo, *, alpha: float = 0.2) -> TensorInfo:
    return b.LeakyRelu(x, alpha=alpha)
