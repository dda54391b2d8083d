"""Python's numbers, where they are only known at run time: sizes, items of tensors, and the arithmetic on them."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.frontends.lowering import division
from nnport.frontends.pytorch.operands import GIVE_NUMBERS, LOWERINGS, Number, lowers, typed
from nnport.frontends.pytorch.operators import arithmetic, rationals
from nnport.ir import Builder, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.ops.steps import scalar, select, size, truncated, widened
from nnport.ir.search import reachable

# What each operator on numbers computes, for whoever runs a program.
IN_PYTHON: dict[str, Callable[..., Any]] = {"torch.sym_float": float, "torch.sym_sum": sum}
IN_PYTHON["torch.sym_ite"] = lambda condition, x, y: x if condition else y

lowers("sym_size")(lambda b, x, dim: size(b, x, dim))
lowers("sym_numel")(lambda b, x: b.Size(x))
lowers("_shape_as_tensor")(lambda b, x: b.Shape(x))


@lowers("item", "_local_scalar_dense")
def item(b: Builder, x: TensorInfo, *, dtype: DType) -> TensorInfo:
    return widened(b, scalar(b, x)) if dtypes.is_float(x.dtype) else scalar(b, x, dtype)


@lowers("sym_stride")
def stride(b: Builder, x: TensorInfo, dim: int, *, order: Sequence[int] | None, offset: Any) -> TensorInfo:
    if order is None:
        raise Unsupported("the tensor has gaps in memory")
    inner = order[order.index(dim % x.rank) + 1 :]
    return b.ReduceProd(b.Gather(b.Shape(x), inner), keepdims=0) if inner else b.constant(1)


@lowers("sym_storage_offset")
def storage_offset(b: Builder, x: TensorInfo, *, order: Any, offset: int | str) -> TensorInfo:
    if not isinstance(offset, int):
        raise Unsupported("the offset depends on dynamic sizes")
    return b.constant(offset)


@lowers("sym_is_contiguous")
def is_contiguous(
    b: Builder, x: TensorInfo, memory_format: int = 1, *, order: Sequence[int] | None, offset: Any
) -> TensorInfo:
    wanted = range(x.rank) if memory_format == 1 else [0, *range(2, x.rank), 1]
    long = [[axis for axis in axes if x.dims[axis] != 1] for axes in (order or (), wanted)]
    return b.constant(order is not None and long[0] == long[1])


def _numeric(name: str, on_numbers: Callable[..., Any], on_tensors: Callable[..., TensorInfo]) -> None:
    def lower(b: Builder, *operands: Number, dtype: DType, op: OperationInfo) -> TensorInfo:
        if not any(isinstance(x, TensorInfo) for x in operands):
            if name in ("operator.pow", "operator.lshift") and abs(operands[1]) > 1024:  # type: ignore[arg-type]
                raise Unsupported("its result is too large")
            return b.constant(on_numbers(*operands), dtype)
        if (factor := _cancelling_factor(op)) and not _needs_double(op):
            return b.constant(1 / factor, dtypes.FLOAT32)
        has_floats = any(
            isinstance(x, float) or (isinstance(x, TensorInfo) and dtypes.is_float(x.dtype)) for x in operands
        )
        if has_floats or dtypes.is_float(dtype):
            dtype = dtypes.FLOAT64 if _needs_double(op) else dtypes.FLOAT32
        elif name not in _LOGICAL:
            dtype = dtypes.INT64
        # Sizes come and go as vectors of one, so that in the end no reshape is left between the steps.
        vectors = [b.Unsqueeze(typed(b, x, dtype), [0]) for x in operands]
        return b.Squeeze(on_tensors(b, *vectors), [0])

    LOWERINGS.add(name, lower)
    IN_PYTHON[name] = on_numbers


def _needs_double(op: OperationInfo) -> bool:
    """Whether the last digits may show: where a float is rounded or compared, or meets a tensor of doubles."""

    def gives_floats(each: OperationInfo) -> bool:
        return each.op_type.startswith(GIVE_NUMBERS) and dtypes.is_float(each.output.dtype)

    steps = reachable([op], lambda each: each.output.consumers if gives_floats(each) else [])
    ends = [each for each in steps if not each.is_sink and each.outputs and not gives_floats(each)]
    return any(each.op_type.startswith(GIVE_NUMBERS) or each.output.dtype == dtypes.FLOAT64 for each in ends)


def _cancelling_factor(op: OperationInfo) -> float | None:
    """Of `n / (n * factor)`, a decomposed resize's step. Rounded twice in single precision, it picks other pixels."""
    below = op.input(1).producer if op.op_type == "operator.truediv" and len(op.inputs) == 2 else None
    if below is None or below.op_type != "operator.mul" or list(below.inputs) != [op.input(0)]:
        return None
    return next(each for each in below.attrs.values() if isinstance(each, int | float))


