"""Bringing a core graph that was stored at an older opset up to the core opset, by the version rules."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnport.ir.builder import Builder
from nnport.ir.graph import TensorInfo, UGraph
from nnport.ir.inheritance import pass_on
from nnport.ir.ops import schemas, type_codes
from nnport.ir.ops.expansions.conv_pool import fuse
from nnport.ir.ops.versions import up


def upgrade_graph(graph: UGraph, opset: int) -> None:
    """Branches and loops mean the same at every opset, so only what is in their bodies changes."""
    for op in graph.topological_order():
        for body in op.subgraphs:
            upgrade_graph(body, opset)
        b, schema, results = Builder(graph, op.origin), schemas.schema(op.kind), []
        if op.kind == "ConvPool":
            values = list(op.inputs)
            for op_type, operands, attrs in op.attrs["steps"]:
                inputs = [None if index is None else values[index] for index in operands]
                values += _upgraded(b, op_type, opset, inputs, dict(attrs))
            results = [fuse(b, list(b.created))]
        elif schema and schema.since_version > opset and not op.subgraphs:
            results = _upgraded(b, op.kind, opset, op.inputs, op.attrs, len(op.outputs))
        pass_on(op, b.created, results)
        for old, new in zip(op.outputs, results):
            graph.substitute(old, new)
    graph.prune()


def _upgraded(
    b: Builder, op_type: str, opset: int, inputs: Sequence[Any], attrs: Mapping[str, Any], outputs: int = 1
) -> list[TensorInfo]:
    """The rules take element types as a file has them."""
    coded = {name: type_codes.code_of(value) if isinstance(value, np.dtype) else value for name, value in attrs.items()}
    return up.upgrade(b, op_type, opset, inputs, coded, outputs)
