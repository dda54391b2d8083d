"""The one driver that takes a core graph to a target's operators."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from nnport.backends.target import Destination
from nnport.errors import Failures, NnportError, Unsupported, UnsupportedOperators
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, shapes
from nnport.ir.calling import as_list, keywords_for
from nnport.ir.inheritance import pass_on
from nnport.ir.ops.expansions import channels_last
from nnport.ir.ops.registry import EXPANSIONS, expand_operation
from nnport.ir.rewriting import bypass, replace

Way = Callable[[Any, OperationInfo], Any]  # It builds what replaces an operation's results, or declines with None.
UNTYPED = "the type of an input is not known"
# An operation, and those that it was built to replace, the graph's own first.
_Task = tuple[OperationInfo, tuple[OperationInfo, ...]]
_MOST_RECURRENCES = 8  # A replacement may use a simpler form of its own operator, but not for ever.


def lower(graph: UGraph, destination: Destination) -> UGraph:
    """The graph that a target's writer takes. The given one is used up."""
    if destination.target.lower:
        return destination.target.lower(graph, destination)
    if destination.target.channels_last:  # Each convolution and pool first stands between Transposes, most of which go.
        Lowering(destination).run(graph, lambda op: not destination.target.writes(op.kind))
        graph = destination.simplify(graph)
    if failures := Lowering(destination).run(graph):
        advice = "Cut them off with --inputs or --outputs, or add a mapping with --plugin."
        raise UnsupportedOperators(f"{destination.target.name} output cannot hold these operators:", failures, advice)
    return graph


def refusal(failures: Failures, format_name: str) -> UnsupportedOperators:
    """A type is usually unknown only because of an operator that is reported anyway."""
    failures = {key: names for key, names in failures.items() if key[1] != UNTYPED} or failures
    advice = "Cut them off with --inputs or --outputs, add a mapping with --plugin, or convert to ONNX."
    return UnsupportedOperators(f"These operators cannot be written as {format_name}:", failures, advice)


def check_interface(graph: UGraph, check_type: Callable[[TensorInfo], None]) -> None:
    for tensor in (*graph.inputs, *graph.outputs):
        try:
            check_type(tensor)
        except Unsupported as failure:
            is_dispensable = tensor in graph.plain_outputs and len(graph.plain_outputs) > 1
            advice = "Choose other outputs with --outputs, or convert" if is_dispensable else "Convert"
            raise NnportError(f"{tensor.label} is {tensor.type}, and {failure}. {advice} to ONNX instead.") from None


def work_around(graph: UGraph, destination: Destination, stage: str) -> None:
    """Apply a stage's remedies: for each operation, that of the first workaround whose pattern it has."""
    table = destination.target.workarounds.by_operator(stage, destination.skip, {**destination.options, "model": graph})
    live = ((op.kind, op) for op in graph.walk() if op.kind in table and not op.is_erased)
    for kind, subject in itertools.chain(live, [("", graph)]):
        for each in table.get(kind, ()):
            if each.remedy and each.precondition(subject) and each.function(subject):
                each.remedy(subject)
                destination.applied[each.name] += 1
                break


class MappingBuilder(Builder):
    """Builds what replaces the operation `op`."""

    def __init__(self, op: OperationInfo) -> None:
        super().__init__(op.graph, op.origin or (op.label,))
        self.op = op


