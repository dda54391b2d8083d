"""The graph: tensors and operations that link to each other, and the edits that keep those links true."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nnport.errors import NnportError, NotKnown
from nnport.ir import dtypes, shapes
from nnport.ir.constants import Constant
from nnport.ir.description import UNDESCRIBED, Description
from nnport.ir.dtypes import Array, DType
from nnport.ir.growth import Growth
from nnport.ir.search import reachable
from nnport.ir.shapes import Shape

CORE = "nnport"  # The `lib_name` of a legalized graph, and the domain of the fused core operators.


class TensorType(NamedTuple):
    dtype: DType = dtypes.UNKNOWN
    shape: Shape | None = None  # None where even the rank is unknown.
    # What wraps the tensors, outermost first: "sequence", "optional", "sparse" or "map:int64" (with the keys' type).
    container: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " of ".join([*self.container, dtypes.describe(self.dtype) + shapes.describe(self.shape)])


class State(NamedTuple):
    """A value that a model keeps between calls."""

    input: TensorInfo
    output: TensorInfo
    initial: Constant


class TensorInfo:
    """A graph input, a constant or an operation's result.

    A name only labels, and may be empty. A tensor that bears a source tensor's name holds that tensor's value.
    The description goes with the name, and means nothing without one.
    A constant belongs to no graph, so a graph and its subgraphs share it.
    """

    __slots__ = ("constant", "container", "description", "dtype", "elements", "name", "producer", "shape", "uses")

    def __init__(
        self,
        name: str = "",
        dtype: DType = dtypes.UNKNOWN,
        shape: Shape | None = None,
        container: tuple[str, ...] = (),
        *,
        constant: Constant | None = None,
        description: Description = UNDESCRIBED,
    ) -> None:
        self.name, self.description = name, description
        self.dtype = dtype if constant is None else constant.dtype
        self.shape: Shape | None = shape if constant is None else constant.shape
        self.container = container
        self.constant = constant
        self.producer: OperationInfo | None = None
        # An ordered set of (operation, input index). Being a graph's output is a use, as is a read from a subgraph.
        self.uses: dict[tuple[OperationInfo, int], None] = {}
        # The contents of a short integer vector or scalar that is computed from shapes.
        self.elements: Shape | None = None

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape, self.container)

    @property
    def dims(self) -> Shape:
        """The shape, for code that cannot do without the rank."""
        if self.shape is None:
            raise NotKnown(f"the rank of {self.label} must be known; give the input shapes with --inputs")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.shape or self.dims)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, for code that cannot do without every size."""
        return self.shape if shapes.is_static(self.shape) else tuple(map(self.size, range(self.rank)))

    def size(self, axis: int) -> int:
        """One dimension, for code that cannot do without it."""
        dim = self.dims[shapes.positive_axis(axis, self.rank)]
        if not isinstance(dim, int):
            raise NotKnown(f"axis {axis} of {self.label} must have a fixed size; give the input shapes with --inputs")
        return dim

    @property
    def value(self) -> Array:
        """The value, for code that cannot do without it."""
        if self.constant is None:
            raise NotKnown(f"{self.label} must be a constant")
        return self.constant.array()

    @property
    def ints(self) -> list[int]:
        """A constant's values as a flat list."""
        return [int(each) for each in self.value.reshape(-1).tolist()]

    @property
    def consumers(self) -> list[OperationInfo]:
        """The operations that read this tensor, each once; a graph that outputs it is there as its sink."""
        return list(dict(self.uses.keys()))  # A use is a pair, whose operation becomes the key.

    @property
    def is_output(self) -> bool:
        return any(user.is_sink for user, _ in self.uses)

    def made_by(self, *kinds: str) -> OperationInfo | None:
        """The producer, if it is one of these operators."""
        return self.producer if self.producer is not None and self.producer.kind in kinds else None

    @property
    def label(self) -> str:
        """How a message refers to this tensor."""
        if self.name:
            return repr(self.name)
        return f"the result of {self.producer.label}" if self.producer else "an unnamed tensor"

    def inherit(self, old: TensorInfo) -> None:
        """Take the name and the description of a tensor with the same value, unless this one has a name."""
        if not self.name:
            self.name, self.description = old.name, old.description

    def unlinked(self) -> TensorInfo:
        """A copy that has no producer and no uses."""
        copy = TensorInfo(self.name, *self.type, constant=self.constant, description=self.description)
        copy.elements = self.elements
        return copy

    def __repr__(self) -> str:
        return f"TensorInfo({self.name!r}, {self.type})"


