"""Bringing each DequantizeLinear up to its QuantizeLinear, past the operators that only move the integers.

The two then become one FakeQuantize, and the runtime itself moves integers again wherever its kernels take them.
"""

from typing import NamedTuple

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams, qparams_of
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops import families

_KEEP_QPARAMS = families.SELECTIONS | {"Concat", "DepthToSpace", "MaxPool", "SpaceToDepth"}


class _Twin(NamedTuple):
    """What a quantized tensor stands for."""

    floats: TensorInfo
    qparams: QuantParams


def move_floats(graph: UGraph) -> None:
    twins: dict[TensorInfo, _Twin] = {}
    for op in graph.topological_order():
        for subgraph in op.subgraphs:
            move_floats(subgraph)
        if op.kind == "QuantizeLinear" and (qparams := _qparams(op)):
            twins[op.output] = _Twin(Builder(graph, op.origin).DequantizeLinear(op.output, *op.inputs[1:]), qparams)
        elif op.inputs and op.inputs[0] in twins:
            _follow(op, twins)
    if twins:
        graph.prune()


def dequantization_of(x: TensorInfo) -> OperationInfo | None:
    """The DequantizeLinear that a tensor's values come from, however they were moved since."""
    return source_of(x, _KEEP_QPARAMS).made_by("DequantizeLinear")


def _follow(op: OperationInfo, twins: dict[TensorInfo, _Twin]) -> None:
    b, (floats, qparams) = Builder(op.graph, op.origin), twins[op.input(0)]
    if op.kind == "DequantizeLinear" and _qparams(op) == qparams:
        floats.name = floats.name or op.output.name
        op.graph.redirect(op.output, floats)
    elif op.kind == "Shape":
        op.set_input(0, floats)
    elif op.kind in _KEEP_QPARAMS:
        data = op.reads()[: None if op.kind == "Concat" else 1]
        if all(each in twins and twins[each].qparams == qparams for each in data):
            results = b.repeat(op, [*[twins[each].floats for each in data], *op.inputs[len(data) :]])
            pairs = zip(op.outputs, results)
            twins.update({old: _Twin(new, qparams) for old, new in pairs if new.dtype == floats.dtype})


def _qparams(op: OperationInfo) -> QuantParams | None:
    """The parameters, if there is one scale, which keeps the order of values."""
    qparams = qparams_of(op)
    plain = qparams and qparams.dtype == qparams.scale.dtype == dtypes.FLOAT32 and not qparams.scale.shape
    return qparams if qparams and plain and qparams.scale.array() > 0 else None
