"""A converted model in memory: each of its files' bytes, by name. Writers and runtimes get a temporary folder."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nnport import plugins
from nnport.backends.registry import TARGETS, target_for
from nnport.converter.conversion import reading
from nnport.converter.conversion.options import Options
from nnport.errors import UsageError

_STEM = "model"


@contextlib.contextmanager
def temporary_output(to: str) -> Iterator[Path]:
    """`to` is a target's name, or a file's. C takes its prefix from that."""
    plugins.load_installed()
    name = _STEM + TARGETS[to].suffixes[0] if isinstance(to, str) and to in TARGETS else to
    if not (_is_a_file_name(name) and target_for(Path(name))):
        raise UsageError(f"`to` takes a format ({', '.join(TARGETS)}), or a file's name without a folder, not {to!r}.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder, name)


@contextlib.contextmanager
def as_a_file(converted: Any) -> Iterator[Path]:
    """The path of a converted model, which is a path, a conversion's contents, a proto or one file's bytes."""
    if isinstance(converted, str | os.PathLike):
        yield Path(converted)
        return
    contents = converted if isinstance(converted, Mapping) else _contents_of(converted)
    if not contents or not all(_is_a_file_name(name) and isinstance(data, bytes) for name, data in contents.items()):
        raise UsageError("A converted model's contents are its files' bytes, by names without a folder.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, data in contents.items():
            Path(folder, name).write_bytes(data)
        yield Path(folder, min(contents, key=lambda name: target_for(Path(name)) is None))


def _contents_of(model: Any) -> dict[str, bytes]:
    if not (isinstance(model, bytes | bytearray | memoryview) or hasattr(model, "SerializeToString")):
        raise UsageError(
            f"A converted model is a path, its `contents`, a proto or bytes, not a {type(model).__name__}."
        )
    model = reading.exported(model, Options())
    return {_STEM + reading.parser_for(model, Options()).suffixes[0]: reading.serialized(model)}


def _is_a_file_name(name: object) -> bool:
    return isinstance(name, str) and Path(name).name == name and bool(Path(name).suffix)
