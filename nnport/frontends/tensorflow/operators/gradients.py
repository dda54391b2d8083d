"""The gradients that models compute as part of their results, such as saliency maps and forces."""

import itertools
from collections.abc import Callable
from typing import Any

from nnport.errors import Unsupported
from nnport.frontends.registry import lowerings
from nnport.frontends.tensorflow.operators.convolution import max_pool_with_argmax
from nnport.frontends.tensorflow.operators.gathering import strided_slice_update
from nnport.frontends.tensorflow.operators.shaping import with_equal_lengths, zeros_like
from nnport.ir import Builder, TensorInfo
from nnport.ir.calling import keywords_for
from nnport.ir.ops.steps import count_to

lowers = lowerings("tensorflow").register

# Each takes what TensorFlow passes, in its order: the gradient `g`, and the function's input `x` or its result `y`.
_ELEMENTWISE: dict[str, Callable[[Builder, TensorInfo, TensorInfo], TensorInfo]] = {
    "EluGrad": lambda b, g, y: b.Where(b.Less(y, 0), b.Mul(g, b.Add(y, 1)), g),
    "ReciprocalGrad": lambda b, y, g: b.Neg(b.Mul(g, b.Mul(y, y))),
    "Relu6Grad": lambda b, g, x: b.Where(b.And(b.Greater(x, 0), b.Less(x, 6)), g, 0),
    "ReluGrad": lambda b, g, x: b.Where(b.Greater(x, 0), g, 0),
    "RsqrtGrad": lambda b, y, g: b.Mul(b.Mul(g, -0.5), b.Pow(y, 3)),
    "SigmoidGrad": lambda b, y, g: b.Mul(b.Mul(g, y), b.Sub(1, y)),
    "SoftplusGrad": lambda b, g, x: b.Mul(g, b.Sigmoid(x)),
    "SqrtGrad": lambda b, y, g: b.Div(b.Mul(g, 0.5), y),
    "TanhGrad": lambda b, y, g: b.Mul(g, b.Sub(1, b.Mul(y, y))),
}
for _name, _lowering in _ELEMENTWISE.items():
    lowers(_name)(_lowering)


@lowers("LeakyReluGrad")
def leaky_relu_grad(b: Builder, gradient: TensorInfo, x: TensorInfo, *, alpha: float = 0.2) -> TensorInfo:
    return b.Where(b.Greater(x, 0), gradient, b.Mul(gradient, alpha))


@lowers("MaxPoolGradWithArgmax")
def max_pool_grad_with_argmax(
    b: Builder, x: TensorInfo, gradient: TensorInfo, places: TensorInfo, *, include_batch_in_index: bool = False
) -> TensorInfo:
    """Decoders use this gradient, and the next, to undo a pool."""
    count = b.constant([1]) if include_batch_in_index else b.dim(x, 0)
    zeros, places, gradient = (b.reshape(each, count, -1) for each in (zeros_like(b, x), places, gradient))
    return b.reshape(b.ScatterElements(zeros, places, gradient, axis=1, reduction="add"), b.Shape(x))


@lowers("MaxPoolGrad")
def max_pool_grad(
    b: Builder, x: TensorInfo, y: TensorInfo, gradient: TensorInfo, *, data_format: str = "NHWC", **attrs: Any
) -> TensorInfo:
    if data_format != "NHWC":
        raise Unsupported(f"the layout {data_format} is not supported")
    _, places = max_pool_with_argmax(b, x, **keywords_for(max_pool_with_argmax, attrs))
    return max_pool_grad_with_argmax(b, x, gradient, places)


@lowers("StridedSliceGrad")
def strided_slice_grad(b: Builder, shape: TensorInfo, *inputs: TensorInfo, **attrs: Any) -> TensorInfo:
    return strided_slice_update(b, b.full(b.vector(shape), 0, inputs[-1].dtype), *inputs, **attrs)


@lowers("ConcatOffset")
def concat_offset(b: Builder, axis: TensorInfo, *shapes: TensorInfo) -> list[TensorInfo]:
    rank = b.dim(shapes[0], 0)
    on_axis = b.cast(b.Equal(count_to(b, rank), b.Mod(b.vector(axis), rank)), shapes[0].dtype)
    totals = itertools.accumulate(shapes[:-1], b.Add, initial=b.Mul(shapes[0], 0))
    return [b.Mul(total, on_axis) for total in totals]


@lowers("BroadcastGradientArgs")
def broadcast_gradient_args(b: Builder, first: TensorInfo, second: TensorInfo) -> list[TensorInfo]:
    """For each shape, the axes along which it is 1; none if the two are the same."""
    padded = with_equal_lengths(b, first, second)
    differences = b.Add(b.ReduceSum(b.Abs(b.vector(b.Sub(*padded)))), b.Abs(b.Sub(b.Shape(first), b.Shape(second))))
    found = [b.NonZero(b.And(b.Equal(shape, 1), b.Greater(differences, 0))) for shape in padded]
    return [b.cast(b.Squeeze(axes, [0]), first.dtype) for axes in found]
