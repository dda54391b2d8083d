"""Softmax and the normalizations."""

from typing import Any

from nnport.ir import dtypes, shapes
from nnport.ir.builder import Builder
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.ops.versions.rules import Inexpressible, Spelling, decomposes, respells, upgrades

_SOFTMAXES = ("Hardmax", "LogSoftmax", "Softmax")


@upgrades(*_SOFTMAXES, before=13)
def softmax_over_trailing_axes(b: Builder, x: TensorInfo, *, op_type: str, axis: int) -> TensorInfo:
    """These worked on all the axes from `axis` on, as if they were one."""
    if _is_last_in_effect(x, axis):
        return b.apply(op_type, [x], {"axis": axis})[0]
    return b.reshape(b.apply(op_type, [b.Flatten(x, axis=axis)], {"axis": 1})[0], b.Shape(x))


@respells(*_SOFTMAXES, before=13)
def softmax_over_the_last_axis(node: Spelling) -> None:
    if not _is_last_in_effect(node.input(0), node.attrs["axis"]):
        raise Inexpressible(f"{node.op_type} over an inner axis")


@decomposes(*_SOFTMAXES, before=13)
def softmax_between_transposes(b: Builder, op: OperationInfo) -> TensorInfo | None:
    x, axis = op.input(0), op.attrs["axis"]
    if x.shape is None or _is_last_in_effect(x, axis):
        return None
    swap = list(range(x.rank))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    return b.Transpose(b.repeat(op, [b.Transpose(x, perm=swap)], axis=-1)[0], perm=swap)


def _is_last_in_effect(x: TensorInfo | None, axis: int) -> bool:
    if x is None or x.shape is None:
        return axis == -1
    return all(dim == 1 for dim in x.shape[shapes.positive_axis(axis, x.rank) + 1 :])


@upgrades("BatchNormalization", before=14)
def batch_norm_by_output_count(
    b: Builder, x: TensorInfo, *statistics: TensorInfo, epsilon: float, momentum: float, outputs: int, spatial: int = 1
) -> list[TensorInfo]:
    """More than one output meant training, and without `spatial` each position had statistics of its own."""
    attrs = {"epsilon": epsilon, "momentum": momentum, "training_mode": outputs > 1}
    count = 3 if outputs > 1 else 1
    if spatial or statistics[0].rank == 1:
        return b.apply("BatchNormalization", [x, *statistics], attrs, count)
    flat = [b.Flatten(x, axis=1), *[b.Reshape(each, [-1]) for each in statistics]]
    results = b.apply("BatchNormalization", flat, attrs, count)
    return [b.reshape(result, b.Shape(like)) for result, like in zip(results, [x, *statistics])]


@decomposes("BatchNormalization", before=15)
def batch_norm_in_one_type(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    types = {each.dtype for each in op.reads()}
    if len(types) == 1:
        return None
    wide = dtypes.FLOAT64 if dtypes.FLOAT64 in types else dtypes.FLOAT32
    results = b.repeat(op, [b.cast(each, wide) for each in op.reads()])
    return [b.cast(result, output.dtype) for result, output in zip(results, op.outputs)]


@upgrades("LayerNormalization", before=17)
def layer_norm_in_two_types(
    b: Builder, x: TensorInfo, scale: TensorInfo, bias: TensorInfo | None = None, *, outputs: int, **attrs: Any
) -> list[TensorInfo]:
    """In onnxruntime's operator from before the standard's, the result has the type of the scale."""
    wide = max(x.dtype, scale.dtype, key=lambda dtype: dtype.itemsize)
    inputs = [each and b.cast(each, wide) for each in (x, scale, bias)]
    y, *statistics = b.apply("LayerNormalization", inputs, attrs, outputs)
    return [b.cast(y, scale.dtype), *statistics]


@upgrades("GroupNormalization", before=21)
def scale_per_group(
    b: Builder, x: TensorInfo, scale: TensorInfo, bias: TensorInfo, *, num_groups: int, epsilon: float
) -> TensorInfo:
    def per_channel(values: TensorInfo) -> TensorInfo:
        repeats = b.Div(b.dim(x, 1), b.Shape(values))
        return b.Reshape(b.Expand(b.Unsqueeze(values, [1]), b.vector(1, repeats)), [-1])

    stash_type = 11 if x.dtype == dtypes.FLOAT64 else 1  # ONNX's codes for double and float.
    attrs = {"num_groups": num_groups, "epsilon": epsilon, "stash_type": stash_type}
    return b.GroupNormalization(x, per_channel(scale), per_channel(bias), **attrs)


@upgrades("MeanVarianceNormalization", before=9)
def normalization_by_flags(
    b: Builder, x: TensorInfo, *, across_channels: int = 0, normalize_variance: int = 1
) -> TensorInfo:
    """The experimental operator, as onnxruntime runs it."""
    axes = [axis for axis in range(x.rank) if across_channels or axis != 1]
    return b.MeanVarianceNormalization(x, axes=axes) if normalize_variance else b.Sub(x, b.ReduceMean(x, axes))


@respells("MeanVarianceNormalization", before=29)
def normalization_over_listed_axes(node: Spelling) -> None:
    if not node.attrs["axes"]:
        raise Inexpressible("MeanVarianceNormalization over all axes")
