"""The failures that a user can cause, and the notices that a user should read."""

import logging
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

log = logging.getLogger("nnport")
_ABSOLUTE = re.compile(r"(?<![\w./\\])(?:[A-Za-z]:)?[/\\][^\s'\":]+[/\\]")


def one_line(text: str) -> str:
    """A model's names may hold control characters, which must neither act on a terminal nor start a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def without_folders(message: str, *known: Path) -> str:
    """A runtime's message with file names for paths. A tensor's name may look like one, but names no real folder."""
    for folder in known:  # They may hold spaces.
        message = re.sub(re.escape(str(folder)) + r"[/\\]", "", message) if folder.name else message
    return _ABSOLUTE.sub(lambda match: "" if os.path.isdir(match[0]) else match[0], message)  # noqa: PTH112


class NnportError(Exception):
    """The work cannot be done. The message says why, and what to do next. Each argument is a line of it."""

    def __str__(self) -> str:
        return "\n".join(one_line(str(line)) for line in self.args)


class UsageError(NnportError):
    """The options are malformed or contradict each other."""


class BadData(NnportError):
    """Samples for calibrating or verifying do not suit the model."""


class Unsupported(NnportError):
    """One operation cannot be expressed exactly. Whoever catches this adds which operation it was."""


class NotKnown(Unsupported):
    """A rank, size or value is only known at run time. A rewrite rule that meets this declines."""


class InvalidOperation(NnportError):
    """An operation's inputs do not fit its definition."""


Failures = Mapping[tuple[str, str], Collection[str]]  # For each operator and reason, the names of the operations.


class UnsupportedOperators(NnportError):
    """Every operation that cannot be converted, in one error."""

    def __init__(self, headline: str, failures: Failures, advice: str) -> None:
        # The operator, how many operations fail, the name of one, and why.
        self.rows = [(kind, len(names), next(iter(names)), why) for (kind, why), names in sorted(failures.items())]
        super().__init__(headline, *["  {} ({}), such as {!r}: {}".format(*row) for row in self.rows], advice)


def did_you_mean(wrong: str, choices: list[str]) -> str:
    """A sentence that offers the choices nearest to a mistyped name, or nothing."""
    import difflib

    nearest = difflib.get_close_matches(wrong, choices, n=3, cutoff=0.5)
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
