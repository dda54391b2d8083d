"""Operators of other domains, which stay in the graph for a runtime that knows them."""

from collections.abc import Callable
from typing import Any

import onnx

from nnport.frontends.onnx.parser import OWN_OPSET
from nnport.ir import Body, Builder, OperationInfo, TensorInfo, TensorType, UGraph, dtypes, shapes
from nnport.ir.builder import foreign_types
from nnport.ir.ops import protos, schemas


def pass_through(
    b: Builder, inputs: tuple[TensorInfo | None, ...], op: OperationInfo, version: int, body: Callable[[UGraph], Body]
) -> list[TensorInfo]:
    def legalized(value: Any) -> Any:
        if isinstance(value, UGraph):
            types = [t.type._replace(shape=t.shape and shapes.anonymous(t.shape)) for t in value.inputs]
            return b.subgraph(types, body(value))
        return tuple(map(legalized, value)) if op.subgraphs and isinstance(value, tuple) else value

    attrs = {name: legalized(value) for name, value in op.attrs.items() if name != OWN_OPSET}
    types = foreign_types(op, inputs, attrs) or _types_by_schema(op, version, inputs)
    return b.opaque(op.op_type, op.domain, inputs, attrs, types)


def _types_by_schema(op: OperationInfo, version: int, inputs: tuple[TensorInfo | None, ...]) -> list[TensorType]:
    """onnx can infer for the domains that it defines itself, such as ai.onnx.ml."""
    unknown = [TensorType()] * len(op.outputs)
    signature = schemas.signature_at(op.op_type, version, op.domain)
    types = {f"x{index}": tensor.type for index, tensor in enumerate(inputs) if tensor is not None}
    if signature is None or op.subgraphs or len(types) < len(inputs):
        return unknown
    if any(each.dtype == dtypes.UNKNOWN for each in types.values()):
        return unknown
    node = onnx.helper.make_node(op.op_type, list(types), [f"y{i}" for i in range(len(unknown))], domain=op.domain)
    declared = signature.attribute_types
    node.attribute.extend(protos.to_attribute(k, value, declared[k]) for k, value in op.attrs.items() if k in declared)
    given = {name: protos.to_type_proto(kind) for name, kind in types.items()}
    try:
        found = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(op.op_type, version, op.domain), node, given
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return unknown
    return [protos.from_type_proto(found[name]) if name in found else TensorType() for name in node.output]
