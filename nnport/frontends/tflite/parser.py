"""A flatbuffer's subgraphs, as graphs of TFLite's own operators.

Beside its options, an operation has the attributes `input_quantization`, `output_quantization` and
`intermediate_quantization`, with an entry for each tensor, if any of them is quantized; and `variable_inputs`, the
positions of the inputs that keep their value between calls. Such a tensor is a constant that holds its first value.
`sparse_inputs` gives the shape of a block for each position whose constant is stored sparsely, and `lacks_options`
marks an operation that needs options and has none.
"""

import struct

from nnport.errors import NnportError, UsageError, did_you_mean
from nnport.formats.flatbuffer import Table
from nnport.formats.tflite import IDENTIFIER, buffer_span
from nnport.formats.tflite_operators import BUILTINS
from nnport.formats.tflite_schema import OPERATORS, SCHEMA
from nnport.frontends.tflite import options
from nnport.frontends.tflite.tensors import Tensors
from nnport.ir import MappedFile, UGraph
from nnport.ir.description import Description

_MOST_NESTING = 40
_MOST_USES_PER_SUBGRAPH = 200


def read_model(file: MappedFile, signature: str | None) -> UGraph:
    """The subgraph that a signature names, or else the first."""
    if file.data[4:8] != IDENTIFIER:
        raise NnportError(f"it is not a TFLite model: its header lacks the mark {IDENTIFIER.decode()}")
    try:
        reader = _Reader(file)
        graph = reader.subgraph(index := reader.entry_point(signature), ())
        reader.name_ports(graph, index, signature)
        graph.metadata = reader.own_metadata()
    except (struct.error, ArithmeticError, LookupError, TypeError, ValueError) as failure:
        raise NnportError("the TFLite model is damaged or truncated; copy or export it again") from failure
    file.release()
    return graph


class _Reader:
    def __init__(self, file: MappedFile) -> None:
        self.file = file
        self.model = SCHEMA.root("Model", file.data)
        self.op_types = [_op_type(code) for code in self.model.operator_codes]
        self.subgraphs = self.model.subgraphs
        self.buffers = self.model.buffers
        self.names: set[str] = set()
        self.uses_left = _MOST_USES_PER_SUBGRAPH * len(self.subgraphs)

    def entry_point(self, signature: str | None) -> int:
        if not self.subgraphs:
            raise NnportError("the TFLite model holds no graph")
        if signature is None:
            return 0
        known: dict[str, int] = {each.signature_key: each.subgraph_index for each in self.model.signature_defs}
        if signature not in known:
            listed = f" It has: {', '.join(known)}." if known else " It has none; leave --signature out."
            raise UsageError(f"The model has no signature {signature!r}.{did_you_mean(signature, list(known))}{listed}")
        return known[signature]

    def name_ports(self, graph: UGraph, index: int, signature: str | None) -> None:
        """Give a subgraph's inputs and outputs the names that the chosen signature, or else its first, has for them."""
        entries = [each for each in self.model.signature_defs if each.subgraph_index == index]
        for entry in [each for each in entries if signature in (None, each.signature_key)][:1]:
            for side, ports in (("inputs", graph.inputs), ("outputs", graph.outputs)):
                by_index = dict(zip(getattr(self.subgraphs[index], side).tolist(), ports))
                for each in getattr(entry, side):
                    if (port := by_index.get(each.tensor_index)) and each.name not in ("", port.name):
                        aliases = dict.fromkeys([*port.description.aliases, each.name])
                        port.description = Description(aliases=tuple(aliases))

    def own_metadata(self) -> dict[str, str]:
        """The entries that nnport wrote. Other tools' are binary, and describe the tensors by their positions."""
        own = [each for each in self.model.metadata if each.name.startswith("nnport.")]
        spans = {each.name: buffer_span(self.buffers[each.buffer]) for each in own}
        return {key: self.file.data[at : at + length].decode(errors="replace") for key, (at, length) in spans.items()}

    def subgraph(self, index: int, callers: tuple[int, ...]) -> UGraph:
        """A new graph on each call, as a graph belongs to one operation."""
        self.uses_left -= 1
        if index in callers or len(callers) > _MOST_NESTING or self.uses_left < 0:
            raise NnportError("the model's subgraphs call themselves, or each other too deeply")
        if not 0 <= index < len(self.subgraphs):
            raise IndexError(index)
        stored = self.subgraphs[index]
        graph = UGraph(stored.name, "tflite")
        inputs, outputs = stored.inputs.tolist(), stored.outputs.tolist()
        tensors = Tensors(self.file, stored.tensors, self.buffers)
        tensors.choose_names([*inputs, *outputs], self.names)
        graph.inputs = [tensors.define(each) for each in inputs]
        for operator in stored.operators:
            self._add(graph, operator, tensors, (*callers, index))
        graph.set_outputs([tensors.read(each) for each in outputs])
        return graph

    def _add(self, graph: UGraph, operator: Table, tensors: Tensors, callers: tuple[int, ...]) -> None:
        op_type = self.op_types[operator.opcode_index]
        attrs = options.builtin(operator, op_type) if op_type in BUILTINS else options.custom(operator, self.file)
        for key in [key for key in attrs if key.endswith("_subgraph_index")]:
            attrs[key.removesuffix("_index")] = self.subgraph(attrs.pop(key), callers)
        inputs, outputs = operator.inputs.tolist(), operator.outputs.tolist()
        roles = {"input": inputs, "output": outputs, "intermediate": operator.intermediates.tolist()}
        for role, indices in roles.items():
            parameters = tuple([None if each == -1 else tensors.quantization(each) for each in indices])
            if any(parameters):
                attrs[f"{role}_quantization"] = parameters
        if variables := tuple([position for position, each in enumerate(inputs) if each in tensors.variables]):
            attrs["variable_inputs"] = variables
        arguments = [None if each == -1 else tensors.read(each) for each in inputs]
        if sparse := {position: tensors.blocks[each] for position, each in enumerate(inputs) if each in tensors.blocks}:
            attrs["sparse_inputs"] = sparse
        results = [tensors.define(each) for each in outputs]
        name = results[0].name if results else f"{op_type.lower()}_{len(graph.operations)}"
        graph.add(op_type, arguments, results, attrs, domain="tflite", name=name)


def _op_type(code: Table) -> str:
    """A file may set either field."""
    number: int = max(code.builtin_code, code.deprecated_builtin_code)
    if not 0 <= number < len(OPERATORS):
        return f"BUILTIN_{number}"
    if OPERATORS[number] == "CUSTOM":
        name = code.custom_code or "CUSTOM"
        return f"CUSTOM_{name}" if name in BUILTINS else name
    return OPERATORS[number]
