"""Turning a quantized model into the float model that it stands for."""

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import qparams_of
from nnport.ir.analysis.quantized_groups import quantized_groups, spell_out_pad_values
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops import families
from nnport.ir.ops.registry import expand_operation
from nnport.ir.patterns import op
from nnport.ir.precision import DYNAMIC_RANGE
from nnport.ir.rewriting import Rule, apply_rules, replace, rule
from nnport.transforms.registry import register_transform

_QUANTIZED_OPERATORS = {
    "QLinearConv",
    "QLinearMatMul",
    "com.microsoft.GatherBlockQuantized",
    "com.microsoft.MatMulNBits",
}
_NEVER_NEGATIVE = {"Relu", "Sigmoid", "Softmax"}
_WITHIN_INPUT_RANGE = families.RESHAPES | {"AveragePool", "GlobalAveragePool", "MaxPool", "ReduceMean", "Transpose"}


@register_transform("dequantize")
def dequantize(graph: UGraph) -> None:
    """Turn a quantized model into the float model that it stands for, inputs and outputs included."""
    graph.metadata.pop(DYNAMIC_RANGE, None)
    _apply(graph, _expand_quantized_operators, _dynamic_quantization)
    _apply(graph, _dequantize_constants, _restore_clamp)
    spell_out_pad_values(graph)
    for group in quantized_groups(graph):
        group.retype(group.qparams.dtype, group.qparams.real)
        for end in group.ends:
            if not end.is_erased:
                replace(end, end.input(0))
    _apply(graph, _cancel_pair)
    _apply(graph, _as_arithmetic)


def _apply(graph: UGraph, *rules: Rule) -> None:
    apply_rules(graph, [("dequantize", each) for each in rules])


def _expansion(b: Builder, root: OperationInfo) -> list[TensorInfo]:
    return expand_operation(b, root)


_expand_quantized_operators = rule(op[_QUANTIZED_OPERATORS]())(_expansion)
# What is left works on the integers themselves.
_as_arithmetic = rule(op.QuantizeLinear() | op.DequantizeLinear())(_expansion)

_QUANTIZED_NOW = op.DynamicQuantizeLinear("x").named("quantizer")
_INTEGER_PRODUCT = op["ConvInteger", "MatMulInteger"](_QUANTIZED_NOW).named("product")


@rule(op.Mul(op.Cast(_INTEGER_PRODUCT), "scales"), shared=True)
def _dynamic_quantization(
    b: Builder, x: TensorInfo, scales: TensorInfo, quantizer: OperationInfo, product: OperationInfo
) -> TensorInfo | None:
    """The integer product of an input that is quantized at run time, times both operands' scales."""
    both, (_, x_scale, x_zero) = scales.made_by("Mul"), quantizer.outputs
    if both is None or x_scale not in both.inputs or product.optional_input(2) is not x_zero:
        return None
    scale, weights, zero = both.input(1 - both.inputs.index(x_scale)), product.input(1), product.optional_input(3)
    if product.kind == "ConvInteger":
        return b.Mul(b.Conv(x, b.DequantizeLinear(weights, _ones(b, zero), zero, axis=0), **product.attrs), scale)
    return b.Mul(b.MatMul(x, b.DequantizeLinear(weights, _ones(b, zero), zero, axis=-1)), scale)


def _ones(b: Builder, zero: TensorInfo | None) -> TensorInfo:
    return b.constant(np.ones(() if zero is None else zero.sizes, np.float32))


@rule(op.DequantizeLinear("integers"))
def _dequantize_constants(b: Builder, integers: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    qparams = qparams_of(root)
    return None if qparams is None or integers.constant is None else b.constant(qparams.real(integers.constant))


@rule(op.QuantizeLinear("x"))
def _restore_clamp(b: Builder, x: TensorInfo, root: OperationInfo) -> list[TensorInfo] | None:
    """A range that starts at zero may be all that is left of a Relu or a Relu6."""
    if (top := _top_of_range_from_zero(root)) is None or x.producer is None or _is_never_negative(x):
        return None
    return b.repeat(root, [b.Clip(x, 0, top), *root.inputs[1:]])


def _top_of_range_from_zero(operation: OperationInfo) -> float | None:
    qparams = qparams_of(operation)
    if qparams is None or qparams.scale.shape or qparams.zero_point.dtype.kind not in "iu":
        return None
    (scale, zero), (lowest, highest) = qparams.scalars, dtypes.limits(qparams.zero_point.dtype)
    return scale * (highest - lowest) if zero == lowest else None


def _is_never_negative(x: TensorInfo) -> bool:
    x = source_of(x, _WITHIN_INPUT_RANGE)
    if (clip := x.made_by("Clip")) is not None:
        low = clip.optional_input(1)
        return low is not None and low.constant is not None and bool(low.value >= 0)
    if (dequantizer := x.made_by("DequantizeLinear")) is not None:
        return _top_of_range_from_zero(dequantizer) is not None
    return x.made_by(*_NEVER_NEGATIVE) is not None


@rule(op.DequantizeLinear(op.QuantizeLinear("x").named("quantizer")), shared=True)
def _cancel_pair(b: Builder, x: TensorInfo, quantizer: OperationInfo, root: OperationInfo) -> TensorInfo | None:
    same = quantizer.inputs[1:] == root.inputs[1:] and quantizer.attrs["axis"] == root.attrs["axis"]
    qparams = qparams_of(root)
    return b.cast(x, root.output.dtype) if same or (qparams is not None and qparams == qparams_of(quantizer)) else None
