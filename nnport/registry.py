"""The table in which built-in parts and plugins register alike."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from nnport import plugins
from nnport.errors import UsageError, did_you_mean

T = TypeVar("T")
Entry = TypeVar("Entry")


def import_modules(package: str) -> None:
    """Import each module of a package, so that it registers its parts."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")


class Registry(Mapping[str, T]):
    """Parts by name. The built-in ones are imported on first use, and a later entry replaces an earlier one."""

    def __init__(self, what: str, built_in: Sequence[str] = ()) -> None:
        self.what = what
        self._unloaded = list(built_in)
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> None:
        self._loaded()[name] = entry

    def register(self, *names: str) -> Callable[[Entry], Entry]:
        """A decorator that adds a function under each of the names."""

        def decorate(function: Entry) -> Entry:
            for name in names:
                self.add(name, function)  # type: ignore[arg-type]
            return function

        return decorate

    def require(self, name: str) -> T:
        """The entry of a name that a user typed."""
        if name not in self:
            plugins.load_installed()
        if name not in self:
            hint = did_you_mean(name, list(self)) or f" There are: {', '.join(sorted(self))}."
            raise UsageError(f"There is no {self.what} called {name!r}.{hint}")
        return self[name]

    def _loaded(self) -> dict[str, T]:
        if self._unloaded:
            modules, self._unloaded = self._unloaded, []
            for module in modules:
                importlib.import_module(module)
        return self._entries

    def __getitem__(self, name: str) -> T:
        return self._loaded()[name]

    def __contains__(self, name: object) -> bool:
        return name in self._loaded()

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaded())

    def __len__(self) -> int:
        return len(self._loaded())
