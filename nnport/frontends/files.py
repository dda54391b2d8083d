"""What a model's file starts with, and which other files it may name."""

import os
from pathlib import Path

_HEAD_BYTES = 4096


def head_of(source: Path | bytes) -> bytes:
    if isinstance(source, bytes):
        return source[:_HEAD_BYTES]
    if not source.is_file():
        return b""
    with source.open("rb") as file:
        return file.read(_HEAD_BYTES)


def lies_beside(model: Path, location: str) -> bool:
    """In a download cache, the model and its data are both links into one store, which counts as the model's folder."""
    if Path(location).is_absolute() or os.pardir in Path(os.path.normpath(location)).parts:
        return False
    target = Path(os.path.realpath(model.parent / location))
    return target.is_relative_to(model.parent.resolve()) or target.parent == model.resolve().parent
