"""The backend that stores the graph itself."""

import pickle
from pathlib import Path

from nnport.backends.registry import register_backend
from nnport.ir import UGraph


@register_backend("pickle", [".pkl", ".pickle"], has_defaults=True)
def write(graph: UGraph, path: Path) -> None:
    """The graph as versioned plain data, for nnport to read again."""
    with path.open("wb") as file:
        pickler = pickle.Pickler(file, protocol=4)
        pickler.fast = True  # Without a memo, the bytes do not depend on which equal objects happen to be one.
        pickler.dump(graph)
