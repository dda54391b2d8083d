"""The table in which built-in parts and plugins register alike."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from nnport import plugins
from nnport.errors import UsageError, did_you_mean

T = TypeVar("T")
Entry = TypeVar("Entry")


@functools.cache
def import_modules(package: str) -> None:
    """Import each module of a package, so that it registers its parts."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")


def registrar(table: dict[str, Any]) -> Callable[..., Callable[[Entry], Entry]]:
    """`Registry.register` for a plain table, which one module fills."""

    def add(names: Sequence[str], function: Entry) -> Entry:
        table.update(dict.fromkeys(names, function))
        return function

    return lambda *names: functools.partial(add, names)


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

    def load_all(self) -> dict[str, T]:
        return self._loaded()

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
        return iter(self.load_all())

    def __len__(self) -> int:
        return len(self.load_all())


class Families(Registry[T]):
    """Operators, with a module of one package for each family.

    The package imports the families that most models use. The others wait until a name is missing, or all are listed.
    """

    def __init__(self, what: str, package: str) -> None:
        super().__init__(what, [package])
        self._package = package

    def load_all(self) -> dict[str, T]:
        import_modules(self._package)
        return self._loaded()

    def __getitem__(self, name: str) -> T:
        return (self._entries if name in self._loaded() else self.load_all())[name]

    def __contains__(self, name: object) -> bool:
        return name in self._loaded() or name in self.load_all()
