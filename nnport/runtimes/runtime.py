"""What a runtime is, and what it is asked."""

import importlib.util
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from nnport.errors import NnportError

Feed = dict[str, Any]  # Values by name.
UNFED = "/as computed"  # Where a name must be unique, this ends that of what a model makes of a tensor that is fed.


class Port(NamedTuple):
    """An input or an output, as a runtime sees it."""

    names: tuple[str, ...]
    dtype: Any = None
    shape: tuple[int | None, ...] | None = None


class Interface(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    optional_inputs: Sequence[str] | None = None  # Where the format has such.
    states: int | None = None  # How many values it carries from call to call, where the runtime can tell.
    inner: Sequence[str] = ()  # The tensors that a job can name beside these, first to last.


class Job(NamedTuple):
    """A model and the feeds that it is to run on, in order. Both they and the outputs may name inner tensors.

    A fed tensor cuts a source there. A converted model still computes it, and gives that value if it is asked for.
    """

    path: Path
    feeds: Sequence[Feed] = ()
    outputs: Sequence[str] = ()
    signature: str | None = None
    is_source: bool = False
    other_kernels: bool = False  # The runtime's second way to compute the same, such as without its optimizer.
    is_probe: bool = False  # It asks what the file means, tensor by tensor, and not what an optimizer makes of it.
    most_results: float = math.inf  # In bytes. The feeds that follow once there are so many are left out.
    most_memory: float = math.inf  # In bytes, beside what the weights take.
    is_timed: bool = False
    may_resume: bool = False  # With the model that the last job loaded, if that differs only in its feeds.

    @property
    def is_plain(self) -> bool:
        """For a runtime whose second way is to leave its optimizer out."""
        return self.other_kernels or self.is_probe

    @property
    def setup(self) -> tuple[object, ...]:
        """What a loaded model depends on."""
        ranks = {name: value.ndim for feed in self.feeds[:1] for name, value in feed.items()}
        return self.path, ranks, list(self.outputs), self.signature, self.is_source, self.other_kernels, self.is_probe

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
    def require(cls, purpose: str = "Verifying") -> None:
        if not cls.is_installed():
            raise NnportError(f"{purpose} needs {cls.title}. Install it with: pip install {cls.package}")


def real(value: Any, scale: float, zero_point: int) -> Any:
    """The numbers that an inner tensor stands for. A scale of 0 says that it is not quantized."""
    return (value.astype("float32") - zero_point) * scale if scale else value


def stored(value: Any, scale: float, zero_point: int, dtype: Any) -> Any:
    """The inverse of `real`."""
    import numpy as np

    if not scale:
        return value
    return np.clip(np.rint(value / scale) + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
