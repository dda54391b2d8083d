"""Valid operations that onnxruntime does not run, written another way with the same results."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from nnport.backends.onnx.runtime_kernels import MISSING_TYPES, ONE_HOT_TYPES, lacks_type, lacks_version
from nnport.errors import Unsupported
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.ops import versions, windows
from nnport.ir.ops.registry import EXPANSIONS, expand_operation
from nnport.ir.ops.steps import END
from nnport.ir.ops.versions import arithmetic, recurrent, sampling, shaping, widening
from nnport.ir.ops.versions.windows import average_by_convolving

_Results: TypeAlias = TensorInfo | Sequence[TensorInfo] | None

QUANTIZATION = frozenset({"DequantizeLinear", "QuantizeLinear"})  # Spelled out as arithmetic, these lose their point.
_MOST_POOLED = 256 * 256
_TYPES_THAT_TAKE_RELU = {"Clip": ("float16", "float32"), "QuantizeLinear": ("int8", "int16", "uint8", "uint16")}


def work_around(b: Builder, op: OperationInfo, opset: int) -> Sequence[TensorInfo] | None:
    """None if the operation runs as it is, or if nothing exact can take its place."""
    if lacks_version(op, opset) and op.op_type not in QUANTIZATION:
        return _expanded(b, op)
    results = _REFUSED_FORMS[op.op_type](b, op, opset) if op.op_type in _REFUSED_FORMS else None
    if results is None and lacks_type(op, opset):
        results = _without_the_kernel(b, op, opset)
    return [results] if isinstance(results, TensorInfo) else results


def _without_the_kernel(b: Builder, op: OperationInfo, opset: int) -> _Results:
    missing = MISSING_TYPES.get(op.op_type, frozenset())
    if op.op_type in _EQUIVALENTS and op.input(0).dtype in missing:
        return _EQUIVALENTS[op.op_type](b, op)
    widened = widening.in_wider_type(b, op, lambda dtype: dtype not in missing and versions.takes(op, opset, dtype))
    if widened is None:
        return _expanded(b, op)
    return widened


def _expanded(b: Builder, op: OperationInfo) -> Sequence[TensorInfo] | None:
    if op.op_type not in EXPANSIONS:
        return None
    try:
        return expand_operation(b, op)
    except Unsupported:  # The operation is valid as it is, and other runtimes may have it.
        return None


def _one_hot(b: Builder, op: OperationInfo, opset: int) -> _Results:
    indices, depth, values = op.reads()
    if dtypes.UNKNOWN in (types := tuple(each.dtype for each in op.reads())) or types in ONE_HOT_TYPES:
        return None
    indices, depth = b.cast(indices, dtypes.INT64), b.cast(depth, dtypes.INT64)
    if (dtypes.INT64, dtypes.INT64, values.dtype) in ONE_HOT_TYPES:
        return b.repeat(op, [indices, depth, values])
    return b.Gather(values, b.repeat(op, [indices, depth, b.constant([0, 1])])[0])


def _scatter_with_reduction(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """The threads of ScatterND's kernel lose updates that meet in one place. ScatterElements has one thread."""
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


