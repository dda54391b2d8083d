"""Making complex tensors, taking them apart, and the everyday operators on them."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from nnport.frontends.lowering.complex_tensors import (
    Complex,
    as_complex,
    conjugate,
    is_complex,
    polar,
    product,
    squared_magnitude,
)
from nnport.frontends.lowering.special_functions import atan2
from nnport.frontends.registry import lowerings
from nnport.frontends.tensorflow.operators import (  # noqa: F401 (the real operators are registered first)
    arithmetic,
    elementwise,
    gathering,
    matrices,
    reductions,
    segments,
    shaping,
    slicing,
)
from nnport.ir import Builder, DType, TensorInfo, shapes
from nnport.ir.calling import keywords_for

lowers = lowerings("tensorflow").register

Value: TypeAlias = TensorInfo | Complex
Real: TypeAlias = Callable[..., Any]  # An operator's lowering for real inputs, with its builder and attributes given.
F = TypeVar("F", bound=Callable[..., Any])

# Operators that treat the two parts alike and apart.
_LINEAR = """
    Add AddN AddV2 BatchToSpaceND BiasAdd BroadcastTo Concat ConcatV2 Cumsum ExpandDims Fill Gather GatherNd GatherV2
    Mean MirrorPad Neg Pack Pad PadV2 Reshape ReverseV2 Roll ScatterNd Select SelectV2 Slice SpaceToBatchND Split SplitV
    Squeeze StridedSlice Sub Sum TensorScatterAdd TensorScatterUpdate Tile Transpose Unpack UnsortedSegmentSum ZerosLike
"""


def _extends(*names: str) -> Callable[[F], F]:
    """Have `function(b, real, *inputs)` lower these operators where an input is complex."""

    def extended(lowering: Callable[..., Any], function: F) -> Callable[..., Any]:
        @functools.wraps(lowering)
        def lower(b: Builder, *inputs: Any, **attrs: Any) -> Any:
            if not any(map(is_complex, inputs)):
                return lowering(b, *inputs, **attrs)
            values = [as_complex(b, each) if is_complex(each) else each for each in inputs]
            wanted = keywords_for(function, attrs)
            return function(b, functools.partial(lowering, b, **attrs), *values, **wanted)

        return lower

    def extend(function: F) -> F:
        for name in names:
            lowers(name)(extended(lowerings("tensorflow")[name], function))
        return function

    return extend


@_extends("Rank", "Shape", "ShapeN", "Size")
def _of_real_parts(b: Builder, real: Real, *inputs: Value) -> Any:
    return real(*[each.real if isinstance(each, Complex) else each for each in inputs])


@_extends(*_LINEAR.split())
def _of_each_part(b: Builder, real: Real, *inputs: Value) -> Complex | list[Complex]:
    first = _of_real_parts(b, real, *inputs)
    second = real(*[each.imag if isinstance(each, Complex) else each for each in inputs])
    return list(map(Complex, first, second)) if isinstance(first, list) else Complex(first, second)


@lowers("Complex")
def make_complex(b: Builder, real: TensorInfo, imag: TensorInfo) -> Complex:
    if shapes.same(real.shape, imag.shape):
        return Complex(real, imag)
    return Complex(b.Expand(real, b.Shape(imag)), b.Expand(imag, b.Shape(real)))


@lowers("Real")
def real_part(b: Builder, z: Value) -> TensorInfo:
    return as_complex(b, z).real


@lowers("Imag")
def imaginary_part(b: Builder, z: Value) -> TensorInfo:
    return as_complex(b, z).imag


@lowers("ComplexAbs")
def magnitude(b: Builder, z: Value) -> TensorInfo:
    return b.Sqrt(squared_magnitude(b, as_complex(b, z)))


@lowers("Angle")
def angle(b: Builder, z: Value) -> TensorInfo:
    return atan2(b, imaginary_part(b, z), real_part(b, z))


@lowers("Conj")
def conj(b: Builder, z: Value) -> Complex:
    return conjugate(b, as_complex(b, z))


@lowers("Cast")
def cast(b: Builder, x: Value, *, DstT: DType, Truncate: bool = False) -> Value:
    if DstT.kind == "c":
        return as_complex(b, x).map(lambda part: b.cast(part, np.finfo(DstT).dtype))
    if isinstance(x, TensorInfo) and not is_complex(x):
        return elementwise.cast(b, x, DstT=DstT, Truncate=Truncate)
    return b.cast(real_part(b, x), DstT)


@_extends("OnesLike")
def _ones_like(b: Builder, real: Real, z: Complex) -> Complex:
    return as_complex(b, real(z.real))


@_extends("ConjugateTranspose")
def _conjugate_transpose(b: Builder, real: Real, z: Complex, perm: TensorInfo) -> Complex:
    return conjugate(b, z).map(lambda part: real(part, perm))


@_extends("Mul", "MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _multiply(b: Builder, real: Real, x: Complex, y: Complex, *, adj_x: bool = False, adj_y: bool = False) -> Complex:
    return product(b, real, conjugate(b, x) if adj_x else x, conjugate(b, y) if adj_y else y)


@_extends("Einsum")
def _einsum(b: Builder, real: Real, x: Complex, y: Complex | None = None) -> Complex:
    return x.map(real) if y is None else product(b, real, x, y)


@_extends("Square")
def _square(b: Builder, real: Real, z: Complex) -> Complex:
    return product(b, b.Mul, z, z)


@_extends("Div", "RealDiv", "DivNoNan")
def _divide(b: Builder, real: Real, x: Complex, y: Complex) -> Complex:
    divisor = squared_magnitude(b, y)
    return product(b, b.Mul, x, conjugate(b, y)).map(lambda part: real(part, divisor))


@_extends("Reciprocal", "Inv")
def _reciprocal(b: Builder, real: Real, z: Complex) -> Complex:
    divisor = squared_magnitude(b, z)
    return conjugate(b, z).map(lambda part: b.Div(part, divisor))


@_extends("Exp")
def _exp(b: Builder, real: Real, z: Complex) -> Complex:
    return polar(b, real(z.real), z.imag)


@_extends("Log")
def _log(b: Builder, real: Real, z: Complex) -> Complex:
    return Complex(real(magnitude(b, z)), angle(b, z))


@_extends("Sqrt")
def _sqrt(b: Builder, real: Real, z: Complex) -> Complex:
    return polar(b, real(magnitude(b, z)), b.Mul(angle(b, z), 0.5))


@_extends("Equal")
def _equal(b: Builder, real: Real, x: Complex, y: Complex) -> TensorInfo:
    return b.And(real(x.real, y.real), real(x.imag, y.imag))


@_extends("NotEqual")
def _not_equal(b: Builder, real: Real, x: Complex, y: Complex) -> TensorInfo:
    return b.Or(real(x.real, y.real), real(x.imag, y.imag))
