"""Rounding a matrix to 4 bits, with a scale and a zero point for each block of a row."""

from typing import NamedTuple

import numpy as np

from nnport.ir import Array, DType, dtypes
from nnport.transforms.quantize.rounding import pass_errors_on
from nnport.transforms.quantize.statistics import Moments

BLOCK_SIZE = 32
_SHARES = (1, 0.94, 0.88, 0.82, 0.75, 0.68)  # Of a block's range, that its levels may cover.
_MOST_AT_ONCE = 1 << 16  # Weights, so that the search for scales stays in the processor's cache.
_HALF = np.finfo(np.float16)


class Grid(NamedTuple):
    """[rows, blocks, 1] each. The scales are values of float16."""

    scales: Array
    zero_points: Array
    limits: tuple[int, int]

    def levels(self, blocks: Array) -> Array:
        levels: Array = (np.rint(blocks / self.scales) + self.zero_points).clip(*self.limits)
        return levels

    def real(self, levels: Array) -> Array:
        real: Array = (levels - self.zero_points) * self.scales
        return real


def in_blocks(matrix: Array) -> Array:
    return matrix.reshape(len(matrix), -1, BLOCK_SIZE)


def fits(matrix: Array) -> bool:
    """Whether its rows are whole blocks, whose scales float16 holds."""
    largest = float(max(matrix.max(), -matrix.min()))
    return not matrix.shape[1] % BLOCK_SIZE and 64 * float(_HALF.smallest_normal) < largest < float(_HALF.max)


def at_least_in_half(scales: Array) -> Array:
    """The next values of float16, where it has any that near."""
    with np.errstate(over="ignore"):
        above = np.nextafter(scales.astype(np.float16), np.float16(np.inf)).astype(np.float32)
    return np.where((above < 2 * scales) | (scales == 0), above, scales)


def best_grid(matrix: Array, dtype: DType, importance: Array | None = None) -> Grid:
    """For each block the range with the least squared error, in which a weight counts by its input's energy.

    Where that is not known, nothing is cut off: the largest weights often meet the largest inputs.
    """
    limits, blocks = dtypes.limits(dtype), in_blocks(matrix)
    if importance is None:
        return _covering(*_range(blocks), limits)
    weights = importance.reshape(blocks.shape[1:])
    step = max(_MOST_AT_ONCE // matrix.shape[1], 1)
    found = [_search(blocks[start : start + step], weights, limits) for start in range(0, len(blocks), step)]
    return Grid(
        np.concatenate([each.scales for each in found]), np.concatenate([each.zero_points for each in found]), limits
    )


def _range(blocks: Array) -> tuple[Array, Array]:
    return blocks.min(-1, keepdims=True, initial=0), blocks.max(-1, keepdims=True, initial=0)


def _search(blocks: Array, importance: Array, limits: tuple[int, int]) -> Grid:
    blocks = np.ascontiguousarray(blocks)
    low, high = _range(blocks)
    grids = [_covering(low * share, high * share, limits) for share in _SHARES]
    errors = [np.einsum("rbi,bi->rb", np.square(each.real(each.levels(blocks)) - blocks), importance) for each in grids]
    best = np.argmin(errors, 0)[..., np.newaxis]
    scales, zero_points, _ = zip(*grids)
    return Grid(np.choose(best, scales), np.choose(best, zero_points), limits)


def _covering(low: Array, high: Array, limits: tuple[int, int]) -> Grid:
    """Levels with a sign have a zero point of 0."""
    scales = np.maximum(low / limits[0], high / limits[1]) if limits[0] else (high - low) / limits[1]
    scales = np.maximum(scales, _HALF.smallest_normal).astype(np.float16).astype(np.float32)
    return Grid(scales, np.zeros_like(scales) if limits[0] else np.rint(-low / scales).clip(*limits), limits)


def with_feedback(matrix: Array, grid: Grid, moments: Moments) -> Array:
    """The levels, in blocks."""
    scales, zero_points = (np.ascontiguousarray(each[..., 0].T) for each in grid[:2])
    lows, highs = ((limit - zero_points) for limit in grid.limits)

    def nearest(column: int, wanted: Array, _: Array) -> Array:
        block = column // BLOCK_SIZE
        steps: Array = np.rint(wanted / scales[block]).clip(lows[block], highs[block]) * scales[block]
        return steps

    exact = np.ascontiguousarray(matrix.T)[np.newaxis]
    return grid.levels(in_blocks(pass_errors_on(exact, moments, False, nearest)[0].T))
