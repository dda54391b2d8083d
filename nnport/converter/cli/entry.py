"""Starting a command, and turning what happens into an exit status."""

import argparse
import atexit
import contextlib
import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from nnport import progress
from nnport.converter.cli import arguments, terminal
from nnport.errors import NnportError, UsageError, one_line

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def run_process() -> NoReturn:
    """The `nnport` command."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if not sys.warnoptions:  # Those of Python and its libraries are not meant for a command's user.
        warnings.simplefilter("ignore")
    finished: list[int] = []

    def keep_lean(given: dict[str, Any]) -> None:
        """Unless a model or a plugin is to run, these only take time: the garbage collector, the spinning threads of
        numpy's BLAS, and freeing each object at the end."""
        if given["command"] != "verify" and not given.keys() & {"verify", "quantize", "transforms", "plugin"}:
            gc.disable()
            os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # With fewer threads, products would round otherwise.
            atexit.register(lambda: finished and _leave(*finished))  # It runs after those that are registered later.

    finished.append(main(prepare=keep_lean))
    gc.freeze()
    sys.exit(*finished)


def _leave(status: int) -> NoReturn:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


def main(argv: Sequence[str] | None = None, prepare: Callable[[dict[str, Any]], None] = lambda given: None) -> int:
    try:
        parser = arguments.parser(argv)
    except (NnportError, argparse.ArgumentError) as failure:  # A plugin does not load, or its option's name is taken.
        print(f"error: {failure}", file=sys.stderr)
        return 1
    parsed, unknown = parser.parse_known_args(argv)
    if unknown and parsed.command == "mo":
        flags = [each.partition("=")[0] for each in unknown if each.startswith("--")] or unknown
        parser.exit(2, f"nnport mo: error: nnport has no equivalent of {one_line(', '.join(flags))}\n")
    if unknown:
        parser.error(one_line(f"unrecognized arguments: {' '.join(unknown)}"))
    given = {name: value for name, value in vars(parsed).items() if value is not None}
    prepare(given)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    level = logging.ERROR if parsed.quiet else logging.INFO if parsed.verbose else logging.WARNING
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(terminal.notices(level))
            stack.enter_context(_ending_as_on_ctrl_c())
            if sys.stderr.isatty() and not parsed.quiet:
                stack.enter_context(progress.display())
            from nnport.converter.cli import commands

            status, text = commands.run(given)
        if text:
            print(text, flush=True)
    except NnportError as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 2 if isinstance(failure, UsageError) else 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as failure:
        if parsed.verbose:
            raise
        print(one_line(f"error: nnport or a plugin has a bug: {failure!r}. -v shows where."), file=sys.stderr)
        return 1
    return status


@contextlib.contextmanager
def _ending_as_on_ctrl_c() -> Iterator[None]:
    """Being terminated, or losing the terminal, cleans up too. A signal that is ignored, as under nohup, stays so."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)]
    before = {number: handler for number in numbers if (handler := signal.getsignal(number)) != signal.SIG_IGN}

    def interrupt(*_: object) -> NoReturn:
        for number in before:  # A closing terminal sends two, and the second would cut the clean-up short.
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in before:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
