"""The constants in the .bin."""

import functools
import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path

import ml_dtypes
import numpy as np

from nnport.errors import NnportError
from nnport.frontends.files import lies_beside
from nnport.frontends.openvino import markup
from nnport.ir import Array, Constant, MappedFile, dtypes, shapes
from nnport.ir.ops.expansions.microsoft_packed import NORMAL_FLOATS

_UINT2, _UINT4 = np.dtype(ml_dtypes.uint2), np.dtype(ml_dtypes.uint4)


class Weights:
    """The file is opened for the first constant, as a model without any needs none."""

    def __init__(self, model: Path) -> None:
        self._model, self._path = model, model.with_suffix(".bin")
        self.files: list[Path] = []

    @functools.cached_property
    def _file(self) -> MappedFile:
        if not self._path.is_file():
            raise NnportError(f"its weights are missing. Put {self._path.name} beside it.")
        if not lies_beside(self._model, self._path.name):
            raise NnportError(f"{self._path.name} is a link that leads out of the model's folder. Copy the file there.")
        self.files.append(self._path)
        file = MappedFile(self._path)
        if file.data[:23] == b"version https://git-lfs":
            raise NnportError(f"{self._path.name} is a Git LFS pointer. Fetch the weights with `git lfs pull`.")
        return file

    def constant(self, data: Mapping[str, str]) -> Constant:
        """The value that a Const layer describes. The types that no target has become the next wider ones."""
        kind, shape = data["element_type"].lower(), markup.shape_of(data["shape"])
        if not shapes.is_static(shape):
            raise ValueError("a constant's shape is open")
        offset, length = int(data["offset"]), int(data["size"])
        if not math.prod(shape):
            return Constant.of(np.empty(shape, markup.dtype_of(kind)))
        stored: Callable[..., Constant] = functools.partial(self._stored, offset, length)
        if kind == "string":
            return _strings(stored(dtypes.UINT8, [length]).array().tobytes(), shape)
        if kind in ("u1", "bin"):
            bits = np.unpackbits(stored(dtypes.UINT8, [length]).array())
            return Constant.of(bits[: math.prod(shape)].reshape(shape))
        if kind == "u2":
            return Constant.derived(_as_bytes, [stored(_UINT2, shape)], _UINT4, shape)
        if kind == "nf4":
            return Constant.derived(_normal_floats, [stored(_UINT4, shape)], dtypes.FLOAT32, shape)
        if (dtype := markup.dtype_of(kind)) == dtypes.UNKNOWN:
            raise NnportError(f"it has weights of the type {kind}, which is not supported. Use others, such as u4.")
        if dtype == dtypes.BOOL:  # Any byte but 0 is true.
            return Constant.derived(np.asarray, [stored(dtypes.UINT8, shape)], dtype, shape)
        return stored(dtype, shape)

    def _stored(self, offset: int, length: int, dtype: dtypes.DType, shape: tuple[int, ...]) -> Constant:
        file = self._file
        try:
            return file.constant(offset, length, dtype, shape)
        except NnportError as failure:
            raise NnportError(f"in {self._path.name}, {failure}.") from None


def _as_bytes(values: Array) -> Array:
    return values.astype(np.uint8)


def _normal_floats(codes: Array) -> Array:
    return np.array(NORMAL_FLOATS, np.float32)[_as_bytes(codes)]


def _strings(packed: bytes, shape: tuple[int, ...]) -> Constant:
    """Their number, where each starts and where the last ends, and then their bytes."""
    bounds = np.frombuffer(packed, "<i4", math.prod(shape) + 1, 4).tolist()
    text = packed[4 + 4 * len(bounds) :]
    return Constant.of(np.array([text[a:z].decode() for a, z in pairwise(bounds)], object).reshape(shape))
