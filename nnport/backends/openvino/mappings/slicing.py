"""Cutting, joining, padding, gathering and scattering."""

from nnport.backends.openvino.layers import LayerBuilder, maps, scalar
from nnport.backends.openvino.mappings.arithmetic import is_narrow
from nnport.backends.openvino.ranks import require_rank
from nnport.ir import TensorInfo, TensorType, dtypes

_REDUCTIONS = {"none": "none", "add": "sum", "mul": "prod", "max": "max", "min": "min", "mean": "mean"}


@maps("Concat")
def concat(b: LayerBuilder, *inputs: TensorInfo, axis: int) -> TensorInfo:
    return inputs[0] if len(inputs) == 1 else b.layer("Concat", *inputs, axis=axis)


@maps("Split")
def split(b: LayerBuilder, x: TensorInfo, sizes: TensorInfo | None = None, *, axis: int) -> list[TensorInfo]:
    types = [tensor.type for tensor in b.op.outputs]
    if len(types) == 1:
        return [x]
    if sizes is None:
        largest = b.Div(b.Add(b.dim(x, axis), len(types) - 1), len(types))
        sizes = b.vector(*[largest] * (len(types) - 1), -1)
    elif sizes.shape != (len(types),):
        sizes = b.reshape(sizes, len(types))
    return b.layers("VariadicSplit", [x, axis, sizes], types)


@maps("Slice")
def take_slice(
    b: LayerBuilder,
    x: TensorInfo,
    starts: TensorInfo,
    ends: TensorInfo,
    axes: TensorInfo | None = None,
    steps: TensorInfo | None = None,
) -> TensorInfo:
    steps = steps or b.full(b.Shape(starts), 1, starts.dtype)
    if x.shape is not None and all(each is None or each.constant for each in (starts, ends, axes, steps)):
        starts, ends = b.vector(starts), b.vector(ends)  # As int64, they share their Const with other layers.
    return b.layer("Slice", x, starts, ends, steps, axes)


@maps("Pad")
def pad(
    b: LayerBuilder,
    x: TensorInfo,
    pads: TensorInfo,
    value: TensorInfo | None = None,
    axes: TensorInfo | None = None,
    *,
    mode: str,
) -> TensorInfo:
    sides = b.apply("Split", [pads], {"num_outputs": 2}, 2)
    if axes is not None:
        zeros = b.full(b.Shape(b.Shape(x)), 0, dtypes.INT64)
        sides = [b.ScatterElements(zeros, axes, side) for side in sides]
    if mode == "wrap":
        return _wrapped(b, x, *sides)
    if value is not None and value.shape != ():
        value = b.reshape(value)
    return b.layer("Pad", x, *sides, value if mode == "constant" else None, pad_mode=mode)


def _wrapped(b: LayerBuilder, x: TensorInfo, before: TensorInfo, after: TensorInfo) -> TensorInfo:
    """Negative pads cut first; what is left then repeats."""
    x = b.Pad(x, b.Min(b.Concat(before, after, axis=0), 0)) if _may_be_negative(before, after) else x
    for axis in range(x.rank):
        size, (low, high) = b.reshape(b.dim(x, axis)), [b.Max(b.Gather(side, axis), 0) for side in (before, after)]
        if scalar(low) != 0 or scalar(high) != 0:
            x = b.Gather(x, b.Mod(b.Range(b.Neg(low), b.Add(size, high), 1), size), axis=axis)
    return x


def _may_be_negative(*tensors: TensorInfo) -> bool:
    return any(each.constant is None or (each.value < 0).any() for each in tensors)


@maps("Gather")
def gather(b: LayerBuilder, x: TensorInfo, indices: TensorInfo, *, axis: int) -> TensorInfo:
    return b.layer("Gather", x, indices, axis, batch_dims=0)


@maps("GatherElements")
def gather_elements(b: LayerBuilder, x: TensorInfo, indices: TensorInfo, *, axis: int) -> TensorInfo:
    if x.shape is not None and indices.shape is not None:  # OpenVINO wants the other axes to be of one size.
        axes = [each for each in range(x.rank) if each != axis and x.dims[each] != indices.dims[each]]
        if axes:
            x = b.Slice(x, [0] * len(axes), b.Gather(b.Shape(indices), axes), axes)
    return b.layer("GatherElements", x, indices, axis=axis)


@maps("GatherND")
def gather_nd(b: LayerBuilder, x: TensorInfo, indices: TensorInfo, *, batch_dims: int) -> TensorInfo:
    if indices.shape and not isinstance(indices.shape[-1], int):
        require_rank(b.op)
    return b.layer("GatherND", x, indices, batch_dims=batch_dims)


@maps("ScatterElements")
def scatter_elements(
    b: LayerBuilder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo, *, axis: int, reduction: str
) -> TensorInfo:
    if reduction == "mean" and dtypes.is_integer(x.dtype):  # OpenVINO would round towards zero.
        return _scattered_mean(b, x, indices, updates)
    how = _REDUCTIONS[reduction]
    return b.layer("ScatterElementsUpdate", x, indices, updates, axis, reduction=how, use_init_val=True)


@maps("ScatterND")
def scatter_nd(
    b: LayerBuilder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo, *, reduction: str
) -> TensorInfo:
    if reduction == "mean":
        return _scattered_mean(b, x, indices, updates)
    return b.layer("ScatterNDUpdate", x, indices, updates, reduction=_REDUCTIONS[reduction])


def _scattered_mean(b: LayerBuilder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo) -> TensorInfo:
    wide = dtypes.INT32 if is_narrow(x) else x.dtype
    ones = [b.full(b.Shape(each), 1, wide) for each in (x, updates)]
    (total,) = b.repeat(b.op, [b.cast(x, wide), indices, b.cast(updates, wide)], reduction="add")
    (count,) = b.repeat(b.op, [ones[0], indices, ones[1]], reduction="add")
    return b.cast(b.Div(b.Sub(total, b.Mod(total, count)) if dtypes.is_integer(wide) else total, count), x.dtype)


@maps("NonZero")
def non_zero(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    # The runtime drops a Convert in front of the layer, even one that truncates.
    return b.layer("NonZero", b.cast(x, dtypes.BOOL), output_type=dtypes.INT64)


@maps("Compress")
def compress(b: LayerBuilder, x: TensorInfo, condition: TensorInfo, *, axis: int | None = None) -> TensorInfo:
    indices = b.Squeeze(b.NonZero(condition), [0])
    return b.Gather(b.reshape(x, -1), indices) if axis is None else b.Gather(x, indices, axis=axis)


@maps("ReverseSequence")
def reverse_sequence(
    b: LayerBuilder, x: TensorInfo, lengths: TensorInfo, *, batch_axis: int, time_axis: int
) -> TensorInfo:
    return b.layer("ReverseSequence", x, lengths, batch_axis=batch_axis, seq_axis=time_axis)


@maps("Unique")
def unique(b: LayerBuilder, x: TensorInfo, *, sorted: int, axis: int | None = None) -> list[TensorInfo]:
    types = [TensorType(x.dtype, (None,) * (1 if axis is None else x.rank))] + [TensorType(dtypes.INT64, (None,))] * 3
    counters = {"index_element_type": dtypes.INT64, "count_element_type": dtypes.INT64}
    return b.layers("Unique", [x, axis], types, sorted=bool(sorted), **counters)
