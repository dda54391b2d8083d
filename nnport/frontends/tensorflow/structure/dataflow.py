"""TF1's Switch, Merge, Enter and Exit, gathered into If and While operations with subgraphs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from nnport.errors import NnportError
from nnport.frontends.tensorflow.graph_def import TENSORFLOW
from nnport.frontends.tensorflow.structure import cases, editing, guards, scheduling
from nnport.frontends.tensorflow.structure.guards import Context
from nnport.ir import Constant, OperationInfo, TensorInfo, UGraph
from nnport.ir.search import postorder


def structure(graph: UGraph) -> None:
    if any(operation.op_type in guards.OPERATORS for operation in graph.operations):
        cases.make_two_way(graph)
        _Structuring(graph).run()


class _Structuring:
    def __init__(self, graph: UGraph) -> None:
        self.graph = graph
        self.found = guards.Guards(graph)
        self.contexts = self.found.operations

    def run(self) -> None:
        for tensor in self.graph.outputs:
            _check_output(tensor, self.found.of(tensor))
        self._dissolve_switches()
        frames: dict[tuple[str, ...], list[OperationInfo]] = defaultdict(list)
        for operation in self.graph.operations:
            if operation.op_type in guards.ENTER:
                frames[self.contexts[operation].frames].append(operation)
        loops: dict[tuple[int, int], list[tuple[str, ...]]] = defaultdict(list)
        for path, enters in frames.items():
            loops[self._around(enters).depth].append(path)
        merges: dict[tuple[int, int], list[OperationInfo]] = defaultdict(list)
        for merge in self.found.choices:
            merges[self.contexts[merge].depth].append(merge)
        for depth in sorted({*loops, *merges}, reverse=True):
            self._gather_loops(loops[depth])
            self._gather_conditionals(merges[depth])

    def _around(self, enters: Iterable[OperationInfo]) -> Context:
        """Where the loop with these entries runs."""
        inside = guards.joined([self.contexts[enter] for enter in enters])
        return inside._replace(frames=inside.frames[:-1])

    def _dissolve_switches(self) -> None:
        """Remove what never runs. The contexts now say all that a conditional's Switch did, so it only passes on."""
        switches = [each for each in self.contexts if each.op_type in guards.SWITCH and not guards.is_loop_switch(each)]
        for operation in list(self.graph.operations):
            if operation not in self.contexts:
                editing.remove(operation)
        for switch in switches:
            self._pass_on(switch, [switch.input(0)] * 2)
        for merge in [each for each in self.graph.operations if each.op_type in guards.MERGE]:
            if merge not in self.found.choices and not guards.is_loop_merge(merge):
                index = next(index for index, tensor in enumerate(merge.reads()) if self.found.of(tensor))
                self._pass_on(merge, [merge.input(index), _position(index)])

    def _pass_on(self, operation: OperationInfo, sources: Sequence[TensorInfo]) -> None:
        editing.remove(operation)
        for tensor, source in zip(operation.outputs, sources):
            self.contexts[editing.alias(self.graph, tensor, source, operation)] = self.contexts[operation]

    # Conditionals

    def _gather_conditionals(self, merges: list[OperationInfo]) -> None:
        """Merges whose branches share an operation become one If."""
        predecessors = scheduling.predecessors_in(self.graph)
        groups: dict[OperationInfo, list[OperationInfo]] = {}
        for merge in merges:
            predicate, _ = self.found.choices[merge]
            inside = {(predicate, False), (predicate, True)}
            group = groups[merge] = [merge]
            pending = [merge]
            while pending:
                for each in predecessors(pending.pop()):
                    if groups.get(each) is not group and inside & self.contexts[each].guards:
                        pending += [] if each in groups else [each]
                        joining = groups.get(each, [each])
                        group += joining
                        groups.update(dict.fromkeys(joining, group))
        positions = {operation: index for index, operation in enumerate(self.graph.operations)}
        for group in {id(groups[merge]): groups[merge] for merge in merges}.values():
            self._make_if(group[0], sorted(group, key=positions.__getitem__))

    def _make_if(self, first: OperationInfo, group: list[OperationInfo]) -> None:
        predicate, _ = self.found.choices[first]
        merges = [each for each in group if each in self.found.choices]
        branches = {}
        for key, side in (("then_branch", True), ("else_branch", False)):
            branch = branches[key] = UGraph(lib_name=TENSORFLOW)
            editing.move([each for each in group if (predicate, side) in self.contexts[each].guards], branch)
            taken = [(merge, self.found.choices[merge][1] ^ (not side)) for merge in merges]
            branch.set_outputs([each for merge, index in taken for each in (merge.input(index), _position(index))])
        results = [TensorInfo() for _ in range(2 * len(merges))]
        conditional = self.graph.add("If", [predicate], results, branches, domain=TENSORFLOW, name=f"{first.name}/If")
        self.contexts[conditional] = guards.joined([self.contexts[merge] for merge in merges])
        for index, merge in enumerate(merges):
            self._pass_on(merge, results[2 * index : 2 * index + 2])

    # Loops

    def _gather_loops(self, paths: list[tuple[str, ...]]) -> None:
        members: dict[tuple[str, ...], list[OperationInfo]] = defaultdict(list)
        for operation in self.graph.operations:
            members[self.contexts[operation].frames].append(operation)
        for path in paths:
            self._make_while(path[-1], members[path])

    def _make_while(self, name: str, members: list[OperationInfo]) -> None:
        def among(op_types: Sequence[str]) -> list[OperationInfo]:
            return [each for each in members if each.op_type in op_types]

        merges, conditions = among(guards.MERGE), among(["LoopCond"])
        if len(conditions) != 1 or any(len(merge.inputs) != 2 for merge in merges):
            raise NnportError(f"the loop {name!r} is not whole. If --inputs cuts it, cut before or after the loop.")
        context = self._around(among(guards.ENTER))
        variables = [merge.output for merge in merges]
        edges = [sorted(merge.reads(), key=lambda t: not editing.made_by(t, *guards.ENTER)) for merge in merges]
        initial = [_producer(entered, name, guards.ENTER).input(0) for entered, _ in edges]
        results = {variable: TensorInfo() for variable in variables}
        exits = [(end, editing.origin(switch.input(0))) for switch in among(guards.SWITCH) for end in _exits(switch)]
        for end, variable in exits:
            _producer(variable, name, guards.MERGE)
            self._pass_on(end, [results[variable]])

        body = UGraph(name, TENSORFLOW)
        body.inputs = variables
        body.set_outputs([following for _, following in edges])
        for operation in members:
            if operation.op_type not in guards.OPERATORS:
                editing.move([operation], body)
                continue
            if operation.op_type not in guards.MERGE:
                passed = operation.outputs[1 if operation.op_type in guards.SWITCH else 0]
                editing.alias(body, passed, operation.input(0), operation)
            editing.remove(operation)
        attrs = {"cond": _part_of(body, conditions[0].output), "body": body}
        self.contexts[self.graph.add("While", initial, results.values(), attrs, domain=TENSORFLOW, name=name)] = context