class Lowering:
    """Replaces each operation by a plugin's mapping, by the target's own, or by its expansion, until all can stay.

    Consumers go first, so that a mapping sees the core operators that it reads from, and can take one in.
    """

    keeps_sizes = True  # Whether a replacement's result is taken to have the sizes that were known of the old one.

    # For a target that lowers twice: the mappings to core operators, whose results are simplified in between.
    early_mappings: Mapping[str, Callable[..., Any]] = MappingProxyType({})

    def __init__(self, destination: Destination) -> None:
        self.destination, self.target = destination, destination.target
        self._plugins = self.target.plugin_mappings if destination.heeds_plugins else {}
        self._workarounds = self.target.workarounds.by_operator("lowering", destination.skip, destination.options)

    def run(self, graph: UGraph, chosen: Callable[[OperationInfo], bool] = lambda op: True) -> Failures:
        """Lower the chosen operations in place, and return those that cannot be. Plugins map the others too."""
        failures: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        pending = self._tasks(graph.topological_order())
        while pending:
            op, lineage = pending.pop()
            try:
                if len(lineage) > _MOST_RECURRENCES and [x.kind for x in lineage].count(op.kind) > _MOST_RECURRENCES:
                    raise Unsupported("it is replaced by itself without end")
                if not op.is_erased and (created := self._replace(op, chosen)) is not None:
                    pending += self._tasks(created, (*lineage, op))
                    continue
            except NnportError as failure:
                root = lineage[0] if lineage else op
                reason = str(failure) if op.kind == root.kind else f"it needs {op.kind}, and {failure}"
                failures[root.kind, reason][root.name or root.output.name or root.label] = None
            for subgraph in op.subgraphs if op.subgraphs and not op.is_erased else ():
                pending += self._tasks(subgraph.topological_order())
        return failures

    def apply_plugins(self, graph: UGraph) -> None:
        if self._plugins:
            self.run(graph, lambda op: False)

    def builder(self, op: OperationInfo) -> Builder:
        return Builder(op.graph, op.origin)

    def ways(self, op: OperationInfo) -> list[Way]:
        """What to try for an operation, until one neither declines nor raises Unsupported."""
        target = self.target
        ways: list[Way] = [self.work_around]
        if target.writes(op.kind):
            mapping = None if target.operators is None else target.operators[op.kind]
            ways.append(functools.partial(mapped, mapping) if mapping else stay)
        if target.channels_last and (twin := channels_last.TWINS.get(op.kind)) and target.writes(twin):
            ways.append(channels_last.wrap)
        return [*ways, expanded]

    def early_ways(self, op: OperationInfo) -> list[Way]:
        return [functools.partial(mapped, self.early_mappings[op.kind])] if op.kind in self.early_mappings else []

    def work_around(self, b: Builder, op: OperationInfo) -> Any:
        """Where a remedy cannot be built, the operation is refused: any other way would meet the fault."""
        for each in (*self._workarounds.get(op.kind, ()), *self._workarounds.get("", ())):
            try:
                results = each.function(b, op)
            except Unsupported as failure:
                raise NnportError(*failure.args) from None
            if results is not None:
                self.destination.applied[each.name] += 1
                return results
        return None

    def _tasks(self, ops: Iterable[OperationInfo], lineage: tuple[OperationInfo, ...] = ()) -> list[_Task]:
        """Those for a plugin go on top, before another operation's mapping can take them in."""
        return [(op, lineage) for op in (sorted(ops, key=self._is_for_a_plugin) if self._plugins else ops)]

    def _is_for_a_plugin(self, op: OperationInfo) -> bool:
        """A mapping may build its own operator. What it builds bears a mark, and so does all that is built for that."""
        return op.kind in self._plugins and _mark(op) not in op.origin

    def _replace(self, op: OperationInfo, chosen: Callable[[OperationInfo], bool]) -> list[OperationInfo] | None:
        """The operations that now stand in its place, or None if it stays."""
        if self._plugins and self._is_for_a_plugin(op):
            b = Builder(op.graph, (*(op.origin or [op.label]), _mark(op)))
            if (results := mapped(self._plugins[op.kind], b, op)) is not None:
                replace(op, as_list(results))
                pass_on(op, b.created, as_list(results))
                return b.created
        if not chosen(op):
            return None
        refusals = []
        for way in self.ways(op):
            b = self.builder(op)
            try:
                if (results := way(b, op)) is op.outputs:
                    return None
                if results is not None:
                    self._take_over(op, as_list(results))
                    pass_on(op, b.created, as_list(results))
                    return b.created
            except Unsupported as reason:
                refusals.append(reason)
            finally:
                for unused in reversed(b.created):
                    op.graph.erase(unused)
        raise refusals[0] if refusals else Unsupported("the target has no such operator")

    def _take_over(self, op: OperationInfo, results: list[TensorInfo | None]) -> None:
        pairs = []
        for old, new in itertools.zip_longest(op.outputs, results):
            if old is not None and old.uses:
                if new is None:
                    raise Unsupported(f"its output {op.outputs.index(old)} is not supported")
                pairs.append((old, new))
        for old, new in pairs:
            if new.producer is not None:
                new.producer.name = new.producer.name or op.name
            op.graph.substitute(old, new, self.keeps_sizes)
        op.graph.erase(op)


def stay(_: Builder, op: OperationInfo) -> Any:
    """The way of an operation that is written as it is."""
    return op.outputs


def expanded(b: Builder, op: OperationInfo) -> Any:
    """The last way. Most conversions never come to it, and so import no expansions."""
    return expand_operation(b, op) if op.kind in EXPANSIONS else None


def step_aside(_: Builder, identity: OperationInfo) -> Any:
    """The way of an Identity, which stays only to make a tensor an output and to name it."""
    bypass(identity)
    identity.graph.erase(identity)
    return identity.outputs


def without_elements(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    """Few kernels expect an empty result."""
    for y in op.outputs:
        if not y.shape or 0 not in y.shape or y.container or not shapes.is_static(y.shape):
            return None
    return [b.constant(np.empty(y.sizes, y.dtype)) for y in op.outputs]


def _mark(op: OperationInfo) -> str:
    return f"a plugin's mapping of {op.kind}"


def mapped(mapping: Callable[..., Any], b: Builder, op: OperationInfo) -> Any:
    return mapping(b, *op.inputs, **keywords_for(mapping, op.attrs, op=op, outputs=len(op.outputs)))
