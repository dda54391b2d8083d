"""The short integer tensors that hold shapes, indices and paddings, whose entries are often only partly known."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.ops import families
from nnport.ir.ops.steps import scalar

Entry: TypeAlias = int | TensorInfo  # A number, or a tensor of one element that holds it at run time.


def entries(b: Builder, tensor: TensorInfo, count: int | None = None) -> list[Entry]:
    """A tensor's elements in row-major order: numbers where they are known now, and otherwise int64 vectors of one.

    With their `count`, the tensor's shape need not be known.
    """
    if tensor.constant is not None:
        return [*tensor.ints]
    if count is not None and not shapes.is_static(tensor.shape):
        tensor = b.reshape(tensor, count)
    count = math.prod(tensor.sizes)
    if (join := tensor.made_by("Concat")) and join.attrs["axis"] == 0 and _are_static(join.reads()):
        return [entry for part in join.reads() for entry in entries(b, part)]
    if (reshape := tensor.made_by(*families.RESHAPES)) and _are_static([reshape.input(0)]):
        return entries(b, reshape.input(0))
    flat = b.vector(tensor) if tensor.rank < 2 else b.reshape(b.cast(tensor, dtypes.INT64), count)
    pieces = [flat] if count == 1 else [b.Slice(flat, [index], [index + 1]) for index in range(count)]
    return [piece if piece.constant is None else piece.ints[0] for piece in pieces]


def _are_static(tensors: list[TensorInfo]) -> bool:
    return all(shapes.is_static(tensor.shape) for tensor in tensors)


def rank_of(b: Builder, x: TensorInfo) -> TensorInfo:
    """The rank, as a vector of one int64."""
    return b.Shape(b.Shape(x)) if x.shape is None else b.vector(x.rank)


def filled(b: Builder, shape: TensorInfo, value: TensorInfo) -> TensorInfo:
    """A tensor that repeats one value."""
    if value.constant is not None and value.dtype != dtypes.STRING and value.dtype.kind != "c":
        return b.full(shape, value.value.item(), value.dtype)
    return b.Expand(scalar(b, value), shape)


def split_into(b: Builder, x: TensorInfo, axis: int, sizes: Sequence[Entry]) -> list[TensorInfo]:
    return b.apply("Split", [x, b.vector(*sizes)], {"axis": axis}, len(sizes)) if len(sizes) > 1 else [x]
