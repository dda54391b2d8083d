"""Cutting and joining."""

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, maps
from nnport.ir import Builder, TensorInfo, TensorType, dtypes, shapes
from nnport.ir.analysis.integers import bounds, fits_int32
from nnport.ir.ops.steps import count_to, part

FARTHEST = 2**31 - 2**16  # The kernel adds a size or a step to an end, in int32.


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


def by_axis(b: Builder, values: TensorInfo, axes: TensorInfo, rank: int, default: int) -> TensorInfo:
    """A vector for some axes as one for all."""
    if axes.constant is None:
        return b.ScatterElements(np.full(rank, default, values.dtype), axes, values)
    places = {axis % rank: index for index, axis in enumerate(axes.ints)}
    if list(places) == list(range(rank)):
        return values
    return b.vector(*[part(b, values, 0, places[i], places[i] + 1) if i in places else default for i in range(rank)])


def _saturated(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    return b.index(x if x.constant is None and fits_int32(x) else b.Clip(x, -FARTHEST, FARTHEST))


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
    defaults = ((starts, 0), (ends, FARTHEST), (steps, 1))
    starts, ends, steps = (by_axis(b, _saturated(b, each), axes, x.rank, default) for each, default in defaults)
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
        is_open = end < 0 if isinstance(dim, int) else end == (FARTHEST if step > 0 else -FARTHEST)
        is_empty = end == 0 and step > 0  # XNNPACK takes that end for the axis's, but declines to go backwards.
        rows.append((0, 0, -1) if is_empty else (start, 0 if is_open else end, step))
        open_ends |= is_open << axis
    is_whole = shapes.same(x.shape, b.op.output.shape) and all(step == 1 for *_, step in rows)
    return x if is_whole else b.builtin("STRIDED_SLICE", x, *zip(*rows), end_mask=open_ends)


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
