"""Keeping apart the layers and tensors that the runtime would wrongly make one.

The barrier is a ShuffleChannels of one group: a copy that the runtime does not remove. Only scales, and functions of
one tensor, move past it.
"""

from nnport.backends.openvino.fusions import is_misfused, is_overtaken, shares_a_transposed_sequence
from nnport.backends.openvino.layers import add_layer
from nnport.backends.openvino.neighbours import before_reshapes, normalizes
from nnport.backends.openvino.reduction_fusions import is_fused_before_rounding
from nnport.ir import Builder, TensorInfo, UGraph

_IN_PLACE = frozenset({"ScatterElementsUpdate", "ScatterNDUpdate", "ScatterUpdate", "SoftMax"})


def add_barriers(graph: UGraph) -> None:
    for op in graph.walk():
        x = op.output
        b = Builder(op.graph, op.origin)
        if x.shape is not None and is_fused_before_rounding(op):
            op.graph.redirect(x, _summed_alone(b, x), spare=b.created)
        elif x.shape and x.uses and is_misfused(op):
            op.graph.redirect(x, _copy(b, x), spare=b.created)
        elif is_overtaken(op):
            op.set_input(0, _copy(b, op.input(0)))
    for op in list(filter(shares_a_transposed_sequence, graph.walk())):
        op.set_input(0, _copy(Builder(op.graph, op.origin), op.input(0)))
    _untie_weights(graph)
    for loop in graph.find("Loop"):
        _spare_invariants(loop.attrs["body"])


def _spare_invariants(body: UGraph) -> None:
    """Some layers write over their input, even one that every iteration has to find unchanged."""
    unchanged = [old for old, new in zip(body.inputs[1:], body.outputs[1:]) if before_reshapes(new) is old]
    invariants = {*map(before_reshapes, body.captures()), *unchanged}
    for op in list(body.operations):
        if (
            (op.op_type in _IN_PLACE or normalizes(op))
            and (x := op.input(0)).shape
            and before_reshapes(x) in invariants
        ):
            copy = _copy(Builder(body, op.origin), x)
            for user, index in list(x.uses):
                if user.graph is body and user.op_type not in ("Identity", "ShuffleChannels") and not user.is_sink:
                    user.set_input(index, copy)


def _untie_weights(graph: UGraph) -> None:
    """The runtime caches rearranged weights by their address, and would give a convolution a transposed one's."""
    forward = {op.input(1).constant for op in graph.find("Convolution", "GroupConvolution")} - {None}
    for op in graph.find("ConvolutionBackpropData", "GroupConvolutionBackpropData"):
        if (weights := op.input(1)).constant in forward:
            b = Builder(op.graph, op.origin)
            op.set_input(1, add_layer(b, "Negative", [-weights.value], [weights.type], {})[0])


def _copy(b: Builder, x: TensorInfo) -> TensorInfo:
    return add_layer(b, "ShuffleChannels", [x], [x.type], {"axis": 0, "group": 1})[0]


def _summed_alone(b: Builder, x: TensorInfo) -> TensorInfo:
    """A copy by a running sum along a new axis. Arithmetic with a scalar would move in front of a ShuffleChannels."""
    raised = x.type._replace(shape=(1, *x.dims))
    (y,) = add_layer(b, "Unsqueeze", [x, [0]], [raised], {})
    (y,) = add_layer(b, "CumSum", [y, 0], [raised], {"exclusive": False, "reverse": False})
    return add_layer(b, "Squeeze", [y, [0]], [x.type], {})[0]
