"""What a model's file starts with, and which other files it may name."""

import os
from pathlib import Path


def head_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)


def lies_beside(model: Path, location: str) -> bool:
    """In a download cache, the model and its data are both links into one store, which counts as the model's folder."""
    if Path(location).is_absolute() or os.pardir in Path(os.path.normpath(location)).parts:
        return False
    target = Path(os.path.realpath(model.parent / location))
    return target.is_relative_to(model.parent.resolve()) or target.parent == model.resolve().parent
