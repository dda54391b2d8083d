"""Reshapes that meet once they have passed the operations between them."""

import itertools
import math

import numpy as np

from nnport.errors import NotKnown
from nnport.ir import Builder, OperationInfo, Shape, TensorInfo, shapes
from nnport.ir.analysis.operands import same_shape, sole_producer
from nnport.ir.analysis.quantization import is_per_tensor
from nnport.ir.ops import families
from nnport.ir.patterns import op
from nnport.transforms.layout.permutations import reshape_labels
from nnport.transforms.layout.reshapes import any_reshape, inferred_dim, reshape_to
from nnport.transforms.registry import rules

move_reshapes = rules(
    "move_reshapes",
    "Bring two reshapes together across elementwise operations, dense layers and Pad, so that they become one",
)
_LONGEST_WAY = 8
_WITH_PARAMETERS = frozenset({"Clip", "DequantizeLinear", "QuantizeLinear"})
_LAYER = op[{"Conv", "ConvTranspose", "Gemm"}]()
_POINTWISE = families.ELEMENTWISE | _WITH_PARAMETERS


def ignores_shape(operation: OperationInfo) -> bool:
    """Whether an operation does the same to each element of its first input, wherever that element is."""
    if operation.kind in families.QDQ:
        return is_per_tensor(operation)
    return operation.kind in families.ELEMENTWISE and all(each.shape == () for each in operation.reads()[1:])


def way_to(tensor: TensorInfo, through_reshapes: bool = False) -> list[OperationInfo]:
    """The operations that ignore shapes and lead up to a tensor, each the only reader of the one before."""
    way: list[OperationInfo] = []
    while (step := tensor.producer) and len(way) < _LONGEST_WAY and (not way or len(tensor.uses) == 1):
        if not (ignores_shape(step) or (through_reshapes and step.kind in families.RESHAPES)):
            break
        way.insert(0, step)
        tensor = step.input(0)
    return way


def replay(b: Builder, way: list[OperationInfo], x: TensorInfo) -> TensorInfo:
    for step in way:
        [x] = b.repeat(step, [x, *step.inputs[1:]])
    return x


def _alongside(b: Builder, operand: TensorInfo, before: Shape, after: Shape) -> TensorInfo:
    """An operand that broadcasts against one shape, for the other. Raises NotKnown if that takes an operation."""
    count = len(list(itertools.dropwhile(lambda dim: dim == 1, operand.dims)))
    if operand.rank <= len(after) and before[::-1][:count] == after[::-1][:count]:
        return operand
    if operand.constant is None or (labels := reshape_labels(before, after)) is None:
        raise NotKnown(f"{operand.label} would need a reshape")
    sizes = (1,) * (len(before) - operand.rank) + operand.sizes
    varying = {label for label, size in zip(labels[0], sizes) if size != 1}
    dims = [dim if label in varying else 1 for label, dim in zip(labels[1], after)]
    if not shapes.is_static(dims) or math.prod(dims) != math.prod(sizes):
        raise NotKnown(f"{operand.label} varies along a part of the axes that are merged or split")
    return b.reshape(operand, *dims)


def _formula(result: TensorInfo) -> list[OperationInfo] | None:
    """The elementwise operations that lead from reshapes to a result, and those reshapes, each before its readers."""
    steps: list[OperationInfo] = []
    pending = [result]
    while pending and len(steps) <= _LONGEST_WAY:
        tensor = pending.pop()
        if (step := tensor.made_by(*families.RESHAPES) or sole_producer(tensor, *_POINTWISE)) is None:
            return None
        steps.append(step)
        if step.kind not in families.RESHAPES:
            operands = step.reads()[:1] if step.kind in _WITH_PARAMETERS else dict.fromkeys(step.reads())
            whole = [each for each in operands if each.constant is None and same_shape(each, result)]
            if not whole or not (step.kind in families.ELEMENTWISE or is_per_tensor(step)):
                return None
            pending += whole
    return None if pending else list(dict.fromkeys(reversed(steps)))


@move_reshapes(any_reshape(op.tensor("x", op[_POINTWISE]())))
def reshapes_around_pointwise(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    dims = root.output.dims
    if (steps := _formula(x)) is None:
        return None
    reshapes = [step for step in steps if step.kind in families.RESHAPES]
    moved = {step.output: reshape_to(b, step.input(0), dims, inferred_dim(root)) for step in reshapes}
    if len(b.created) > 1 + sum(set(step.output.consumers) <= set(steps) for step in reshapes):
        return None
    for step in steps:
        if step.output not in moved:
            inputs = [each and (moved.get(each) or _alongside(b, each, x.dims, dims)) for each in step.inputs]
            [moved[step.output]] = b.repeat(step, inputs)
    return moved[x]


@move_reshapes(any_reshape("result"))
def reshapes_around_dense(b: Builder, result: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    """A MatMul takes any number of leading axes, which exporters merge for it and restore afterwards."""
    way = way_to(result) if len(result.uses) == 1 else []
    layer = sole_producer(way[0].input(0) if way else result, "Gemm", "MatMul")
    if layer is None or (earlier := layer.input(0).made_by(*families.RESHAPES)) is None:
        return None
    weights, bias, attrs = layer.input(1), layer.optional_input(2), layer.attrs
    if weights.constant is None or weights.rank != 2 or root.output.dims[-1:] != layer.output.dims[-1:]:
        return None
    if attrs.get("transA") or {attrs.get("alpha", 1), attrs.get("beta", 1)} != {1}:
        return None
    if attrs.get("transB") and any(user is not layer and user.graph is layer.graph for user, _ in weights.uses):
        return None  # They would be stored twice.
    x = reshape_to(b, earlier.input(0), (*root.output.dims[:-1], layer.input(0).dims[-1]), inferred_dim(root))
    if bias and b.created:  # With the Add, there would be as many operations as before.
        return None
    y = b.MatMul(x, b.Transpose(weights) if attrs.get("transB") else weights)
    return replay(b, way, b.Add(y, _alongside(b, bias, layer.output.dims, root.output.dims)) if bias else y)


@move_reshapes(op[families.UNARY - {"Identity"} | {"Clip"}](any_reshape(op.tensor("x", _LAYER)).named("reshape")))
def activation_after_reshape(b: Builder, x: TensorInfo, reshape: OperationInfo, root: OperationInfo) -> TensorInfo:
    """Runtimes fuse an activation only with a layer that it touches."""
    return replay(b, [root, reshape], x)


@move_reshapes(any_reshape(op.Pad("x", op.constant("pads")).named("pad")))
def reshapes_around_pad(
    b: Builder, x: TensorInfo, pads: TensorInfo, pad: OperationInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    """A Pad can work on a tensor with more or fewer axes of size 1."""
    earlier = x.made_by(*families.RESHAPES)
    if earlier is None or pad.optional_input(3) is not None:
        return None
    before, after = ([axis for axis, dim in enumerate(each.dims) if dim != 1] for each in (pad.output, root.output))
    amounts = pads.value.reshape(2, -1)
    if [pad.output.dims[axis] for axis in before] != [root.output.dims[axis] for axis in after] or amounts.min() < 0:
        return None
    moved, dims = np.zeros((2, root.output.rank), np.int64), list(root.output.dims)
    for old, new in zip(before, after):
        moved[:, new], dims[new] = amounts[:, old], x.dims[old]
    if shapes.product(dims) != shapes.product(x.dims):
        return None
    return b.repeat(pad, [reshape_to(b, earlier.input(0), tuple(dims)), moved.reshape(-1), *pad.inputs[2:]])
