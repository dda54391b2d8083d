"""Keeping this machine's folders out of what may be passed on."""

import os
import re
from pathlib import Path

_ABSOLUTE = re.compile(r"(?<![\w./\\])(?:[A-Za-z]:)?[/\\][^\s'\":]+[/\\]")


def without_folders(message: str, *known: Path) -> str:
    """A runtime's message with file names for paths. A tensor's name may look like one, but names no real folder."""
    for folder in known:  # They may hold spaces.
        message = re.sub(re.escape(str(folder)) + r"[/\\]", "", message) if folder.name else message
    return _ABSOLUTE.sub(lambda match: "" if os.path.isdir(match[0]) else match[0], message)  # noqa: PTH112
