"""From a program to a graph of torch's operators in which nothing is written in place.

A write gives its tensor a new value, and is carried through each view up to the tensor that owns the memory. Another
view of that is taken anew when it is next read. A buffer that is written becomes state.
"""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnport.errors import NnportError, log
from nnport.frontends.pytorch import aliasing, weights
from nnport.frontends.pytorch.calling import EFFECT, OVERLOAD
from nnport.frontends.pytorch.program import Enumerated, Graph, Node, Program, Stored, Value, mapped, values_in
from nnport.ir import Constant, TensorInfo, UGraph, dtypes

LIBRARY = "pytorch"
SIZES_KEY = "nnport.exported_sizes"  # In the metadata: the inputs' shapes, and the conditions on them.
_ABOUT_MEMORY = ("aten.sym_stride", "aten.sym_storage_offset", "aten.sym_is_contiguous")
_SQUEEZES = ("aten.squeeze", "aten.squeeze_copy")
_STRIDED = ("aten.as_strided", "aten.as_strided_copy", "aten.as_strided_scatter", "aten.resize")
# In training, these update their running statistics, though their names do not say so.
_LEARNING = ("aten.batch_norm", "aten.native_batch_norm", "aten._native_batch_norm_legit", "aten.instance_norm")


def parse(program: Program, name: str) -> UGraph:
    graph = UGraph(name, LIBRARY)
    dataflow = _Dataflow(graph, program.graph.inputs)
    owners = dataflow.store(program.weights)
    dataflow.run(program.graph.nodes)
    outputs = dataflow.outputs(program.graph.outputs, program.output_names)
    for target, value in program.updates.items():
        dataflow.write(target, dataflow.read(value))
    for value in program.graph.inputs:
        if dataflow.is_written(value):
            log.warning("The model writes to its input %r. To get what it wrote, have it return that too.", value.name)
    written = {stored: value for stored, value in owners.items() if dataflow.is_written(value)}
    for stored, value in written.items():
        if any(other != stored and weights.overlap(other, stored) for other in owners):
            raise NnportError(
                f"the model writes to {value.name!r}, which shares part of its memory with other weights."
            )
        dataflow.make_state(value)
    outputs += dataflow.outputs(list(written.values()), [f"{value.name}_next" for value in written.values()], outputs)
    graph.set_outputs(outputs)
    graph.metadata[SIZES_KEY] = json.dumps(program.limits)
    if dataflow.is_training:
        log.warning(
            "The model was exported in training mode. Unless that is meant, call model.eval() before exporting."
        )
    return graph


@dataclasses.dataclass(eq=False)
class _Held:
    """What a value holds by now, and if it is a view, of what and by which node."""

    value: Value
    tensor: TensorInfo
    parent: "_Held | None" = None
    node: Node | None = None
    index: int = 0
    taken_from: TensorInfo | None = None  # What the parent held then.

    def lineage(self) -> "list[_Held]":
        """From the owner of the memory down to this one."""
        found = [self]
        while found[-1].parent:
            found.append(found[-1].parent)
        return found[::-1]


