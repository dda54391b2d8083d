"""int4: the weights of matrix products in blocks of 4 bits, and all others in 8."""

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nnport import progress
from nnport.backends.target import QuantizationScheme
from nnport.errors import NnportError
from nnport.ir import Array, Builder, Constant, OperationInfo, UGraph, dtypes
from nnport.ir.precision import DYNAMIC_RANGE
from nnport.transforms.quantize import block_rounding
from nnport.transforms.quantize.bench import Bench
from nnport.transforms.quantize.block_rounding import BLOCK_SIZE
from nnport.transforms.quantize.copies import Copy
from nnport.transforms.quantize.layers import Layer
from nnport.transforms.quantize.rounding import Rounded, to_nearest
from nnport.transforms.quantize.shelf import Shelf
from nnport.transforms.quantize.statistics import Moments
from nnport.transforms.quantize.stretches import Flow, Stretch, Values, stretches_of
from nnport.transforms.quantize.weights import WeightsOnly

_ROWS_PER_SAMPLE = 2048
_SAMPLES_FOR_HARM = 3
# Layers that do this many times the harm of the mean weight stay in 8 bits, up to this share of the weights.
_SENSITIVE, _MOST_SENSITIVE = 1.5, 0.12


class _Blocks(NamedTuple):
    """What a DequantizeLinear takes, with a row for each output."""

    integers: Constant
    scales: Constant
    zero_points: Constant


