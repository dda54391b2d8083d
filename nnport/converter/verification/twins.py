"""Finding the tensors of a converted model that hold the values of the source's.

Names and layouts change in a conversion, so twins are found by their values. Each is only a guess, until it is tried.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnport.ir import Array, DType, dtypes
from nnport.ir.analysis.quantization import QuantParams

_SAMPLED = 256  # Elements of each value.
_FARTHEST = 0.7  # Beside the spread of the source's values.
_OFF_THE_GRID = 0.2  # Counts against floats between a quantized tensor's steps, as inside a layer.
_MOST_AXES = 5


class Twin(NamedTuple):
    source: str
    name: str
    perm: tuple[int, ...] | None  # Of the source's axes.
    qparams: QuantParams | None  # Where the source has integers.

    def as_source(self, value: Array, like: Array) -> Array:
        """The converted model's value, in the layout and the units of the source's."""
        value = _in_units(value, like.dtype, self.qparams)
        if value.size != like.size:
            return value
        if self.perm is None:
            return value.reshape(like.shape)
        return value.reshape(like.transpose(self.perm).shape).transpose(np.argsort(self.perm))

    def as_converted(self, value: Array, like: Array) -> Array:
        arranged = (value if self.perm is None else value.transpose(self.perm)).reshape(like.shape)
        if self.qparams and dtypes.is_float(like.dtype):
            scale, zero = self.qparams.scalars
            return ((arranged.astype(np.float32) - zero) * np.float32(scale)).astype(like.dtype)
        return np.array(
            arranged.astype(np.int64) + _shift(value.dtype, like.dtype) if self.qparams else arranged,
            like.dtype,
            order="C",
        )


def _shift(before: DType, after: DType) -> int:
    """From int8 to the uint8 that stands for the same, and back."""
    return dtypes.limits(after)[0] - dtypes.limits(before)[0] if before.itemsize == after.itemsize else 0


def _in_units(value: Array, dtype: DType, qparams: QuantParams | None) -> Array:
    if qparams is None:
        return value
    if not dtypes.is_float(value.dtype):
        return value.astype(np.float64) + _shift(value.dtype, dtype)
    scale, zero = qparams.scalars
    return np.clip(value.astype(np.float64) / scale + zero, *dtypes.limits(dtype))


def find(
    sources: Mapping[str, Sequence[Array]], qparams: Mapping[str, QuantParams], converted: Mapping[str, Sequence[Array]]
) -> list[Twin]:
    """The pairs in which each is the nearest to the other, in the source's order. Of equals, the first counts."""
    groups: dict[tuple[object, ...], list[str]] = defaultdict(list)  # By sizes, type and shape.
    for name, values in converted.items():
        if values[0].dtype.kind in "iu" or dtypes.is_float(values[0].dtype):
            groups[_sizes(values), values[0].dtype, _squeezed(values)].append(name)
    samples = {key: np.stack([_sample(converted[name]) for name in names]) for key, names in groups.items()}
    position = {name: index for index, name in enumerate(converted)}

    nearest: dict[str, tuple[float, Twin]] = {}  # By the converted model's name.
    for source, values in sources.items():
        grid, found = qparams.get(source), []
        own = None if dtypes.is_float(values[0].dtype) else grid
        for key in (key for key in groups if key[0] == _sizes(values)):
            if own or dtypes.is_float(samples[key].dtype):
                theirs = _in_units(samples[key], values[0].dtype, own).astype(np.float64)
                steps = theirs / grid.scalars[0] if grid and not own else theirs
                penalties = _OFF_THE_GRID * (np.abs(steps - np.rint(steps)).max(1) > 0.05) if grid else 0
                for perm in _layouts(values, key[2]):
                    distances = _distances(theirs, _sample([v if perm is None else v.transpose(perm) for v in values]))
                    distances = np.where(distances < _FARTHEST, distances + penalties, np.inf)
                    name = groups[key][best := int(distances.argmin())]
                    found.append((float(distances[best]), position[name], Twin(source, name, perm, own)))
        distance, _, twin = min(found, key=lambda each: each[:2], default=(np.inf, 0, None))
        if twin and distance < nearest.get(twin.name, (np.inf,))[0]:
            nearest[twin.name] = distance, twin
    by_source = {twin.source: twin for _, twin in nearest.values()}
    return [by_source[source] for source in sources if source in by_source]


def _sizes(values: Sequence[Array]) -> tuple[int, ...]:
    return tuple(value.size for value in values)


def _squeezed(values: Sequence[Array]) -> tuple[int, ...]:
    return tuple(size for size in max(values, key=np.size).shape if size != 1)


def _layouts(values: Sequence[Array], shape: object) -> Iterator[tuple[int, ...] | None]:
    """The same order of elements, and each order of the axes that gives this shape, sizes of 1 aside."""
    yield None
    sizes = max(values, key=np.size).shape
    axes = [axis for axis, size in enumerate(sizes) if size != 1]
    if len(axes) <= _MOST_AXES and len({value.ndim for value in values}) == 1:
        for order in itertools.islice(itertools.permutations(axes), 1, None):
            if tuple(sizes[axis] for axis in order) == shape:
                yield *[axis for axis in range(len(sizes)) if axis not in axes], *order


@functools.lru_cache(256)
def _places(size: int) -> Array:
    return np.random.default_rng(0).integers(size, size=_SAMPLED) if size > _SAMPLED else np.arange(size)


def _sample(values: Sequence[Array]) -> Array:
    return np.concatenate([value.flat[_places(value.size)] for value in values])


def _distances(rows: Array, sample: Array) -> Array:
    """Rounded, so that the same values in two types are as near as each other. A constant has no twin."""
    if not (finite := np.isfinite(sample := sample.astype(np.float64))).all():
        rows, sample = rows[:, finite], sample[finite]
    with np.errstate(all="ignore"):
        differences, spread = rows - sample, np.linalg.norm(sample - sample.sum() / np.float64(sample.size))
        distances: Array = np.sqrt(np.einsum("ij,ij->i", differences, differences)) / spread
    return np.nan_to_num(distances.round(4), nan=np.inf)
