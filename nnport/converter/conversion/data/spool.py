"""Reading a program's iterable more than once."""

import itertools
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any


class Spool:
    """What an iterable gives, which may be only once or in another order each time. It waits in a file."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._items, self._offsets = iter(items), list[int]()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __iter__(self) -> Iterator[Any]:
        for index in itertools.count():
            if index == len(self._offsets):
                for item in itertools.islice(self._items, 1):
                    self._offsets.append(self._file.seek(0, os.SEEK_END))
                    pickle.dump(item, self._file)
            if index == len(self._offsets):
                return
            self._file.seek(self._offsets[index])
            yield pickle.load(self._file)


def repeatable(data: Any) -> Any:
    is_so = not isinstance(data, Iterable) or isinstance(data, Mapping | Sequence | Spool) or hasattr(data, "__array__")
    return data if is_so else Spool(data)
