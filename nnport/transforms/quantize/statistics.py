"""What calibration remembers of a tensor. None of it grows with the number of samples."""

import math
from collections.abc import Iterator

import numpy as np

from nnport.ir import Array

STEPS = 255
_LONGEST_BLOCK = 576
_CLIPPING_WEIGHT = 4  # The largest values matter more to later layers than their share of the squared error says.
_CENTRING = 0.95  # A little of the mean stays, as other samples have other means.


class Histogram:
    """Counts of values by the upper half of their float32 bits, so that no range need be known beforehand."""

    def __init__(self) -> None:
        self.counts = np.zeros(1 << 16, np.int64)
        self.low = self.high = 0.0

    def add(self, values: Array) -> None:
        self.counts += np.bincount(values.reshape(-1).view(np.uint32) >> 16, minlength=len(self.counts))
        self.low, self.high = min(self.low, float(values.min(initial=0))), max(self.high, float(values.max(initial=0)))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def is_finite(self) -> bool:
        return not self.counts.reshape(2, -1)[:, 0x7F80:].any()

    def best_range(self, floor: float, ceiling: float, headroom: float) -> tuple[float, float]:
        """The range with the least squared error of rounding and clipping, widened by `headroom`.

        Values beyond the floor and the ceiling are as good as those.
        """
        used = np.flatnonzero(self.counts)
        used = used[used & 0x7FFF > 0]  # Zero is exact in every range.
        middles = (used << 16 | 0x8000).astype(np.uint32).view(np.float32).astype(np.float64)
        low, high = max(self.low, floor), min(self.high, ceiling)
        values, counts = middles.clip(low, high), self.counts[used]
        shares = np.geomspace(1, 1 / 16, 64)
        lows, highs = low * shares[:, np.newaxis], high * shares[:, np.newaxis]
        below, above = [np.square(np.maximum(excess, 0)) @ counts for excess in (lows - values, values - highs)]
        rounding = np.square((highs.T - lows) / STEPS) / 12 * counts.sum()
        errors = rounding + _CLIPPING_WEIGHT * np.add.outer(below, above)
        first, second = np.unravel_index(errors.argmin(), errors.shape)
        return max(floor, headroom * lows[first, 0]), min(ceiling, headroom * highs[second, 0])


class Moments:
    """The means of a layer's inputs, and of their products within blocks of neighbouring ones."""

    def __init__(self, groups: int, columns: int) -> None:
        length = math.ceil(columns / math.ceil(columns / _LONGEST_BLOCK))
        self._blocks = [slice(start, min(start + length, columns)) for start in range(0, columns, length)]
        self._products = [np.zeros((groups, *[each.stop - each.start] * 2)) for each in self._blocks]
        self._sums = np.zeros((groups, columns))
        self._count = 0

    def add(self, patches: Array) -> None:
        patches = patches.astype(np.float64)
        self._count += patches.shape[1]
        self._sums += patches.sum(1)
        for block, products in zip(self._blocks, self._products):
            products += patches[..., block].swapaxes(1, 2) @ patches[..., block]

    @property
    def means(self) -> Array:
        return self._sums / max(self._count, 1)

    @property
    def energies(self) -> Array:
        """The mean square of each input."""
        return np.concatenate([np.diagonal(each, axis1=1, axis2=2) for _, each in self.blocks(False)], 1)

    def blocks(self, is_centred: bool) -> Iterator[tuple[slice, Array]]:
        for block, products in zip(self._blocks, self._products):
            means = self.means[:, block] * _CENTRING * is_centred
            yield block, products / max(self._count, 1) - means[:, :, np.newaxis] * means[:, np.newaxis]
