"""Cutting, joining, padding and reversing."""

from collections.abc import Sequence
from typing import NamedTuple

from nnport.errors import InvalidOperation
from nnport.frontends.lowering.vectors import Entry, entries, split_into
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import END, START, reversed_along, scalar

lowers = lowerings("tensorflow").register


class _Cut(NamedTuple):
    start: Entry
    end: Entry
    axis: int
    step: Entry = 1


def _sliced(b: Builder, x: TensorInfo, cuts: Sequence[_Cut]) -> TensorInfo:
    needed = [each for cut in cuts if (each := _simplified(x, cut)) is not None]
    return b.Slice(x, *[b.vector(*column) for column in zip(*needed)]) if needed else x


def _simplified(x: TensorInfo, cut: _Cut) -> _Cut | None:
    """The cut in plain terms, or None if it keeps everything."""
    if (cut.start, cut.end, cut.step) == (0, END, 1):
        return None
    if x.shape is None:
        return cut
    cut = cut._replace(axis=shapes.positive_axis(cut.axis, x.rank))
    size = x.shape[cut.axis]
    numbers = [each for each in (cut.start, cut.end, cut.step) if isinstance(each, int)]
    if isinstance(size, int) and len(numbers) == 3:
        kept = range(size)[slice(*numbers)]
        if kept == range(size):
            return None
        end = kept.stop if kept.stop >= 0 else START
        return _Cut(kept.start, end, cut.axis, kept.step) if kept else _Cut(0, 0, cut.axis)
    return cut


@lowers("Slice")
def slice_by_size(b: Builder, x: TensorInfo, begin: TensorInfo, size: TensorInfo) -> TensorInfo:
    def end_of(start: TensorInfo, length: TensorInfo) -> TensorInfo:
        if length.elements is not None and all(isinstance(each, str) for each in length.elements):
            return b.Add(start, length)
        return b.Where(b.Less(length, 0), 2**31 - 1, b.Add(start, length))

    if not shapes.is_static(begin.shape) or not shapes.is_static(size.shape):
        return b.Slice(x, b.vector(begin), end_of(b.vector(begin), b.vector(size)))
    cuts = []
    for axis, (start, length) in enumerate(zip(entries(b, begin), entries(b, size), strict=True)):
        end = b.vector(END) if length == -1 else end_of(b.vector(start), b.vector(length))
        cuts.append(_Cut(start, entries(b, end)[0], axis))
    return _sliced(b, x, cuts)


