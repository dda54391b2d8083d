"""Which files a conversion may replace: earlier outputs, and its source if nothing is lost."""

import itertools
import os
from pathlib import Path
from typing import Any

from nnport.backends.target import Target
from nnport.errors import NnportError


def is_source(source: Any, output: Path) -> bool:
    """`source` is a model as `convert` takes it. A graph knows the file that it was read from."""
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else getattr(source, "files", [])[:1]
    return any(_same(path, output) for path in paths)


def _same(a: Path, b: Path) -> bool:
    return a.exists() and b.exists() and a.samefile(b)


def spare_other_files(sources: list[Path], target: Target, output: Path, files: list[Path]) -> None:
    """The user named only the output, and may not know of the files that go with it: m.xml has m.bin."""
    for file in files if sources and not _same(sources[0], output) else ():
        if any(_same(source, file) for source in sources):
            raise NnportError(f"{file} holds the source's weights. Give the output another name or folder.")
    for file in files:
        if file != output and file.is_file() and not (output.is_file() and target.owns(output, file)):
            raise NnportError(
                f"{output.name} needs {file}, which exists and is no part of an earlier {output.name}. "
                "Give the output another name or folder, or move that file away."
            )


def name_for_a_suspect(output: Path, target: Target) -> Path:
    """m.suspect.xml for m.xml, or the next such name that no file has."""
    suffix = output.name[-max(len(each) for each in target.suffixes if output.name.lower().endswith(each)) :]
    names = [file.name for file in output.parent.iterdir()]
    stems = (
        f"{output.name.removesuffix(suffix)}.suspect{number if number > 1 else ''}" for number in itertools.count(1)
    )
    return output.with_name(next(stem for stem in stems if not any(n.startswith(f"{stem}.") for n in names)) + suffix)
