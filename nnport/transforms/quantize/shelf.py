"""Values that wait in a temporary file, so that memory does not grow with a model or its data."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

from nnport.ir import Array, Constant


class Shelf:
    """The file goes when nothing on it is needed any more."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, value: Any) -> Callable[[], Any]:
        """The function that fetches the value."""
        offset = self._file.seek(0, os.SEEK_END)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

        def fetch() -> Any:
            self._file.seek(offset)
            return pickle.load(self._file)

        return fetch

    def constant(self, array: Array) -> Constant:
        return Constant.derived(self.put(array), [], array.dtype, array.shape)
