"""Normalizations. In one running sum, float32 loses the mean of a large, nearly flat plane."""

from collections.abc import Callable

from nnport.backends.openvino.layers import LayerBuilder
from nnport.backends.openvino.mappings.normalization import lrn_by_pooling, per_channel
from nnport.backends.openvino.mappings.pooling import spatial_axes
from nnport.backends.openvino.neighbours import LANES, MOST_TERMS, is_long_sum
from nnport.backends.openvino.workarounds.remedies import on_layers, on_operators
from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.ops.registry import expand_operation
from nnport.ir.ops.steps import widened
from nnport.ir.rewriting import Replacement

_LARGE_PLANE = 256 * 256


@on_layers("MVN")
def long_mvn(b: Builder, op: OperationInfo) -> Replacement:
    """MVN has one running sum, which loses more than a reduction that goes axis by axis."""
    (x, axes), epsilon = op.reads(), op.attrs["eps"]
    if not is_long_sum(x, axes):
        return None
    centred, variance = _moments(b, widened(b, x), lambda each: b.ReduceMean(each, axes))
    is_inside = op.attrs["eps_mode"] == "INSIDE_SQRT"
    deviation = b.Sqrt(b.Add(variance, epsilon)) if is_inside else b.Add(b.Sqrt(variance), epsilon)
    return b.cast(b.Div(centred, deviation), x.dtype)


def _moments(b: Builder, x: TensorInfo, mean: Callable[[TensorInfo], TensorInfo]) -> list[TensorInfo]:
    """The centred values, and their variance."""
    centred = b.Sub(x, mean(x))
    return [centred, mean(b.Mul(centred, centred))]


@on_operators("InstanceNormalization")
def large_instance_normalization(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """On a large flat plane, a mean's rounding shows, and differs from that of onnxruntime's eight running sums."""
    x, scale, shift = op.reads()
    if isinstance(plane := shapes.product(x.dims[2:]), int) and plane <= _LARGE_PLANE:
        return None
    rows = b.Flatten(widened(b, x), axis=2)
    count = b.dim(rows, 1)
    lanes = b.Reshape(b.Pad(rows, b.vector(0, b.Mod(b.Neg(count), LANES)), None, [1]), [0, -1, LANES])
    centred = b.Sub(rows, b.Div(b.ReduceSum(b.ReduceSum(lanes, [1], keepdims=0), [1]), b.cast(count, rows.dtype)))
    y = b.Div(centred, b.Sqrt(b.Add(b.ReduceMean(b.Mul(centred, centred), [1]), op.attrs["epsilon"])))
    return per_channel(b, b.reshape(b.cast(y, x.dtype), b.Shape(x)), scale, shift)


@on_operators("GroupNormalization")
def missing_group_normalization(b: Builder, op: OperationInfo) -> Replacement:
    """GroupNormalization does not load in a body, on a matrix or on one channel."""
    is_missing = op.graph.parent is not None or op.input(1).shape == (1,) or len(op.input(0).shape or ()) == 2
    return expand_operation(b, op) if is_missing else None


@on_operators("GroupNormalization")
def long_group_normalization(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """GroupNormalization has one running sum for a group."""
    (x, scale, shift), num_groups = op.reads(), op.attrs["num_groups"]
    size = shapes.quotient(shapes.product(x.dims[1:]), num_groups)
    if isinstance(size, int) and size <= MOST_TERMS * LANES:
        return None

    def group_mean(each: TensorInfo) -> TensorInfo:
        channels = b.ReduceMean(each, spatial_axes(b, x))
        groups = b.Reshape(channels, [0, num_groups, -1])
        return b.reshape(b.Expand(b.ReduceMean(groups, [2]), b.Shape(groups)), b.Shape(channels))

    centred, variance = _moments(b, widened(b, x), group_mean)
    y = b.cast(b.Div(centred, b.Sqrt(b.Add(variance, op.attrs["epsilon"]))), x.dtype)
    return per_channel(b, y, scale, shift)


@on_layers("LRN")
def lrn_of_dynamic_channels(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """LRN's kernel needs the number of channels."""
    return None if isinstance(op.input(0).dims[1], int) else lrn_by_pooling(b, op.input(0), **op.attrs)
