"""The prior boxes of an SSD detector. They follow from the sizes of a feature map and of the image."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.openvino.attributes import Floats
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Array, Builder, TensorInfo

_MOST_BOXES = 1 << 22


class _Box(NamedTuple):
    """In pixels, around the centre of a cell."""

    width: float
    height: float
    right: float = 0
    down: float = 0
    is_cropped: bool = False


class Sizes(NamedTuple):
    min_size: Floats = ()
    max_size: Floats = ()
    aspect_ratio: Floats = ()
    flip: bool = False
    fixed_size: Floats = ()
    fixed_ratio: Floats = ()
    density: Floats = ()
    scale_all_sizes: bool = True
    min_max_aspect_ratios_order: bool = True

    @property
    def oblong(self) -> list[float]:
        """The aspect ratios other than 1, each once."""
        ratios = [1.0]
        for ratio in self.aspect_ratio:
            if all(abs(ratio - each) >= 1e-6 for each in ratios):
                ratios += [ratio, 1 / ratio] if self.flip else [ratio]
        return ratios[1:]

    def boxes(self, unit: float) -> Iterator[_Box]:
        """`unit` is what the smallest sizes are given in."""
        for size, density in zip(self.fixed_size, self.density, strict=True):
            if density**2 > _MOST_BOXES:
                raise Unsupported("it has too many boxes")
            pitch = size // int(density)
            shifts = [(place + 0.5) * pitch - size // 2 for place in range(int(density))]
            for ratio, down, right in itertools.product(self.fixed_ratio or [1, *self.oblong], shifts, shifts):
                yield _stretched(size, ratio)._replace(right=right, down=down, is_cropped=True)
        sizes = [size * unit for size in self.min_size]
        for index, size in enumerate(sizes):
            larger = [_stretched(math.sqrt(size * each), 1) for each in self.max_size[index : index + 1]]
            has_oblong = self.scale_all_sizes or index == len(sizes) - 1
            oblong = [_stretched(size if self.scale_all_sizes else sizes[0], r) for r in self.oblong if has_oblong]
            yield from [_Box(size, size), *(larger + oblong if self.min_max_aspect_ratios_order else oblong + larger)]


def _stretched(size: float, ratio: float) -> _Box:
    return _Box(size * math.sqrt(ratio), size / math.sqrt(ratio))


@lowers("PriorBox")
def prior_box(
    b: Builder,
    grid: TensorInfo,
    image: TensorInfo,
    *,
    sizes: Sizes,
    offset: float,
    step: float = 0,
    clip: bool = False,
    variance: Floats = (),
) -> TensorInfo:
    """Unless it scales all sizes, they and the step are fractions of the image's height, as in MXNet."""
    unit = 1 if sizes.scale_all_sizes else image.ints[0]
    step = unit / grid.ints[0] if step == -1 and not sizes.scale_all_sizes else step * unit
    steps = [step, step] if step else np.divide(image.ints, grid.ints).tolist()
    corners = _corners(list(sizes.boxes(unit)), grid.ints, image.ints, steps, offset if step else 0.5)
    return _with_variances(b, corners, clip, variance)


@lowers("PriorBoxClustered")
def clustered_prior_box(
    b: Builder,
    grid: TensorInfo,
    image: TensorInfo,
    *,
    width: Floats,
    height: Floats,
    offset: float,
    step: float = 0,
    step_h: float = 0,
    step_w: float = 0,
    clip: bool = True,
    variance: Floats = (),
) -> TensorInfo:
    steps = [step_h or step, step_w or step]
    steps = steps if any(steps) else np.divide(image.ints, grid.ints).tolist()
    boxes = [_Box(*pair) for pair in zip(width, height, strict=True)]
    return _with_variances(b, _corners(boxes, grid.ints, image.ints, steps, offset), clip, variance)


def _corners(boxes: list[_Box], grid: list[int], image: list[int], steps: Sequence[float], offset: float) -> Array:
    """As [row, column, box, 4], in fractions of the image. The grid, the image and the steps have the height first."""
    if math.prod(grid) * len(boxes) > _MOST_BOXES:
        raise Unsupported("it has too many boxes")
    table = np.array(boxes, float)
    cells = np.moveaxis(np.indices(grid), 0, -1)[:, :, None, ::-1]
    centres, reach = (cells + offset) * steps[::-1] + table[:, 2:4], table[:, :2] / 2
    with np.errstate(all="ignore"):
        low, high = (centres - reach) / image[::-1], (centres + reach) / image[::-1]
    return np.where(table[:, 4:], np.concatenate([low.clip(0), high.clip(None, 1)], 3), np.concatenate([low, high], 3))


def _with_variances(b: Builder, corners: Array, clip: bool, variance: Floats) -> TensorInfo:
    rows = [corners.clip(0, 1) if clip else corners, np.broadcast_to(variance or 0.1, corners.shape)]
    return b.constant(np.reshape(rows, (2, -1)), np.float32)
