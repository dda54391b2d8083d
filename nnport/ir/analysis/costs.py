"""Estimates of what a core graph costs to run. A dynamic dimension counts as 1."""

import math
from typing import NamedTuple

from nnport.ir import OperationInfo, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.ops import families, windows


class Step(NamedTuple):
    operation: OperationInfo
    memory: int  # The bytes of activations that are alive while it runs.
    multiplications: int


def elements(tensor: TensorInfo) -> int:
    return math.prod(dim for dim in tensor.shape or () if isinstance(dim, int))


def has_open_sizes(graph: UGraph) -> bool:
    tensors = (*graph.inputs, *[y for operation in graph.operations for y in operation.outputs if y.uses])
    return not all(shapes.is_static(tensor.shape) and not tensor.container for tensor in tensors)


def steps(graph: UGraph) -> list[Step]:
    """The operations in order. A tensor lives from its producer to its last reader, and weights are not counted."""
    order = graph.topological_order()
    buffers = {tensor: tensor for tensor in graph.inputs}  # The tensor in whose memory each activation lies.
    for operation in order:
        if read := [buffers[tensor] for tensor in operation.reads() if tensor in buffers]:
            shares = operation.kind in families.RESHAPES | {"Identity", "DequantizeLinear"}
            buffers |= {tensor: read[0] if shares else _as_stored(tensor) for tensor in operation.outputs}
    last_use = {buffers[t]: operation for operation in (*order, graph.sink) for t in operation.reads() if t in buffers}

    alive, found = set(graph.inputs), []
    memory = sum(map(_bytes, alive))
    for operation in order:
        written = {buffers[tensor] for tensor in operation.outputs if tensor in buffers} - alive
        alive |= written
        memory += sum(map(_bytes, written))
        found.append(Step(operation, memory, _multiplications(operation)))
        touched = written | {buffers[tensor] for tensor in operation.reads() if tensor in buffers}
        memory -= sum(_bytes(buffer) for buffer in touched if last_use.get(buffer, operation) is operation)
    return found


def _as_stored(tensor: TensorInfo) -> TensorInfo:
    """An integer kernel writes its result quantized: the float in between never exists."""
    users = tensor.consumers
    return users[0].output if len(users) == 1 and users[0].kind == "QuantizeLinear" else tensor


def _bytes(tensor: TensorInfo) -> int:
    return elements(tensor) * dtypes.bits(tensor.dtype) // 8


def _multiplications(operation: OperationInfo) -> int:
    """Those of convolutions and matrix products; any other operation counts one for each element that it writes."""
    kind, written = operation.kind, sum(map(elements, operation.outputs))
    if (position := windows.WEIGHTS_AT.get(kind)) or kind == "ConvPool":
        weights = operation.input(position or 1)
        per_element = math.prod(dim for dim in (weights.shape or ())[1:] if isinstance(dim, int))
        return per_element * (elements(operation.input(0)) if kind == "ConvTranspose" else written)
    if kind in ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul") and (shape := operation.input(0).shape):
        inner = shape[0 if operation.attrs.get("transA") else -1]
        return written * (inner if isinstance(inner, int) else 1)
    if kind in ("GRU", "LSTM", "RNN") and (shape := operation.input(0).shape):
        calls = math.prod(dim for dim in shape[:2] if isinstance(dim, int))
        return calls * (elements(operation.input(1)) + elements(operation.input(2)))
    return 0 if kind in families.RESHAPES | {"Identity", "DequantizeLinear", "QuantizeLinear"} else written


def weight_bytes(graph: UGraph) -> int:
    distinct = {id(tensor.constant): tensor.constant for tensor in graph.constants()}
    return sum(constant.nbytes for constant in distinct.values() if constant is not None)
