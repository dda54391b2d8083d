"""Assignments turned into plain values: each read gets the latest one, and what a call leaves behind is state.

A variable's own operation stands for the value that it has when a call begins.
"""

import functools
import re
from typing import NamedTuple, TypeAlias

from nnport.errors import NnportError
from nnport.frontends.tensorflow.graph_def import AFTER
from nnport.frontends.tensorflow.structure import editing
from nnport.ir import Constant, OperationInfo, TensorInfo, UGraph, dtypes

VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
ASSIGNMENTS = ("Assign", "AssignVariableOp")
# The operator that computes a variable's next value from an update's inputs.
UPDATES = {
    **dict.fromkeys(["AssignAdd", "AssignAddVariableOp"], "AddV2"),
    **dict.fromkeys(["AssignSub", "AssignSubVariableOp"], "Sub"),
    **dict.fromkeys(["StridedSliceAssign", "ResourceStridedSliceAssign"], "TensorStridedSliceUpdate"),
    **{
        f"{resource}Scatter{indexing}{reduction}": f"TensorScatter{reduction}"
        for resource in ("", "Resource")
        for indexing in ("", "Nd")
        for reduction in ("Update", "Add", "Sub", "Min", "Max")
    },
}
_WRITES = re.compile(
    r"(Resource)?(Assign.*|Scatter(?!Nd$|NdNonAliasingAdd).*|(Sparse)?Apply.*|CountUpTo|.*SliceAssign)"
)
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # The shared name by which TensorFlow says "not shared".
_DEFAULT_CONTAINER = "localhost"
_BY_HANDLE = re.compile(r"^Resource|VariableOp$")

Values: TypeAlias = dict[OperationInfo, TensorInfo]  # What each assigned variable holds at some point.


class State(NamedTuple):
    variable: OperationInfo
    final: TensorInfo


def identity_of(resource: OperationInfo) -> tuple[str, str]:
    """The container and the name of a variable or a table, for which several nodes can stand."""
    shared, container = resource.attrs.get("shared_name", ""), resource.attrs.get("container") or _DEFAULT_CONTAINER
    return str(container), resource.name if shared in ("", _ANONYMOUS) else str(shared)


@functools.cache
def is_write(op_type: str) -> bool:
    return _WRITES.fullmatch(op_type) is not None


def remove_assignments(graph: UGraph) -> list[State]:
    """The graph is flat and in order. Gives each assigned variable with the value that a call leaves in it."""
    rewriting = _Rewriting(graph)
    values = {variable: variable.output for variable in rewriting.targets.values()}
    if values:
        rewriting.visit(graph, values)
    return [State(*each) for each in values.items()]


def refuse_unfrozen(variables: list[OperationInfo]) -> None:
    names = list(dict.fromkeys(each.name for each in variables if not isinstance(each.attrs.get("value"), Constant)))
    if names:
        raise NnportError(
            f"the graph is not frozen: it holds no values for {len(names)} of its variables, such as "
            f"{', '.join(map(repr, names[:3]))}. Pass a SavedModel that has them, or a frozen graph "
            "(tf.compat.v1.graph_util.convert_variables_to_constants makes one from the checkpoint)."
        )