class OperationInfo:
    """One use of an operator. `UGraph.add` makes it; an omitted optional input is None."""

    __slots__ = (
        "attrs", "description", "domain", "graph", "inputs", "kind", "name", "op_type", "origin", "outputs", "subgraphs"
    )  # fmt: skip

    def __init__(
        self, graph: UGraph, op_type: str, domain: str, attrs: dict[str, Any], name: str, origin: tuple[str, ...]
    ) -> None:
        self.graph = graph
        self.op_type = op_type
        self.domain = domain
        # What to dispatch on: unlike `op_type`, it cannot mistake another domain's operator for a core one.
        self.kind = op_type if domain in ("", CORE) else f"{domain}.{op_type}"
        self.attrs = attrs
        self.name, self.description = name, UNDESCRIBED
        self.origin = origin  # The source operations that this one came from, as their labels.
        self.inputs: tuple[TensorInfo | None, ...] = ()
        self.outputs: tuple[TensorInfo, ...] = ()
        self.subgraphs = _graphs_among(attrs.values()) if attrs else ()

    def input(self, index: int) -> TensorInfo:
        """An input that the operator requires."""
        if index >= len(self.inputs) or (tensor := self.inputs[index]) is None:
            raise NnportError(f"{self.label} lacks its input {index}")
        return tensor

    def optional_input(self, index: int) -> TensorInfo | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def output(self) -> TensorInfo:
        """The first output."""
        return self.outputs[0]

    def set_inputs(self, inputs: Iterable[TensorInfo | None]) -> None:
        self._let_go()
        self._hold(inputs)

    def _hold(self, inputs: Iterable[TensorInfo | None]) -> None:
        self.inputs = tuple(inputs)
        for index, tensor in enumerate(self.inputs):
            if tensor is not None:
                tensor.uses[self, index] = None

    def _let_go(self) -> None:
        for index, tensor in enumerate(self.inputs):
            if tensor is not None:
                del tensor.uses[self, index]
        self.inputs = ()

    def set_input(self, index: int, tensor: TensorInfo) -> None:
        if (old := self.inputs[index]) is not None:
            del old.uses[self, index]
        inputs = list(self.inputs)
        inputs[index] = tensor
        self.inputs = tuple(inputs)
        tensor.uses[self, index] = None

    def reads(self) -> list[TensorInfo]:
        """The inputs, and what the subgraphs capture."""
        tensors = list(filter(None, self.inputs))
        for subgraph in self.subgraphs:
            tensors += subgraph.captures()
        return tensors

    def with_nested(self) -> list[OperationInfo]:
        """This operation, and all in its subgraphs."""
        return [self, *[inner for subgraph in self.subgraphs for inner in subgraph.walk()]]

    @property
    def is_sink(self) -> bool:
        return self is self.graph.sink

    @property
    def is_erased(self) -> bool:
        return self not in self.graph.operations

    @property
    def label(self) -> str:
        """How a message refers to this operation."""
        if self.name:
            return f"{self.op_type} {self.name!r}"
        return f"{self.op_type} (from {self.origin[0]})" if self.origin else self.op_type

    def __repr__(self) -> str:
        return f"OperationInfo({self.label})"


def _graphs_among(values: Iterable[Any]) -> tuple[UGraph, ...]:
    graphs: tuple[UGraph, ...] = ()
    for value in values:
        if type(value) is UGraph:
            graphs += (value,)
        elif type(value) is tuple and value and type(value[0]) is UGraph:
            graphs += value
    return graphs


