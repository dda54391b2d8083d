"""The table of a runtime's faults, each with a way around it. The tests hold a reproducer for each."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from nnport.registry import Registry

F = TypeVar("F", bound=Callable[..., Any])


class Workaround(NamedTuple):
    """With a `remedy`, the `function(op)` tells whether an operation has the pattern, and `remedy(op)` changes that.

    Without one, `function(b, op)` is both, as a rule is: it builds what replaces the operation, or returns None.
    Either may ask by name for the target's options, and for the `model`. With no operators, a rule is for all of them,
    and a pattern is asked of the whole model.
    """

    name: str
    fault: str
    operators: Collection[str]
    function: Callable[..., Any]
    versions: Sequence[str]  # Of the runtime, in which the fault was seen.
    processor: str = ""  # If only some have it.
    stage: str = "lowering"  # When the target applies it.
    remedy: Callable[..., object] | None = None
    precondition: Callable[[Any], object] = bool


class Workarounds(Registry[Workaround]):
    def __init__(self, package: str | None = None, versions: Sequence[str] = ()) -> None:
        """The package's modules fill the table. `versions` are those of a record that names no others."""
        super().__init__("workaround", [package] if package else [])
        self._versions = versions

    def record(self, *operators: str, **fields: Any) -> Callable[[F], F]:
        """A decorator. The function's name is the workaround's, and its docstring's first line says the fault."""

        def decorate(function: F) -> F:
            name, fault = function.__name__, (function.__doc__ or "").partition("\n")[0]
            self.add(name, Workaround(name, fault, operators, function, **{"versions": self._versions, **fields}))
            return function

        return decorate

    def by_operator(
        self, stage: str, skip: Collection[str], settings: Mapping[str, Any]
    ) -> dict[str, list[Workaround]]:
        """Those of a stage in the order of their definition, with the settings that they ask for.

        The ones without operators are under "".
        """
        from nnport.ir.calling import keywords_for

        def given(function: Any) -> Any:
            return function and functools.partial(function, **keywords_for(function, settings))

        found = defaultdict(list)
        for each in self.values():
            if each.stage == stage and each.name not in skip:
                ready = each._replace(function=given(each.function), remedy=given(each.remedy))
                for operator in each.operators or [""]:
                    found[operator].append(ready)
        return dict(found)