class _Rewriting:
    def __init__(self, graph: UGraph) -> None:
        self._variables: dict[tuple[str, str], OperationInfo] = {}
        self.targets = {each: self._target(each) for each in graph.walk() if is_write(each.op_type)}

    def _variable(self, tensor: TensorInfo) -> OperationInfo | None:
        node = editing.made_by(tensor, *VARIABLES)
        return node and self._variables.setdefault(identity_of(node), node)

    def _target(self, write: OperationInfo) -> OperationInfo:
        reference = editing.origin(write.input(0))
        while reference.producer is not None and is_write(reference.producer.op_type):
            reference = editing.origin(reference.producer.input(0))
        if (const := editing.made_by(reference, "Const")) and not _BY_HANDLE.search(write.op_type):
            const.op_type = "VariableV2"  # TF1's freezing makes constants even of the variables that are assigned.
        variable = self._variable(reference)
        if variable is None:
            raise NnportError(
                f"{write.label} changes {reference.label}, which is not a variable, or no longer is since freezing. "
                "Pass a SavedModel, or drop the code for training with --freeze."
            )
        return variable

    def _referred_to(self, tensor: TensorInfo) -> OperationInfo | None:
        variable = self._variable(editing.origin(tensor))
        if variable is not None and variable.op_type != "VarHandleOp":
            # TF1 reads a variable where it is used, unless an Identity with control inputs fixes the moment.
            while tensor.producer is not None and tensor.producer.op_type not in VARIABLES:
                if not _only_refers(tensor.producer):
                    return None
                tensor = tensor.producer.input(0)
        return variable

    def visit(self, graph: UGraph, values: Values) -> None:
        for operation in (*graph.topological_order(), graph.sink):
            if operation in self.targets:
                self._read_latest(operation, values, start=1)
                variable = self.targets[operation]
                values[variable] = _write(operation, values[variable])
            elif not (_only_refers(operation) or self._passes_a_handle(operation)):
                self._read_latest(operation, values)
            if operation.subgraphs:
                self._thread_through(operation, values)

    def _passes_a_handle(self, operation: OperationInfo) -> bool:
        passes = operation.op_type in editing.PASS_THROUGH
        return passes and editing.made_by(editing.origin(operation.input(0)), "VarHandleOp") is not None

    def _read_latest(self, operation: OperationInfo, values: Values, start: int = 0) -> None:
        for index in range(start, len(operation.inputs)):
            tensor = operation.input(index)
            variable = self._referred_to(tensor)
            if variable is None or variable not in values:
                continue
            if variable.op_type == "VarHandleOp" and (operation.is_sink or operation.subgraphs):
                raise NnportError(f"the variable {variable.name!r} is assigned, and chosen at run time.")
            latest = _snapshot(operation.graph, values[variable])
            latest.name = tensor.name
            operation.set_input(index, latest)

    def _thread_through(self, operation: OperationInfo, values: Values) -> None:
        """A variable that a subgraph assigns becomes one more result, and in a loop one more input."""
        assigned = list(dict.fromkeys(self.targets[each] for each in operation.with_nested() if each in self.targets))
        is_loop = operation.op_type in editing.LOOPS
        for graph in operation.subgraphs:
            inner = values | ({variable: TensorInfo() for variable in assigned} if is_loop else {})
            graph.inputs += [inner[variable] for variable in assigned if is_loop]
            before = dict(inner)
            self.visit(graph, inner)
            if graph is not operation.attrs.get("cond"):
                graph.set_outputs([*graph.outputs, *[inner[variable] for variable in assigned]])
            elif inner != before:
                raise NnportError(f"the condition of {operation.label} assigns a variable, which is not supported.")
        for variable in assigned:
            if is_loop:
                operation.set_inputs([*operation.inputs, values[variable]])
            values[variable] = TensorInfo()
            values[variable].producer = operation
            operation.outputs += (values[variable],)


def _only_refers(operation: OperationInfo) -> bool:
    return operation.op_type in ("Identity", "RefIdentity") and AFTER not in operation.attrs


def _snapshot(graph: UGraph, value: TensorInfo) -> TensorInfo:
    """The value, as a tensor that is not taken for a reference to its variable."""
    return editing.add(graph, "ReadVariableOp", [value], "")


def _write(write: OperationInfo, before: TensorInfo) -> TensorInfo:
    graph, operands = write.graph, list(write.inputs[1:])
    if write.op_type in ASSIGNMENTS:
        after = _snapshot(graph, write.input(1))
    else:
        op_type = UPDATES.get(write.op_type, write.op_type)
        if op_type.startswith("TensorScatter") and "Nd" not in write.op_type:
            last_axis = TensorInfo(constant=Constant.of(-1, dtypes.INT32))
            operands[0] = editing.add(graph, "ExpandDims", [write.input(1), last_axis], write.name)
        after = editing.add(graph, op_type, [before, *operands], write.name, **write.attrs)
    editing.remove(write)
    for result in write.outputs:
        editing.alias(graph, result, after)
    return after