class UGraph:
    """A model, or the body of a control-flow operator. `lib_name` says whose operators it holds."""

    def __init__(self, name: str = "", lib_name: str = CORE) -> None:
        self.name, self.description = name, UNDESCRIBED
        self.lib_name = lib_name
        self.metadata: dict[str, str] = {}  # Written to the converted file.
        self.opsets: dict[str, int] = {}  # An ONNX source's version of each domain.
        self.files: list[Path] = []  # The one that it was read from, and then those that this one refers to.
        self.inputs: list[TensorInfo] = []
        # The last so many inputs are state that starts with these values; the last so many outputs are its next values.
        self.initial_states: list[Constant] = []
        self.defaults: dict[str, Constant] = {}  # By name, what each optional input holds unless it is fed.
        self.operations: dict[OperationInfo, None] = {}  # A set, in the order of creation; see `topological_order`.
        self.sink = OperationInfo(self, "Output", "graph", {}, "", ())  # Its inputs are the graph's outputs.
        self.parent: OperationInfo | None = None
        self.growth = Growth()  # A model and its subgraphs share it.

    @property
    def is_from_onnx(self) -> bool:
        return bool(self.opsets)

    @property
    def outputs(self) -> list[TensorInfo]:
        return [tensor for tensor in self.sink.inputs if tensor is not None]

    def set_outputs(self, tensors: Iterable[TensorInfo], names: Sequence[str] | None = None) -> None:
        """Make these the outputs, under their own names unless others are given.

        In a core graph, each output is a different result of that graph's own operations; an Identity makes it so.
        """
        tensors = list(tensors)
        names = [tensor.name for tensor in tensors] if names is None else names
        self.sink.set_inputs([])
        outputs: dict[int, TensorInfo] = {}
        for index, (tensor, name) in enumerate(zip(tensors, names, strict=True)):
            outputs[index] = self._as_output(tensor, name, tensor.description)
            outputs[index].uses[self.sink, index] = None  # So that it is copied if it comes again.
        self.sink.set_inputs(outputs.values())

    def _as_output(self, tensor: TensorInfo, name: str, description: Description) -> TensorInfo:
        if self.lib_name == CORE and not self.can_output(tensor):
            copy = TensorInfo(name, *tensor.type)
            self.add("Identity", [tensor], [copy])
            tensor = copy
        tensor.name, tensor.description = name, description
        return tensor

    def can_output(self, tensor: TensorInfo) -> bool:
        """Whether a tensor can become an output as it is."""
        return tensor.producer is not None and tensor.producer.graph is self and not tensor.is_output

    @property
    def states(self) -> list[State]:
        count = len(self.initial_states)
        return list(map(State, self.inputs[-count:], self.outputs[-count:], self.initial_states))

    @property
    def plain_inputs(self) -> list[TensorInfo]:
        """The inputs that a caller has to feed: neither state nor optional."""
        return [t for t in self.inputs[: len(self.inputs) - len(self.initial_states)] if t.name not in self.defaults]

    @property
    def optional_inputs(self) -> list[TensorInfo]:
        return [tensor for tensor in self.inputs if tensor.name in self.defaults]

    @property
    def plain_outputs(self) -> list[TensorInfo]:
        return self.outputs[: len(self.sink.inputs) - len(self.initial_states)]

    def add(
        self,
        op_type: str,
        inputs: Iterable[TensorInfo | None],
        outputs: Iterable[TensorInfo],
        attrs: dict[str, Any] | None = None,
        *,
        domain: str = "",
        name: str = "",
        origin: tuple[str, ...] = (),
    ) -> OperationInfo:
        """Add an operation exactly as given, as a parser does. Core operators are added through a `Builder`."""
        operation = OperationInfo(self, op_type, domain, attrs or {}, name, origin)
        operation._hold(inputs)
        operation.outputs = tuple(outputs)
        for tensor in operation.outputs:
            tensor.producer = operation
        for subgraph in operation.subgraphs:
            subgraph.parent = operation
        self.operations[operation] = None
        return operation

    def redirect(self, old: TensorInfo, new: TensorInfo, spare: Iterable[OperationInfo] = ()) -> None:
        """Make the uses of `old`, but for those by the spared operations, read `new`. Outputs keep their names."""
        if new is old:
            return
        for user, index in list(old.uses):
            if user.is_sink:
                user.set_input(index, user.graph._as_output(new, old.name, old.description))
            elif user not in spare:
                user.set_input(index, new)

    def substitute(self, old: TensorInfo, new: TensorInfo, keeps_sizes: bool = True) -> None:
        """Redirect to a tensor of the same value. Inference often tells less of it, so it takes over the old shape."""
        new.inherit(old)
        if new.shape is None or (keeps_sizes and new.producer and old.shape and not shapes.is_static(new.shape)):
            new.shape = old.shape
        self.redirect(old, new)

    def erase(self, operation: OperationInfo) -> None:
        """Remove an operation if nothing reads its results, and then whatever only it was reading."""
        pending = [operation]
        for each in pending:
            for tensor in each.outputs:
                if tensor.uses:
                    break
            else:
                if each in each.graph.operations:
                    pending += [tensor.producer for tensor in each.reads() if tensor.producer is not None]
                    each.graph._remove(each)

    def _remove(self, operation: OperationInfo) -> None:
        del self.operations[operation]
        operation._let_go()
        for subgraph in operation.subgraphs:
            if subgraph.parent is operation:  # A replacement may have taken the subgraph over.
                subgraph.clear()

    def clear(self) -> None:
        """Remove every operation, so that a discarded subgraph no longer uses what it captured."""
        self.sink.set_inputs([])
        for operation in list(self.operations):
            self._remove(operation)

    def prune(self, keep: Callable[[OperationInfo], bool] | None = None) -> int:
        """Remove the operations that no output and no kept operation depends on, in subgraphs too, and count them."""
        removed = sum(subgraph.prune(keep) for operation in list(self.operations) for subgraph in operation.subgraphs)
        live = set(reachable([self.sink, *(filter(keep, self.operations) if keep else ())], self._producers))
        dead = [operation for operation in self.operations if operation not in live]
        for operation in dead:
            self._remove(operation)
        return removed + len(dead)

    def topological_order(self) -> list[OperationInfo]:
        """This graph's operations, each after those that it reads from, and otherwise as they were created."""
        order, waiting, entered = [], set(self.operations), set()
        stack = list(reversed(self.operations))
        while stack:  # As `postorder` would do it, but with no call for each operation: most passes start here.
            if (operation := stack.pop()) not in waiting:
                continue
            before = []
            for tensor in operation.reads() if operation.subgraphs else operation.inputs:
                if tensor is not None and tensor.producer in waiting:
                    before.append(tensor.producer)
            if not before:
                waiting.remove(operation)
                order.append(operation)
            elif operation in entered:
                raise NnportError(f"the graph has a cycle through {operation.label}.")
            else:
                entered.add(operation)
                stack += [operation, *before[::-1]]
        return order

    def _producers(self, operation: OperationInfo) -> list[Any]:
        tensors = operation.reads() if operation.subgraphs else operation.inputs
        return [tensor.producer for tensor in tensors if tensor is not None and tensor.producer in self.operations]

    def walk(self, in_order: bool = False) -> Iterator[OperationInfo]:
        """Every operation, those of subgraphs too. Only `in_order` do producers come first."""
        for operation in self.topological_order() if in_order else list(self.operations):
            yield operation
            if operation.subgraphs:
                for subgraph in operation.subgraphs:
                    yield from subgraph.walk(in_order)

    def captures(self) -> list[TensorInfo]:
        """The tensors of enclosing graphs that this one reads. Constants are not among them."""
        own = set(self.inputs)
        read = {tensor: None for operation in (*self.operations, self.sink) for tensor in operation.reads()}
        return [t for t in read if t.constant is None and t not in own and t.producer not in self.operations]

    def constants(self) -> list[TensorInfo]:
        """The constants that are read here or in subgraphs, each once."""
        read = [x for operation in (*self.walk(), self.sink) for x in operation.inputs if x and x.constant]
        return list(dict.fromkeys(read))

    def tensors(self) -> dict[str, TensorInfo]:
        """This graph's named tensors, by name."""
        every = [tensor for operation in self.operations for tensor in (*operation.inputs, *operation.outputs)]
        return {t.name: t for t in (*every, *self.outputs, *self.inputs) if t is not None and t.name}

    def find(self, *op_types: str) -> list[OperationInfo]:
        """The operations of these types, in subgraphs too."""
        return [operation for operation in self.walk() if operation.op_type in op_types]

    def empty_like(self) -> UGraph:
        """A core graph with this one's name, metadata, state and defaults, into which to build it anew."""
        graph = UGraph(self.name)
        graph.metadata, graph.opsets, graph.files = dict(self.metadata), dict(self.opsets), self.files
        graph.initial_states, graph.defaults = list(self.initial_states), dict(self.defaults)
        graph.growth, graph.description = self.growth, self.description
        return graph

    def new_subgraph(self) -> UGraph:
        graph = UGraph()
        graph.growth = self.growth
        return graph

    def copy(self) -> UGraph:
        """An independent graph that shares only the immutable values of the constants."""
        return self._copy(functools.cache(TensorInfo.unlinked), Growth())

    def _copy(self, twin: Callable[[TensorInfo], TensorInfo], growth: Growth) -> UGraph:
        def copied(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(copied, value))
            return value._copy(twin, growth) if isinstance(value, UGraph) else value

        graph = self.empty_like()
        graph.lib_name, graph.growth, graph.inputs = self.lib_name, growth, list(map(twin, self.inputs))
        for op in self.operations:
            attrs = {key: copied(value) for key, value in op.attrs.items()} if op.subgraphs else dict(op.attrs)
            inputs, outputs = [tensor and twin(tensor) for tensor in op.inputs], map(twin, op.outputs)
            added = graph.add(op.op_type, inputs, outputs, attrs, domain=op.domain, name=op.name, origin=op.origin)
            added.description = op.description
        graph.sink.set_inputs(map(twin, self.outputs))
        return graph

    def __deepcopy__(self, memo: dict[int, Any]) -> UGraph:
        return self.copy()

    def validate(self, enclosing: Iterable[TensorInfo] = ()) -> None:
        """Raise an NnportError if a link is broken, or if a tensor is read where it does not exist."""
        visible = {*enclosing, *self.inputs}
        for op in (*self.topological_order(), self.sink):
            for index, tensor in enumerate(op.inputs):
                if tensor is not None and tensor.constant is None and tensor not in visible:
                    raise NnportError(f"{op.label} reads {tensor.label}, which nothing in the graph produces")
                if tensor is not None and (op, index) not in tensor.uses:
                    raise NnportError(f"{tensor.label} does not know that {op.label} reads it")
            for subgraph in op.subgraphs:
                if len(subgraph.outputs) < len(op.outputs) + (op.kind == "Loop") and not op.domain:
                    raise NnportError(f"{op.label} has more results than its subgraph gives")
                subgraph.validate(visible)
            for tensor in op.outputs:
                if tensor.producer is not op:
                    raise NnportError(f"{tensor.label} does not know that {op.label} produces it")
                if any(user.optional_input(index) is not tensor for user, index in tensor.uses):
                    raise NnportError(f"{tensor.label} lists a use that is gone")
            visible.update(op.outputs)

    def __repr__(self) -> str:
        return f"UGraph({self.name!r}, {self.lib_name}, {len(self.operations)} operations)"
