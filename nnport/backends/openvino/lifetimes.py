"""Keeping the results of branches and loops from being lost.

The runtime sizes its buffers anew for a stretch of layers at a time, and a buffer that grows loses its content. It
protects the tensors that live from one stretch into the next, but overlooks those that an If or a Loop writes. A
Broadcast to their own shape starts another stretch within their lifetime. A Reshape would be optimized away.
"""

from nnport.backends.openvino.layers import add_layer, shape_of
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, shapes

_COMPUTED_TYPES = ("float32", "int8", "int32", "uint8")


def protect_results(graph: UGraph) -> None:
    blocks = [op for op in graph.walk() if op.subgraphs]
    if not blocks or not any(map(_may_vary, graph.walk())):
        return
    for op in blocks:
        for result in op.outputs:
            if result.shape != () and _is_exposed(result):
                b = Builder(op.graph, op.origin)
                (same,) = add_layer(b, "Broadcast", [result, shape_of(b, result)], [result.type], {"mode": "numpy"})
                op.graph.redirect(result, same, spare=b.created)


def _may_vary(op: OperationInfo) -> bool:
    """Whether the runtime may take a result's shape for dynamic, as it does for the slices of most loops."""
    stacks = op.outputs[len(op.inputs) - 2 :] if op.op_type == "Loop" else ()
    return bool(stacks) or not all(shapes.is_static(tensor.shape) for tensor in op.outputs)


def _is_exposed(result: TensorInfo) -> bool:
    """An output has memory of its own, unless it has to be converted, and some readers start a stretch anyway."""
    has_own_memory = result.is_output and result.dtype.name in _COMPUTED_TYPES
    return bool(result.uses) and not has_own_memory and not any(op.subgraphs for op in result.consumers)
