"""A convolution and the pooling that follows it, as one operator."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from nnport.ir.builder import Builder
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.ops.registry import expands

# A step of a ConvPool: an operator, its operands and its attributes. An operand counts through the inputs, and on
# through the steps' results.
Step: TypeAlias = tuple[str, tuple[int | None, ...], tuple[tuple[str, Any], ...]]


@expands("ConvPool")
def conv_pool(b: Builder, *inputs: TensorInfo, steps: Sequence[Step]) -> TensorInfo:
    """The steps are a convolution and a pool, with the activations and the quantization around them."""
    values = list(inputs)
    for op_type, operands, attrs in steps:
        values += b.apply(op_type, [None if index is None else values[index] for index in operands], dict(attrs))
    return values[-1]


def fuse(b: Builder, operations: list[OperationInfo]) -> TensorInfo:
    """The ConvPool that has these operations as its steps."""
    results = [operation.output for operation in operations]
    inputs = list({each: None for operation in operations for each in operation.inputs if each and each not in results})
    places: dict[TensorInfo | None, int] = {tensor: place for place, tensor in enumerate(inputs + results)}
    steps: list[Step] = [
        (operation.op_type, tuple(map(places.get, operation.inputs)), tuple(sorted(operation.attrs.items())))
        for operation in operations
    ]
    return b.ConvPool(*inputs, steps=steps)
