"""Putting files in place all at once, so that a failure leaves what was there before."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from nnport.errors import NnportError
from nnport.ir import MappedFile


class Staging(contextlib.AbstractContextManager["Staging"]):
    """An empty folder beside an output. What is written there is gone afterwards, unless it was committed."""

    def __init__(self, output: Path) -> None:
        self.output = output

    def __enter__(self) -> Self:
        with self.reporting():
            self.output.parent.mkdir(parents=True, exist_ok=True)
            self._folder = tempfile.TemporaryDirectory(
                prefix=".nnport-", dir=self.output.parent, ignore_cleanup_errors=True
            )
        self.path = Path(self._folder.name, self.output.name)
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as failure:
            raise NnportError(f"Cannot write {self.output}: {failure.strerror or failure}.") from failure

    @property
    def files(self) -> list[Path]:
        """Where the written files are to go, the output's own first."""
        written = sorted(self.path.parent.iterdir(), key=lambda file: (file != self.path, file.name))
        return [self.output.with_name(file.name) for file in written]

    def commit(self) -> list[Path]:
        with self.reporting():
            files = self.files
            for file in files:
                if file.is_dir():
                    raise NnportError(f"Cannot write {file}: it is a folder.")
                if (earlier := file if file.exists() else self.output).exists():
                    _copy_permissions(earlier, self.path.with_name(file.name))
                    MappedFile.unmap(earlier)
            _swap([file.name for file in files], self.path.parent, self.output.parent)
        return files


def _copy_permissions(earlier: Path, file: Path) -> None:
    if hasattr(os, "chown"):
        status = earlier.stat()
        for owner in (status.st_uid, -1):  # Only root may give a file away, but a user may choose its group.
            with contextlib.suppress(OSError):
                os.chown(file, owner, status.st_gid)
    if file.is_file():
        shutil.copymode(earlier, file)


def _swap(names: list[str], new: Path, folder: Path) -> None:
    """The model's own file, which is first, leaves first and arrives last: it never stands beside other weights."""
    if len(names) == 1:
        (new / names[0]).replace(folder / names[0])
        return
    old = Path(tempfile.mkdtemp(dir=new))
    try:
        for name in names:
            if (folder / name).exists():
                (folder / name).replace(old / name)
        for name in reversed(names):
            (new / name).replace(folder / name)
    except BaseException:
        for name in reversed(names):
            if (old / name).exists():
                (old / name).replace(folder / name)
            elif not (new / name).exists():
                (folder / name).unlink()
        raise
