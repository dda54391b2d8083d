"""The target that stores the graph itself."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from nnport.backends.target import Target

if TYPE_CHECKING:
    from nnport.ir import UGraph


def write(graph: UGraph, path: Path) -> None:
    """The graph as versioned plain data, for nnport to read again."""
    from nnport.formats.pickles import dump

    with path.open("wb") as file:
        dump(graph, file)


TARGET = Target("pickle", (".pkl", ".pickle"), write, has_defaults=True, is_counted=lambda op: True)