def _part_of(body: UGraph, result: TensorInfo) -> UGraph:
    """A copy of what computes one tensor, as the rest of the body may read any of it."""

    def producers(operation: OperationInfo) -> list[OperationInfo]:
        return [t.producer for t in operation.reads() if t.producer is not None and t.producer.graph is body]

    return editing.copied(body.inputs, postorder(filter(None, [result.producer]), producers), [result])


def _exits(switch: OperationInfo) -> list[OperationInfo]:
    return [user for user in switch.output.consumers if user.op_type in guards.EXIT]


def _producer(tensor: TensorInfo, loop: str, op_types: Sequence[str]) -> OperationInfo:
    producer = editing.made_by(tensor, *op_types)
    if producer is None:
        raise NnportError(f"the loop {loop!r} is not whole: {tensor.label} should come from a {op_types[0]} node.")
    return producer


def _position(index: int) -> TensorInfo:
    """A Merge's second result: which of its inputs had the value."""
    return TensorInfo(constant=Constant.of(index, np.int32))


def _check_output(tensor: TensorInfo, context: Context | None) -> None:
    if context is None:
        raise NnportError(f"the output {tensor.label} lies in a branch that is never taken.")
    if context.frames:
        raise NnportError(
            f"the output {tensor.label} lies inside the loop {context.frames[-1]!r}. Choose one after it."
        )
    if context.guards:
        name, side = min((predicate.name, str(side).lower()) for predicate, side in context.guards)
        raise NnportError(
            f"the output {tensor.label} has a value only if {name!r} is {side}. Add --freeze {name}={side}."
        )
