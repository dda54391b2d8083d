"""What a transform is, and the table of them."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from nnport.backends.target import Target
from nnport.ir import UGraph
from nnport.ir.rewriting import Rule
from nnport.registry import Registry

T = TypeVar("T")


class Transformer:
    """A change to a whole graph. Its constructor's keywords are its arguments in `--transforms 'name(key=1)'`."""

    name = ""

    def set_target(self, target: Target | None) -> None:
        """A pipeline says before each run where the model is going, if it knows."""

    def transform(self, graph: UGraph) -> UGraph:
        """The changed graph, which may be the given one."""
        raise NotImplementedError


class Simplification(NamedTuple):
    """A transform that keeps what a graph computes, and can run until it finds nothing more.

    It is some rules, or a sweep: a function that changes a graph in place and counts its changes. Neighbours in a
    pipeline that have the same stage take turns until all of them are done.
    """

    name: str
    rules: Sequence[Rule] = ()
    sweep: Callable[[UGraph], int] | None = None
    stage: str = "default"


class Entry(NamedTuple):
    summary: str
    make: Callable[..., Transformer | Simplification]


TRANSFORMS: Registry[Entry] = Registry("transform", ["nnport.transforms.catalogue"])


def rules(name: str, summary: str, stage: str = "default") -> Callable[..., Callable[[Any], None]]:
    """Register a transform. The result is a decorator like `rule`, which adds each of its rules, in order."""
    found: list[Rule] = []
    TRANSFORMS.add(name, Entry(summary, lambda: Simplification(name, found, stage=stage)))
    return lambda pattern, shared=False: lambda function: found.append(Rule(pattern, function, shared))


def sweep(stage: str = "default") -> Callable[[Callable[[UGraph], int]], None]:
    """Decorate a function to make it the transform of its name."""

    def register(function: Callable[[UGraph], int]) -> None:
        made = Simplification(function.__name__, sweep=function, stage=stage)
        TRANSFORMS.add(made.name, Entry(_summary(function), lambda: made))

    return register


def _summary(transform: object) -> str:
    return (transform.__doc__ or "").strip().partition("\n")[0]


class _Function(Transformer):
    def __init__(self, function: Callable[..., UGraph | None], arguments: dict[str, Any]) -> None:
        parameter = inspect.signature(function).parameters.get("target")
        self.asks = parameter is not None and parameter.default is parameter.empty and "target" not in arguments
        self.function, self.arguments = function, arguments
        self.set_target(None)
        inspect.signature(function).bind(None, **self.arguments)

    def set_target(self, target: Target | None) -> None:
        self.arguments |= {"target": target} if self.asks else {}

    def transform(self, graph: UGraph) -> UGraph:
        return self.function(graph, **self.arguments) or graph


def register_transform(name: str) -> Callable[[T], T]:
    """Decorate a rule, a `Transformer` subclass or `function(graph, **arguments)` to make it a named transform.

    The first line of its docstring is what `nnport list transforms` says of it.
    """

    def register(transform: Any) -> Any:
        if isinstance(transform, Rule):
            TRANSFORMS.add(name, Entry(_summary(transform), lambda: Simplification(name, [transform], stage=name)))
        else:
            make = transform if isinstance(transform, type) else lambda **arguments: _Function(transform, arguments)
            TRANSFORMS.add(name, Entry(_summary(transform), make))
        return transform

    return register
