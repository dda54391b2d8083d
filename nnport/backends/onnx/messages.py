"""A lowered graph as a ModelProto. Its weights stay outside the message, to be streamed to the file."""

import functools
import json
from typing import Any

import onnx

from nnport.backends.names import Namespace, TensorNames, is_passed_through
from nnport.backends.onnx.files import Weights
from nnport.errors import NnportError, log
from nnport.formats import onnx_descriptions, onnx_metadata
from nnport.ir import Constant, Dim, OperationInfo, TensorInfo, TensorType, UGraph, dtypes
from nnport.ir.description import UNDESCRIBED, Description
from nnport.ir.graph import CORE
from nnport.ir.ops import protos, schemas, signatures, type_codes
from nnport.ir.ops.versions import down
from nnport.ir.ops.versions.rules import Spelling
from nnport.version import __version__

# Up to here a constant is written in the graph that reads it, where shape inference can see its value.
_MOST_INLINE_BYTES = 1024
# Most attributes are small integers that recur, so their messages are made once.
_SHARED_ATTRIBUTES = (onnx.AttributeProto.INT, onnx.AttributeProto.INTS)
_shared_attribute = functools.lru_cache(maxsize=1024, typed=True)(protos.to_attribute)
_IR_VERSION_OF_FUNCTIONS = 8
# For each IR version, the first of the element types that it brought.
_IR_VERSION_BY_FIRST_TYPE = {17: 9, 21: 10, 23: 11, 24: 12, 25: 13, 27: 14}


def to_model(graph: UGraph) -> tuple[onnx.ModelProto, list[Weights]]:
    """The model, and the initializers that it still lacks."""
    model = onnx.ModelProto(producer_name="nnport", producer_version=__version__)
    writer = _Writer(graph, graph.opsets[""], model)
    writer.graph(graph, model.graph)
    for tensor in graph.optional_inputs:
        writer.initializer(model.graph, tensor, writer.names.of(tensor), graph.defaults[tensor.name])
    for state in graph.states:
        writer.initializer(model.graph, state.input, writer.names.of(state.input), state.initial)
    for domain in sorted(writer.domains):
        model.opset_import.add(domain=domain, version=graph.opsets.get(domain, 1))
    model.ir_version = _lowest_ir_version(model, writer.weights)
    metadata = dict(graph.metadata)
    if graph.states:
        pairs = [[writer.names.of(state.input), writer.names.of(state.output)] for state in graph.states]
        metadata[onnx_metadata.STATES_KEY] = json.dumps(pairs)
    _restore_declarations(model.graph, json.loads(metadata.pop(onnx_metadata.OUTPUT_SHAPES, "{}")))
    _describe(model, metadata)
    _check_interface(graph, model.graph)
    return model, writer.weights


def _lowest_ir_version(model: onnx.ModelProto, weights: list[Weights]) -> int:
    """Version 10 brought metadata beyond the model's own, but older runtimes skip that, and refuse a newer version."""
    codes = [tensor.data_type for tensor in (*model.graph.initializer, *[each.tensor for each in weights])]
    codes += [port.type.tensor_type.elem_type for port in (*model.graph.input, *model.graph.output)]
    newest = max(codes, default=0)
    return max(
        onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True),
        _IR_VERSION_OF_FUNCTIONS if model.functions else 0,
        *[version for first, version in _IR_VERSION_BY_FIRST_TYPE.items() if newest >= first],
    )


def _restore_declarations(graph: onnx.GraphProto, declared: dict[str, list[Dim]]) -> None:
    """Give outputs the ranks and names that the source declared, where inference neither tells nor denies them."""
    for port in graph.output:
        if (stated := declared.get(port.name)) is None or not port.type.HasField("tensor_type"):
            continue
        tensor = port.type.tensor_type
        if not tensor.HasField("shape"):
            tensor.shape.CopyFrom(onnx.TensorShapeProto(dim=[{}] * len(stated)))
        pairs = list(zip(tensor.shape.dim, stated))
        sizes = [(dim.dim_value, size) for dim, size in pairs if dim.HasField("dim_value") and isinstance(size, int)]
        if len(tensor.shape.dim) == len(stated) and all(inferred == size for inferred, size in sizes):
            for dim, name in pairs:
                if isinstance(name, str) and not dim.WhichOneof("value"):
                    dim.dim_param = name


