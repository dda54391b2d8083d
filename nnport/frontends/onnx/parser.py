"""A ModelProto as a graph of ONNX's operators, at the file's own opsets. Local functions are inlined."""

import functools
import json
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from nnport.errors import NnportError
from nnport.formats import onnx_descriptions, onnx_metadata
from nnport.formats.onnx_descriptions import text_of
from nnport.frontends.onnx import functions
from nnport.frontends.onnx.tensors import Storage
from nnport.ir import TensorInfo, TensorType, UGraph
from nnport.ir.description import Description
from nnport.ir.ops import protos

STANDARD = "ai.onnx"  # The domain of a source graph's standard operators; the empty one means core operators.
OWN_OPSET = "nnport.opset"  # An attribute of the operations from a function whose opset is not the model's.
_IR_VERSION_OF_OPTIONAL_INPUTS = 4

# What exporters write for "some size". Two dimensions that are called so need not be equal.
_PLACEHOLDER = re.compile(r"\?.*|-?\d+|\W*|none|null|unk|unknown|dyn|dynamic|any", re.IGNORECASE)


def parse(model: onnx.ModelProto, storage: Storage, name: str | None = None) -> UGraph:
    if not model.graph.output:
        raise NnportError("The ONNX model has no graph, or its graph has no outputs.")
    reader = _Reader(model, storage)
    metadata = {text_of(entry.key): text_of(entry.value) for entry in model.metadata_props}
    states = _recorded_states(metadata.pop(onnx_metadata.STATES_KEY, "[]"), model.graph)
    optional = _optional_inputs(model, states)
    graph = reader.graph(model.graph, _Scope(ChainMap(), reader.opsets.get("", 1)), variables=[*optional, *states])
    graph.name = graph.name or name or ""
    graph.opsets = reader.opsets
    described = {key: getattr(model, field) for key, field in onnx_metadata.DESCRIPTIONS.items()}
    described[onnx_metadata.GRAPH_DESCRIPTION] = graph.description.text
    graph.description = graph.description._replace(text="")  # In the metadata, it reaches every target.
    graph.metadata = metadata | {key: text_of(value) for key, value in described.items() if value}
    initial = _initializers(model.graph)
    graph.initial_states = [storage.constant(initial[name]) for name in states]
    graph.defaults = {text_of(name): storage.constant(initial[name]) for name in optional}
    graph.files = storage.data_files
    return graph


def _initializers(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto | onnx.SparseTensorProto]:
    sparse = {each.values.name: each for each in graph.sparse_initializer}
    return {each.name: each for each in graph.initializer} | sparse


def _optional_inputs(model: onnx.ModelProto, states: list[str]) -> list[str]:
    """The inputs that have an initializer, unless the file lists every initializer so, as was once required."""
    stored = _initializers(model.graph).keys() - states
    listed = [port.name for port in model.graph.input if port.name in stored]
    is_meant = model.producer_name == "nnport" or set(listed) != stored
    return listed if is_meant and model.ir_version >= _IR_VERSION_OF_OPTIONAL_INPUTS else []


def _recorded_states(record: str, graph: onnx.GraphProto) -> list[str]:
    """The inputs that are state. A record that no longer fits the graph, after some other tool's edit, says nothing."""
    try:
        pairs = [(source, result) for source, result in json.loads(record)]
    except (ValueError, TypeError):
        return []
    ends = zip(graph.input[-len(pairs) :], graph.output[-len(pairs) :])
    if not pairs or pairs != [(source.name, result.name) for source, result in ends]:
        return []
    names = [source for source, _ in pairs]
    return names if {tensor.name for tensor in graph.initializer}.issuperset(names) else []


