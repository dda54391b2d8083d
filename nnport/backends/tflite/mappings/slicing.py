"""Cutting, joining and padding."""

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, maps
from nnport.ir import Builder, TensorInfo, TensorType, dtypes, shapes
from nnport.ir.analysis.integers import bounds, fits_int32
from nnport.ir.ops.steps import count_to, part, scalar, size
from nnport.ir.patterns import uniform_value

_FARTHEST = 2**31 - 2**16  # The kernel adds a size or a step to an end, in int32.


@maps("Concat")
def concat(b: BuiltinBuilder, *inputs: TensorInfo, axis: int) -> TensorInfo:
    parts = [x for x in inputs if x.shape is None or x.shape[axis] != 0] or inputs[:1]
    return parts[0] if len(parts) == 1 else b.builtin("CONCATENATION", *parts, axis=axis)


@maps("Split")
def split(b: BuiltinBuilder, x: TensorInfo, sizes: TensorInfo | None = None, *, axis: int) -> list[TensorInfo]:
    types = [tensor.type for tensor in b.op.outputs]
    count, lengths = len(types), [kind.shape and kind.shape[axis] for kind in types]
    if count == 1:
        return [x]
    if shapes.is_static(lengths):  # type: ignore[arg-type]
        if len(set(lengths)) == 1:
            return b.builtins("SPLIT", [axis, x], types, num_splits=count)
        sizes = b.constant(lengths)
    elif sizes is None:
        sizes = b.vector(*[b.Div(b.Add(b.dim(x, axis), count - 1), count)] * (count - 1), -1)
    return b.builtins("SPLIT_V", [x, b.index(sizes), axis], types, num_splits=count)


def _by_axis(b: Builder, values: TensorInfo, axes: TensorInfo, rank: int, default: int) -> TensorInfo:
    """A vector for some axes as one for all."""
    if axes.constant is None:
        return b.ScatterElements(np.full(rank, default, values.dtype), axes, values)
    places = {axis % rank: index for index, axis in enumerate(axes.ints)}
    if list(places) == list(range(rank)):
        return values
    return b.vector(*[part(b, values, 0, places[i], places[i] + 1) if i in places else default for i in range(rank)])


