"""What a model keeps between calls: resource variables, and the variable tensors of recurrent operators."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from nnport.errors import Unsupported
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, shapes
from nnport.ir.search import reachable


class Resource(NamedTuple):
    """What stands for a resource variable's handle."""

    container: str
    name: str


Variable: TypeAlias = Resource | TensorInfo


class Variables:
    """Follows each variable's value through the lowering. One that is read before it is assigned becomes state."""

    def __init__(self, source: UGraph) -> None:
        operations = list(source.walk())
        self._resources = list({resource_of(op): None for op in operations if op.op_type == "VAR_HANDLE"})
        self.tensors = {tensor: None for op in operations for tensor in _variable_inputs(op)}
        self._needed = self._reached(source)
        self._changing = {each for op in source.operations if op.op_type != "CALL_ONCE" for each in self.written(op)}
        self._initial: dict[Variable, TensorInfo] = {t: TensorInfo(constant=t.constant) for t in self.tensors}
        self._states: dict[Variable, tuple[TensorInfo, Constant]] = {}
        self.current: dict[Variable, TensorInfo] = {}

    def written(self, op: OperationInfo) -> list[Variable]:
        """The variables that an operation or its subgraphs may change, of those that the outputs depend on."""
        return [each for each in self._accessed(op, "ASSIGN_VARIABLE") if each in self._needed]

    def _accessed(self, op: OperationInfo, op_type: str) -> list[Variable]:
        found: list[Variable] = []
        for each in op.with_nested():
            found += _variable_inputs(each)
            if each.op_type == op_type:  # A handle that came as an argument may be any variable's.
                handle = each.input(0).producer
                found += [resource_of(handle)] if handle and handle.op_type == "VAR_HANDLE" else self._resources
        return list(dict.fromkeys(found))

    def _reached(self, source: UGraph) -> set[Variable]:
        """The variables that the outputs depend on, in this call or in a later one."""
        if not self._resources and not self.tensors:
            return set()
        writers = defaultdict(list)
        for op in source.operations:
            for variable in self._accessed(op, "ASSIGN_VARIABLE"):
                writers[variable].append(op)

        def sources(node: Any) -> list[Any]:
            if not isinstance(node, OperationInfo):
                return writers[node]
            read = [*self._accessed(node, "READ_VARIABLE"), *[t for t in node.inputs if t in self.tensors]]
            return [*read, *[tensor.producer for tensor in node.reads() if tensor.producer is not None]]

        return {node for node in reachable(list[Any]([source.sink]), sources) if not isinstance(node, OperationInfo)}

    def initialize(self, assign: Callable[[], object]) -> None:
        """Take what a function assigns as the variables' values before the first call."""
        current, self.current = self.current, {}
        assign()
        self._initial |= self.current
        self.current = current

    def read(self, variable: Variable) -> TensorInfo:
        if variable in self.current:
            return self.current[variable]
        if variable not in self._initial:
            raise Unsupported(f"the variable {variable.name!r} has no first value; another signature may set it")
        first = self._initial[variable]
        if variable not in self._changing and first.made_by("DequantizeLinear"):
            return first
        if first.constant is None:
            raise Unsupported(f"the first value of the variable {variable.name!r} is not a constant")
        if variable not in self._changing:
            return first
        state = TensorInfo(variable.name or "state", *first.type)
        return self._states.setdefault(variable, (state, first.constant))[0]

    def add_state(self, b: Builder) -> dict[str, TensorInfo]:
        """Give a graph the state's inputs and first values. Returns the next values by name."""
        taken = {tensor.name for tensor in b.graph.inputs}
        following = {}
        for variable, (state, first) in self._states.items():
            while state.name in taken:
                state.name += "_"
            taken.add(state.name)
            value = self.read(variable)
            if shapes.is_static(value.shape) and value.shape != state.shape:
                raise Unsupported(f"the variable {variable.name!r} changes from {state.type} to {value.type}")
            b.graph.inputs.append(state)
            b.graph.initial_states.append(first)
            following[f"{state.name}_next"] = b.Identity(value)
        return following


def resource_of(handle: OperationInfo) -> Resource:
    return Resource(handle.attrs.get("container", ""), handle.attrs.get("shared_name", ""))


def _variable_inputs(op: OperationInfo) -> list[TensorInfo]:
    """A variable tensor that was chosen as an input is one no longer."""
    tensors = [op.input(position) for position in op.attrs.get("variable_inputs", ())]
    return [tensor for tensor in tensors if tensor.constant is not None]
