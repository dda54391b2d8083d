"""Feeds from an .npy or .npz file with samples along the first axis, a folder of those or of images, or a program."""

import os
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from nnport.converter.conversion.data import images
from nnport.converter.conversion.editing.plan import PortEdit
from nnport.converter.conversion.generation.decoders import Decoder
from nnport.errors import BadData, NnportError
from nnport.ir import Array, TensorInfo, dtypes, shapes
from nnport.runtimes.runtime import Feed

_ARRAYS = (".npy", ".npz")


class Samples:
    """They are read anew on each pass, so that memory does not follow their number.

    `pixel_range` is what float inputs take for black and white. Without one, `needs_range` makes it an error that an
    input's scale is unclear. The `dispensable` inputs are fed only if the data names them, and a `decoder` needs only
    its tokens.
    """

    def __init__(
        self,
        data: Any,
        ports: Sequence[PortEdit],
        pixel_range: tuple[float, float] | None = None,
        needs_range: bool = False,
        dispensable: Collection[str] = (),
        decoder: Decoder | None = None,
    ) -> None:
        self._decoder, dispensable = decoder, {*dispensable, *(decoder.implied if decoder else ())}
        self._data, self._pixel_range, self._needs_range = data, pixel_range, needs_range
        self._ports = {TensorInfo(port.name, port.dtype, port.shape): port for port in ports}
        self._inputs = [tensor for tensor in self._ports if tensor.name not in dispensable] or list(self._ports)
        self.used_files: set[Path] = set()
        self.unused_files: set[Path] = set()  # Of a folder, as far as it has been read.

    def __iter__(self) -> Iterator[Feed]:
        return map(self._decoder.completed, self._batches()) if self._decoder else self._batches()

    def _batches(self) -> Iterator[Feed]:
        """Single samples are gathered into a batch where the model's is fixed; the last is filled up by repeating."""
        size = max((t.shape[0] for t in self._inputs if t.shape and isinstance(t.shape[0], int)), default=1)
        batch: list[Feed] = []
        for where, loaded in self._sources():
            for feed, is_single in self._feeds(loaded, where):
                if not is_single or size == 1:
                    yield feed
                    continue
                batch.append(feed)
                if len(batch) == size:
                    yield _joined(batch)
                    batch = []
        if batch:
            yield _joined((batch * size)[:size])

    def _sources(self) -> Iterator[tuple[str, Any]]:
        """Arrays and mappings of them, each with how a message refers to it."""
        data = self._data
        if isinstance(data, str | os.PathLike):
            yield from self._files(Path(data))
        elif isinstance(data, Mapping) or hasattr(data, "__array__") or not isinstance(data, Iterable):
            yield "The data", data
        elif (first := next(iter(data), None)) is None:
            raise BadData("The data holds no samples.")
        elif isinstance(first, Number):
            yield "The data", list(data)
        else:
            yield from ((f"Item {index} of the data", item) for index, item in enumerate(data))

    def _files(self, path: Path) -> Iterator[tuple[str, Any]]:
        if not path.exists():
            raise BadData(f"The data {path} does not exist.")
        for file in _walk(path, set()) if path.is_dir() else [path]:
            is_hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if is_hidden or (loaded := self._load(file)) is None:
                self.unused_files.add(file)
            else:
                self.used_files.add(file)
                yield str(file), loaded
        if not self.used_files:
            what = f"The folder {path} holds no" if path.is_dir() else f"{path} is no"
            raise BadData(f"{what} .npy or .npz file and no image. The model takes {self._expected}.")

    @property
    def _expected(self) -> str:
        return ", ".join(f"{tensor.label} as {tensor.type}" for tensor in self._inputs)

    def _load(self, path: Path) -> Any:
        if path.suffix.lower() not in _ARRAYS:
            return self._picture(path)
        try:
            loaded = np.load(path, mmap_mode="r")
            if isinstance(loaded, np.ndarray):
                return loaded
            with loaded:
                return dict(loaded)
        except (EOFError, OSError, ValueError, zipfile.BadZipFile) as failure:
            reason = "it holds no plain numpy array" if "pickle" in str(failure) else failure
            raise BadData(f"Cannot read {path}: {reason}. The model takes {self._expected}.") from None

    def _picture(self, path: Path) -> Array | None:
        try:
            pixels = images.load(path)
        except NnportError:
            raise
        except Exception:  # Each of Pillow's readers fails in its own way.
            return None
        port = self._ports[self._only_input(str(path))]
        return self._in_range(images.fitted(pixels, port, path), port, f"{path} is an image")

    def _in_range(self, pixels: Array, port: PortEdit, subject: str) -> Array:
        if not dtypes.is_float(port.dtype):
            return pixels
        if self._pixel_range is not None:
            black, white = self._pixel_range
            return black + pixels.astype(np.float32) * ((white - black) / images.WHITE)
        if self._needs_range and not images.takes_raw_values(port):
            raise BadData(
                f"{subject}, from 0 to 255, and the model does not say in what range {port.name!r} takes its floats.",
                "Give black and white, as in --pixel-range 0,1 or --pixel-range 0,255. "
                "Or build the scaling into the model with --mean-values and --scale-values.",
            )
        return pixels

    def _feeds(self, loaded: Any, where: str) -> Iterator[tuple[Feed, bool]]:
        arrays = self._by_input(loaded, where)
        firsts = {shapes.anonymous(tensor.shape[:1]) for tensor in arrays if tensor.shape}
        for tensor, array in arrays.items():  # Beside another batch, a fixed first axis is none.
            if len(firsts) > 1 and shapes.is_static(tensor.shape) and array.shape == tensor.shape:
                arrays[tensor] = array[np.newaxis]
        stacks = {tensor: _stacked(array, tensor, where) for tensor, array in arrays.items()}
        counts = {len(stack) for stack in stacks.values()}
        if len(counts - {1}) > 1:
            raise BadData(f"{where} holds different numbers of samples for the inputs: {sorted(counts)}.")
        is_single = any(not _fits(stack.shape[1:], tensor.shape) for tensor, stack in stacks.items())
        for index in range(max(counts)):
            yield {t.name: self._value(stack, index, t, where) for t, stack in stacks.items()}, is_single

    def _value(self, stack: Array, index: int, tensor: TensorInfo, where: str) -> Array:
        """Narrow integers for a float input are pixels or sound as they are stored, which few models take."""
        sample, port = np.asarray(stack[index % len(stack)]), self._ports[tensor]
        if dtypes.is_float(tensor.dtype) and sample.dtype.kind in "iu" and sample.dtype.itemsize <= 2:
            is_unclear = self._needs_range and np.abs(sample, dtype=np.int32).max(initial=0) > 1
            if sample.dtype == np.uint8 and (is_unclear or self._pixel_range):
                sample = self._in_range(sample, port, f"{where} holds uint8")
            elif is_unclear and not images.takes_raw_values(port):
                raise BadData(
                    f"{where} holds {sample.dtype}, and the model does not say in what range {tensor.label} takes its "
                    "floats. Give floats in that range."
                )
        return _typed(sample, tensor, where)

    def _only_input(self, where: str) -> TensorInfo:
        if len(self._inputs) != 1:
            names = ", ".join(tensor.label for tensor in self._inputs)
            raise BadData(f"{where} feeds one input, but the model takes {names}. Give an .npz with these names.")
        return self._inputs[0]

    def _by_input(self, loaded: Any, where: str) -> dict[TensorInfo, Array]:
        if not isinstance(loaded, Mapping):
            return {self._only_input(where): _array(loaded, where)}
        if len(loaded) == len(self._inputs) == 1:
            return {self._inputs[0]: _array(next(iter(loaded.values())), where)}
        given = {str(name).removesuffix(":0"): value for name, value in loaded.items()}
        found = {}
        for tensor, port in self._ports.items():
            aliases = set(port.tensor.description.aliases) - {each.name.removesuffix(":0") for each in self._ports}
            if names := [name for name in (tensor.name.removesuffix(":0"), *sorted(aliases)) if name in given]:
                found[tensor] = _array(given[names[0]], where)
        for tensor in self._inputs:
            if tensor not in found:
                raise BadData(f"{where} has no array for {tensor.label}, {tensor.type}. It has {list(loaded)}.")
        return found


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """A folder's files in order, those of linked folders too, each folder once."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            yield from () if path.resolve() in seen else _walk(path, seen)
        elif path.is_file() or not path.exists():  # A pipe would never end, and a broken link is worth naming.
            yield path


def _array(value: Any, where: str) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError):
        raise BadData(f"{where} is neither an array nor a dict of arrays by the inputs' names.") from None


def _fits(sizes: Sequence[int], shape: shapes.Shape | None) -> bool:
    if shape is None:
        return True
    return len(sizes) == len(shape) and all(size == dim or not isinstance(dim, int) for size, dim in zip(sizes, shape))


def _stacked(array: Array, tensor: TensorInfo, where: str) -> Array:
    """The array as a stack of values for the input, each whole or a batch of one."""
    shape, is_filled = tensor.shape, array.shape[:1] != (0,)  # Further axes may be empty, as a cache is at first.
    if is_filled and array.ndim and shape is not None and _fits(array.shape[1:], shape):
        return array
    if is_filled and array.ndim and (shape is None or (shape and _fits(array.shape[1:], shape[1:]))):
        return array[:, np.newaxis]
    if is_filled and _fits(array.shape, shape):
        return array[np.newaxis]
    if is_filled and shape and _fits(array.shape, shape[1:]):
        return array[np.newaxis, np.newaxis]
    wanted = shapes.describe(shape and ("samples", *shape[1:]))
    problem = "has the shape" if is_filled else "is empty, with the shape"
    raise BadData(f"{where} {problem} {list(array.shape)}, but {tensor.label} needs {wanted}.")


def _typed(sample: Array, tensor: TensorInfo, where: str) -> Array:
    if tensor.dtype == dtypes.STRING:
        return sample.astype(object)
    needs = f"{tensor.label} needs {tensor.type}"
    if sample.dtype.kind not in "biuf":
        raise BadData(f"{where} holds {sample.dtype}, but {needs}.")
    with np.errstate(all="ignore"):
        typed = sample.astype(tensor.dtype)
    if not (np.isfinite(sample).all() and np.isfinite(typed).all()):
        raise BadData(f"{where} holds NaN or infinite values; {needs}.")
    if not dtypes.is_float(tensor.dtype) and not np.array_equal(typed, sample):
        raise BadData(f"{where} holds values from {sample.min():g} to {sample.max():g} that do not fit: {needs}.")
    return typed


def _joined(batch: list[Feed]) -> Feed:
    return {
        name: np.concatenate([feed[name] for feed in batch]) if each.ndim else each for name, each in batch[0].items()
    }
