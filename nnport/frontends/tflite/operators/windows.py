"""Dilation and reduction over windows along any axes, as JAX exports them."""

import functools

from nnport.errors import InvalidOperation
from nnport.frontends.tflite.operators.shared import lowers
from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.steps import END, scalar

_COMBINED_BY = {"ADD": "Add", "MUL": "Mul", "MINIMUM": "Min", "MAXIMUM": "Max", "ALL": "And", "ANY": "Or"}
_MOST_WINDOW = 4096  # Each place along a window's axis costs operations.


@lowers("DILATE")
def dilate(b: Builder, x: TensorInfo, dilations: TensorInfo, value: TensorInfo) -> TensorInfo:
    for axis, dilation in enumerate(dilations.ints):
        if dilation != 1:
            spaced = b.Pad(b.Unsqueeze(x, [axis + 1]), [0, dilation - 1], scalar(b, value, x.dtype), [axis + 1])
            sizes = b.Shape(x, end=axis), b.Mul(b.dim(x, axis), dilation), b.Shape(x, start=axis + 1)
            x = b.Slice(b.reshape(spaced, *sizes), [0], [1 - dilation], [axis])
    return x


@lowers("REDUCE_WINDOW")
def reduce_window(
    b: Builder,
    x: TensorInfo,
    initial: TensorInfo,
    window: TensorInfo,
    strides: TensorInfo,
    dilations: TensorInfo,
    *,
    reduce_function: str,
) -> TensorInfo:
    """Each of the functions can reduce one axis after another."""
    combine = getattr(b, _COMBINED_BY[reduce_function])
    for axis, (size, stride, dilation) in enumerate(zip(window.ints, strides.ints, dilations.ints, strict=True)):
        if not 0 < size <= _MOST_WINDOW:
            raise InvalidOperation(f"a window of {size} is empty or too large")
        last = (size - 1) * dilation
        offsets = range(0, last + 1, dilation)
        x = functools.reduce(combine, [b.Slice(x, [at], [at - last or END], [axis], [stride]) for at in offsets])
    result: TensorInfo = combine(x, scalar(b, initial, x.dtype))
    return result