def _describe(model: onnx.ModelProto, metadata: dict[str, str]) -> None:
    for key, value in metadata.items():
        if key == onnx_metadata.GRAPH_DESCRIPTION:
            model.graph.doc_string = value
        elif field := onnx_metadata.DESCRIPTIONS.get(key):
            setattr(model, field, type(getattr(model, field))(value))
        else:
            model.metadata_props.add(key=key, value=value)


def _check_interface(graph: UGraph, proto: onnx.GraphProto) -> None:
    for tensor, port in zip((*graph.inputs, *graph.outputs), (*proto.input, *proto.output)):
        if tensor.dtype == dtypes.UNKNOWN:
            raise NnportError(
                f"The element type of {tensor.label} is not known, and ONNX needs it for inputs and outputs. "
                "Choose another tensor, or give an input's type as in --inputs 'x{f32}'."
            )
        if not tensor.container and not port.type.tensor_type.HasField("shape"):  # Runtimes act on a made-up rank.
            log.warning(
                f"The rank of {tensor.label} is only known at run time. Runtimes accept that, but onnx.checker "
                "does not; giving the input shapes with --inputs may settle it."
            )


class _Writer:
    def __init__(self, graph: UGraph, opset: int, model: onnx.ModelProto) -> None:
        self.opset = opset
        self.model = model
        self.names = TensorNames(graph)
        self.domains = {""}
        self.weights: list[Weights] = []
        self._node_names = Namespace()
        self._weight_names: dict[int, str] = {}
        self._functions: dict[bytes, str] = {}

    def graph(self, graph: UGraph, proto: onnx.GraphProto) -> onnx.GraphProto:
        proto.name = graph.name or ("model" if graph.parent is None else "body")
        onnx_descriptions.write(graph.description, proto)
        proto.input.extend(map(self._annotation, graph.inputs))
        inline: dict[Constant, str] = {}
        for op in graph.topological_order():
            if not is_passed_through(op):
                self._node(op, proto, inline)
        proto.output.extend(map(self._annotation, graph.outputs))
        return proto

    def initializer(self, graph: onnx.GraphProto, tensor: TensorInfo, name: str, constant: Constant) -> None:
        if _is_inline(constant):
            graph.initializer.append(protos.to_tensor_proto(constant, name))
            proto = graph.initializer[-1]
        else:
            proto = onnx.TensorProto(name=name, data_type=type_codes.code_of(constant.dtype), dims=constant.shape)
            self.weights.append(Weights(proto, constant))
        onnx_descriptions.write(_description(tensor).of_initializer or UNDESCRIBED, proto)

    def _annotation(self, tensor: TensorInfo) -> onnx.ValueInfoProto:
        return _value_info(self.names.of(tensor), tensor.type, _description(tensor))

    def _node(self, op: OperationInfo, graph: onnx.GraphProto, inline: dict[Constant, str]) -> None:
        if op.domain == CORE:
            spelling = Spelling(self._function(op), list(op.inputs), {})
        elif op.domain:
            spelling = Spelling(op.op_type, list(op.inputs), op.attrs)
        else:
            spelling = down.spell(op, self.opset)
        inputs = [self._input(tensor, graph, inline) for tensor in spelling.inputs]
        outputs = ["" if _is_omitted(op, tensor) else self.names.of(tensor) for tensor in op.outputs]
        while len(outputs) > 1 and not outputs[-1]:
            outputs.pop()
        name = self._node_names.claim(op.name or op.output.name, op.op_type)
        node = graph.node.add(op_type=spelling.op_type, name=name, input=inputs, output=outputs)
        onnx_descriptions.write(op.description, node)
        if op.domain:
            node.domain = op.domain
            self.domains.add(op.domain)
        for tensor in op.outputs:
            if op.domain and tensor.uses and not tensor.is_output and tensor.dtype != dtypes.UNKNOWN:
                graph.value_info.append(self._annotation(tensor))
            elif tensor.description and not tensor.is_output:
                _describe_inner(tensor, self.names.of(tensor), graph)
        declared = _attribute_types(op.op_type, op.domain, self.opset)
        for key, value in sorted(spelling.attrs.items()):
            if declared.get(key) in _SHARED_ATTRIBUTES:
                node.attribute.append(_shared_attribute(key, value, declared[key]))
            else:
                node.attribute.append(protos.to_attribute(key, value, declared.get(key), self._subgraph))

    def _subgraph(self, graph: UGraph) -> onnx.GraphProto:
        return self.graph(graph, onnx.GraphProto())

    def _input(self, tensor: TensorInfo | None, graph: onnx.GraphProto, inline: dict[Constant, str]) -> str:
        if tensor is None:
            return ""
        if (constant := tensor.constant) is None:
            return self.names.of(tensor)
        names: dict[Any, str] = inline if _is_inline(constant) else self._weight_names
        key = constant if _is_inline(constant) else id(constant)  # Comparing weights would mean reading them.
        if key not in names:
            names[key] = self.names.fresh(tensor)
            self.initializer(graph, tensor, names[key], constant)
            _describe_inner(tensor, names[key], graph if _is_inline(constant) else self.model.graph)
        return names[key]

    def _function(self, op: OperationInfo) -> str:
        """The name of a function that computes a fused operation."""
        body = op.attrs["function"]
        inner = _Writer(body, self.opset, self.model)
        proto = inner.graph(body, onnx.GraphProto())
        stored = [*proto.initializer, *[protos.to_tensor_proto(value, each.name) for each, value in inner.weights]]
        function = onnx.helper.make_function(
            CORE,
            op.op_type,
            [f"input_{index}" for index in range(len(op.inputs))],
            [port.name for port in proto.output],
            [*[onnx.helper.make_node("Constant", [], [each.name], value=each) for each in stored], *proto.node],
            [onnx.helper.make_opsetid("", self.opset)],
        )
        if (key := function.SerializeToString()) not in self._functions:
            function.name += f"_{len(self._functions)}" if self._functions else ""
            self._functions[key] = function.name
            self.model.functions.append(function)
        return self._functions[key]


