"""Valid operations that a kernel refuses or gets wrong, or that have none, written another way."""

import math

import numpy as np

from nnport.backends.onnx import missing_kernels, releases
from nnport.backends.onnx.tables import WORKAROUNDS
from nnport.errors import Unsupported
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.ops import families
from nnport.ir.ops.registry import EXPANSIONS, expand_operation
from nnport.ir.ops.steps import along, count_to, padded, part, same_pads
from nnport.ir.ops.versions import arithmetic, down, recurrent, widening
from nnport.ir.rewriting import Replacement

workaround = WORKAROUNDS.record
_MOST_POOLED = 256 * 256


def _expanded(b: Builder, op: OperationInfo) -> Replacement:
    try:
        return expand_operation(b, op) if op.kind in EXPANSIONS else None
    except Unsupported:  # The operation is valid as it is, and other runtimes may have it.
        return None


@workaround()
def missing_version(b: Builder, op: OperationInfo, *, opset: int) -> Replacement:
    """Some operators have no kernel from an opset on."""
    # Spelled out as arithmetic, quantization loses its point.
    is_missing = missing_kernels.lacks_version(op, opset) and op.kind not in families.QDQ
    return _expanded(b, op) if is_missing else None


@workaround()
def missing_type(b: Builder, op: OperationInfo, *, opset: int) -> Replacement:
    """Some operators have no kernel for a type that they allow."""
    return (_widened(b, op, opset) or _expanded(b, op)) if missing_kernels.lacks_type(op, opset) else None


@workaround(versions=[releases.OLDEST])
def newer_type(b: Builder, op: OperationInfo, *, opset: int) -> Replacement:
    """Some operators got their kernel for a type only in a later release."""
    return _widened(b, op, opset) if releases.has_newer_type(op) else None


def _widened(b: Builder, op: OperationInfo, opset: int) -> Replacement:
    missing = {*missing_kernels.MISSING_TYPES.get(op.kind, ()), *releases.NEWER_TYPES.get(op.kind, ())}
    return widening.in_wider_type(b, op, lambda dtype: dtype not in missing and down.takes(op, opset, dtype))


@workaround("DFT", versions=[releases.OLDEST, "1.27"])
def inverse_real_transform(b: Builder, op: OperationInfo) -> Replacement:
    """An inverse DFT takes no half spectrum."""
    x, length, axis = op.input(0), op.optional_input(1), op.optional_input(2)
    if not (op.attrs["inverse"] and op.attrs["onesided"]) or x.shape is None or (axis and axis.constant is None):
        return None
    at = shapes.positive_axis(axis.ints[0] if axis else -2, x.rank)
    count = b.vector(length) if length else b.Mul(b.Sub(b.dim(x, at), 1), 2)
    x = padded(b, x, at, 0, b.Max(b.Sub(b.Add(b.Div(count, 2), 1), b.dim(x, at)), 0))
    forwards = count_to(b, count)
    backwards = b.Sub(count, forwards)
    # Each frequency of the upper half is the conjugate of one of the lower.
    signs = b.Where(along(b, b.Less(backwards, forwards), at, x), b.constant([1, -1][: x.size(-1)], x.dtype), 1)
    whole = b.Mul(b.Gather(x, b.Min(forwards, backwards), axis=at), signs)
    return part(b, b.DFT(whole, None, at, inverse=1), -1, 0, 1)


@workaround("OneHot")
def one_hot_types(b: Builder, op: OperationInfo) -> Replacement:
    """OneHot has kernels for few combinations of its inputs' types."""
    indices, depth, values = op.reads()
    if dtypes.UNKNOWN in (types := tuple(each.dtype for each in op.reads())) or types in missing_kernels.ONE_HOT_TYPES:
        return None
    indices, depth = b.cast(indices, dtypes.INT64), b.cast(depth, dtypes.INT64)
    if (dtypes.INT64, dtypes.INT64, values.dtype) in missing_kernels.ONE_HOT_TYPES:
        return b.repeat(op, [indices, depth, values])
    return b.Gather(values, b.repeat(op, [indices, depth, b.constant([0, 1])])[0])


@workaround("ScatterND")
def scatter_race(b: Builder, op: OperationInfo) -> Replacement:
    """ScatterND's threads lose updates that meet in one place, where ScatterElements has one thread."""
    data, indices, updates = op.reads()
    if op.attrs["reduction"] == "none" or not indices.shape or not isinstance(depth := indices.shape[-1], int):
        return None
    tuples, place = b.Flatten(indices, axis=-1), b.constant([0])
    for axis in range(depth):
        size = b.dim(data, axis)
        place = b.Add(b.Mul(place, size), b.Mod(b.Gather(tuples, [axis], axis=1), size))
    slices = b.Flatten(updates, axis=indices.rank - 1)
    places = b.Expand(place, b.Shape(slices))
    result = b.ScatterElements(b.Flatten(data, axis=depth), places, slices, reduction=op.attrs["reduction"])
    return b.reshape(result, b.Shape(data))


