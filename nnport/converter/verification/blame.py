"""Tracing a mismatch to a stage and a tensor, by converting again with parts left out."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nnport.backends.registry import REFERENCE, REFERENCE_RUNTIME, TARGETS, target_for
from nnport.backends.target import Destination, Target
from nnport.converter.conversion import stages, writing
from nnport.converter.conversion.naming import split_all
from nnport.converter.results import Fault, TensorCheck
from nnport.converter.verification.comparison import Yardstick
from nnport.converter.verification.stretches import Stretches
from nnport.converter.verification.trial import Model, Trial
from nnport.errors import NnportError
from nnport.ir import TensorInfo, UGraph, shapes
from nnport.runtimes.runtime import Job, Port
from nnport.runtimes.workers import NoResults, Results
from nnport.transforms.pipeline import Step, TransformerPipeline

_MOST_FUSED = 8  # How many tensors that a transform removed are tried one by one.


class _View(NamedTuple):
    """A tensor that, transposed by `perm`, is one of the source's."""

    name: str
    source: str
    perm: Sequence[int]


class Inquiry:
    """With `looks_inside`, a model is right only if its inner tensors are too, which takes longer to tell."""

    def __init__(self, trial: Trial, folder: Path, looks_inside: bool) -> None:
        self.trial, self.folder, self._looks_inside = trial, folder, looks_inside
        self.options = trial.reference.options
        self.untransformed = stages.edited(trial.reference.graph.copy(), self.options)[0]
        self.views = _name_transposed_views(self.untransformed, trial.reference.operators)
        self.steps = stages.pipeline_for(self.options.in_float()).steps
        self.destination = Destination(REFERENCE)
        if (target := target_for(trial.model.path)) and target.runtime:
            self.destination = Destination(target, self.options.target_options, split_all(self.options.skip))
        self._serial = itertools.count()

    def fault(self) -> tuple[Fault, list[TensorCheck]]:
        """A graph counts as right if any runtime finds it so: then what is wrong lies after it."""
        if not self._looks_inside and self.trial.is_right(self.trial.run(self.trial.model, other_kernels=True)):
            return Fault("runtime"), []
        final = self.transformed(self.steps)
        if self._is_right_on_target(final):
            fault = Fault("transform", "quantize") if self.options.quantize else Fault("unknown")
            return _at_first_difference(fault, trace_file(self.trial))
        if self._is_right_somewhere(final):
            fault = Fault("backend")
            if self._is_right_on_target(self.untransformed):
                fault.skip = self._skip(self._culprit(self._is_right_on_target))
            return _at_first_difference(fault, self.trace(final, self.destination))
        if not self._is_right_somewhere(self.untransformed):
            return _at_first_difference(Fault("legalizer"), self.trace(self.untransformed, _plainly(REFERENCE)))
        name = self._culprit(self._is_right_somewhere)
        return _at_first_difference(Fault("transform", name, self._skip(name)), self._trace_through_fusions(final))

    def transformed(self, steps: Sequence[Step], graph: UGraph | None = None) -> UGraph:
        return TransformerPipeline(steps, target=self.destination.target).transform(graph or self.untransformed)

    def _culprit(self, is_right: Callable[[UGraph], bool]) -> str:
        """The transform with which the pipeline first goes wrong."""
        counts = range(1, len(self.steps))
        index = bisect.bisect(counts, False, key=lambda count: not is_right(self.transformed(self.steps[:count])))
        return self.steps[index].name

    def _skip(self, name: str) -> str | None:
        others = [step for step in self.steps if step.name != name]
        return name if self._is_right_on_target(self.transformed(others)) else None

    def _is_right_on_target(self, graph: UGraph) -> bool:
        return self._is_right(graph, self.destination)

    def _is_right_somewhere(self, graph: UGraph) -> bool:
        others = [each for each in TARGETS.values() if each.runtime and each.runtime is not REFERENCE_RUNTIME]
        installed = (each for each in (REFERENCE, *others) if each.runtime and each.runtime.is_installed())
        return any(self._is_right(graph, _plainly(target)) for target in installed)

    def _is_right(self, graph: UGraph, destination: Destination) -> bool:
        with self._written(graph, (), destination) as model:
            if model is None or not self.trial.is_right(results := self._results(model, destination)):
                return False
            if not self._looks_inside:
                return True
            ports = self.trial.reference.workers.run(model.runtime, Job(model.path)).interface
            return not Stretches(self.trial, model._replace(inner=ports.inner if ports else ())).compare(results).wrong

    def _run(self, graph: UGraph, inner: Sequence[str], destination: Destination) -> list[Results]:
        with self._written(graph, inner, destination) as model:
            return [] if model is None else self._results(model, destination)

    def _results(self, model: Model, destination: Destination) -> list[Results]:
        return self.trial.run(model, is_probe=not destination.heeds_plugins)

    @contextlib.contextmanager
    def _written(self, graph: UGraph, inner: Sequence[str], destination: Destination) -> Iterator[Model | None]:
        """A graph as a file, with inner tensors among its outputs, unless the target refuses it."""
        graph, tensors = (copy := graph.copy()), copy.tensors()
        states = [state.output for state in graph.states]
        graph.set_outputs([*graph.plain_outputs, *[tensors[name] for name in inner], *states])
        for tensor in graph.plain_inputs:
            if tensor.name not in self.trial.model.inputs:  # The converted model does without it; so must this one.
                graph.inputs.remove(tensor)
                graph.redirect(tensor, self.trial.reference.stand_in(tensor))
        inputs = {tensor.name: Port((tensor.name,)) for tensor in graph.plain_inputs}
        outputs = {tensor.name: Port((tensor.name,)) for tensor in graph.plain_outputs}
        files: list[Path] = []
        with contextlib.suppress(NnportError):
            files = writing.write_as(self.folder / str(next(self._serial)), graph, destination)
        yield Model(destination.target.runtime or REFERENCE_RUNTIME, files[0], inputs, outputs) if files else None
        for file in files:
            file.unlink()

    def trace(self, graph: UGraph, destination: Destination) -> list[TensorCheck]:
        """The error of each of the source's tensors that a graph still has, in any layout."""
        names, computed = _inner_names(graph, self.trial), {t.name for each in graph.operations for t in each.outputs}
        views = {view.source: view for view in self.views if view.name in computed and view.source not in computed}
        results = self._run(graph, names + [view.name for view in views.values()], destination)
        for each in results:
            if not isinstance(each, str):
                each |= {source: each[view.name].transpose(view.perm) for source, view in views.items()}
        return _checks(self.trial, [*names, *views], results)

    def _trace_through_fusions(self, final: UGraph) -> list[TensorCheck]:
        """A wrong transform may have removed the very tensor that it got wrong; as an output, that one stays."""
        checks = self.trace(final, _plainly(REFERENCE))
        first = next((check for check in checks if check.differs), None)
        tensors, traced = self.untransformed.tensors(), {check.name for check in checks}
        pending, removed = [tensors[first.name]] if first and first.name in tensors else [], []
        for tensor in pending:
            for before in tensor.producer.reads() if tensor.producer else ():
                if before.producer and before.name not in traced and before not in pending:
                    pending.append(before)
                    removed += [before.name] if before.name in self.trial.reference.operators else []
            if len(removed) >= _MOST_FUSED:
                break
        for name in reversed(removed):
            graph = self.untransformed.copy()
            graph.set_outputs([graph.tensors()[name], *[state.output for state in graph.states]])
            graph.prune()
            results = self._run(self.transformed(self.steps, graph), (), _plainly(REFERENCE))
            if differing := [check for check in _checks(self.trial, [name], results) if check.differs]:
                position = checks.index(first) if first else 0
                return checks[:position] + differing + checks[position:]
        return checks


