"""A user's samples: an .npy or .npz file with samples along the first axis, or a folder of those or of images."""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nnport.converter.conversion.editing import layouts
from nnport.errors import NnportError, log
from nnport.ir import Array, TensorInfo, dtypes, shapes
from nnport.runtimes.runtime import Feed

_ARRAYS = (".npy", ".npz")
_IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")


class Samples:
    """Feeds for a model's inputs, read anew on each pass so that memory does not follow their number.

    From Python, the data may also be an array or a mapping of arrays. Images become RGB (or grey) values from 0 to
    255; `preprocessed` says that the model is known to take those.
    """

    def __init__(self, data: Any, inputs: Sequence[TensorInfo], preprocessed: bool = False) -> None:
        self.inputs = list(inputs)
        self.sources = _files(Path(data)) if isinstance(data, str | os.PathLike) else [data]
        images = [each for each in self.sources if isinstance(each, Path) and each.suffix.lower() in _IMAGES]
        if images and not preprocessed and all(dtypes.is_float(tensor.dtype) for tensor in inputs):
            log.warning("Images are fed as 0 to 255. For another range, give --mean-values and --scale-values.")

    def __iter__(self) -> Iterator[Feed]:
        """Single samples are gathered into a batch where the model's is fixed; the last is filled up by repeating."""
        size = max((t.shape[0] for t in self.inputs if t.shape and isinstance(t.shape[0], int)), default=1)
        batch: list[Feed] = []
        for source in self.sources:
            for feed, is_single in self._feeds(source):
                if not is_single or size == 1:
                    yield feed
                    continue
                batch.append(feed)
                if len(batch) == size:
                    yield _joined(batch)
                    batch = []
        if batch:
            yield _joined((batch * size)[:size])

    def _feeds(self, source: Any) -> Iterator[tuple[Feed, bool]]:
        where = str(source) if isinstance(source, Path) else "The data"
        arrays = self._by_input(self._load(source) if isinstance(source, Path) else source, where)
        stacks = {tensor: _stacked(array, tensor, where) for tensor, array in arrays.items()}
        counts = {len(stack) for stack in stacks.values()}
        if len(counts - {1}) > 1:
            raise NnportError(f"{where} holds different numbers of samples for the inputs: {sorted(counts)}.")
        is_single = any(not _fits(stack.shape[1:], tensor.shape) for tensor, stack in stacks.items())
        for index in range(max(counts)):
            yield {t.name: _typed(stack[index % len(stack)], t, where) for t, stack in stacks.items()}, is_single

    def _load(self, path: Path) -> Any:
        try:
            if path.suffix.lower() in _IMAGES:
                return _image(path, self._only_input(str(path)))
            loaded = np.load(path, mmap_mode="r")
            if isinstance(loaded, np.ndarray):
                return loaded
            with loaded:
                return dict(loaded)
        except (EOFError, OSError, ValueError, zipfile.BadZipFile) as failure:
            expected = ", ".join(f"{tensor.label} as {tensor.type}" for tensor in self.inputs)
            reason = "it holds no plain numpy array" if "pickle" in str(failure) else failure
            raise NnportError(f"Cannot read {path}: {reason}. The model takes {expected}.") from None

    def _only_input(self, where: str) -> TensorInfo:
        if len(self.inputs) != 1:
            names = ", ".join(tensor.label for tensor in self.inputs)
            raise NnportError(f"{where} feeds one input, but the model takes {names}. Give an .npz with these names.")
        return self.inputs[0]

    def _by_input(self, loaded: Any, where: str) -> dict[TensorInfo, Array]:
        if not isinstance(loaded, Mapping):
            return {self._only_input(where): np.asarray(loaded)}
        if len(loaded) == len(self.inputs) == 1:
            return {self.inputs[0]: np.asarray(*loaded.values())}
        arrays = {name.removesuffix(":0"): np.asarray(array) for name, array in loaded.items()}
        for tensor in self.inputs:
            if tensor.name.removesuffix(":0") not in arrays:
                raise NnportError(f"{where} has no array for {tensor.label}, {tensor.type}. It has {list(loaded)}.")
        return {tensor: arrays[tensor.name.removesuffix(":0")] for tensor in self.inputs}