@dataclass(frozen=True)
class _Scope:
    """What the names in a graph or a function's body mean."""

    tensors: ChainMap[str, TensorInfo | None]  # None for an input that the caller of a function left out.
    opset: int
    attributes: Mapping[str, Any] = field(default_factory=dict)  # Those of the function's call.
    prefix: str = ""  # Keeps the names from different calls apart.

    def label(self, name: str) -> str:
        return name and self.prefix + text_of(name)

    def define(self, name: str, tensor: TensorInfo) -> None:
        if name in self.tensors.maps[0]:
            raise NnportError(f"The ONNX model defines the tensor {name!r} twice.")
        self.tensors[name] = tensor

    def describe(self, annotations: Iterable[onnx.ValueInfoProto]) -> None:
        """Only the tensors that are defined here."""
        for each in annotations:
            if (description := onnx_descriptions.read(each)) and (tensor := self.tensors.maps[0].get(each.name)):
                tensor.description = description._replace(of_initializer=tensor.description.of_initializer)

    def find(self, name: str, reader: str) -> TensorInfo | None:
        try:
            return self.tensors[name] if name else None
        except KeyError:
            raise NnportError(f"Nothing in the ONNX model produces {name!r}, which {reader} reads.") from None


class _Reader:
    def __init__(self, model: onnx.ModelProto, storage: Storage) -> None:
        self.storage = storage
        self.functions = functions.index(model)
        self.opsets: dict[str, int] = {}
        for function in model.functions:
            self.opsets |= _opsets(function.opset_import)
        self.opsets |= _opsets(model.opset_import)

    def graph(self, proto: onnx.GraphProto, outer: _Scope, variables: Sequence[str] | None = None) -> UGraph:
        """`variables` are the inputs that stay inputs although they have an initializer."""
        graph = UGraph(text_of(proto.name), "onnx")
        graph.description = onnx_descriptions.read(proto)
        scope = replace(outer, tensors=outer.tensors.new_child())
        stored: list[tuple[str, Any]] = [(tensor.name, tensor) for tensor in proto.initializer]
        stored += [(tensor.values.name, tensor) for tensor in proto.sparse_initializer]
        constants = {name for name, _ in stored}.difference(variables or ())
        for name, tensor in stored:
            if name in constants:
                scope.define(name, TensorInfo(scope.label(name), constant=self.storage.constant(tensor)))
        for port in proto.input:
            if port.name not in constants:
                graph.inputs.append(TensorInfo(scope.label(port.name), *_declared_type(port)))
                scope.define(port.name, graph.inputs[-1])
        self._nodes(graph, proto.node, scope, [*proto.value_info, *proto.output])
        scope.describe([*proto.value_info, *proto.input])
        for name, tensor in stored:
            dense = tensor.values if isinstance(tensor, onnx.SparseTensorProto) else tensor
            _describe_initializer(scope.tensors[name], onnx_descriptions.read(dense))
        graph.set_outputs([_output(graph, port, scope) for port in proto.output])
        return graph

    def _nodes(
        self, graph: UGraph, nodes: Sequence[onnx.NodeProto], scope: _Scope, annotations: Iterable[onnx.ValueInfoProto]
    ) -> None:
        """Results are declared first, as not every file lists its nodes in order."""
        types = {each.name: _declared_type(each) for each in annotations}
        results = []
        for node in nodes:
            results.append([TensorInfo(scope.label(name), *types.get(name, ())) for name in node.output])
            for name, tensor in zip(node.output, results[-1]):
                if name:
                    scope.define(name, tensor)
        for node, outputs in zip(nodes, results):
            self._node(graph, node, outputs, scope)

    def _node(self, graph: UGraph, node: onnx.NodeProto, outputs: list[TensorInfo], scope: _Scope) -> None:
        label = f"{node.op_type} {node.name!r}" if node.name else f"a {node.op_type} node"
        inputs = [scope.find(name, label) for name in node.input]
        attrs = self._attributes(node.attribute, scope)
        name, description = scope.label(node.name), onnx_descriptions.read(node)
        if not self.functions or (function := self.functions.get(functions.key(node))) is None:
            attrs |= self._own_opset(scope.opset)
            domain = text_of(node.domain) or STANDARD
            graph.add(text_of(node.op_type), inputs, outputs, attrs, domain=domain, name=name).description = description
            if (domain, node.op_type, len(outputs)) == (STANDARD, "Constant", 1):  # It is written as an initializer.
                _describe_initializer(outputs[0], description)
        elif steps := functions.conv_pool_steps(
            function, lambda each: protos.from_attribute(each, self.storage.constant)
        ):
            attrs = {"steps": tuple(steps), **self._own_opset(self._opset_of(function))}
            graph.add("ConvPool", inputs, outputs, attrs, domain=node.domain, name=name).description = description
        else:
            self._call(graph, function, inputs, outputs, attrs)

    def _opset_of(self, function: onnx.FunctionProto) -> int:
        return _opsets(function.opset_import).get("", self.opsets.get("", 1))

    def _own_opset(self, opset: int) -> dict[str, int]:
        return {} if opset == self.opsets.get("", 1) else {OWN_OPSET: opset}

    def _attributes(self, attributes: Iterable[onnx.AttributeProto], scope: _Scope) -> dict[str, Any]:
        attrs = {}
        for each in attributes:
            if not isinstance(each.name, str) or not (each.type or each.ref_attr_name):
                raise NnportError(f"The attribute {each.name!r} in the ONNX model is damaged, or has no type.")
            if not each.ref_attr_name:
                attrs[each.name] = protos.from_attribute(each, self.storage.constant, lambda g: self.graph(g, scope))
            elif each.ref_attr_name in scope.attributes:
                attrs[each.name] = scope.attributes[each.ref_attr_name]
        return attrs

    def _call(
        self,
        graph: UGraph,
        function: onnx.FunctionProto,
        inputs: list[TensorInfo | None],
        outputs: list[TensorInfo],
        attrs: dict[str, Any],
    ) -> None:
        if len(inputs) > len(function.input) or len(outputs) > len(function.output):
            raise NnportError(f"The function {function.name!r} is called with more inputs or outputs than it has.")
        arguments = dict.fromkeys(function.input) | dict(zip(function.input, inputs))
        caller = next((tensor.name for tensor in outputs if tensor.name), function.name)
        scope = _Scope(ChainMap(arguments), self._opset_of(function), prefix=f"{caller}/")
        scope = replace(scope, attributes=self._attributes(function.attribute_proto, scope) | attrs)
        self._nodes(graph, function.node, scope, function.value_info)
        scope.describe(each for each in function.value_info if each.name not in function.input)
        for name, tensor in zip(function.output, outputs):
            graph.add("Identity", [scope.find(name, f"the function {function.name!r}")], [tensor], domain=STANDARD)


