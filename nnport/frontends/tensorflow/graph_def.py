"""A GraphDef's nodes and functions as a graph of TensorFlow's operators.

A called function becomes a subgraph of its caller. A node's control inputs become its attribute `AFTER`.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nnport.errors import NnportError
from nnport.frontends.tensorflow import results
from nnport.frontends.tensorflow.decoding import Decoder, Function, dtype_of
from nnport.ir import Constant, MappedFile, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.search import reachable

TENSORFLOW = "tensorflow"
AFTER = "_after"  # The names of the nodes that run before this one.
UNORDERED = "_unordered"  # Set where a function reads several results by name, and their order is not known.
LIKELY_SCALARS = "tensorflow.likely_scalars"  # In the metadata, for the legalizer: input names, one a line.
MOST_DEPTH = 64
MOST_CALLED_NODES = 1_000_000
MOST_RESULTS = 1 << 16

_LAST_AMBIGUOUS_PRODUCER = 21  # Up to this version, a placeholder's shape [] also stands for an unknown one.
_PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2", "_Arg"})
_FUNCTION_ATTRIBUTES = {
    **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], ("f",)),
    **dict.fromkeys(["If", "StatelessIf"], ("then_branch", "else_branch")),
    **dict.fromkeys(["While", "StatelessWhile"], ("cond", "body")),
    **dict.fromkeys(["Case", "StatelessCase"], ("branches",)),
}


def node_name(reference: str) -> str:
    """The node in `node`, `node:1`, `node:result:0` or `^node`."""
    return reference.removeprefix("^").partition(":")[0]


@contextlib.contextmanager
def expecting_sound_nodes() -> Iterator[None]:
    """For code that follows a graph's structure, and takes each node to have what its operator's definition demands."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as failure:
        raise NnportError(f"the graph is malformed: a node is not as its operator demands ({failure!r}).") from failure


class GraphReader:
    """Reads one GraphDef. Its tensors are called `node:0`, and those of a function `caller/node:0`."""

    def __init__(self, graph_def: Any, file: MappedFile) -> None:
        self.graph_def = graph_def
        self.decoder = Decoder(file)
        self.functions = {function.signature.name: function for function in graph_def.library.function}
        self._calling: list[str] = []
        self._called_nodes = 0

    def read(self, name: str = "", nodes: Iterable[Any] | None = None) -> "Scope":
        """The graph's nodes, or those given, with the placeholders as inputs and no outputs yet."""
        scope = Scope(self, UGraph(name, TENSORFLOW))
        scope.add_nodes(self.graph_def.node if nodes is None else nodes)
        # Freezing drops the version. The old producers could not write a shape that is partly known.
        if scope.ambiguous and any(None in (tensor.shape or ()) for tensor in scope.graph.inputs):
            scope.graph.metadata[LIKELY_SCALARS] = "\n".join(scope.ambiguous)
        return scope

    def needed_by(self, roots: Iterable[str]) -> list[Any]:
        """The nodes that TensorFlow would run for these."""
        inputs = {node.name: node.input for node in self.graph_def.node}
        needed = set(reachable(map(node_name, roots), lambda name: map(node_name, inputs.get(name, ()))))
        return [node for node in self.graph_def.node if node.name in needed]

    def instantiate(self, function: object, caller: str) -> UGraph:
        if type(function) is not Function:
            raise NnportError(f"node {caller!r} does not say which function it calls.")
        if function.name not in self.functions:
            raise NnportError(f"node {caller!r} calls the function {function.name!r}, which is not in the file.")
        if function.name in self._calling:
            raise NnportError(f"the function {function.name!r} calls itself, which no target can express.")
        if len(self._calling) >= MOST_DEPTH:
            raise NnportError(f"functions are nested more than {MOST_DEPTH} deep, at {function.name!r}.")
        definition = self.functions[function.name]
        self._called_nodes += 1 + len(definition.node_def)
        if self._called_nodes > MOST_CALLED_NODES:
            raise NnportError(f"the function calls expand to more than {MOST_CALLED_NODES:,} nodes.")
        self._calling.append(function.name)
        scope = Scope(self, UGraph(function.name, TENSORFLOW), f"{caller}/", function.attrs)
        for argument in definition.signature.input_arg:
            scope.add_input(argument.name, dtype_of(argument.type))
        scope.add_nodes(definition.node_def)
        returned = {entry.key: entry.value for entry in definition.ret}
        references = [returned.get(result.name, result.name) for result in definition.signature.output_arg]
        scope.graph.set_outputs([scope.tensor(each, function.name) for each in references])
        self._calling.pop()
        return scope.graph


