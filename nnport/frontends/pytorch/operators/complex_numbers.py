"""Making complex tensors, taking them apart, and the everyday operators on them."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.lowering.complex_tensors import (
    Complex,
    as_complex,
    conjugate,
    is_complex,
    polar,
    product,
    squared_magnitude,
)
from nnport.frontends.lowering.fourier import interleaved, separated
from nnport.frontends.lowering.special_functions import atan2
from nnport.frontends.pytorch.calling import wraps_with_dtype
from nnport.frontends.pytorch.operands import LOWERINGS, lowers
from nnport.frontends.pytorch.operators import (  # noqa: F401 (the real operators are registered first)
    creation,
    diagonals,
    fourier,
    functions,
    indexing,
    numbers,
    products,
)
from nnport.frontends.pytorch.operators.shaping import broadcast
from nnport.frontends.pytorch.program import mapped
from nnport.ir import Builder, DType, TensorInfo
from nnport.ir.calling import keywords_for

Real: TypeAlias = Callable[..., Any]  # An operator's lowering for real operands, with its builder and keywords given.
F = TypeVar("F", bound=Callable[..., Any])

# These do to each part of their first operand what they do to a real one.
_LINEAR = """
    _unsafe_view alias cat chunk clone concat concatenate contiguous cumsum detach diagonal expand expand_as
    fft_fftshift fft_ifftshift flatten flip gather index index_select lift_fresh lift_fresh_copy mT mean movedim narrow
    neg numpy_T permute repeat repeat_interleave reshape reshape_as resolve_conj resolve_neg roll select slice split
    split_with_sizes squeeze stack sum swapaxes t tile transpose tril triu unbind unflatten unsqueeze view view_as
"""
# And these have one more operand of that kind, at this position.
_LINEAR_IN_TWO = {"add": 1, "sub": 1, "rsub": 1, "copy": 1, "slice_scatter": 1, "select_scatter": 1, "index_put": 2}
_LINEAR_IN_TWO |= {"masked_fill": 2}


def _extends(*names: str) -> Callable[[F], F]:
    """Have `function(b, real, *operands)` lower these operators where an operand or the result is complex."""

    def extended(lowering: Callable[..., Any], function: F) -> Callable[..., Any]:
        @wraps_with_dtype(lowering)
        def lower(b: Builder, *operands: Any, dtype: DType, **keywords: Any) -> Any:
            flat = [x for each in operands for x in (each if isinstance(each, list) else [each])]
            is_real = dtype.kind != "c" and not any(map(is_complex, flat))
            wanted = keywords_for(lowering, {}, dtype=np.finfo(dtype).dtype if dtype.kind == "c" else dtype)
            real = functools.partial(lowering, b, **keywords, **wanted)
            return (
                real(*operands) if is_real else function(b, real, *operands, **keywords_for(function, {}, dtype=dtype))
            )

        return lower

    def extend(function: F) -> F:
        for name in names:
            lowers(name)(extended(LOWERINGS[f"aten.{name}"], function))
        return function

    return extend


def _parts(b: Builder, x: Any, dtype: DType | None = None) -> Complex:
    z = as_complex(b, x if hasattr(x, "dtype") else b.constant(np.float64(x)))
    return z if dtype is None else z.map(lambda part: b.cast(part, np.finfo(dtype).dtype))


def _of_each_part(positions: tuple[int, ...]) -> Callable[..., Any]:
    def lower(b: Builder, real: Real, *operands: Any, dtype: DType) -> Any:
        def given(side: str) -> list[Any]:
            def part(at: int, x: Any) -> Any:
                return getattr(_parts(b, x, dtype), side) if at in positions else x.real if is_complex(x) else x

            return [mapped(each, functools.partial(part, at)) for at, each in enumerate(operands)]

        first, second = real(*given("real")), real(*given("imag"))
        return list(map(Complex, first, second)) if isinstance(first, list) else Complex(first, second)

    return lower


_extends(*_LINEAR.split())(_of_each_part((0,)))
_extends("where")(_of_each_part((1, 2)))
for _name, _position in _LINEAR_IN_TWO.items():
    _extends(_name)(_of_each_part((0, _position)))

lowers("view_as_complex", "view_as_complex_copy")(separated)
lowers("view_as_real", "view_as_real_copy")(interleaved)
lowers("complex")(lambda b, real, imag: Complex(*broadcast(b, [real, imag])))
lowers("polar")(polar)
lowers("imag")(lambda b, z: z.imag)
_extends("real")(lambda b, real, z: z.real)
_extends("conj", "_conj", "conj_physical")(lambda b, real, z: conjugate(b, z))
_extends("mH", "adjoint", "matrix_H")(lambda b, real, z: conjugate(b, z).map(real))
_extends("abs")(lambda b, real, z: b.Sqrt(squared_magnitude(b, z)))
_extends("angle")(lambda b, real, z: atan2(b, z.imag, z.real))
_extends("exp")(lambda b, real, z: polar(b, real(z.real), z.imag))
_extends("square")(lambda b, real, z: product(b, b.Mul, z, z))
_extends("sym_size", "sym_numel")(lambda b, real, z, *others: real(z.real, *others))


@_extends("pad", "constant_pad_nd")
def _pad(b: Builder, real: Real, z: Complex, pads: Any) -> Complex:
    if real.keywords.get("value"):  # type: ignore[attr-defined]
        raise Unsupported("complex numbers can only be padded with 0")
    return z.map(lambda part: real(part, pads))


@_extends(
    "zeros", "ones", "empty", "zeros_like", "ones_like", "empty_like", "new_zeros", "new_ones", "new_empty", "zero"
)
def _filled(b: Builder, real: Real, *operands: Any, dtype: DType) -> TensorInfo | Complex:
    x = real(*[each.real if is_complex(each) else each for each in operands])
    return _parts(b, x, dtype) if dtype.kind == "c" else x


@_extends("to", "_to_copy", "type_as")
def _convert(b: Builder, real: Real, x: TensorInfo | Complex, *, dtype: DType) -> TensorInfo | Complex:
    z = as_complex(b, x)
    if dtype.kind == "b":
        return b.Or(b.cast(z.real, dtype), b.cast(z.imag, dtype))
    return _parts(b, z, dtype) if dtype.kind == "c" else z.real


@_extends("mul", "matmul", "mm", "bmm")
def _multiply(b: Builder, real: Real, x: Any, y: Any, *, dtype: DType) -> Complex:
    if not is_complex(y):
        return _parts(b, x, dtype).map(lambda part: real(part, y))
    if not is_complex(x):
        return _parts(b, y, dtype).map(lambda part: real(x, part))
    return product(b, real, _parts(b, x, dtype), _parts(b, y, dtype))


@_extends("div")
def _divide(b: Builder, real: Real, x: Any, y: Any, *, dtype: DType) -> Complex:
    if not is_complex(y):
        return _parts(b, x, dtype).map(lambda part: real(part, y))
    x, y = _parts(b, x, dtype), _parts(b, y, dtype)
    return product(b, b.Mul, x, conjugate(b, y)).map(lambda part: b.Div(part, squared_magnitude(b, y)))


@_extends("einsum")
def _einsum(b: Builder, real: Real, equation: str, tensors: list[Complex]) -> Complex:
    if len(tensors) > 2:
        raise Unsupported("it takes at most two complex operands")
    if len(tensors) == 1:
        return tensors[0].map(lambda part: real(equation, [part]))
    return product(b, lambda x, y: real(equation, [x, y]), *tensors)
