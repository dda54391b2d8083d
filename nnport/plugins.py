"""Loading extensions. A plugin is a module that registers its parts when it is imported."""

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path

from nnport.errors import NnportError

ENTRY_POINTS = "nnport.plugins"


@functools.cache
def load_installed() -> None:
    if not any(map(_may_declare_one, map(Path, sys.path))):
        return
    from importlib import metadata

    for entry in metadata.entry_points(group=ENTRY_POINTS):
        _guarded(f"{entry.name} ({entry.value})", entry.load)


def _may_declare_one(place: Path) -> bool:
    """Most installations have no plugin, and importlib.metadata takes a tenth of a small conversion to say so."""
    declarations = place.glob("*-info/entry_points.txt")
    readable = (each for each in declarations if os.access(each, os.R_OK))
    return place.is_file() or any(ENTRY_POINTS.encode() in each.read_bytes() for each in readable)


def load(plugin: str) -> None:
    """Load a Python file, or a module by its name."""
    if plugin.endswith(".py") or Path(plugin).is_file():
        _guarded(plugin, lambda: _import_file(Path(plugin).resolve()))
    else:
        _guarded(plugin, lambda: importlib.import_module(plugin))


def module_name(file: Path) -> str:
    return f"nnport_plugin_{file.stem.replace('.', '_')}"


def _import_file(path: Path) -> None:
    spec = importlib.util.spec_from_file_location(module_name(path), path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a .py file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def _guarded(name: str, load_it: Callable[[], object]) -> None:
    try:
        load_it()
    except Exception as failure:
        raise NnportError(f"The plugin {name} failed to load: {type(failure).__name__}: {failure}") from failure
