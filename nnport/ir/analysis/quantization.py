"""Quantization parameters, and reading them from QuantizeLinear and DequantizeLinear."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnport.errors import InvalidOperation
from nnport.ir import Array, Constant, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.traversal import source_of, uses_through
from nnport.ir.constants import EAGER_BYTES
from nnport.ir.ops import families

# The operators across which runtimes move a QuantizeLinear or a DequantizeLinear.
QDQ_TRANSPARENT = families.RESHAPES | {"MaxPool", "Slice", "Transpose"}
_KEEP_QPARAMS = families.DATA_MOVEMENT | {"MaxPool", "Pad"}


def dequantizer_of(x: TensorInfo) -> OperationInfo | None:
    """The DequantizeLinear that a runtime would move up to this tensor."""
    return source_of(x, QDQ_TRANSPARENT).made_by("DequantizeLinear")


class QuantParams(NamedTuple):
    """Quantization parameters: an integer stands for (integer - zero_point) * scale."""

    scale: Constant
    zero_point: Constant
    axis: int = 0
    block_size: int = 0
    dtype: DType = dtypes.FLOAT32  # Of the floats.

    @property
    def scalars(self) -> tuple[float, int]:
        """The scale and the zero point, where there is one of each."""
        return float(self.scale.array()), int(self.zero_point.array())

    def spread(self, parameter: Array, shape: tuple[int, ...]) -> Array:
        """The scale or the zero point, so that it broadcasts against integers of this shape."""
        if parameter.size == 1:
            return parameter.reshape(())
        if self.block_size:
            return parameter.take(np.arange(shape[self.axis]) // self.block_size, self.axis)
        return parameter.reshape(-1, *[1] * (len(shape) - self.axis - 1))

    def real(self, integers: Constant) -> Constant:
        def compute(values: Array, *parameters: Array) -> Array:
            scale, zero = (self.spread(each.astype(np.float32), integers.shape) for each in parameters)
            real: Array = (values.astype(np.float32) - zero) * scale
            return real

        recipe = ("dequantize", self.axis, self.block_size)
        return Constant.derived(compute, [integers, self.scale, self.zero_point], self.dtype, integers.shape, recipe)


def qparams_of(operation: OperationInfo) -> QuantParams | None:
    """Those of a QuantizeLinear or a DequantizeLinear, if they are constants."""
    ends = operation.input(0), operation.output
    floats, integers = ends if operation.kind == "QuantizeLinear" else ends[::-1]
    scale, given = operation.input(1).constant, operation.optional_input(2)
    zero = Constant.of(0, integers.dtype) if given is None else given.constant
    if scale is None or zero is None:
        return None
    if scale.size == zero.size == 1:
        return QuantParams(scale.reshaped(()), zero.reshaped(()), 0, 0, floats.dtype)
    if zero.size not in (1, scale.size):
        raise InvalidOperation(f"{operation.label} has {scale.size} scales and {zero.size} zero points")
    return QuantParams(scale, zero, operation.attrs["axis"], operation.attrs["block_size"], floats.dtype)


def is_per_tensor(conversion: OperationInfo) -> bool:
    """Whether a QuantizeLinear or DequantizeLinear has one scale for all elements."""
    return conversion.input(1).shape in ((), (1,)) and not conversion.attrs.get("block_size")


def zero_point(conversion: OperationInfo) -> int:
    given = conversion.optional_input(2)
    return 0 if given is None else given.ints[0]


def as_stored(x: TensorInfo) -> TensorInfo:
    """The integers that a tensor is dequantized from, or else itself."""
    return source_of(x, ["DequantizeLinear"])


def stored_weights(tensor: TensorInfo) -> OperationInfo | None:
    """The DequantizeLinear of constants that gives a tensor, unless changing it would store large weights twice."""
    dequantize = tensor.made_by("DequantizeLinear")
    if dequantize is None or any(each.constant is None for each in dequantize.reads()):
        return None
    return dequantize if len(tensor.uses) <= 1 or math.prod(tensor.sizes) <= EAGER_BYTES else None


def undoes(quantize: OperationInfo, dequantize: OperationInfo) -> bool:
    """Whether quantizing gives back exactly the integers that were dequantized."""
    integers, scale = dequantize.input(0), dequantize.input(1)
    same_type = dtypes.is_integer(integers.dtype) and integers.dtype == quantize.output.dtype
    exact = same_type and scale.dtype == dequantize.output.dtype == dtypes.FLOAT32
    if not (exact and is_per_tensor(quantize) and is_per_tensor(dequantize)):
        return False
    same = scale.value.item() == quantize.input(1).value.item() and zero_point(quantize) == zero_point(dequantize)
    return same and 1e-30 < scale.value.item() < 1e30


def nearest_qparams(tensor: TensorInfo) -> QuantParams | None:
    """Those of a tensor that is quantized, that was a moment ago, or that is an input about to be."""
    for operation in _neighbours(tensor):
        if operation.kind in families.QDQ and (qparams := qparams_of(operation)) and not qparams.scale.shape:
            return qparams
        if operation.kind in ("QLinearConv", "QLinearMatMul") and operation.output is source_of(tensor, _KEEP_QPARAMS):
            return _per_tensor(operation.input(6), operation.input(7))
        if operation.kind == "ConvPool" and (qparams := _of_conv_pool(operation, tensor)):
            return qparams
    return None


def _per_tensor(*parameters: TensorInfo) -> QuantParams | None:
    scale, zero = (each.constant for each in parameters)
    return (
        QuantParams(scale.reshaped(()), zero.reshaped(())) if scale and zero and scale.size == zero.size == 1 else None
    )


def _of_conv_pool(fused: OperationInfo, tensor: TensorInfo) -> QuantParams | None:
    """Those of the last step that quantizes, if the tensor is the result, or else of the first input."""
    is_result, inputs = fused.output is source_of(tensor, _KEEP_QPARAMS), fused.reads()
    places = {"QuantizeLinear": slice(1, 3), "QLinearConv": slice(6, 8)}
    places = places if is_result else dict.fromkeys(["DequantizeLinear", "QLinearConv"], slice(1, 3))
    for kind, operands, _ in fused.attrs["steps"][:: -1 if is_result else 1]:
        if kind in places:
            parameters = [inputs[at] for at in operands[places[kind]] if at is not None and at < len(inputs)]
            is_its_own = dtypes.is_integer(tensor.dtype) and (is_result or operands[0] == 0)
            return _per_tensor(*parameters) if is_its_own and len(parameters) == 2 else None
    return None


def _neighbours(tensor: TensorInfo) -> Iterator[OperationInfo]:
    if producer := source_of(tensor, _KEEP_QPARAMS).producer:
        yield producer
    if dtypes.is_integer(tensor.dtype) or tensor.producer is None:
        uses = uses_through(tensor, lambda user, index: user.kind in _KEEP_QPARAMS and _is_data(user, index))
        yield from (user for user, index in uses if _is_data(user, index))


def _is_data(user: OperationInfo, index: int) -> bool:
    return bool(user.outputs) and (index == 0 or user.kind == "Concat")