def _description(tensor: TensorInfo) -> Description:
    return tensor.description if tensor.name else UNDESCRIBED


def _value_info(name: str, kind: TensorType, description: Description) -> onnx.ValueInfoProto:
    proto = onnx.ValueInfoProto(name=name, type=None if kind.dtype == dtypes.UNKNOWN else protos.to_type_proto(kind))
    onnx_descriptions.write(description, proto)
    return proto


def _describe_inner(tensor: TensorInfo, name: str, graph: onnx.GraphProto) -> None:
    """Without its sizes, which runtimes infer themselves, and would act on."""
    if description := _description(tensor)._replace(of_initializer=None, aliases=()):
        shape = (None,) * tensor.rank if description.axes and tensor.shape else None
        graph.value_info.append(_value_info(name, tensor.type._replace(shape=shape), description))


def _is_inline(constant: Constant) -> bool:
    return constant.nbytes <= _MOST_INLINE_BYTES or constant.dtype == dtypes.STRING


def _is_omitted(op: OperationInfo, result: TensorInfo) -> bool:
    """Whether a result can go unnamed, which spares the runtime computing it."""
    if result.uses or result.name or op.op_type == "BatchNormalization":
        return False
    if (signature := signatures.signature(op.kind)) is None:
        return op.domain != CORE
    return signature.is_optional_output(op.outputs.index(result))


@functools.cache
def _attribute_types(op_type: str, domain: str, opset: int) -> dict[str, int]:
    signature = schemas.signature_at(op_type, opset, domain)
    return signature.attribute_types if signature else {}