def _power(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """Of the integer types, the kernel takes only exponents of int32 and int64."""
    x, exponent = op.reads()
    if not dtypes.is_integer(exponent.dtype) or exponent.dtype in (dtypes.INT32, dtypes.INT64):
        return None
    return b.Pow(x, b.cast(exponent, dtypes.INT64))


def _matmul(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """onnxruntime folds a Transpose into the product, and then misreads the matrix if the other factor is a vector."""
    x, y = op.reads()
    if len(y.shape or ()) != 1 or x.producer is None or x.shape is None or x.rank == 1:
        return None
    return b.Squeeze(b.MatMul(x, b.Unsqueeze(y, [1])), [-1])


def _clip(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """The kernel for opset 11 takes only floats."""
    return arithmetic.clip_by_extremes(b, op) if opset == 11 and op.output.dtype == dtypes.FLOAT64 else None


def _pad(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """onnxruntime overlooks `axes` when it moves a Transpose through a Pad."""
    return shaping.pad_on_every_axis(b, op) if op.input(0).shape is not None else None


def _relu(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """onnxruntime folds it into a Clip or a QuantizeLinear, and fails or loses it where their type is a rare one."""
    for user in op.output.consumers:
        if user.kind in _TYPES_THAT_TAKE_RELU and user.output.dtype.name not in _TYPES_THAT_TAKE_RELU[user.kind]:
            return b.Max(op.input(0), 0)
    return None


def _resize(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """onnxruntime overlooks `axes` when it moves a Transpose through a Resize."""
    return sampling.resize_on_every_axis(b, op) if op.input(0).shape is not None else None


def _misplaces_padding(op: OperationInfo) -> bool:
    """onnxruntime works out `auto_pad` without the dilations, and lets it go negative under a large stride.

    It also wants a pool's pads smaller than the undilated kernel.
    """
    attrs = op.attrs
    if "kernel_shape" not in attrs or op.output.dtype == dtypes.UNKNOWN:
        return False
    if "pads" in attrs:
        too_large = any(pad >= size for pad, size in zip(attrs["pads"], attrs["kernel_shape"] * 2))
        return too_large and op.op_type != "Conv" and not attrs["ceil_mode"]
    return max(attrs["dilations"]) > 1 or any(k < s for k, s in zip(attrs["kernel_shape"], attrs["strides"]))


def _without_padding(b: Builder, op: OperationInfo, *inputs: TensorInfo | None) -> TensorInfo:
    floored = {"ceil_mode": 0} if "ceil_mode" in op.attrs else {}
    return b.apply(op.op_type, inputs, op.attrs | floored | {"auto_pad": "VALID"})[0]


def _conv(b: Builder, op: OperationInfo, opset: int) -> _Results:
    if not _misplaces_padding(op):
        return None
    return _without_padding(b, op, _padded(b, op, op.input(0), 0), *op.inputs[1:])


def _max_pool(b: Builder, op: OperationInfo, opset: int) -> _Results:
    if not _misplaces_padding(op) or any(indices.uses for indices in op.outputs[1:]):
        return None
    lowest = -math.inf if dtypes.is_float(op.output.dtype) else np.iinfo(op.output.dtype).min
    return _without_padding(b, op, _padded(b, op, op.input(0), lowest))


def _average_pool(b: Builder, op: OperationInfo, opset: int) -> _Results:
    return _average_of_padded(b, op) if _misplaces_padding(op) else None


def _average_of_padded(b: Builder, op: OperationInfo) -> TensorInfo:
    x = op.input(0)
    means = _without_padding(b, op, _padded(b, op, x, 0))
    if op.attrs["count_include_pad"]:
        return means
    ones = b.full(b.vector(1, 1, b.Shape(x, start=2)), 1, x.dtype)
    return b.Div(means, _without_padding(b, op, _padded(b, op, ones, 0)))


def _conv_integer(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """The kernel takes one zero point for all the weights."""
    zero_points = op.optional_input(3)
    return _expanded(b, op) if zero_points is not None and zero_points.shape not in (None, (), (1,)) else None


def _padded(b: Builder, op: OperationInfo, x: TensorInfo, value: float) -> TensorInfo:
    """A tensor with the padding of a convolution or a pool."""
    attrs = op.attrs
    if "pads" in attrs:
        before, after = np.reshape(attrs["pads"], (2, -1)).tolist()
        return b.Pad(x, [0, 0, *before, 0, 0, *after], value) if any(attrs["pads"]) else x
    sizes, strides = b.Shape(x, start=2), attrs["strides"]
    last_start = b.Mul(b.Div(b.Sub(sizes, 1), strides), strides)
    total = b.Max(b.Sub(b.Add(last_start, windows.extents(attrs)), sizes), 0)
    smaller = b.Div(total, 2)
    first, second = (smaller, b.Sub(total, smaller))[:: 1 if attrs["auto_pad"] == "SAME_UPPER" else -1]
    return b.Pad(x, b.vector(0, 0, first, 0, 0, second), value)


def _conv_by_matmul(b: Builder, op: OperationInfo) -> _Results:
    """One product of the weights with the input's shifted copies."""
    weights, bias, attrs = op.input(1), op.optional_input(2), op.attrs
    if "kernel_shape" not in attrs:
        return None
    x, axes = _padded(b, op, op.input(0), 0), list(range(2, 2 + len(attrs["kernel_shape"])))
    shifted = []
    for place in itertools.product(*map(range, attrs["kernel_shape"])):
        starts = [index * dilation for index, dilation in zip(place, attrs["dilations"])]
        ends = [start + 1 - extent or END for start, extent in zip(starts, windows.extents(attrs))]
        shifted.append(b.Unsqueeze(b.Slice(x, starts, ends, axes, attrs["strides"]), [2]))
    rows = b.reshape(weights, attrs["group"], b.Div(b.dim(weights, 0), attrs["group"]), -1)
    sizes = b.Shape(shifted[0], start=3)
    columns = b.reshape(b.Concat(*shifted, axis=2), b.dim(x, 0), attrs["group"], b.dim(rows, 2), b.ReduceProd(sizes))
    result = b.reshape(b.MatMul(rows, columns), b.dim(x, 0), b.dim(weights, 0), sizes)
    return result if bias is None else b.Add(result, b.Reshape(bias, [-1] + [1] * len(axes)))


def _integer_gemm(b: Builder, op: OperationInfo) -> _Results:
    (x, y, *bias), alpha, beta = op.reads(), op.attrs["alpha"], op.attrs["beta"]
    if alpha % 1 or beta % 1:
        return None
    x, y = [b.Transpose(each) if op.attrs[flag] else each for each, flag in ((x, "transA"), (y, "transB"))]
    product = b.Mul(b.MatMul(x, y), int(alpha))
    return b.Add(product, b.Mul(bias[0], int(beta))) if bias else product


def _global_pool(b: Builder, op: OperationInfo) -> _Results:
    x, reduce = op.input(0), b.ReduceMax if op.op_type == "GlobalMaxPool" else b.ReduceMean
    return None if x.shape is None else reduce(x, list(range(2, x.rank)))


def _global_average_pool(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """The kernel's one running sum loses digits, which shows in a large plane, or where the mean is subtracted."""
    x = op.input(0)
    size = shapes.product((x.shape or ())[2:])
    centres = any(user.kind == "Sub" and user.input(0) is x for user in op.output.consumers)
    return _global_pool(b, op) if centres or (isinstance(size, int) and size > _MOST_POOLED) else None


def _batch_normalization(b: Builder, op: OperationInfo, opset: int) -> _Results:
    """In training, the kernel updates the statistics in place, though an equal scale or bias shares their constant."""
    return _expanded(b, op) if op.attrs["training_mode"] else None


def _sinh(b: Builder, op: OperationInfo) -> TensorInfo:
    return b.Mul(b.Tanh(op.input(0)), b.Cosh(op.input(0)))  # Unlike a difference of powers, this is exact near 0.


def _cosh(b: Builder, op: OperationInfo) -> TensorInfo:
    return b.Mul(b.Add(b.Exp(op.input(0)), b.Exp(b.Neg(op.input(0)))), 0.5)


# For the forms of an operator that onnxruntime refuses or gets wrong, whatever their type.
_REFUSED_FORMS: dict[str, Callable[[Builder, OperationInfo, int], _Results]] = {
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_normalization,
    "Clip": _clip,
    "Conv": _conv,
    "ConvInteger": _conv_integer,
    "GlobalAveragePool": _global_average_pool,
    "MatMul": _matmul,
    "MaxPool": _max_pool,
    "MeanVarianceNormalization": lambda b, op, opset: _expanded(b, op),  # The kernel leaves the epsilon out.
    "OneHot": _one_hot,
    "Pad": _pad,
    "Pow": _power,
    "Relu": _relu,
    "Resize": _resize,
    "ScatterND": _scatter_with_reduction,
} | dict.fromkeys(("GRU", "LSTM", "RNN"), lambda b, op, opset: recurrent.time_first(b, op))

# For the types without a kernel, where no wider type or expansion helps.
_EQUIVALENTS: dict[str, Callable[[Builder, OperationInfo], _Results]] = {
    "AveragePool": lambda b, op: average_by_convolving(b, op) if "pads" in op.attrs else _average_of_padded(b, op),
    "Conv": _conv_by_matmul,
    "Cosh": _cosh,
    "Gemm": _integer_gemm,
    "GlobalAveragePool": _global_pool,
    "GlobalMaxPool": _global_pool,
    "NonZero": lambda b, op: b.NonZero(b.cast(op.input(0), dtypes.BOOL)),
    "Relu": lambda b, op: b.Max(op.input(0), 0),
    "Sinh": _sinh,
    "Tan": lambda b, op: b.Div(b.Sin(op.input(0)), b.Cos(op.input(0))),
}
