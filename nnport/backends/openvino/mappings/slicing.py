"""Cutting, joining, padding, gathering and scattering."""

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.backends.openvino.mappings.arithmetic import is_narrow
from nnport.ir import TensorInfo, TensorType, dtypes
from nnport.ir.analysis.integers import bounds
from nnport.ir.ops.versions.indexing import scattered_mean
from nnport.ir.ops.versions.shaping import wrap_by_gathering
from nnport.ir.ranks import require_rank

_REDUCTIONS = {"none": "none", "add": "sum", "mul": "prod", "max": "max", "min": "min", "mean": "mean"}


@maps("Concat")
def concat(b: LayerBuilder, *inputs: TensorInfo, axis: int) -> TensorInfo:
    if len(inputs) == 2 and inputs[1].made_by("Split") and (axis, len(inputs[1].shape or ())) == (3, 4):
        axis = -1  # The kernel for the rotary embedding is found only so.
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
) -> TensorInfo | None:
    if mode == "wrap":
        return wrap_by_gathering(b, b.op)
    sides = b.apply("Split", [pads], {"num_outputs": 2}, 2)
    if axes is not None:
        zeros = b.full(b.Shape(b.Shape(x)), 0, dtypes.INT64)
        sides = [b.ScatterElements(zeros, axes, side) for side in sides]
    if value is not None and value.shape != ():
        value = b.reshape(value)
    return b.layer("Pad", x, *sides, value if mode == "constant" else None, pad_mode=mode)


@maps("Gather")
def gather(b: LayerBuilder, x: TensorInfo, indices: TensorInfo, *, axis: int) -> TensorInfo:
    return b.layer("Gather", x, indices, axis, batch_dims=0)


def from_the_start(b: LayerBuilder, indices: TensorInfo, sizes: TensorInfo) -> TensorInfo:
    """Of the layers of release 2024.6, only Gather and ScatterElementsUpdate take an index from the end."""
    if bounds(indices).low >= 0:
        return indices
    return b.Where(b.Less(indices, 0), b.Add(indices, b.cast(sizes, indices.dtype)), indices)


@maps("GatherElements")
def gather_elements(b: LayerBuilder, x: TensorInfo, indices: TensorInfo, *, axis: int) -> TensorInfo:
    if x.shape is not None and indices.shape is not None:  # OpenVINO wants the other axes to be of one size.
        axes = [each for each in range(x.rank) if each != axis and x.dims[each] != indices.dims[each]]
        if axes:
            x = b.Slice(x, [0] * len(axes), b.Gather(b.Shape(indices), axes), axes)
    return b.layer("GatherElements", x, from_the_start(b, indices, b.dim(x, axis)), axis=axis)


@maps("GatherND")
def gather_nd(b: LayerBuilder, x: TensorInfo, indices: TensorInfo, *, batch_dims: int) -> TensorInfo:
    if indices.shape and not isinstance(indices.shape[-1], int):
        require_rank(b.op)
    sizes = b.Slice(b.Shape(x, start=batch_dims), [0], b.dim(indices, -1))
    return b.layer("GatherND", x, from_the_start(b, indices, sizes), batch_dims=batch_dims)


@maps("ScatterElements")
def scatter_elements(
    b: LayerBuilder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo, *, axis: int, reduction: str
) -> TensorInfo:
    if reduction == "mean" and dtypes.is_integer(x.dtype):  # OpenVINO would round towards zero.
        return scattered_mean(b, b.op, dtypes.INT32 if is_narrow(x) else x.dtype)
    how = _REDUCTIONS[reduction]
    return b.layer("ScatterElementsUpdate", x, indices, updates, axis, reduction=how, use_init_val=True)


@maps("ScatterND")
def scatter_nd(
    b: LayerBuilder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo, *, reduction: str
) -> TensorInfo:
    if reduction == "mean":
        return scattered_mean(b, b.op, dtypes.INT32 if is_narrow(x) else x.dtype)
    indices = from_the_start(b, indices, b.Slice(b.Shape(x), [0], b.dim(indices, -1)))
    return b.layer(
        "ScatterNDUpdate", x, indices, updates, reduction=None if reduction == "none" else _REDUCTIONS[reduction]
    )


@maps("NonZero")
def non_zero(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    # The runtime drops a Convert in front of the layer, even one that truncates.
    return b.layer("NonZero", b.cast(x, dtypes.BOOL), output_type=dtypes.INT64)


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