def _saturated(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    return b.index(x if x.constant is None and fits_int32(x) else b.Clip(x, -_FARTHEST, _FARTHEST))


@maps("Slice")
def take_slice(
    b: BuiltinBuilder,
    x: TensorInfo,
    starts: TensorInfo,
    ends: TensorInfo,
    axes: TensorInfo | None = None,
    steps: TensorInfo | None = None,
) -> TensorInfo:
    axes, steps = axes or count_to(b, b.Shape(starts)), steps or b.full(b.Shape(starts), 1, dtypes.INT32)
    defaults = ((starts, 0), (ends, _FARTHEST), (steps, 1))
    starts, ends, steps = (_by_axis(b, _saturated(b, each), axes, x.rank, default) for each, default in defaults)
    starts, ends, steps = map(b.index, (starts, ends, steps))
    if bounds(steps).low < 0 and bounds(starts).low < -1:  # Backwards from before the start, ONNX takes one element.
        starts = b.Max(starts, b.Neg(b.index(b.Shape(x))))
    if any(each.constant is None for each in (starts, ends, steps)):
        return b.builtin("STRIDED_SLICE", x, starts, ends, steps)
    return _constant_slice(b, x, list(map(slice, starts.ints, ends.ints, steps.ints)))


def _constant_slice(b: BuiltinBuilder, x: TensorInfo, cuts: list[slice]) -> TensorInfo:
    """Delegates want positions that lie within the tensor, and a mask for an end that is not known."""
    rows, open_ends = [], 0
    for axis, (cut, dim) in enumerate(zip(cuts, x.dims)):
        start, end, step = cut.indices(dim) if isinstance(dim, int) else (cut.start, cut.stop, cut.step)
        is_open = end < 0 if isinstance(dim, int) else end == (_FARTHEST if step > 0 else -_FARTHEST)
        rows.append((start, 0 if is_open else end, step))
        open_ends |= is_open << axis
    if all(row == (0, dim if isinstance(dim, int) else 0, 1) for row, dim in zip(rows, x.dims)) and shapes.same(
        x.shape, b.op.output.shape
    ):
        return x
    return b.builtin("STRIDED_SLICE", x, *zip(*rows), end_mask=open_ends)


@maps("Pad")
def pad(
    b: BuiltinBuilder,
    x: TensorInfo,
    pads: TensorInfo,
    value: TensorInfo | None = None,
    axes: TensorInfo | None = None,
    *,
    mode: str,
) -> TensorInfo:
    if bounds(pads) == (0, 0) or not x.rank:
        return x
    if axes is not None:
        sides = [_by_axis(b, side, axes, x.rank, 0) for side in b.apply("Split", [pads], {"num_outputs": 2}, 2)]
        return b.Pad(x, b.vector(*sides), value, mode=mode)
    table = b.Transpose(b.reshape(b.index(pads), 2, x.rank))
    before, after = (b.Gather(table, side, axis=1) for side in (0, 1))
    if bounds(pads).low < 0:
        starts, ends = b.Max(b.Neg(before), 0), b.Where(b.Less(after, 0), after, _FARTHEST)
        if mode == "constant":  # A cut may reach into the other side's padding.
            return b.Slice(b.Pad(x, b.Max(pads, 0), value), starts, ends)
        return b.Pad(b.Slice(x, starts, ends), b.Max(pads, 0), mode=mode)
    if mode == "constant":
        value = b.constant(0, x.dtype) if value is None else scalar(b, value)
        # On quantized integers, PAD adds the zero point.
        is_plain = uniform_value(value) == 0 and x.dtype.itemsize > 2
        return b.builtin("PAD", x, table) if is_plain else b.builtin("PADV2", x, table, value)
    if table.constant is not None and mode != "wrap":
        widths = table.value.max(axis=1)
        if mode == "edge" and widths.max() == 1:
            return b.builtin("MIRROR_PAD", x, table, mode="SYMMETRIC")
        if mode == "reflect" and all(not isinstance(dim, int) or width < dim for width, dim in zip(widths, x.dims)):
            return b.builtin("MIRROR_PAD", x, table, mode="REFLECT")
    for axis in range(x.rank):
        amounts = [b.cast(b.Gather(side, axis), dtypes.INT64) for side in (before, after)]
        if any(uniform_value(each) != 0 for each in amounts):
            x = b.Gather(x, _sources(b, size(b, x, axis), amounts[0], amounts[1], mode), axis=axis)
    return x


def _sources(b: Builder, length: TensorInfo, before: TensorInfo, after: TensorInfo, mode: str) -> TensorInfo:
    """Which element of an axis each one of the padded axis repeats."""
    places, last = b.Sub(count_to(b, b.Add(b.Add(length, before), after)), before), b.Sub(length, 1)
    if mode == "reflect":
        return b.Abs(b.Sub(b.Mod(b.Add(places, last), b.Max(b.Mul(last, 2), 1)), last))
    return b.Mod(places, length) if mode == "wrap" else b.Max(b.Min(places, last), 0)


@maps("ReverseSequence")
def reverse_sequence(
    b: BuiltinBuilder, x: TensorInfo, lengths: TensorInfo, *, batch_axis: int, time_axis: int
) -> TensorInfo:
    return b.builtin("REVERSE_SEQUENCE", x, b.index(lengths), seq_dim=time_axis, batch_dim=batch_axis)


@maps("NonZero")
def non_zero(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    chosen = b.cast(x if x.rank else b.reshape(x, 1), dtypes.BOOL)
    places = b.Transpose(b.builtin("WHERE", chosen, like=TensorType(dtypes.INT64, (None, chosen.rank))))
    return places if x.rank else part(b, places, 0, 0, 0)