def _describe_initializer(tensor: TensorInfo | None, description: Description) -> None:
    if tensor and description:
        tensor.description = tensor.description._replace(of_initializer=description)


def _output(graph: UGraph, port: onnx.ValueInfoProto, scope: _Scope) -> TensorInfo:
    """An output that is also an input, or another graph's tensor, may have a description of its own."""
    if (tensor := scope.find(port.name, "the graph's output")) is None:
        raise NnportError(f"An output of the graph {graph.name!r} has no name or no value.")
    if (description := onnx_descriptions.read(port)) and not graph.can_output(tensor):
        copy = TensorInfo(tensor.name, *tensor.type, description=description)
        return graph.add("Identity", [tensor], [copy], domain=STANDARD).output
    scope.describe([port])
    return tensor


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if each.domain == STANDARD else each.domain: each.version for each in imports}


def _declared_type(annotation: onnx.ValueInfoProto) -> TensorType:
    return _parsed_type(annotation.type.SerializeToString())


@functools.lru_cache(maxsize=1024)  # A large model repeats a few types many times.
def _parsed_type(message: bytes) -> TensorType:
    kind = protos.from_type_proto(onnx.TypeProto.FromString(message))
    if kind.shape is None:
        return kind
    return kind._replace(shape=tuple([dim if isinstance(dim, int) or _is_a_name(dim) else None for dim in kind.shape]))


def _is_a_name(dim: object) -> bool:
    return isinstance(dim, str) and not _PLACEHOLDER.fullmatch(dim)