@workaround("ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceSumSquare", versions=[releases.OLDEST, "1.22"])
def reduction_over_no_axes(b: Builder, op: OperationInfo) -> Replacement:
    """Some reductions fail where they are to leave every axis alone."""
    x, axes = op.input(0), op.optional_input(1)
    if not op.attrs["noop_with_empty_axes"] or (axes is not None and axes.shape != (0,)):
        return None
    return b.repeat(op, [b.Unsqueeze(x, [0]), [0]], keepdims=0, noop_with_empty_axes=0)


@workaround("Pow")
def exponent_type(b: Builder, op: OperationInfo) -> Replacement:
    """Of the integer types, Pow takes only exponents of int32 and int64."""
    x, exponent = op.reads()
    if not dtypes.is_integer(exponent.dtype) or exponent.dtype in (dtypes.INT32, dtypes.INT64):
        return None
    return b.Pow(x, b.cast(exponent, dtypes.INT64))


@workaround("Clip")
def early_float64_clip(b: Builder, op: OperationInfo, *, opset: int) -> Replacement:
    """At opset 11, Clip takes only float32."""
    return arithmetic.clip_by_extremes(b, op) if opset == 11 and op.output.dtype == dtypes.FLOAT64 else None


@workaround("ConvInteger")
def channel_zero_points(b: Builder, op: OperationInfo) -> Replacement:
    """ConvInteger takes one zero point for all the weights."""
    zero_points = op.optional_input(3)
    return _expanded(b, op) if zero_points is not None and zero_points.shape not in (None, (), (1,)) else None


@workaround("GlobalAveragePool")
def long_pool_sum(b: Builder, op: OperationInfo) -> Replacement:
    """GlobalAveragePool's one running sum loses digits, which shows in a large plane or where it is subtracted."""
    x = op.input(0)
    size = shapes.product((x.shape or ())[2:])
    centres = any(user.kind == "Sub" and user.input(0) is x for user in op.output.consumers)
    shows = centres or (isinstance(size, int) and size > _MOST_POOLED)
    return b.ReduceMean(x, list(range(2, x.rank))) if shows and x.shape is not None else None


@workaround("BatchNormalization")
def statistics_updated_in_place(b: Builder, op: OperationInfo) -> Replacement:
    """In training, BatchNormalization overwrites its statistics, though an equal scale or bias shares the constant."""
    return _expanded(b, op) if op.attrs["training_mode"] else None


@workaround("MeanVarianceNormalization")
def missing_epsilon(b: Builder, op: OperationInfo) -> Replacement:
    """MeanVarianceNormalization leaves its epsilon out."""
    return _expanded(b, op)


@workaround("GRU", "LSTM", "RNN")
def batch_first_sequence(b: Builder, op: OperationInfo) -> Replacement:
    """The recurrent kernels refuse a batch that comes first."""
    return recurrent.time_first(b, op)


@workaround("AveragePool", "Conv", "MaxPool")
def misplaced_padding(b: Builder, op: OperationInfo) -> Replacement:
    """`auto_pad` ignores dilations and goes negative under a large stride, and a pool's pads must be small."""
    if not _misplaces_padding(op) or any(indices.uses for indices in op.outputs[1:]):
        return None
    x, attrs = op.input(0), op.attrs | {"auto_pad": "VALID"} | ({} if op.kind == "Conv" else {"ceil_mode": 0})
    lowest = -math.inf if dtypes.is_float(x.dtype) else np.iinfo(x.dtype).min
    (y,) = b.apply(op.kind, [_padded(b, op, x, lowest if op.kind == "MaxPool" else 0), *op.inputs[1:]], attrs)
    if op.kind != "AveragePool" or op.attrs["count_include_pad"]:
        return y
    ones = b.full(b.vector(1, 1, b.Shape(x, start=2)), 1, x.dtype)
    return b.Div(y, b.AveragePool(_padded(b, op, ones, 0), **attrs))


def _misplaces_padding(op: OperationInfo) -> bool:
    attrs = op.attrs
    if "kernel_shape" not in attrs or op.output.dtype == dtypes.UNKNOWN:
        return False
    if "pads" in attrs:
        too_large = any(pad >= size for pad, size in zip(attrs["pads"], attrs["kernel_shape"] * 2))
        return too_large and op.op_type != "Conv" and not attrs["ceil_mode"]
    return max(attrs["dilations"]) > 1 or any(k < s for k, s in zip(attrs["kernel_shape"], attrs["strides"]))


def _padded(b: Builder, op: OperationInfo, x: TensorInfo, value: float) -> TensorInfo:
    """A tensor with the padding of a convolution or a pool."""
    attrs = op.attrs
    if "pads" in attrs:
        before, after = np.reshape(attrs["pads"], (2, -1)).tolist()
        return b.Pad(x, [0, 0, *before, 0, 0, *after], value) if any(attrs["pads"]) else x
    return b.Pad(x, same_pads(b, x, attrs), value)