@lowers("StridedSlice")
def strided_slice(
    b: Builder,
    x: TensorInfo,
    begin: TensorInfo,
    end: TensorInfo,
    strides: TensorInfo,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> TensorInfo:
    bounds = list(zip(entries(b, begin), entries(b, end), entries(b, strides), strict=True))
    new_axis_mask &= ~ellipsis_mask
    shrink_axis_mask &= ~(ellipsis_mask | new_axis_mask)
    input_axes = _axes(len(bounds), ellipsis_mask, absent=new_axis_mask)
    cuts, picks = [], {}
    for index, axis in input_axes.items():
        start, stop, step = bounds[index]
        if shrink_axis_mask >> index & 1:
            picks[axis] = start
        else:
            start = _by_direction(b, step, 0, -1) if begin_mask >> index & 1 else start
            stop = _by_direction(b, step, END, START) if end_mask >> index & 1 else stop
            cuts.append(_guarded(b, x, _Cut(start, stop, axis, step)))
    y = _indexed(b, x, cuts, picks)
    output_axes = _axes(len(bounds), ellipsis_mask, absent=shrink_axis_mask)
    new_axes = [axis for index, axis in output_axes.items() if new_axis_mask >> index & 1]
    return b.Unsqueeze(y, new_axes) if new_axes else y


def _axes(count: int, ellipsis_mask: int, absent: int) -> dict[int, int]:
    """The axis of each index that has one. Those after the ellipsis count from the end, so no rank is needed."""
    present = [index for index in range(count) if not (absent | ellipsis_mask) >> index & 1]
    ellipsis = ellipsis_mask.bit_length() - 1 if ellipsis_mask else count
    return {index: axis if index < ellipsis else axis - len(present) for axis, index in enumerate(present)}


def _by_direction(b: Builder, step: Entry, forwards: int, backwards: int) -> Entry:
    if isinstance(step, int):
        return forwards if step > 0 else backwards
    return b.Where(b.Greater(step, 0), b.vector(min(forwards, 2**31 - 1)), b.vector(max(backwards, -(2**31))))


def _guarded(b: Builder, x: TensorInfo, cut: _Cut) -> _Cut:
    """A backward cut from before the first element is empty, where the core Slice would start at that element."""
    if (isinstance(cut.step, int) and cut.step > 0) or (isinstance(cut.start, int) and cut.start >= -1):
        return cut
    too_early = b.And(b.Less(b.Add(b.vector(cut.start), b.dim(x, cut.axis)), 0), b.Less(b.vector(cut.step), 0))
    end = cut.end if isinstance(cut.end, TensorInfo) else b.vector(min(max(cut.end, -(2**31)), 2**31 - 1))
    return cut._replace(end=entries(b, b.Where(too_early, 0, end), 1)[0])


def _indexed(b: Builder, x: TensorInfo, cuts: list[_Cut], picks: dict[int, Entry]) -> TensorInfo:
    """Cut some axes, and replace others by their element at one index."""
    if len(picks) == 1:
        ((axis, index),) = picks.items()
        if axis == 0 or not isinstance(index, int):
            return b.Gather(_sliced(b, x, cuts), scalar(b, index, dtypes.INT64), axis=axis)
    for axis, index in picks.items():
        if isinstance(index, int):
            cuts = [*cuts, _Cut(index, index + 1 or END, axis)]
        else:
            x = b.Gather(x, index, axis=axis)
    y = _sliced(b, x, cuts)
    return b.Squeeze(y, list(picks)) if picks else y


@lowers("ConcatV2")
def concat_v2(b: Builder, *inputs: TensorInfo) -> TensorInfo:
    *parts, axis = inputs
    parts = [b.Unsqueeze(part, [0]) if part.shape == () else part for part in parts]  # Early versions allowed scalars.
    return b.Concat(*parts, axis=axis.ints[0]) if len(parts) > 1 else parts[0]


@lowers("Concat")
def concat(b: Builder, axis: TensorInfo, *parts: TensorInfo) -> TensorInfo:
    return concat_v2(b, *parts, axis)


@lowers("Pack")
def pack(b: Builder, *parts: TensorInfo, axis: int = 0) -> TensorInfo:
    return concat_v2(b, *[b.Unsqueeze(part, [axis]) for part in parts], b.constant(axis))


@lowers("Unpack")
def unpack(b: Builder, x: TensorInfo, *, num: int, axis: int = 0) -> list[TensorInfo]:
    if x.constant is not None or x.shape == (num,):
        return [b.Gather(x, index, axis=axis) for index in range(num)]
    return [b.Squeeze(part, [axis]) for part in split_into(b, x, axis, [1] * num)]


@lowers("Split")
def split(b: Builder, axis: TensorInfo, x: TensorInfo, *, num_split: int) -> list[TensorInfo]:
    if (size := b.dim(x, axis.ints[0])).constant is not None:
        return split_into(b, x, axis.ints[0], [size.ints[0] // num_split] * num_split)
    return b.apply("Split", [x], {"axis": axis.ints[0], "num_outputs": num_split}, num_split)


@lowers("SplitV")
def split_v(b: Builder, x: TensorInfo, sizes: TensorInfo, axis: TensorInfo, *, num_split: int) -> list[TensorInfo]:
    sizes = b.vector(sizes)
    rest = b.Sub(b.dim(x, axis.ints[0]), b.Add(b.ReduceSum(sizes), 1))
    if sizes.constant is not None:
        return split_into(b, x, axis.ints[0], [rest if size == -1 else size for size in sizes.ints])
    return b.apply("Split", [x, b.Where(b.Less(sizes, 0), rest, sizes)], {"axis": axis.ints[0]}, num_split)


def _core_pads(b: Builder, paddings: TensorInfo) -> TensorInfo:
    if not shapes.is_static(paddings.shape):
        return b.reshape(b.Transpose(b.cast(paddings, dtypes.INT64), perm=(1, 0)), -1)
    flat = entries(b, paddings)
    return b.vector(*flat[::2], *flat[1::2])


@lowers("Pad", "PadV2")
def pad(b: Builder, x: TensorInfo, paddings: TensorInfo, value: TensorInfo | None = None) -> TensorInfo:
    return x if x.shape == () else b.Pad(x, _core_pads(b, paddings), value and scalar(b, value, x.dtype))


@lowers("MirrorPad")
def mirror_pad(b: Builder, x: TensorInfo, paddings: TensorInfo, *, mode: str) -> TensorInfo:
    if mode == "REFLECT":
        return b.Pad(x, _core_pads(b, paddings), mode="reflect")
    if mode != "SYMMETRIC":
        raise InvalidOperation(f"{mode!r} is no kind of mirroring")
    flat = entries(b, paddings)
    if all(each in (0, 1) for each in flat):
        return b.Pad(x, _core_pads(b, paddings), mode="edge")
    for axis, (before, after) in enumerate(zip(flat[::2], flat[1::2])):
        if (before, after) != (0, 0):
            size = scalar(b, b.dim(x, axis))
            index = b.Range(b.Neg(scalar(b, before, dtypes.INT64)), b.Add(size, scalar(b, after, dtypes.INT64)), 1)
            mirrored = b.Sub(-1, index)
            x = b.Gather(x, b.Min(b.Max(index, mirrored), b.Add(mirrored, b.Mul(size, 2))), axis=axis)
    return x


@lowers("ReverseV2")
def reverse_v2(b: Builder, x: TensorInfo, axes: TensorInfo) -> TensorInfo:
    return reversed_along(b, x, *axes.ints)


@lowers("Reverse")
def reverse(b: Builder, x: TensorInfo, dims: TensorInfo) -> TensorInfo:
    return reversed_along(b, x, *[axis for axis, chosen in enumerate(dims.ints) if chosen])


@lowers("ReverseSequence")
def reverse_sequence(b: Builder, x: TensorInfo, lengths: TensorInfo, *, seq_dim: int, batch_dim: int = 0) -> TensorInfo:
    lengths = b.cast(lengths, dtypes.INT64)
    if {seq_dim, batch_dim} == {0, 1}:
        return b.ReverseSequence(x, lengths, time_axis=seq_dim, batch_axis=batch_dim)
    perm = [seq_dim, batch_dim, *(axis for axis in range(x.rank) if axis not in (seq_dim, batch_dim))]
    y = b.ReverseSequence(b.Transpose(x, perm=perm), lengths, time_axis=0, batch_axis=1)
    return b.Transpose(y, perm=shapes.inverse(perm))


@lowers("Roll")
def roll(b: Builder, x: TensorInfo, shifts: TensorInfo, axes: TensorInfo) -> TensorInfo:
    for shift, axis in zip(entries(b, shifts, len(axes.ints)), axes.ints):
        seam = b.Mod(b.Neg(b.vector(shift)), b.Max(b.dim(x, axis), 1))
        x = b.Concat(b.Slice(x, seam, [END], [axis]), b.Slice(x, [0], seam, [axis]), axis=axis)
    return x
