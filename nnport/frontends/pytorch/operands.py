"""What lowerings share: registering, torch's promotion of types, and its conventions for axes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.calling import wraps_with_dtype
from nnport.frontends.pytorch.program import mapped
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes, shapes
from nnport.ir.calling import keywords_for
from nnport.ir.ops.steps import trailing

F = TypeVar("F", bound=Callable[..., Any])
Number: TypeAlias = TensorInfo | float  # Where torch takes a tensor, it mostly takes a Python number too.
Axes: TypeAlias = int | Sequence[int] | None

LOWERINGS = lowerings("pytorch")
# Python's floats are doubles, but these compute in single precision where that is enough.
GIVE_NUMBERS = ("operator.", "math.", "torch.", "aten.item", "aten._local_scalar_dense")


def lowering_of(operator: str, overload: str) -> Callable[..., Any] | None:
    return LOWERINGS.get(f"{operator}.{overload}") or LOWERINGS.get(operator)


def lowers(*names: str, by: Callable[[Callable[..., Any]], Callable[..., Any]] | None = None) -> Callable[[F], F]:
    """Register the lowering of ATen's operators, or of one overload, as in `sum.dim_IntList`. `by` wraps it."""

    def register(function: F) -> F:
        LOWERINGS.register(*[f"aten.{name}" for name in names])(by(function) if by else function)
        return function

    return register


def promoting(function: Callable[..., Any]) -> Callable[..., Any]:
    """The operands become tensors of the type in which torch computes the result. A number that is a keyword stays."""

    @wraps_with_dtype(function)
    def lower(b: Builder, *operands: Any, dtype: DType, **keywords: Any) -> Any:
        given = [*operands, *keywords.values()]
        dtype = promote(dtype, *[x.dtype for x in given if isinstance(x, TensorInfo) and x.shape != ()])
        if dtype == dtypes.BOOL:
            dtype = dtypes.INT32
        elif dtypes.is_half(dtype) and any(_is_rounded(x, dtype) for x in given):
            dtype = dtypes.FLOAT32
        keywords = {name: typed(b, x, dtype) if isinstance(x, TensorInfo) else x for name, x in keywords.items()}
        return function(b, *[x if x is None else typed(b, x, dtype) for x in operands], **keywords)

    return lower


def casting(function: Callable[..., Any]) -> Callable[..., Any]:
    """The float tensors take the result's type, from which they differ under autocast and in mixed precision."""

    @wraps_with_dtype(function)
    def lower(b: Builder, *operands: Any, dtype: DType, **keywords: Any) -> Any:
        def cast(x: Any) -> Any:
            return b.cast(x, dtype) if isinstance(x, TensorInfo) and dtypes.is_float(x.dtype) else x

        keywords = {name: mapped(each, cast) for name, each in keywords.items()}
        return function(b, *mapped(list(operands), cast), **keywords, **keywords_for(function, {}, dtype=dtype))

    return lower


def on_vectors(function: Callable[..., Any]) -> Callable[..., Any]:
    """An operator along an axis takes a scalar for a vector of one."""

    @functools.wraps(function)
    def lower(b: Builder, *operands: Any, **keywords: Any) -> Any:
        vectors = [b.Unsqueeze(x, [0]) if isinstance(x, TensorInfo) and x.shape == () else x for x in operands]
        return function(b, *vectors, **keywords)

    return lower


def _is_rounded(x: Any, dtype: DType) -> bool:
    """torch keeps a number in single precision, where the tensors have less."""
    if isinstance(x, TensorInfo):
        return x.shape == () and x.dtype != dtype
    with np.errstate(over="ignore"):
        return isinstance(x, int | float) and float(np.float64(x).astype(dtype)) != x


def typed(b: Builder, x: Number, dtype: DType) -> TensorInfo:
    if not isinstance(x, int | float):
        return b.cast(x, dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        return b.constant(np.asarray(x).astype(dtype))


def countable(b: Builder, x: TensorInfo) -> TensorInfo:
    """Booleans as integers, for the core operators that only take numbers."""
    return b.cast(x, dtypes.INT32) if x.dtype == dtypes.BOOL else x


def _category(dtype: DType) -> int:
    return 2 if dtypes.is_float(dtype) else int(dtype != dtypes.BOOL)


def promote(*types: DType) -> DType:
    """The widest of the highest category, of which there are three: booleans, integers and floats."""
    highest = {each for each in types if _category(each) == max(map(_category, types))}
    if len(highest) > 1 and all(map(dtypes.is_half, highest)):
        return dtypes.FLOAT32
    return (
        max(highest, key=lambda each: each.itemsize) if any(map(dtypes.is_half, highest)) else np.result_type(*highest)
    )


def result_type(*operands: Number) -> DType:
    """A scalar tensor counts only if its category is higher than the other tensors', and so does a number."""
    tensors = [x for x in operands if not isinstance(x, int | float)]
    numbers = [dtypes.FLOAT32 if isinstance(x, float) else np.asarray(x).dtype for x in operands if x not in tensors]
    tiers = [x.dtype for x in tensors if x.shape != ()], [x.dtype for x in tensors if x.shape == ()], numbers
    return max((promote(*tier) for tier in tiers if tier), key=_category)


def alike(b: Builder, *operands: Number) -> list[TensorInfo]:
    """In one type that can be compared."""
    dtype = result_type(*operands)
    return [typed(b, x, dtypes.INT32 if dtype == dtypes.BOOL else dtype) for x in operands]


def axis_of(x: TensorInfo, dim: int) -> int:
    return shapes.positive_axis(dim, max(x.rank, 1))


def axes_of(x: TensorInfo, dim: Axes) -> list[int]:
    """None and no axes both mean all."""
    listed = [dim] if isinstance(dim, int) else dim
    return [axis_of(x, each) for each in listed] if listed and x.rank else list(range(x.rank))


def size_of(b: Builder, x: TensorInfo, axis: int) -> Entry:
    return dim if isinstance(dim := x.dims[axis], int) else b.dim(x, axis)


def repeated(values: Any, count: int) -> list[Any]:
    """One value for each spatial axis, where one may stand for all."""
    listed = list(values) if isinstance(values, list | tuple) else [values]
    return listed * count if len(listed) == 1 else listed


def bounds_reached(b: Builder, places: TensorInfo, bounds: TensorInfo) -> TensorInfo:
    """For each place of a vector, how many of the bounds lie at or before it. That numbers the groups between them."""
    return b.ReduceSum(b.cast(b.GreaterOrEqual(trailing(b, places, 1), bounds), dtypes.INT64), [1], keepdims=0)


def expanded(b: Builder, x: TensorInfo, like: TensorInfo) -> TensorInfo:
    """Broadcast to another tensor's shape. As in an assignment, leading axes of size 1 may go."""
    x = b.Squeeze(x, list(range(x.rank - like.rank))) if x.rank > like.rank else x
    return x if shapes.same(x.shape, like.shape) else b.Expand(x, b.Shape(like))
