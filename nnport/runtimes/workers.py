"""Running a model in its real runtime, in another process, so that a crash or a hang is only reported."""

import contextlib
import glob
import os
import pickle
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path

from nnport import plugins
from nnport.errors import without_folders
from nnport.runtimes.runtime import Feed, Interface, Job, Runtime

PATIENCE_SECONDS = 60  # For one job, and as much again for each 100 MB of the model.


@dataclass
class Answer:
    interface: Interface | None = None  # For a job without feeds.
    results: list[Feed | str] = field(default_factory=list)  # For each feed, the outputs or what went wrong.
    problem: str | None = None  # Why nothing ran.


def answer(runtime: type[Runtime], job: Job) -> Answer:
    """Do a job in this process."""
    try:
        loaded = runtime(job)
        found = Answer(None if job.feeds else loaded.interface())
    except Exception as failure:  # Whatever a runtime raises, the model does not load.
        return Answer(problem=f"{runtime.title} cannot load it: {gist(failure, job)}")
    for feed in job.feeds:
        try:
            found.results.append(loaded.run(feed))
        except Exception as failure:
            found.results.append(gist(failure, job))
    return found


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
        seconds = PATIENCE_SECONDS * (1 + _size(job.path) // 100_000_000)
        timer = threading.Timer(seconds, process.kill)
        timer.start()
        try:
            pickle.dump((runtime, job), process.stdin)
            process.stdin.flush()
            found: Answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = _stop(self._processes.pop(home))
            crash = f"crashed (signal {-status})" if status < 0 else f"crashed (exit status {status})"
            problem = crash if timer.is_alive() else f"did not finish within {seconds} s"
            return Answer(problem=f"{runtime.title} {problem}")
        finally:
            timer.cancel()
        return found

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.kill()
            _stop(process)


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
