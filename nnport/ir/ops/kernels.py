"""The common operators in numpy. A kernel takes the inputs' arrays and, by keyword, the attributes that it needs.

It may also ask for `shape` and `dtype`, which are those of its result.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nnport.ir.constants import Constant
from nnport.ir.dtypes import Array, DType
from nnport.ir.ops.shape_rules import python_slice

Kernel = Callable[..., Any]

_COMBINED_BY: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _plain(function: Kernel) -> Kernel:
    return lambda *arrays: function(*arrays)


def _chained(function: Kernel) -> Kernel:
    return lambda *arrays: functools.reduce(function, arrays)


def _reduction(function: Kernel) -> Kernel:
    def reduce(x: Array, axes: Array | None = None, *, keepdims: int, noop_with_empty_axes: int) -> Any:
        chosen = () if axes is None else tuple(axes.reshape(-1).tolist())
        return function(x, axis=chosen or (() if noop_with_empty_axes else None), keepdims=bool(keepdims))

    return reduce


def _divide(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b  # Integers round towards zero.


def _power(x: Array, exponent: Array) -> Any:
    exact = x.dtype.kind in "iu" and exponent.dtype.kind in "iu" and exponent.min(initial=0) >= 0
    return np.power(x, exponent.astype(x.dtype)) if exact else np.power(x.astype(np.float64), exponent)


def _slice(x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None) -> Array:
    index = [slice(None)] * x.ndim
    for position, (start, end) in enumerate(zip(starts.tolist(), ends.tolist())):
        axis = position if axes is None else axes[position]
        index[axis] = python_slice(x.shape[axis], start, end, 1 if steps is None else int(steps[position]))
    return x[tuple(index)]


def _places(indices: Array) -> tuple[Array, ...]:
    """Tuples along the last axis, as numpy's index."""
    return tuple(np.moveaxis(indices, -1, 0))


def _gather_nd(x: Array, indices: Array, *, batch_dims: int) -> Any:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return x[(*batch, *_places(indices))]


def _scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str) -> Array:
    result = np.array(x)
    if reduction == "none":
        result[_places(indices)] = updates
    else:
        _COMBINED_BY[reduction].at(result, _places(indices), updates)
    return result


def _fill(_: Array, *, shape: tuple[int, ...], value: Constant | None = None) -> Array:
    return np.broadcast_to(np.float32(0) if value is None else value.array().reshape(()), shape)


def _range(start: Array, _: Array, delta: Array, *, shape: tuple[int, ...], dtype: DType) -> Any:
    return start + np.arange(shape[0], dtype=np.float32 if dtype == np.float16 else dtype) * delta


def _pad(x: Array, pads: Array, value: Array | None = None, axes: Array | None = None, *, mode: Any) -> Any:
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    added = np.maximum(widths, 0)
    kept = tuple([slice(before, -after or None) for before, after in added - widths])
    if mode != "constant":  # What is cut off is not there to be repeated.
        return np.pad(x[kept], added, mode)
    return np.pad(x, added, constant_values=0 if value is None else value.reshape(()))[kept]


def _cumulative_sum(x: Array, axis: Array, *, exclusive: int, reverse: int) -> Array:
    line = np.moveaxis(x, axis.item(), 0)[:: -1 if reverse else 1]
    if exclusive:
        line = np.concatenate([np.zeros_like(line[:1]), line[:-1]])
    return np.moveaxis(np.cumsum(line, 0)[:: -1 if reverse else 1], 0, axis.item())


def _clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else np.maximum(x, low.reshape(()))
    return x if high is None else np.minimum(x, high.reshape(()))


def _gemm(a: Array, b: Array, c: Array | None = None, *, alpha: float, beta: float, transA: int, transB: int) -> Any:
    return alpha * ((a.T if transA else a) @ (b.T if transB else b)) + (0 if c is None else beta * c)


# These only move elements, so they serve every element type.
ON_ANY_TYPE: dict[str, Kernel] = {
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ConstantOfShape": _fill,
    "Expand": lambda x, _, *, shape: np.broadcast_to(x, shape),
    "Gather": lambda x, indices, *, axis: np.take(x, indices, axis),
    "GatherND": _gather_nd,
    "Slice": _slice,
    "Tile": lambda x, repeats: np.tile(x, repeats),
    "Transpose": lambda x, *, perm: x.transpose(perm),
    "Where": _plain(np.where),
}

_UFUNCS = {
    "Abs": np.abs, "Add": np.add, "And": np.logical_and, "Ceil": np.ceil, "Cos": np.cos, "Equal": np.equal,
    "Exp": np.exp, "Floor": np.floor, "Greater": np.greater, "GreaterOrEqual": np.greater_equal, "Less": np.less,
    "LessOrEqual": np.less_equal, "Log": np.log, "MatMul": np.matmul, "Mul": np.multiply, "Neg": np.negative,
    "Not": np.logical_not, "Or": np.logical_or, "Reciprocal": np.reciprocal, "Round": np.rint, "Sign": np.sign,
    "Sin": np.sin, "Sqrt": np.sqrt, "Sub": np.subtract, "Tanh": np.tanh, "Xor": np.logical_xor,
}  # fmt: skip

# These serve the types in which numpy computes.
COMPUTATIONS: dict[str, Kernel] = {name: _plain(function) for name, function in _UFUNCS.items()} | {
    "Cast": lambda x, *, to: x.astype(to),
    "Clip": _clip,
    "CumSum": _cumulative_sum,
    "Div": _divide,
    "Expm1": _plain(np.expm1),
    "Gemm": _gemm,
    "Log1p": _plain(np.log1p),
    "Max": _chained(np.maximum),
    "Min": _chained(np.minimum),
    "Mod": lambda a, b, *, fmod: np.fmod(a, b) if fmod else np.mod(a, b),
    "Pad": _pad,
    "Pow": _power,
    "Range": _range,
    "ReduceMax": _reduction(np.max),
    "ReduceMean": _reduction(np.mean),
    "ReduceMin": _reduction(np.min),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "Relu": lambda x: np.maximum(x, 0),
    "ScatterND": _scatter_nd,
    "Sum": _chained(np.add),
}