def _plainly(target: Target) -> Destination:
    """Without plugins' mappings, and then also without the runtime's optimizer."""
    return Destination(target, heeds_plugins=False)


def _name_transposed_views(graph: UGraph, source_names: Container[str]) -> list[_View]:
    """Removing transposes keeps these tensors and their names, where it drops the source's own."""
    views: list[_View] = []
    for transpose in graph.operations:
        if transpose.kind == "Transpose" and (perm := transpose.attrs.get("perm")):
            before, after = transpose.input(0), transpose.output
            for own, other, back in ((after, before, perm), (before, after, shapes.inverse(perm))):
                if own.name in source_names and not other.name:
                    other.name = f"{own.name}/view {len(views)}"
                    views.append(_View(other.name, own.name, back))
    return views


def trace_file(trial: Trial) -> list[TensorCheck]:
    """The error of each of the source's tensors that the converted file has under the same name."""
    names = _inner_names(trial.reference.graph, trial)
    return _checks(trial, names, trial.run(trial.model, names), same_shapes_only=True)


def _inner_names(graph: UGraph, trial: Trial) -> list[str]:
    ends = {port.source_name for port in trial.reference.plan.outputs} | trial.feeds[0].keys()  # Noise is fed too.
    tensors = (t for each in graph.topological_order() for t in each.outputs if t.uses and not t.container)
    named = (t.name for t in tensors if t.name in trial.reference.operators and not t.is_output)
    return [name for name in dict.fromkeys(named) if name not in ends]


def _checks(
    trial: Trial, inner: Sequence[str], results: Sequence[Results], same_shapes_only: bool = False
) -> list[TensorCheck]:
    try:
        expected = trial.reference.run(trial.feeds, inner)
    except NoResults:
        expected = list(trial.expected)
    pairs = [(a, b) for a, b in zip(results, expected) if not isinstance(a, str) and not isinstance(b, str)]
    outputs = {port.name: port.source_name for port in trial.reference.plan.outputs}
    checks = []
    for name in (*inner, *outputs):
        values = [(got[name], want[name]) for got, want in pairs if name in got and name in want]
        if name not in outputs:  # An inner tensor may be held in another form: dequantized, or by another tool.
            values = [(a, b) for a, b in values if a.dtype == b.dtype and (a.shape == b.shape or not same_shapes_only)]
        if values:
            source_name = outputs.get(name, name)
            tensor = trial.reference.tensors.get(name, TensorInfo())
            yardstick = trial.yardsticks.get(name) or Yardstick.of(tensor, trial.tolerance)._replace(by_slice=False)
            gap = yardstick.gap(*zip(*values))
            differs = gap.excess > (trial.allowed(name) if name in outputs else yardstick.allowed(values[0][1]))
            operator = trial.reference.operators.get(source_name, "an input")
            checks.append(TensorCheck(source_name, operator, gap.error, differs))
    order = {name: position for position, name in enumerate(trial.reference.operators)}
    return sorted(checks, key=lambda check: order.get(check.name, len(order)))


def _at_first_difference(fault: Fault, trace: list[TensorCheck]) -> tuple[Fault, list[TensorCheck]]:
    if first := next((check for check in trace if check.differs), None):
        fault.tensor, fault.operator = first.name, first.operator
    return fault, trace
