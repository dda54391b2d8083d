"""Complex tensors. No target computes with them, so each is a pair of real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, DType, Shape, TensorInfo


@dataclass(frozen=True)
class Complex:
    """Both parts have the same shape and type."""

    real: TensorInfo
    imag: TensorInfo

    @property
    def dtype(self) -> DType:
        return np.result_type(self.real.dtype, np.complex64)

    @property
    def shape(self) -> Shape | None:
        return self.real.shape

    def map(self, function: Callable[[TensorInfo], TensorInfo]) -> "Complex":
        return Complex(function(self.real), function(self.imag))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        """The builder ends up here when a lowering hands it a complex operand."""
        raise Unsupported("it is not supported on complex numbers")


_VALUES = (TensorInfo, Complex)


def is_complex(value: object) -> bool:
    return isinstance(value, _VALUES) and value.dtype.kind == "c"


def as_complex(b: Builder, x: TensorInfo | Complex) -> Complex:
    """The parts of a complex value, of a complex constant or of a real tensor."""
    if isinstance(x, Complex):
        return x
    if not is_complex(x):
        return Complex(x, b.full(b.Shape(x), 0, x.dtype))
    if x.constant is None:
        raise Unsupported(f"{x.label} is complex; pass its real and imaginary parts separately")
    return Complex(b.constant(np.array(x.value.real)), b.constant(np.array(x.value.imag)))


def conjugate(b: Builder, z: Complex) -> Complex:
    return Complex(z.real, b.Neg(z.imag))


def product(b: Builder, multiply: Callable[[TensorInfo, TensorInfo], TensorInfo], x: Complex, y: Complex) -> Complex:
    """A product of any kind, given the same kind of product of real tensors."""
    real = b.Sub(multiply(x.real, y.real), multiply(x.imag, y.imag))
    return Complex(real, b.Add(multiply(x.real, y.imag), multiply(x.imag, y.real)))


def squared_magnitude(b: Builder, z: Complex) -> TensorInfo:
    return b.Add(b.Mul(z.real, z.real), b.Mul(z.imag, z.imag))


def polar(b: Builder, radius: TensorInfo, phase: TensorInfo) -> Complex:
    return Complex(b.Mul(radius, b.Cos(phase)), b.Mul(radius, b.Sin(phase)))