class Scope:
    """The nodes of the graph or of one call of a function, which refer to each other by name."""

    def __init__(
        self, reader: GraphReader, graph: UGraph, prefix: str = "", bound: Mapping[str, Any] | None = None
    ) -> None:
        self.reader, self.graph, self.prefix, self.bound = reader, graph, prefix, bound
        self.inputs: dict[str, TensorInfo] = {}
        self.operations: dict[str, OperationInfo] = {}
        self.ambiguous: list[str] = []  # The inputs that are declared either as scalars or as of any shape.
        self._result_read: dict[str, str] = {}

    def add_input(self, name: str, dtype: dtypes.DType, shape: Any = None) -> None:
        self.inputs[name] = TensorInfo(f"{self.prefix}{name}:0", dtype, shape)
        self.graph.inputs.append(self.inputs[name])

    def add_nodes(self, nodes: Iterable[Any]) -> None:
        unlinked = []  # A node may come before those that it reads.
        for node in nodes:
            name, op_type = node.name, node.op
            if name in self.operations or name in self.inputs:
                raise NnportError(f"two nodes are called {name!r}.")
            if not name or not op_type:
                raise NnportError(f"a node lacks its name or its operator: {name or op_type!r}.")
            attrs = self.reader.decoder.attributes(node, self.bound)
            if op_type in _PLACEHOLDERS and not self.prefix:
                self._add_placeholder(name, attrs)
                continue
            operation = self.operations[name] = self._add_operation(self.prefix + name, op_type, attrs)
            if references := node.input[:]:
                unlinked.append((operation, references))
        for operation, references in unlinked:
            self._link(operation, references)

    def _add_placeholder(self, name: str, attrs: Mapping[str, Any]) -> None:
        shape = attrs.get("shape")
        if shape == () and self.reader.graph_def.versions.producer <= _LAST_AMBIGUOUS_PRODUCER:
            shape = None
            self.ambiguous.append(f"{name}:0")
        if not is_shape(shape):
            shape = next(filter(is_shape, _tuple(attrs.get("_output_shapes"))), None)
        self.add_input(name, as_dtype(attrs.get("dtype", attrs.get("T"))), shape)

    def _add_operation(self, name: str, op_type: str, attrs: dict[str, Any]) -> OperationInfo:
        if op_type in self.reader.functions:  # The older way to call a function.
            types = [dtype_of(each.type) for each in self.reader.functions[op_type].signature.output_arg]
            op_type, attrs = "StatefulPartitionedCall", {"f": Function(op_type, attrs), "Tout": tuple(types)}
        for key in _FUNCTION_ATTRIBUTES.get(op_type, ()):
            if key == "branches":
                branches = enumerate(_tuple(attrs.get(key)))
                attrs[key] = tuple([self.reader.instantiate(each, f"{name}/{index}") for index, each in branches])
            else:
                attrs[key] = self.reader.instantiate(attrs.get(key), name if key == "f" else f"{name}/{key}")
        outputs = _tensors(name, 0, results.count(op_type, attrs))
        if op_type == "Const" and isinstance(value := attrs.get("value"), Constant):
            outputs[0].dtype, outputs[0].shape = value.dtype, value.shape
        elif "_output_shapes" in attrs:
            for tensor, shape in zip(outputs, _tuple(attrs.pop("_output_shapes"))):
                tensor.shape = shape if is_shape(shape) else None
        for tensor, (dtype, shape, _) in zip(outputs, results.declared_types(op_type, attrs)):
            tensor.dtype, tensor.shape = dtype, tensor.shape or shape
        return self.graph.add(op_type, (), outputs, attrs, domain=TENSORFLOW, name=name)

    def _link(self, operation: OperationInfo, references: Sequence[str]) -> None:
        inputs = [self.tensor(each, operation.name) for each in references if each[:1] != "^"]
        operation.set_inputs(inputs)
        if len(inputs) < len(references):
            operation.attrs[AFTER] = tuple([self.prefix + each[1:] for each in references if each[:1] == "^"])

    def tensor(self, reference: str, reader: str) -> TensorInfo:
        name, _, port = reference.partition(":")
        operation = self.operations.get(name)
        if operation is not None and not port and operation.outputs:
            return operation.outputs[0]
        result, _, number = port.rpartition(":")
        if name in self.inputs and number in ("", "0"):
            return self.inputs[name]
        if operation is None or not number.isdecimal() or len(number) > len(str(MOST_RESULTS)):
            raise NnportError(f"{reader!r} reads {reference!r}, which is not in the graph.")
        index = int(number) + (self._position(operation, result) if result else 0)
        if index >= len(operation.outputs):  # Only its readers tell how many results an unknown operator has.
            operation.outputs += tuple(_tensors(operation.name, len(operation.outputs), index + 1))
            for tensor in operation.outputs:
                tensor.producer = operation
        return operation.outputs[index]

    def _position(self, operation: OperationInfo, result: str) -> int:
        names = results.RESULT_NAMES.get(operation.op_type, [])
        if result in names:
            return names.index(result)
        if self._result_read.setdefault(operation.name, result) != result:
            operation.attrs[UNORDERED] = True
        return 0


def _tensors(node: str, start: int, stop: int) -> list[TensorInfo]:
    if stop > MOST_RESULTS:
        raise NnportError(f"node {node!r} has more than {MOST_RESULTS:,} results.")
    return [TensorInfo(f"{node}:{index}") for index in range(start, stop)]


def _tuple(value: Any) -> tuple[Any, ...]:
    return value if type(value) is tuple else ()


def is_shape(value: Any) -> bool:
    return type(value) is tuple and all(dim is None or type(dim) is int for dim in value)


def as_dtype(value: Any) -> dtypes.DType:
    return value if isinstance(value, np.dtype) else dtypes.UNKNOWN
