"""The failures that a user can cause, and the notices that a user should read."""

import logging

log = logging.getLogger("nnport")


def one_line(text: str) -> str:
    """A model's names may hold control characters, which must neither act on a terminal nor start a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class NnportError(Exception):
    """The work cannot be done. The message says why, and what to do next. Each argument is a line of it."""

    def __str__(self) -> str:
        return "\n".join(one_line(str(line)) for line in self.args)


class UsageError(NnportError):
    """The options are malformed or contradict each other."""


class Unsupported(NnportError):
    """One operation cannot be expressed exactly. Whoever catches this adds which operation it was."""


class NotKnown(Unsupported):
    """A rank, size or value is only known at run time. A rewrite rule that meets this declines."""


class InvalidOperation(NnportError):
    """An operation's inputs do not fit its definition."""


def did_you_mean(wrong: str, choices: list[str]) -> str:
    """A sentence that offers the choices nearest to a mistyped name, or nothing."""
    import difflib

    nearest = difflib.get_close_matches(wrong, choices, n=3, cutoff=0.5)
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
