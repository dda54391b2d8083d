"""Building the function body that ONNX defines an operator by."""

from collections import ChainMap
from collections.abc import Iterable, MutableMapping
from typing import Any

import onnx

from nnport.errors import Unsupported
from nnport.ir import Body, Builder, TensorInfo
from nnport.ir.ops import protos, schemas, signatures
from nnport.ir.ops.families import CONTROL_FLOW

_Scope = MutableMapping[str, Any]


def build_body(op_type: str, b: Builder, *inputs: TensorInfo | None, outputs: int, **attrs: Any) -> list[TensorInfo]:
    schema: Any = onnx.defs.get_schema(op_type, signatures.CORE_OPSET)
    node = schemas.make_node(op_type, inputs, attrs, max(outputs, schema.min_output))
    types = [onnx.TypeProto() if each is None else protos.to_type_proto(each.type) for each in inputs]
    serialized = schema.get_context_dependent_function_with_opset_version(
        signatures.CORE_OPSET, node.SerializeToString(), [each.SerializeToString() for each in types]
    )
    function = onnx.FunctionProto.FromString(serialized)
    if not function.node:
        raise Unsupported("ONNX does not define it for these inputs and attributes")
    scope: _Scope = dict.fromkeys(["", *function.input]) | dict(zip(function.input, inputs))
    _build(b, function.node, scope, attrs)
    return [scope[name] for name in function.output[:outputs]]


def _build(b: Builder, nodes: Iterable[onnx.NodeProto], scope: _Scope, outer: dict[str, Any]) -> None:
    for node in nodes:
        attrs = {each.name: _attribute(each, scope, outer) for each in node.attribute}
        results = _operation(b, node.op_type, [scope[name] for name in node.input], attrs, len(node.output))
        scope.update({name: result for name, result in zip(node.output, results) if name})


def _attribute(attribute: onnx.AttributeProto, scope: _Scope, outer: dict[str, Any]) -> Any:
    if attribute.ref_attr_name:
        return outer.get(attribute.ref_attr_name)
    return _body(attribute.g, scope, outer) if attribute.HasField("g") else protos.from_attribute(attribute)


def _body(graph: onnx.GraphProto, enclosing: _Scope, outer: dict[str, Any]) -> Body:
    def build(b: Builder, *arguments: TensorInfo) -> list[TensorInfo]:
        scope = ChainMap({each.name: argument for each, argument in zip(graph.input, arguments)}, enclosing)
        _build(b, graph.node, scope, outer)
        return [scope[each.name] for each in graph.output]

    return build


def _operation(b: Builder, op_type: str, inputs: list[Any], attrs: dict[str, Any], count: int) -> list[TensorInfo]:
    if op_type == "Constant":
        return [b.constant(*attrs.values())]
    if op_type == "CastLike":
        return [b.cast(inputs[0], inputs[1].dtype)]
    return b.control(op_type, inputs, attrs) if op_type in CONTROL_FLOW else b.apply(op_type, inputs, attrs, count)