class _Dataflow:
    def __init__(self, graph: UGraph, inputs: Sequence[Value]) -> None:
        self.graph = graph
        self.held = {value: _Held(value, _tensor(value)) for value in inputs}
        self.first = {held: held.tensor for held in self.held.values()}
        self.is_training = False
        graph.inputs = list(self.first.values())

    def store(self, stored: Mapping[Value, Stored]) -> dict[Stored, Value]:
        """Tied weights are one tensor, under the first of their names."""
        owners: dict[Stored, Value] = {}
        for value, place in stored.items():
            if owners.setdefault(place, value) is value:
                held = self.held[value] = _Held(value, TensorInfo(value.name, constant=weights.constant_of(place)))
                self.first[held] = held.tensor
            self.held[value] = self.held[owners[place]]
        return owners

    def is_written(self, value: Value) -> bool:
        return self.held[value].tensor is not self.first[self.held[value]]

    def make_state(self, value: Value) -> None:
        tensor = self.first[self.held[value]]
        assert tensor.constant is not None
        self.graph.initial_states.append(tensor.constant)
        self.graph.inputs.append(tensor)
        tensor.constant = None

    def run(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if not node.is_check:
                self._add(node)

    def outputs(
        self, results: Sequence[Any], names: Sequence[str], earlier: Sequence[TensorInfo] = ()
    ) -> list[TensorInfo]:
        tensors: dict[TensorInfo, None] = {}
        for result, name in zip(results, names):
            x = self.read(result) if isinstance(result, Value) else _literal(result)
            if x.producer is None or x in tensors or x in earlier:
                x = self._operation("aten.alias", {"self": x}, [TensorInfo("", *x.type)])[0]
            x.name, tensors[x] = name, None
        return list(tensors)

    def read(self, value: Value) -> TensorInfo:
        return self._refreshed(self.held[value])

    def _refreshed(self, held: _Held) -> TensorInfo:
        for view in held.lineage():
            if view.parent and view.node and view.taken_from is not view.parent.tensor:
                results = [_tensor(each, named=False) for each in view.node.results]
                view.tensor = self._apply(view.node, self._arguments_of(view), results)[view.index]
                view.taken_from = view.parent.tensor
        return held.tensor

    def write(self, value: Value, tensor: TensorInfo) -> None:
        held = self.held[value]
        self._refreshed(held)
        for view in held.lineage()[::-1]:
            view.tensor = tensor
            if view.parent and view.node:
                how = [aliasing.functional(view.node.operator), view.node.overload, view.index, len(view.node.results)]
                arguments = {"base": view.parent.tensor, "updated": tensor, "view": how} | self._arguments_of(view)
                [tensor] = self._operation("nnport.write_through", arguments, [_tensor(view.parent.value, named=False)])
                view.taken_from = tensor

    def _arguments_of(self, view: _Held) -> dict[str, Any]:
        assert view.node and view.parent
        parent = view.parent
        return {
            name: mapped(each, lambda x: parent.tensor if isinstance(x, Value) and self.held[x] is parent else x)
            for name, each in view.node.arguments.items()
        }

    def _add(self, node: Node) -> None:
        operator = aliasing.functional(node.operator)
        node = dataclasses.replace(node, arguments=node.arguments | self._implied(operator, node))
        arguments = dict(node.arguments)
        if target := aliasing.written(node):
            arguments.pop("out", None)
        tensors = self._apply(node, arguments, list(map(_tensor, node.results)))
        if operator in _LEARNING and (arguments.get("training") or arguments.get("use_input_stats")):
            self._learn(node)
        if target and tensors:
            self.write(target, tensors[0])
        for index, (value, tensor) in enumerate(zip(node.results, tensors)):
            if value and target:
                self.held[value] = self.held[target]
            elif value and (base := aliasing.viewed(node, index)):
                self.held[value] = _Held(value, tensor, self.held[base], node, index, self.read(base))
            elif value:
                self.held[value] = _Held(value, tensor)

    def _implied(self, operator: str, node: Node) -> dict[str, Any]:
        """Further arguments for the operators whose result depends on how their input was laid out in the export."""
        if operator not in (*_SQUEEZES, *_ABOUT_MEMORY, *_STRIDED):
            return {}
        x = node.arguments["self"]
        if operator in _SQUEEZES:
            return {"ones": [axis for axis, dim in enumerate(x.layout.dims) if dim == 1]}
        if operator in _ABOUT_MEMORY:
            return {"order": list(x.layout.order) if x.layout.is_dense else None, "offset": x.layout.offset}
        # Strides count the elements of the storage, so these get the tensor that owns it.
        owner = x if operator == "aten.as_strided_scatter" else self.held[x].lineage()[0].value
        is_whole = owner.layout.is_dense and owner.layout.offset == 0 and owner.dtype == x.dtype
        offset = x.layout.offset if (given := node.arguments.get("storage_offset")) is None else given
        return {"self": owner, "storage_offset": offset, "order": list(owner.layout.order) if is_whole else None}

    def _learn(self, node: Node) -> None:
        statistics = [node.arguments.get("running_mean"), node.arguments.get("running_var")]
        if all(statistics):
            self.is_training = True
            arguments = {name: node.arguments[name] for name in ("input", "running_mean", "running_var", "momentum")}
            arguments["by_instance"] = node.operator == "aten.instance_norm"
            results = [_tensor(each, named=False) for each in statistics]
            for value, tensor in zip(values_in(statistics), self._operation("nnport.learn", arguments, results)):
                self.write(value, tensor)

    def _apply(self, node: Node, arguments: Mapping[str, Any], results: list[TensorInfo]) -> list[TensorInfo]:
        marks: dict[str, Any] = {OVERLOAD: node.overload} if node.overload not in ("", "default") else {}
        if not any(node.results):
            marks[EFFECT] = True
        return self._operation(aliasing.functional(node.operator), {**arguments, **marks}, results, node.name)

    def _operation(
        self, operator: str, arguments: Mapping[str, Any], results: list[TensorInfo], name: str = ""
    ) -> list[TensorInfo]:
        inputs: list[TensorInfo] = []

        def attribute(argument: Any) -> Any:
            match argument:
                case Value() | TensorInfo() | complex():
                    kind = "number" if isinstance(argument, Value) and argument.is_number else "tensor"
                    inputs.append(self.read(argument) if isinstance(argument, Value) else _literal(argument))
                    return {kind: len(inputs) - 1}
                case Graph():
                    return self._subgraph(argument)
            return int(argument) if isinstance(argument, Enumerated) else argument

        attrs = {key: mapped(each, attribute) for key, each in arguments.items()}
        self.graph.add(operator, inputs, results, attrs, name=name)
        return results

    def _subgraph(self, body: Graph) -> UGraph:
        graph = self.graph.new_subgraph()
        graph.lib_name = LIBRARY
        inner = _Dataflow(graph, body.inputs)
        inner.run(body.nodes)
        if any(map(inner.is_written, body.inputs)):
            raise NnportError("a branch or a loop writes to one of its inputs. Have it work on a clone.")
        results = [each for each in body.outputs if each is not None]
        graph.set_outputs(inner.outputs(results, [""] * len(results)))
        return graph


def _tensor(value: Value | None, named: bool = True) -> TensorInfo:
    if value is None:
        return TensorInfo(dtype=dtypes.UNKNOWN)
    tensor = TensorInfo(value.name if named else "", value.dtype, value.layout.dims)
    tensor.elements = None if value.formula is None else (value.formula,)
    return tensor


def _literal(value: Any) -> TensorInfo:
    if isinstance(value, TensorInfo):
        return value
    narrow = {float: np.float32, complex: np.complex64}
    return TensorInfo(constant=Constant.of(value, narrow.get(type(value))))
