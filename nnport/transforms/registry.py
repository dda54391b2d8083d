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
    summary: str
    rules: Sequence[Rule] = ()
    sweep: Callable[[UGraph], int] | None = None
    stage: str = "default"


class Entry(NamedTuple):
    summary: str
    make: Callable[..., Transformer | Simplification]


TRANSFORMS: Registry[Entry] = Registry("transform", ["nnport.transforms.catalogue"])


def simplification(
    name: str, summary: str, *rules: Rule, sweep: Callable[[UGraph], int] | None = None, stage: str = "default"
) -> None:
    """Register rules, or a sweep, as one transform."""
    TRANSFORMS.add(name, Entry(summary, lambda: Simplification(name, summary, rules, sweep, stage)))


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

    def register(target: Any) -> Any:
        summary = (target.__doc__ or "").strip().partition("\n")[0]
        if isinstance(target, Rule):
            simplification(name, summary, target, stage=name)
        elif isinstance(target, type):
            TRANSFORMS.add(name, Entry(summary, target))
        else:
            TRANSFORMS.add(name, Entry(summary, lambda **arguments: _Function(target, arguments)))
        return target

    return register
