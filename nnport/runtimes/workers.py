"""Running a model in its real runtime, in another process, so that a crash or a hang is only reported."""

import contextlib
import glob
import mmap
import os
import pickle
import subprocess
import sys
import threading
import time
import timeit
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nnport import plugins
from nnport.errors import without_folders
from nnport.runtimes.runtime import Feed, Interface, Job, Runtime

PATIENCE_SECONDS = 60  # For one job, and as much again for each 100 MB of the model.
_COPIES_OF_WEIGHTS = 3  # That a runtime may hold while it loads them.
_TIMING_SECONDS, _MOST_TIMED_RUNS = 0.3, 50

Results: TypeAlias = dict[str, NDArray[Any]] | str  # For one feed, the outputs or what went wrong.


class NoResults(Exception):
    """A model gave none. `is_unloadable` says that no other inputs would help."""

    def __init__(self, reason: str, is_unloadable: bool = False) -> None:
        super().__init__(reason)
        self.is_unloadable = is_unloadable


@dataclass
class Answer:
    interface: Interface | None = None  # For a job without feeds.
    results: list[Results] = field(default_factory=list)
    problem: str | None = None  # Why nothing ran.
    is_unloadable: bool = False  # Whether that is so whatever the feeds are.
    seconds: float | None = None  # For a timed job, the first feed's best run.

    def required(self) -> list[Results]:
        if self.problem:
            raise NoResults(self.problem, self.is_unloadable)
        return self.results


def answer(runtime: type[Runtime], job: Job, kept: list[Runtime] | None = None) -> Answer:
    """Do a job in this process. `kept` holds a model from one job to the next, unless it failed."""
    kept = [] if kept is None else kept
    if not (job.may_resume and kept and type(kept[0]) is runtime and kept[0].job.setup == job.setup):
        kept.clear()
    try:
        kept[:] = [loaded := kept[0] if kept else runtime(job)]
        found = Answer(None if job.feeds else loaded.interface())
    except Exception as failure:  # Whatever a runtime raises, the model does not load.
        return Answer(problem=f"{runtime.title} cannot load it: {gist(failure, job)}", is_unloadable=True)
    size = 0
    for feed in job.feeds:
        try:
            found.results.append(results := {name: flattened(value) for name, value in loaded.run(feed).items()})
            size += sum(value.nbytes for value in results.values())
            if job.is_timed and found.seconds is None:
                found.seconds = _best_seconds(loaded, feed)
        except Exception as failure:
            found.results.append(gist(failure, job))
            kept.clear()
        if size > job.most_results:
            break
    if not job.is_source or job.is_plain:  # Only a source is asked the same again.
        kept.clear()
    return found


def _best_seconds(loaded: Runtime, feed: Feed) -> float:
    times = [timeit.timeit(lambda: loaded.run(feed), number=1)]
    while sum(times) < _TIMING_SECONDS and len(times) < _MOST_TIMED_RUNS:
        times.append(timeit.timeit(lambda: loaded.run(feed), number=1))
    return min(times)


def flattened(value: Any) -> Any:
    """A result as one array; that of a sequence or a map holds all of its values."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list):
        return np.concatenate([flattened(each).reshape(-1) for each in value] or [np.zeros(0)])
    return np.zeros(0) if value is None else np.asarray(value)


def gist(failure: Exception, job: Job) -> str:
    text = " ".join(without_folders(str(getattr(failure, "message", failure)), job.path.parent).split())
    return text if len(text) <= 300 else f"{text[:100]} ... {text[-200:]}"


class Workers(contextlib.AbstractContextManager["Workers"]):
    """One process for each module of runtimes, started on first use."""

    def __init__(self) -> None:
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def run(self, runtime: type[Runtime], job: Job) -> Answer:
        runtime.require()
        if (home := runtime.__module__) == "__main__" or "<locals>" in runtime.__qualname__:
            return answer(runtime, job)  # No other process could import it.
        if home not in self._processes:
            self._processes[home] = _start(home)
        process = self._processes[home]
        assert process.stdin and process.stdout
        watch = _Watch(process, job)
        watch.start()
        try:
            pickle.dump((runtime, job), process.stdin)
            process.stdin.flush()
            found: Answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = _stop(self._processes.pop(home))
            crash = f"crashed (signal {-status})" if status < 0 else f"crashed (exit status {status})"
            return Answer(problem=f"{runtime.title} {watch.offence or crash}")
        finally:
            watch.is_over.set()
            watch.join()
        if watch.offence:  # It had just answered.
            _stop(self._processes.pop(home))
        return found

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.kill()
            _stop(process)


class _Watch(threading.Thread):
    """Kills a worker whose job takes too long or too much memory."""

    def __init__(self, process: subprocess.Popen[bytes], job: Job) -> None:
        super().__init__(daemon=True)
        self.is_over, self.offence = threading.Event(), ""
        self._process, size = process, _size(job.path)
        self._seconds = PATIENCE_SECONDS * (1 + size // 100_000_000)
        self._bytes = job.most_memory + _COPIES_OF_WEIGHTS * size

    def run(self) -> None:
        deadline, before = time.monotonic() + self._seconds, _resident_bytes(self._process.pid)
        while not self.offence and not self.is_over.wait(0.02):
            if time.monotonic() > deadline:
                self.offence = f"did not finish within {self._seconds} s"
            elif _resident_bytes(self._process.pid) - before > self._bytes:
                self.offence = f"was stopped at {self._bytes / 1e9:.1f} GB of memory"
        if self.offence:
            self._process.kill()


def _resident_bytes(pid: int) -> int:
    """Only Linux tells."""
    try:
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


def _size(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else path.parent.glob(f"{glob.escape(path.stem)}*")
    return sum(file.stat().st_size for file in files if file.is_file())


def _start(home: str) -> subprocess.Popen[bytes]:
    """With -P, the worker imports nothing from the current folder, which may be the one that a model came in."""
    file = Path(str(sys.modules[home].__file__))
    loads = [file] if home == plugins.module_name(file) else []
    root = [] if loads else [file.parents[home.count(".") + (file.stem == "__init__")]]  # Where it was imported from.
    paths = [Path(plugins.__file__).parents[1], *filter(None, sys.path[1:]), *root]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "nnport.runtimes.worker", *loads],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
    )


def _stop(process: subprocess.Popen[bytes]) -> int:
    with contextlib.suppress(OSError), process:  # Closing its pipes fails once it is gone.
        pass
    return process.wait()
