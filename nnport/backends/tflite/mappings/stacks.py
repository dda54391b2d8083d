"""Collecting a value from each of a loop's iterations, in tensors that the loop carries."""

from collections.abc import Sequence

import numpy as np

from nnport.backends.tflite.builtins import add_builtin
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import part
from nnport.ir.patterns import uniform_value


class _Allocated:
    """One tensor with a row for each iteration. A body is prepared even if it never runs, and needs a row then too."""

    def __init__(self, b: Builder, value: TensorInfo, rows: TensorInfo, sizes: Sequence[TensorInfo | int]) -> None:
        self._used = None if uniform_value(rows) else rows
        self.initial = [b.full(b.vector(b.Add(rows, 1) if self._used else rows, *sizes), 0, value.dtype)]
        self.types = [self.initial[0].type]

    def pushed(self, b: Builder, held: list[TensorInfo], value: TensorInfo, index: TensorInfo) -> list[TensorInfo]:
        place = b.cast(b.vector(index, *[0] * value.rank), dtypes.INT32)
        return add_builtin(b, "DYNAMIC_UPDATE_SLICE", [*held, b.Unsqueeze(value, [0]), place], self.types, {})

    def result(self, b: Builder, held: list[TensorInfo], count: TensorInfo) -> TensorInfo:
        return part(b, held[0], 0, 0, self._used) if self._used else held[0]


class _Growing:
    """A vector that grows, and the shape of its last row."""

    def __init__(self, b: Builder, value: TensorInfo) -> None:
        sizes = [1, *[dim if isinstance(dim, int) else 0 for dim in value.dims]]
        self.initial = [b.constant(np.zeros(0, value.dtype)), b.constant(sizes, dtypes.INT32)]
        self.types = [self.initial[0].type._replace(shape=(None,)), self.initial[1].type]

    def pushed(self, b: Builder, held: list[TensorInfo], value: TensorInfo, index: TensorInfo) -> list[TensorInfo]:
        return [b.Concat(held[0], b.reshape(value, -1), axis=0), b.cast(b.vector(1, b.Shape(value)), dtypes.INT32)]

    def result(self, b: Builder, held: list[TensorInfo], count: TensorInfo) -> TensorInfo:
        return b.reshape(held[0], count, part(b, held[1], 0, 1))


def stack_for(
    b: Builder, value: TensorInfo, rows: TensorInfo | None, outside: Sequence[TensorInfo]
) -> _Allocated | _Growing:
    """It is allocated beforehand if its rows can be counted, and the tensors from outside tell their shape."""
    known = {dim: (x, axis) for x in outside for axis, dim in enumerate(x.shape or ())}
    if rows is None or not all(isinstance(dim, int) or dim in known for dim in value.dims):
        return _Growing(b, value)
    return _Allocated(b, value, rows, [dim if isinstance(dim, int) else b.dim(*known[dim]) for dim in value.dims])
