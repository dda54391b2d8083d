"""Building a plan's changes into a core graph, as operators at its ends."""

from nnport.converter.conversion.editing.plan import Plan, PortEdit
from nnport.formats import onnx_metadata
from nnport.ir import Builder, TensorInfo, UGraph, shapes


def apply(graph: UGraph, plan: Plan) -> None:
    b = Builder(graph)
    outputs = [b.Transpose(port.tensor, perm=port.order) if port.order else port.tensor for port in plan.outputs]
    for port, output in zip(plan.outputs, outputs):
        output.description = port.tensor.description.transposed(port.order)
        if port.order and port.name == port.source_name:
            port.tensor.name = ""
    if any(port.order for port in plan.outputs):  # Its names would land on the wrong axes.
        graph.metadata.pop(onnx_metadata.OUTPUT_SHAPES, None)
    states = [state.output for state in graph.states]
    graph.set_outputs(outputs + states, [port.name for port in plan.outputs] + [state.name for state in states])
    for port in plan.inputs:
        own = port.tensor
        if not (port.formula or port.order or port.dtype != own.dtype or port.name != own.name):
            continue
        shape = port.shape and shapes.named(port.shape)
        given = graph.inputs[graph.inputs.index(own)] = TensorInfo(port.name, port.dtype, shape, own.container)
        given.description = own.description.transposed(port.order)
        graph.redirect(own, _as_the_model_sees_it(b, given, port))


def _as_the_model_sees_it(b: Builder, x: TensorInfo, port: PortEdit) -> TensorInfo:
    dtype = port.tensor.dtype
    x = b.cast(x, dtype)
    if port.order:
        x = b.Transpose(x, perm=shapes.inverse(port.order))
    if port.reverse:
        x = b.Gather(x, [2, 1, 0], axis=port.channel_axis)
    if port.mean is not None and port.mean.any():
        x = b.Sub(x, port.per_channel(port.mean).astype(dtype))
    if port.scale is not None and (port.scale != 1).any():
        x = b.Mul(x, port.per_channel(1 / port.scale).astype(dtype))
    return x
