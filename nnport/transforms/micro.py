"""Rewrites that lower the peak of activation memory, for microcontrollers."""

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.operands import is_single, sole_consumer
from nnport.ir.analysis.quantization import as_stored
from nnport.ir.ops.expansions.conv_pool import fuse
from nnport.ir.ops.families import POOLS, RESHAPES, UNARY
from nnport.ir.patterns import op
from nnport.ir.rewriting import replace
from nnport.transforms.registry import rules, sweep

pool_before_activation = rules(
    "pool_before_activation", "MaxPool runs before an activation that never decreases, not after it"
)

# These never decrease, provided that their alpha and gamma are not negative.
_MONOTONIC = frozenset({
    "Celu", "Clip", "Elu", "Erf", "Exp", "HardSigmoid", "LeakyRelu", "PRelu", "Relu", "Selu", "Sigmoid", "Softplus",
    "Softsign", "Tanh", "ThresholdedRelu",
})  # fmt: skip
_ACTIVATIONS = UNARY | {"Clip", "PRelu"}
_POOLS = POOLS | {"GlobalAveragePool", "GlobalMaxPool"}
_BEFORE_POOL = _ACTIVATIONS | RESHAPES | {"BatchNormalization", "DequantizeLinear", "QuantizeLinear", "Transpose"}
_PARAMETRIC = frozenset({"Add", "Div", "Mul", "Sub"})


@pool_before_activation(op["GlobalMaxPool", "MaxPool"](op[_MONOTONIC]("x").named("activation")))
def pool_first(b: Builder, root: OperationInfo, activation: OperationInfo, x: TensorInfo) -> TensorInfo | None:
    if len(root.outputs) > 1 or min(activation.attrs.get(name, 0) for name in ("alpha", "gamma")) < 0:
        return None
    if max(root.attrs.get("dilations", [1])) > 1 and any(root.attrs.get("pads", [1])):
        return None  # A window may then lie wholly in the padding.
    if activation.kind == "PRelu":
        slope = activation.input(1)
        if set(slope.dims[2 - x.rank :]) - {1} or not np.all(slope.value >= 0):
            return None
    return b.repeat(activation, [b.repeat(root, [x])[0], *activation.inputs[1:]])[0]


def _is_parameter(tensor: TensorInfo | None) -> bool:
    """A constant, or a scale or a bound that is computed at run time."""
    return tensor is None or as_stored(tensor).constant is not None or is_single(tensor)


def _fusable_consumer(operation: OperationInfo, kinds: frozenset[str]) -> OperationInfo | None:
    """The only consumer of an operation's result, if it is one of these operators and reads no other activation."""
    reader = sole_consumer(operation.output, *kinds)
    if reader is None or len(reader.outputs) != 1:
        return None
    is_fed = reader.kind in _PARAMETRIC or reader.input(0) is operation.output
    others = (each for each in reader.inputs if each is not operation.output)
    return reader if is_fed and all(map(_is_parameter, others)) else None


def _conv_to_pool(conv: OperationInfo) -> list[OperationInfo] | None:
    """The operations that one kernel could do in place of a convolution and the pool after it."""
    chain = [conv]
    while chain[-1].kind not in _POOLS:
        if (consumer := _fusable_consumer(chain[-1], _BEFORE_POOL | _PARAMETRIC | _POOLS)) is None:
            return None
        chain.append(consumer)
    while consumer := _fusable_consumer(chain[-1], _ACTIVATIONS):
        chain.append(consumer)
    if quantize := _fusable_consumer(chain[-1], frozenset({"QuantizeLinear"})):
        chain.append(quantize)
    read = {tensor: None for operation in chain for tensor in operation.inputs if tensor}
    dequantized = [each for tensor in read if (each := tensor.made_by("DequantizeLinear")) and each not in chain]
    return dequantized + chain


@sweep(stage="fuse_conv_pool")
def fuse_conv_pool(graph: UGraph) -> int:
    """A Conv, its activation and the pool after it become one ConvPool, float or quantized"""
    count = 0
    for conv in graph.find("Conv", "ConvInteger", "QLinearConv"):
        if not conv.domain and (operations := _conv_to_pool(conv)):
            origin = tuple({label: None for operation in operations for label in operation.origin})
            replace(operations[-1], fuse(Builder(conv.graph, origin), operations))
            count += 1
    return count
