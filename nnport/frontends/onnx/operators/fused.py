"""The fused core operators, which our own files hold as functions."""

from collections.abc import Sequence

from nnport.frontends.onnx.legalizer import OnnxLegalization
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.ops.expansions.conv_pool import Step
from nnport.ir.ops.versions import up

lowers = lowerings("onnx").register


@lowers("ConvPool")
def conv_pool(
    b: Builder, *inputs: TensorInfo, steps: Sequence[Step], op: OperationInfo, legalization: OnnxLegalization
) -> TensorInfo:
    """The function's nodes are upgraded apart from the graph, and what results becomes the core operator's steps."""
    scratch = Builder()
    values = [scratch.parameter("", tensor.type) for tensor in inputs]
    for op_type, operands, attrs in steps:
        arguments = [None if index is None else values[index] for index in operands]
        if op_type == "Constant":
            values.append(scratch.constant(dict(attrs)["value"]))
        else:
            values += up.upgrade(scratch, op_type, legalization.opset(op), arguments, dict(attrs), 1)
    body = scratch.finish(values[-1])
    operations, constants = body.topological_order(), body.constants()
    places = [*body.inputs, *constants, *[each.output for each in operations]]
    core_steps = [
        (each.op_type, [tensor and places.index(tensor) for tensor in each.inputs], list(each.attrs.items()))
        for each in operations
    ]
    return b.ConvPool(*inputs, *[each.constant for each in constants], steps=core_steps)