class FourBits(WeightsOnly):
    """Its parts are the layers that can have 4 bits. One that is not chosen has 8, as do all the other layers."""

    def __init__(self, graph: UGraph, layers: Sequence[Layer], scheme: QuantizationScheme) -> None:
        super().__init__(graph, layers, scheme)
        unfit = {layer.weights for layer in layers if not _fits(layer)}
        self.parts = [layer for layer in layers if layer.weights not in unfit]
        self.names = [layer.name for layer in self.parts]
        self._shelf = Shelf()
        self._blocks: dict[Constant, _Blocks] = {}
        self._harms: dict[Constant, float] = {}  # The squared relative error that rounding them causes.
        self._is_calibrated = False

    def build(self, chosen: Collection[int]) -> UGraph:
        self._round_the_rest()
        copy, kept = Copy(self.graph), {layer.weights for part, layer in enumerate(self.parts) if part not in chosen}
        for layer in self.layers:
            operation = copy.operations[layer.operation]
            if layer.weights in self._blocks and layer.weights not in kept:
                b = Builder(operation.graph, operation.origin)
                rows = b.DequantizeLinear(*self._blocks[layer.weights], axis=1, block_size=BLOCK_SIZE)
                operation.set_input(1, b.Transpose(rows) if layer.axis else rows)
            else:
                self.quantize(layer, operation)
        copy.graph.metadata[DYNAMIC_RANGE] = "MatMul Blocks"
        return copy.graph

    def nearest(self, layer: Layer) -> Rounded:
        """The scales are values of float16, as a kernel may need one for each block."""
        if layer.weights not in self._rounded:
            owner = self._owners[layer.weights]
            matrices = owner.as_matrices(layer.weights.array())
            largest = np.maximum(matrices.max(-1), -matrices.min(-1)).reshape(-1)
            integers, scales = to_nearest(owner, False, block_rounding.at_least_in_half(largest / 127))
            self._rounded[layer.weights] = Rounded(self._shelf.constant(integers.array()), scales)
        return self._rounded[layer.weights]

    def worst_first(self) -> list[int]:
        """The parts, by the harm that they do for each weight."""
        self._round_the_rest()
        return sorted(range(len(self.parts)), key=lambda part: -self._harm_per_weight(self.parts[part]))

    def sensitive(self) -> set[int]:
        """The parts that are worth 8 bits. Without calibration, little is known of that."""
        total, found = sum(layer.weights.size for layer in self.parts), set()
        room, mean = _MOST_SENSITIVE * total, sum(self._harms.values()) / max(total, 1)
        for part in self.worst_first() if self._is_calibrated else ():
            layer = self.parts[part]
            if self._harm_per_weight(layer) > _SENSITIVE * mean and layer.weights.size <= room:
                found.add(part)
                room -= layer.weights.size
        return found

    def _harm_per_weight(self, layer: Layer) -> float:
        return self._harms.get(layer.weights, 0) / layer.weights.size

    def _round_the_rest(self) -> None:
        left = {layer.weights: layer for layer in self.parts if layer.weights not in self._blocks}
        with progress.step("Rounding the weights", len(left)) as advance:
            for layer in left.values():
                rounded, exact = self._round(layer, None), layer.weights.array()
                self._harms[layer.weights] = (
                    0 if self._is_calibrated else _squared_error(rounded.ravel(), exact.ravel())
                )
                layer.weights.release()
                advance()

    def _round(self, layer: Layer, moments: Moments | None) -> Array:
        """Returns the weights that the integers stand for."""
        matrix, dtype = layer.as_matrices(layer.weights.array())[0], np.dtype(self.scheme.blocks)
        grid = block_rounding.best_grid(matrix, dtype, moments.energies[0].astype(np.float32) if moments else None)
        if moments is None:
            levels = grid.levels(block_rounding.in_blocks(matrix))
        else:
            levels = block_rounding.with_feedback(matrix, grid, moments)
        integers, zero_points = levels.reshape(matrix.shape).astype(np.int8), grid.zero_points[..., 0].astype(np.int8)
        arrays = integers.astype(dtype), grid.scales[..., 0], zero_points.astype(dtype)
        self._blocks[layer.weights] = _Blocks(*map(self._shelf.constant, arrays))
        return np.ascontiguousarray(layer.as_weights(grid.real(levels)))

    def calibrate(self, bench: Bench) -> None:
        """Layers that share their weights, or that are inside a loop or a branch, are still rounded without data."""
        waiting = {
            each.operation: each for each in self.parts if each.operation.graph is self.graph and not each.is_shared
        }
        self._harms.clear()
        flow, self._is_calibrated = Flow(self.graph, bench.load, bench.calibration()), True
        with progress.step("Calibrating and rounding, layer", len(waiting)) as advance:
            for stretch in stretches_of(self.graph):
                if not waiting:
                    break
                layers = [waiting.pop(operation) for operation in stretch.operations if operation in waiting]
                for _ in self._calibrate(flow, stretch, layers):
                    advance()

    def _calibrate(self, flow: Flow, stretch: Stretch, layers: list[Layer]) -> Iterator[Layer]:
        """A layer's harm is what its rounding alone does to the stretch's results."""
        watched = {layer.x: layer for layer in layers}
        moments = {x: Moments(1, layer.weights.shape[1 - layer.axis]) for x, layer in watched.items()}
        exact = {layer.operation: np.ascontiguousarray(layer.weights.array()) for layer in layers}
        compute = flow.loaded(stretch, list(dict.fromkeys([*stretch.outputs, *watched])), list(exact))
        random = np.random.default_rng(0)

        def observed(sample: int) -> Values:
            values = compute(sample, exact)
            for x, layer in watched.items():
                if not np.isfinite(values[x]).all():
                    raise NnportError(f"on the calibration data, {x.label} has NaN or infinite values")
                moments[x].add(layer.patches(values[x], _ROWS_PER_SAMPLE, random))
            return values

        trials = range(min(len(flow), _SAMPLES_FOR_HARM))
        wanted = [compute(sample, exact) for sample in trials] if layers else []
        results = flow.shelved(stretch, map(observed, range(len(flow))))
        for layer in layers:
            weights = exact | {layer.operation: self._round(layer, moments[layer.x])}
            harms = map(functools.partial(_harm, stretch), (compute(sample, weights) for sample in trials), wanted)
            self._harms[layer.weights] = sum(harms)
            yield layer
        for layer in layers:
            layer.weights.release()
        flow.advance(stretch, results)


def _fits(layer: Layer) -> bool:
    if not layer.is_product or layer.operation.kind == "Conv":
        return False
    fits = block_rounding.fits(layer.as_matrices(layer.weights.array())[0])
    layer.weights.release()
    return fits


def _harm(stretch: Stretch, got: Values, want: Values) -> float:
    """A cache, which only the caller reads, does not count beside what later layers read."""
    floats = [y for y in stretch.outputs if dtypes.is_float(y.dtype) and not y.container and want[y].size]
    passed_on = [y for y in floats if any(not _is_within(user, stretch) for user in y.consumers)]
    return sum(_squared_error(got[y], want[y]) for y in passed_on or floats)


def _is_within(user: OperationInfo, stretch: Stretch) -> bool:
    return user.is_sink or user in stretch.operations


def _squared_error(got: Array, want: Array) -> float:
    """Relative, and for each row on its own: a few tokens' features are far larger than all the others."""
    if got.shape != want.shape:
        return 1
    with np.errstate(all="ignore"):
        errors, signals = (np.square(np.atleast_1d(each), dtype=np.float64).sum(-1) for each in (got - want, want))
        return float(np.nan_to_num(errors / signals, posinf=1).mean())
