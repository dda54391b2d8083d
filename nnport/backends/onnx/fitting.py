"""Rewriting a core graph until one opset can spell each of its operations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from nnport.backends.onnx.runtime_gaps import QUANTIZATION, work_around
from nnport.backends.onnx.runtime_kernels import missing_kernel
from nnport.backends.registry import BACKENDS
from nnport.errors import InvalidOperation, NnportError, Unsupported, UsageError, log
from nnport.ir import Builder, OperationInfo, TensorInfo, TensorType, UGraph, shapes
from nnport.ir.calling import keywords_for
from nnport.ir.graph import CORE
from nnport.ir.ops import schemas, versions
from nnport.ir.ops.registry import expand_operation

OLDEST_OPSET = 11
DEFAULT_OPSET = 18
_MOST_RECURRENCES = 4  # A replacement may use a simpler form of its own operator, but not for ever.
# These stay one node, which calls a function of the model, for the runtimes that have a kernel for them.
FUNCTIONS = frozenset({"ConvPool"})


def fit(graph: UGraph, opset: int | None) -> int:
    """Fit the graph to an opset, and return that. With none given, it is the default or the next that will do."""
    if opset is not None and not OLDEST_OPSET <= opset <= schemas.CORE_OPSET:
        raise UsageError(f"The opset must be from {OLDEST_OPSET} to {schemas.CORE_OPSET}, not {opset}.")
    start = opset or max(graph.opsets.get("", DEFAULT_OPSET), OLDEST_OPSET)
    first = plan = _Plan(graph, Target(start, may_rise=opset is None))
    while plan.obstacles and plan.target.opset < schemas.CORE_OPSET:
        graph.prune()
        plan = _Plan(graph, plan.target._replace(opset=plan.target.opset + 1))
    chosen = plan.target.opset
    if plan.obstacles:
        raise NnportError("No opset of ONNX can express:", *plan.listed_obstacles())
    if first.obstacles and opset:
        advice = f"Pass --opset {chosen} or higher, or leave --opset out."
        raise NnportError(f"Opset {opset} cannot express:", *first.listed_obstacles(), advice)
    if first.obstacles:
        log.warning("Writing opset %d, as opset %d cannot express %s.", chosen, start, ", ".join(first.obstacles))
    plan.carry_out()
    if missing := sorted({kernel for op in graph.walk() if (kernel := missing_kernel(op, chosen))}):
        log.warning("The model is valid ONNX, but onnxruntime has no kernel for %s.", ", ".join(missing))
    return chosen


class Target(NamedTuple):
    opset: int
    may_rise: bool = False  # A newer opset is then better than quantization spelled out as arithmetic.


class _Plan:
    """What is to replace each operation that an opset cannot spell. Until it is carried out, nothing reads that."""

    def __init__(self, graph: UGraph, target: Target, only: str | None = None) -> None:
        self.graph = graph
        self.target = target
        self.obstacles: dict[str, list[OperationInfo]] = defaultdict(list)
        self._only = only
        self._replacements: list[tuple[OperationInfo, Sequence[TensorInfo]]] = []
        self._built = False
        self._visit(graph)

    def _visit(self, graph: UGraph) -> None:
        b = FittingBuilder(graph, self.target)
        for op in graph.topological_order():
            b.origin = op.origin
            try:
                if self._only in (None, op.kind) and (results := b.replacement(op)) is not None:
                    self._replacements.append((op, results))
                    continue
            except versions.Inexpressible as obstacle:
                self.obstacles[str(obstacle)].append(op)
            except (Unsupported, InvalidOperation) as obstacle:
                self.obstacles[f"{op.op_type}, where {obstacle}"].append(op)
            for subgraph in op.subgraphs:
                self._visit(subgraph)
        self._built |= bool(b.created)

    def listed_obstacles(self) -> list[str]:
        return [f"  {what} ({len(ops)}), such as for {ops[0].output.label}" for what, ops in self.obstacles.items()]

    def carry_out(self) -> None:
        for op, results in reversed(self._replacements):  # A replacement may be an earlier operation's old result.
            for old, new in zip(op.outputs, results):
                _inherit(new, old)
                op.graph.redirect(old, new)
        if self._replacements or self._built:
            self.graph.prune()
        if self._replacements and self._only is None:  # The graph adds an Identity where an output needs one.
            _Plan(self.graph, self.target, only="Identity").carry_out()


class FittingBuilder(Builder):
    """Builds only what an opset can spell: anything else is replaced as it is added."""

    def __init__(self, graph: UGraph | None, target: Target, within: tuple[str, ...] = ()) -> None:
        super().__init__(graph)
        self.target = target
        self._within = within  # What is being replaced, from the outermost operation in.

    def nested(self) -> Builder:
        inner = FittingBuilder(self.graph.new_subgraph(), self.target, self._within)
        inner.origin = self.origin
        return inner

    def opaque(
        self,
        op_type: str,
        domain: str,
        inputs: Iterable[TensorInfo | None],
        attrs: dict[str, Any],
        types: Iterable[TensorType],
    ) -> list[TensorInfo]:
        results = super().opaque(op_type, domain, inputs, attrs, types)
        replaced = self.replacement(self.created[-1])
        if replaced is None:
            return results
        for old, new in zip(results, replaced):
            _inherit(new, old)
        return list(replaced[: len(results)])

    def replacement(self, op: OperationInfo) -> Sequence[TensorInfo] | None:
        """None if the operation can be written as it is."""
        outer = self._within
        self._within += (op.kind,)
        try:
            return self._replacement(op, outer.count(op.kind))
        finally:
            self._within = outer

    def _replacement(self, op: OperationInfo, recurrences: int) -> Sequence[TensorInfo] | None:
        if (mapping := BACKENDS["onnx"].mappings.get(op.kind)) and not recurrences:
            results = mapping(self, *op.inputs, **keywords_for(mapping, op.attrs, op=op, outputs=len(op.outputs)))
            return [results] if isinstance(results, TensorInfo) else list(results)
        if op.domain == CORE:  # A function's body is built too, as it has to fit the opset.
            results = expand_operation(self, op)
            return None if op.op_type in FUNCTIONS else results
        if op.domain:
            return None
        opset, may_rise = self.target
        try:
            versions.spell(op, opset)
        except versions.Inexpressible as obstacle:
            waits_for_a_newer_opset = may_rise and op.op_type in QUANTIZATION and _core_opset_spells(op)
            if waits_for_a_newer_opset or recurrences > _MOST_RECURRENCES:
                raise
            return versions.decompose(self, op, opset, obstacle)
        return work_around(self, op, opset)


def _inherit(new: TensorInfo, old: TensorInfo) -> None:
    """Inference often tells less about a replacement than it did about the original."""
    new.name = new.name or old.name
    if new.producer is not None and old.shape is not None and not shapes.is_static(new.shape):
        new.shape = old.shape


def _core_opset_spells(op: OperationInfo) -> bool:
    try:
        versions.spell(op, schemas.CORE_OPSET)
    except versions.Inexpressible:
        return False
    return True
