"""Running a list of transforms."""

import ast
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from nnport.backends.target import Target
from nnport.errors import BadData, NnportError, UsageError
from nnport.ir import UGraph
from nnport.ir.graph import CORE
from nnport.ir.rewriting import Rule, apply_rules
from nnport.transforms.catalogue import PIPELINES
from nnport.transforms.registry import TRANSFORMS, Simplification, Transformer

Step = Transformer | Simplification
_Steps = str | Iterable[str | Step | Rule]
_Turn = Callable[[UGraph], Counter[str]]
_MOST_ROUNDS = 50


class TransformerPipeline(Transformer):
    """Transforms in order, each a `Transformer`, a rule, a pipeline's name, a transform's, or `name(key=literal)`."""

    def __init__(self, transforms: _Steps = "default", skip: Iterable[str] = (), target: Target | None = None) -> None:
        self.target = target
        skipped = set(skip)
        steps = [
            step for each in ([transforms] if isinstance(transforms, str) else transforms) for step in _steps(each)
        ]
        for name in skipped - {step.name for step in steps}:
            TRANSFORMS.require(name)
        self.steps = [step for step in steps if step.name not in skipped]
        self.fired: Counter[str] = Counter()  # How often each transform changed the graph, in the last run.

    def set_target(self, target: Target | None) -> None:
        self.target = target or self.target

    def transform(self, graph: UGraph) -> UGraph:
        """A transformed copy of a core graph."""
        return self.transform_in_place(graph.copy())

    def transform_in_place(self, graph: UGraph) -> UGraph:
        """The transformed graph; the given one is used up."""
        if graph.lib_name != CORE:
            raise NnportError(f"This graph still holds {graph.lib_name} operators. Legalize it first.")
        self.fired = Counter()
        for stage, steps in itertools.groupby(self.steps, lambda step: getattr(step, "stage", None)):
            group: list[Any] = list(steps)
            if stage is not None:
                self._settle(graph, _turns(group, self.target))
                continue
            for step in group:
                step.set_target(self.target)
                graph = _guarded(step.name, step.transform, graph)
                graph.prune()
                _guarded(step.name, UGraph.validate, graph)
                self.fired[step.name] += 1
        return graph

    def _settle(self, graph: UGraph, turns: Sequence[_Turn]) -> None:
        idle = 0
        for turn in itertools.islice(itertools.cycle(turns), _MOST_ROUNDS * len(turns)):
            if fired := turn(graph):
                self.fired += fired
                idle, last = 0, min(fired)
            elif (idle := idle + 1) == len(turns):
                return
        raise NnportError(f"The transform {last} does not settle. Leave it out with --skip {last}.")


def _turns(steps: Sequence[Simplification], target: Target | None) -> list[_Turn]:
    """Neighbouring rules share one run of the driver."""
    turns: list[_Turn] = []
    for are_rules, group in itertools.groupby(steps, lambda step: step.sweep is None):
        if are_rules:
            rules = [(step.name, rule) for step in group for rule in step.rules]
            turns.append(functools.partial(apply_rules, rules=rules, target=target))
        else:
            turns += [functools.partial(_sweep, step) for step in group]
    return turns


def _sweep(step: Simplification, graph: UGraph) -> Counter[str]:
    return +Counter({step.name: _guarded(step.name, step.sweep, graph)})


def _guarded(name: str, work: Any, graph: UGraph) -> Any:
    try:
        return work(graph)
    except (BadData, UsageError):
        raise
    except Exception as failure:
        reason, *advice = failure.args if isinstance(failure, NnportError) else [failure]
        raise NnportError(f"The transform {name} failed: {str(reason).rstrip('.')}.", *advice) from failure


def _steps(transform: str | Step | Rule) -> Iterator[Step]:
    if isinstance(transform, Rule):
        yield Simplification(transform.name, [transform], stage=transform.name)
    elif not isinstance(transform, str):
        if not transform.name and isinstance(transform, Transformer):
            transform.name = type(transform).__name__
        yield transform
    else:
        for name, arguments in _calls(transform):
            if name in PIPELINES and not arguments:
                yield from (_make(each, {}) for each in PIPELINES[name])
            else:
                yield _make(name, arguments)


def _make(name: str, arguments: dict[str, Any]) -> Step:
    try:
        step = TRANSFORMS.require(name).make(**arguments)
    except TypeError as failure:
        raise UsageError(f"The transform {name} does not take these arguments: {failure}.") from None
    if isinstance(step, Transformer):
        step.name = name
    return step


def _calls(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The names and arguments in `a,b(key=1)`. The text is parsed, never evaluated."""
    if re.fullmatch(r"[\w\s,.-]*", text):
        yield from ((name.strip(), {}) for name in text.split(",") if name.strip())
        return
    try:
        listed: Any = ast.parse(f"[{text}]", mode="eval").body
        for each in listed.elts:
            if isinstance(each, ast.Name):
                yield each.id, {}
            elif each.args or not all(keyword.arg for keyword in each.keywords):
                raise ValueError
            else:
                yield each.func.id, {keyword.arg: ast.literal_eval(keyword.value) for keyword in each.keywords}
    except (AttributeError, SyntaxError, ValueError):
        raise UsageError(
            f"Cannot read the transforms {text!r}. Write them as: first,second(key=1,other='text')"
        ) from None
