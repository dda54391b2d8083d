"""What a runtime is, and what it is asked."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from nnport.errors import NnportError

Feed = dict[str, Any]  # Values by name.


class Port(NamedTuple):
    """An input or an output, as a runtime sees it."""

    names: tuple[str, ...]
    dtype: Any = None
    shape: tuple[int | None, ...] | None = None


class Interface(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]


class Job(NamedTuple):
    """A model and the feeds that it is to run on, in order. Both they and the outputs may name inner tensors."""

    path: Path
    feeds: Sequence[Feed] = ()
    outputs: Sequence[str] = ()
    signature: str | None = None
    is_source: bool = False
    other_kernels: bool = False  # The runtime's second way to compute the same, which shows its own rounding noise.

    @property
    def inputs(self) -> list[str]:
        return list(self.feeds[0]) if self.feeds else []


class Runtime:
    """A model that is loaded in the program which runs its format, with the settings that users get."""

    title: ClassVar[str] = "its runtime"
    module: ClassVar[str] = "nnport"  # What it imports,
    package: ClassVar[str] = "nnport"  # and what pip installs that as.

    def __init__(self, job: Job) -> None:
        self.job = job
        self.load(job.path)

    def load(self, path: Path) -> None:
        raise NotImplementedError

    def run(self, feed: Feed) -> Feed:
        """The outputs. A model's state carries from each call to the next."""
        raise NotImplementedError

    def interface(self) -> Interface | None:
        """The inputs and outputs, state aside. None means that they are named as nnport names them."""
        return None

    @classmethod
    def is_installed(cls) -> bool:
        return importlib.util.find_spec(cls.module) is not None

    @classmethod
    def require(cls) -> None:
        if not cls.is_installed():
            raise NnportError(f"Verifying needs {cls.title}. Install it with: pip install {cls.package}")
