"""Pad."""

from nnport.backends.tflite.builtins import BuiltinBuilder, maps
from nnport.backends.tflite.mappings.slicing import FARTHEST, by_axis
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.analysis.integers import bounds
from nnport.ir.ops.steps import count_to, scalar, size
from nnport.ir.patterns import uniform_value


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
        sides = [by_axis(b, side, axes, x.rank, 0) for side in b.apply("Split", [pads], {"num_outputs": 2}, 2)]
        return b.Pad(x, b.vector(*sides), value, mode=mode)
    table = b.Transpose(b.reshape(b.index(pads), 2, x.rank))
    before, after = (b.Gather(table, side, axis=1) for side in (0, 1))
    if bounds(pads).low < 0:
        starts, ends = b.Max(b.Neg(before), 0), b.Where(b.Less(after, 0), after, FARTHEST)
        if mode == "constant":  # A cut may reach into the other side's padding.
            return b.Slice(b.Pad(x, b.Max(pads, 0), value), starts, ends)
        return b.Pad(b.Slice(x, starts, ends), b.Max(pads, 0), mode=mode)
    if mode == "constant":
        value = b.constant(0, x.dtype) if value is None else scalar(b, value)
        # On quantized integers, PAD adds the zero point.
        is_plain = uniform_value(value) == 0 and x.dtype.itemsize > 2
        return b.builtin("PAD", x, table) if is_plain else b.builtin("PADV2", x, table, value)
    if mirror := _as_mirror(x, table, mode):
        return b.builtin("MIRROR_PAD", x, table, mode=mirror)
    for axis in range(x.rank):
        amounts = [b.cast(b.Gather(side, axis), dtypes.INT64) for side in (before, after)]
        if any(uniform_value(each) != 0 for each in amounts):
            x = b.Gather(x, _sources(b, size(b, x, axis), amounts[0], amounts[1], mode), axis=axis)
    return x


def _as_mirror(x: TensorInfo, table: TensorInfo, mode: str) -> str | None:
    """The kernel mirrors once. One element of padding repeats the edge in its symmetric mode."""
    if table.constant is None:
        return None
    widths = table.value.max(axis=1)
    if mode == "reflect" and all(not isinstance(dim, int) or width < dim for width, dim in zip(widths, x.dims)):
        return "REFLECT"
    return "SYMMETRIC" if mode == "edge" and widths.max() == 1 else None


def _sources(b: Builder, length: TensorInfo, before: TensorInfo, after: TensorInfo, mode: str) -> TensorInfo:
    """Which element of an axis each one of the padded axis repeats."""
    places, last = b.Sub(count_to(b, b.Add(b.Add(length, before), after)), before), b.Sub(length, 1)
    if mode == "reflect":
        return b.Abs(b.Sub(b.Mod(b.Add(places, last), b.Max(b.Mul(last, 2), 1)), last))
    return b.Mod(places, length) if mode == "wrap" else b.Max(b.Min(places, last), 0)
