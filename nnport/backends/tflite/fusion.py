"""Biases and activations, which the operator before them takes in."""

import math

from nnport.backends.tflite.builtins import activation_of, add_builtin, builtin, qparams_at
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.operands import same_shape
from nnport.ir.rewriting import apply_rules, rule

_DENSE = builtin("FULLY_CONNECTED").named("layer")
_LAYER = builtin(
    "ADD AVERAGE_POOL_2D CONV_2D CONV_3D DEPTHWISE_CONV_2D DIV FULLY_CONNECTED MAX_POOL_2D MUL SUB TRANSPOSE_CONV"
).named("layer")


def fuse(graph: UGraph) -> None:
    apply_rules(graph, [("fusion", _bias), ("fusion", _activation)])


@rule(builtin("ADD", _DENSE, "bias") | builtin("ADD", "bias", _DENSE))
def _bias(b: Builder, layer: OperationInfo, bias: TensorInfo, root: OperationInfo) -> list[TensorInfo] | None:
    units, dequantize = layer.input(1).size(0), bias.made_by("tflite.DEQUANTIZE")
    stored = (dequantize.input(0) if dequantize else bias).constant
    is_free = layer.optional_input(2) is None and activation_of(layer) == "NONE"
    if not is_free or stored is None or not same_shape(layer.output, root.output):
        return None
    if not stored.size == math.prod(stored.shape[-1:]) == units:
        return None
    vector = b.constant(stored.reshaped([units]))
    if dequantize and (qparams := qparams_at(dequantize, "input", 0)):
        options = {"input_quantization": (qparams._replace(axis=0),)}
        (vector,) = add_builtin(b, "DEQUANTIZE", [vector], [bias.type._replace(shape=(units,))], options)
    return add_builtin(b, layer.op_type, [*layer.inputs[:2], vector], [root.output.type], layer.attrs | root.attrs)


@rule(builtin("RELU RELU6 RELU_N1_TO_1", _LAYER | builtin("RESHAPE SQUEEZE STRIDED_SLICE", _LAYER).named("move")))
def _activation(
    b: Builder, layer: OperationInfo, root: OperationInfo, move: OperationInfo | None = None
) -> list[TensorInfo] | None:
    if activation_of(layer) != "NONE":
        return None
    options = layer.attrs | {"fused_activation_function": root.op_type}
    results = add_builtin(b, layer.op_type, layer.inputs, [layer.output.type], options)
    return (
        add_builtin(b, move.op_type, [*results, *move.inputs[1:]], [root.output.type], move.attrs) if move else results
    )
