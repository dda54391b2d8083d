"""What is certain about a tensor's elements, whatever the inputs are."""

import math

import numpy as np

from nnport.ir import Array, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.algebra import square_of
from nnport.ir.analysis.quantization import is_per_tensor, zero_point
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops.families import SELECTIONS
from nnport.ir.patterns import CONSTANT, uniform_value

_NEVER_NEGATIVE = frozenset({
    "Abs", "Exp", "HardSigmoid", "ReduceL1", "ReduceL2", "ReduceSumSquare", "Relu", "Sigmoid", "Softmax", "Softplus",
})  # fmt: skip
# The result is not negative if the first input is not.
_KEEP_THE_SIGN = SELECTIONS | {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceSum", "Sqrt"}
FILLING_SOURCES = SELECTIONS | {CONSTANT, "ConstantOfShape", "ReduceSum"}  # No other tensor has a `filling`.
_DEEPEST_FILL = 8
_DEEPEST_BOUND = 5


def are_labels(tensor: TensorInfo) -> bool:
    """Whether its elements number classes, so that one which is near another is as wrong as any."""
    return source_of(tensor, SELECTIONS | {"Cast", "Identity"}).made_by("ArgMax", "ArgMin") is not None


def fill_value(fill: OperationInfo) -> Array:
    """What a ConstantOfShape repeats, as a scalar."""
    return np.reshape(fill.attrs["value"].array(), ()) if "value" in fill.attrs else np.zeros((), np.float32)


def filling(tensor: TensorInfo, depth: int = _DEEPEST_FILL) -> float | None:
    """The number that all of a tensor's elements equal, whatever its shape turns out to be."""
    step = tensor.producer
    if step is None or not depth:
        return uniform_value(tensor)
    if step.kind == "ConstantOfShape":
        return float(fill_value(step))
    if step.kind == "ReduceSum":  # Keras 1 gets the batch size into a state by summing and tiling zeros.
        return 0 if filling(step.input(0), depth - 1) == 0 else None
    return filling(step.input(0), depth - 1) if step.kind in SELECTIONS else None


def lower_bound(tensor: TensorInfo, depth: int = _DEEPEST_BOUND) -> float:
    """A number that no element is below."""
    if tensor.dtype.kind == "u":
        return 0
    if tensor.constant is not None and tensor.constant.size == 1:
        return float(tensor.value.item())
    if tensor.producer is None or not depth or not dtypes.is_float(tensor.dtype):  # Integers wrap around.
        return -math.inf
    return _lowest_result(tensor.producer, depth - 1)


def _lowest_result(step: OperationInfo, depth: int) -> float:
    kind = step.kind
    if kind in _NEVER_NEGATIVE or square_of(step.output):
        return 0
    if kind == "Clip" and step.optional_input(1):
        return min(lower_bound(bound, depth) for bound in step.reads()[1:])
    if kind == "DequantizeLinear" and is_per_tensor(step) and all(each.constant for each in step.reads()[1:]):
        integers = step.input(0).dtype
        starts_at_zero = integers.kind in "iu" and zero_point(step) == np.iinfo(integers).min
        return 0 if starts_at_zero and step.input(1).value > 0 else -math.inf
    operands = step.reads() if kind in ("Add", "Concat", "Mul") else step.reads()[:1] if kind in _KEEP_THE_SIGN else []
    return 0 if operands and all(lower_bound(each, depth) >= 0 for each in operands) else -math.inf