def flattened(value: Any) -> Array:
    """A result as one array; that of a sequence or a map holds all of its values."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list):
        return np.concatenate([flattened(each).reshape(-1) for each in value] or [np.zeros(0)])
    return np.zeros(0) if value is None else np.asarray(value)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise NnportError(f"The data {path} does not exist.")
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.suffix.lower() in _ARRAYS + _IMAGES)
    files = sorted(file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts))
    if not files:
        raise NnportError(f"The folder {path} holds no .npy or .npz files and no images.")
    return files


def _fits(sizes: Sequence[int], shape: shapes.Shape | None) -> bool:
    if shape is None:
        return True
    return len(sizes) == len(shape) and all(size == dim or not isinstance(dim, int) for size, dim in zip(sizes, shape))


def _stacked(array: Array, tensor: TensorInfo, where: str) -> Array:
    """The array as a stack of values for the input, each whole or a batch of one."""
    shape = tensor.shape
    if array.size and array.ndim and shape is not None and _fits(array.shape[1:], shape):
        return array
    if array.size and array.ndim and (shape is None or (shape and _fits(array.shape[1:], shape[1:]))):
        return array[:, np.newaxis]
    if array.size and _fits(array.shape, shape):
        return array[np.newaxis]
    if array.size and shape and _fits(array.shape, shape[1:]):
        return array[np.newaxis, np.newaxis]
    wanted = shapes.describe(shape and ("samples", *shape[1:]))
    problem = "has the shape" if array.size else "is empty, with the shape"
    raise NnportError(f"{where} {problem} {list(array.shape)}, but {tensor.label} needs {wanted}.")


def _typed(sample: Array, tensor: TensorInfo, where: str) -> Array:
    sample = np.asarray(sample)
    if tensor.dtype == dtypes.STRING:
        return sample.astype(object)
    needs = f"{tensor.label} needs {tensor.type}"
    if sample.dtype.kind not in "biuf":
        raise NnportError(f"{where} holds {sample.dtype}, but {needs}.")
    with np.errstate(all="ignore"):
        typed = sample.astype(tensor.dtype)
    if not (np.isfinite(sample).all() and np.isfinite(typed).all()):
        raise NnportError(f"{where} holds NaN or infinite values; {needs}.")
    if not dtypes.is_float(tensor.dtype) and not np.array_equal(typed, sample):
        raise NnportError(f"{where} holds values from {sample.min():g} to {sample.max():g} that do not fit: {needs}.")
    return typed


def _joined(batch: list[Feed]) -> Feed:
    return {
        name: np.concatenate([feed[name] for feed in batch]) if each.ndim else each for name, each in batch[0].items()
    }


def _image(path: Path, tensor: TensorInfo) -> Array:
    """One picture as a value of the input, with a batch of one."""
    from PIL import Image, ImageOps

    dims = (None,) * 4 if tensor.shape is None else tensor.shape
    axis = next((a for count in (3, 1, 4) if (a := layouts.channel_axis(tensor, None, count)) is not None), None)
    if len(dims) not in (3, 4) or axis not in (len(dims) - 3, len(dims) - 1) or dims[axis] not in (1, 3, 4):
        raise NnportError(f"{path} is an image, but {tensor.label} is {tensor.type}. Give arrays instead.")
    channels_first = axis == len(dims) - 3
    height, width = dims[-2:] if channels_first else dims[-3:-1]
    with Image.open(path) as opened:
        if opened.mode.startswith(("I", "F")):
            raise NnportError(f"{path} has more than 8 bits a pixel, so its range is unclear. Give arrays instead.")
        picture = ImageOps.exif_transpose(opened).convert({1: "L", 3: "RGB", 4: "RGBA"}[tensor.size(axis)])
    size = [dim if isinstance(dim, int) else own for dim, own in zip((width, height), picture.size)]
    pixels: Array = np.atleast_3d(np.asarray(picture.resize((size[0], size[1]), Image.Resampling.BILINEAR)))
    if tensor.dtype == np.int8:
        pixels = pixels.astype(np.int16) - 128
    pixels = pixels.transpose(2, 0, 1) if channels_first else pixels
    return pixels[np.newaxis]
