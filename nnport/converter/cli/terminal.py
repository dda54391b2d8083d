"""Text on its way to a terminal."""

import contextlib
import logging
import sys
from collections.abc import Iterator, Sequence

from nnport.errors import log, one_line


def table(rows: Sequence[Sequence[object]]) -> str:
    """Columns, each as wide as its cells; the last is left ragged."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(one_line(prefix + record.getMessage()), file=sys.stderr)


@contextlib.contextmanager
def notices(level: int) -> Iterator[None]:
    handler, before = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(level)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before)