def _rounding(name: str, on_numbers: Callable[[float], int], of_floats: Any, of_quotient: Any) -> None:
    def lower(b: Builder, x: Number) -> TensorInfo:
        if not isinstance(x, TensorInfo):
            return b.constant(on_numbers(x))
        if of_quotient and (quotient := rationals.quotient_of(b, x)):
            return b.Squeeze(of_quotient(b, *quotient), [0])
        return b.cast(of_floats(b, x) if dtypes.is_float(x.dtype) else x, dtypes.INT64)

    LOWERINGS.add(name, lower)
    IN_PYTHON[name] = on_numbers


def _core(op_type: str) -> Callable[..., TensorInfo]:
    return lambda b, *operands: b.apply(op_type, operands)[0]


def _either(op_type: str) -> Callable[..., TensorInfo]:
    return lambda b, x, y: b.apply(op_type if x.dtype == dtypes.BOOL else f"Bitwise{op_type}", [x, y])[0]


_LOGICAL = ("operator.and_", "operator.or_", "torch.sym_not")
_OPERATORS: dict[str, Callable[..., TensorInfo]] = {
    "add": _core("Add"), "sub": _core("Sub"), "mul": _core("Mul"), "truediv": _core("Div"), "neg": _core("Neg"),
    "abs": _core("Abs"), "pos": _core("Identity"), "pow": _core("Pow"), "floordiv": arithmetic.floor_divide,
    "mod": division.floor_mod, "eq": _core("Equal"), "ne": lambda b, x, y: b.Not(b.Equal(x, y)), "lt": _core("Less"),
    "le": _core("LessOrEqual"), "gt": _core("Greater"), "ge": _core("GreaterOrEqual"), "and_": _either("And"),
    "or_": _either("Or"), "lshift": arithmetic.shift_left, "rshift": arithmetic.shift_right,
}  # fmt: skip
for _name, _on_tensors in _OPERATORS.items():
    _numeric(f"operator.{_name}", getattr(operator, _name), _on_tensors)
for _name in ("math.sqrt", "torch.sym_sqrt", "torch._sym_sqrt"):
    _numeric(_name, math.sqrt, _core("Sqrt"))

_numeric("torch.sym_max", max, _core("Max"))
_numeric("torch.sym_min", min, _core("Min"))
_numeric("torch.sym_not", operator.not_, _core("Not"))
_rounding("math.floor", math.floor, _core("Floor"), division.floor_div)
_rounding("math.ceil", math.ceil, _core("Ceil"), lambda b, x, y: b.Neg(division.floor_div(b, b.Neg(x), y)))
_rounding("math.trunc", math.trunc, truncated, _core("Div"))
_rounding("torch.sym_int", math.trunc, truncated, _core("Div"))
_rounding("builtins.round", round, _core("Round"), None)


@LOWERINGS.register("torch.sym_float")
def to_float(b: Builder, x: Number, *, op: OperationInfo) -> TensorInfo:
    """Each use takes the integer, and converts it to the precision that it needs."""
    return x if isinstance(x, TensorInfo) and not op.output.is_output else typed(b, x, dtypes.FLOAT32)


@LOWERINGS.register("torch.sym_ite")
def if_then_else(b: Builder, condition: Number, x: Number, y: Number, *, dtype: DType) -> TensorInfo:
    return select(b, typed(b, condition, dtypes.BOOL), typed(b, x, dtype), typed(b, y, dtype))


@LOWERINGS.register("torch.sym_sum")
def total(b: Builder, terms: Sequence[Any]) -> TensorInfo:
    return b.Squeeze(functools.reduce(b.Add, map(b.vector, terms)), [0])
