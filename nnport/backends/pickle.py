"""The target that stores the graph itself."""

import pickle
from pathlib import Path

from nnport.backends.target import Target


def write(graph: object, path: Path) -> None:
    """The graph as versioned plain data, for nnport to read again."""
    with path.open("wb") as file:
        pickler = pickle.Pickler(file, protocol=4)
        pickler.fast = True  # Without a memo, the bytes do not depend on which equal objects happen to be one.
        pickler.dump(graph)


TARGET = Target("pickle", (".pkl", ".pickle"), write, has_defaults=True, is_counted=lambda op: True)
