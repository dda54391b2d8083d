"""Cutting, joining, padding and reversing."""

import functools
import operator
from typing import Any, Literal

from nnport.frontends.lowering.borrowing import tensorflow
from nnport.frontends.openvino.attributes import Ints
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.ops.steps import count_to, reversed_along, scalar


@lowers("Concat")
def concat(b: Builder, *inputs: TensorInfo, axis: int) -> TensorInfo:
    return b.Concat(*inputs, axis=axis) if len(inputs) > 1 else inputs[0]


@lowers("Split")
def split(b: Builder, x: TensorInfo, axis: TensorInfo, *, op: OperationInfo) -> Any:
    return tensorflow(b, "Split", axis, x, num_split=len(op.outputs))


@lowers("VariadicSplit")
def variadic_split(b: Builder, x: TensorInfo, axis: TensorInfo, sizes: TensorInfo, *, op: OperationInfo) -> Any:
    return tensorflow(b, "SplitV", x, sizes, axis, num_split=len(op.outputs))


@lowers("Slice")
def take_slice(
    b: Builder, x: TensorInfo, starts: TensorInfo, ends: TensorInfo, steps: TensorInfo, axes: TensorInfo | None = None
) -> TensorInfo:
    return b.Slice(x, b.vector(starts), b.vector(ends), axes and b.vector(axes), b.vector(steps))


@lowers("SliceScatter")
def scatter_to_slice(b: Builder, x: TensorInfo, updates: TensorInfo, *bounds: TensorInfo) -> TensorInfo:
    places = take_slice(b, b.reshape(count_to(b, b.Size(x)), b.Shape(x)), *bounds)
    return b.reshape(b.ScatterElements(*[b.reshape(each, -1) for each in (x, places, updates)]), b.Shape(x))


@lowers("StridedSlice")
def strided_slice(
    b: Builder,
    x: TensorInfo,
    begin: TensorInfo,
    end: TensorInfo,
    strides: TensorInfo | None = None,
    *,
    begin_mask: Ints = (),
    end_mask: Ints = (),
    ellipsis_mask: Ints = (),
    new_axis_mask: Ints = (),
    shrink_axis_mask: Ints = (),
) -> Any:
    def bits(mask: Ints) -> int:
        return functools.reduce(operator.or_, [bool(flag) << at for at, flag in enumerate(mask[: begin.size(0)])], 0)

    masks = {"begin": begin_mask, "end": end_mask, "ellipsis": ellipsis_mask}
    masks |= {"new_axis": new_axis_mask, "shrink_axis": shrink_axis_mask}
    strides = strides or b.vector(*[1] * begin.size(0))
    return tensorflow(b, "StridedSlice", x, begin, end, strides, **{f"{n}_mask": bits(m) for n, m in masks.items()})


@lowers("Pad")
def pad(
    b: Builder,
    x: TensorInfo,
    before: TensorInfo,
    after: TensorInfo,
    value: TensorInfo | None = None,
    *,
    pad_mode: Literal["constant", "edge", "reflect", "symmetric"],
) -> Any:
    if not shapes.is_static(before.shape) and x.shape is not None:
        before, after = b.reshape(before, x.rank), b.reshape(after, x.rank)
    pads = b.vector(before, after)
    if pad_mode == "constant":
        return b.Pad(x, pads, value and scalar(b, value, x.dtype))
    # A negative pad cuts, but only after the other side has read the data.
    added = b.Max(pads, 0)
    if pad_mode == "symmetric":
        y = tensorflow(b, "MirrorPad", x, b.Transpose(b.reshape(added, 2, x.rank), perm=(1, 0)), mode="SYMMETRIC")
    else:
        y = b.Pad(x, added, mode=pad_mode)
    return y if pads.constant is not None and min(pads.ints) >= 0 else b.Pad(y, b.Min(pads, 0))


@lowers("Reverse")
def reverse(b: Builder, x: TensorInfo, axes: TensorInfo, *, mode: Literal["index", "mask"]) -> TensorInfo:
    listed = axes.ints if mode == "index" else [axis for axis, chosen in enumerate(axes.ints) if chosen]
    return reversed_along(b, x, *dict.fromkeys(listed))


@lowers("ReverseSequence")
def reverse_sequence(b: Builder, x: TensorInfo, lengths: TensorInfo, *, batch_axis: int = 0, seq_axis: int = 1) -> Any:
    time, batch = (shapes.positive_axis(axis, x.rank) for axis in (seq_axis, batch_axis))
    return tensorflow(b, "ReverseSequence", x, lengths, seq_dim=time, batch_dim=batch)


@lowers("Roll")
def roll(b: Builder, x: TensorInfo, shifts: TensorInfo, axes: TensorInfo) -> Any:
    return tensorflow(b, "Roll", x, b.Expand(b.vector(shifts), [len(axes.ints)]), axes)
