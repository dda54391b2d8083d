"""How far apart two results are, and how far they may be."""

import math
from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from nnport.ir import Array, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams, nearest_qparams
from nnport.ir.analysis.seams import Seams, parts, seams_of
from nnport.ir.analysis.traversal import source_of
from nnport.ir.analysis.values import are_labels
from nnport.ir.ops import families

# Relative L2 errors that pass, by the coarsest numbers that the source computes with.
FLOAT, HALF, QUANTIZED = 1e-3, 1e-2, 5e-2
NOISE_FACTOR = 3  # A difference is rounding up to this many times as much as rounding is seen to cause.
_QUANTIZING = ("Quantiz", "QLinear", "Integer", "Dequantiz", "QGemm", "NBits")
_NEGLIGIBLE = 1e-6
_STEPS = 2  # By how many steps a quantized value may always differ: each runtime rounds its own way.
_SLICES_MAY_ERR = 10  # Times as much as the whole.
_SMALLEST_SLICE = 3e-3  # In float32, beside the mean one. Smaller ones hold little but the others' rounding.
_SMALLEST_PROBABILITY = 1e-30
_MANY_DECISIONS = 1000
_MOST_ELEMENTS = 0.7


class Gap(NamedTuple):
    error: float  # Relative L2, of the whole or of its worst part; infinite where shapes differ.
    largest: float
    excess: float  # What is held against the tolerance: the error beyond rounding.
    note: str = ""


def tolerance_for(graph: UGraph, parsed: UGraph) -> float:
    """TensorFlow's quantized operators are plain arithmetic once they are legalized, and so is some FakeQuantize."""
    own = [each for each in parsed.walk() if each.op_type.startswith(("Quantized", "FakeQuantize"))]
    operations = [*graph.walk(), *own]
    if any(word.lower() in operation.op_type.lower() for operation in operations for word in _QUANTIZING):
        return QUANTIZED
    types = {tensor.dtype for operation in operations for tensor in operation.outputs}
    narrowest = min((dtype.itemsize for dtype in types if dtypes.is_float(dtype)), default=4)
    return FLOAT if narrowest >= 4 else QUANTIZED if any("bfloat" in dtype.name for dtype in types) else HALF


class Yardstick(NamedTuple):
    """How a tensor is compared. Its values come as a list, with one for each input."""

    tolerance: float
    by_slice: bool  # Whether each channel, row and column is also judged on its own.
    is_pooled: bool = False  # Whether all inputs are judged together, as some round badly, or else the worst one.
    qparams: QuantParams | None = None
    seams: Seams = MappingProxyType({})
    is_softmax: bool = False
    are_labels: bool = False  # Whether a value that is near is as wrong as any other.

    @staticmethod
    def of(tensor: TensorInfo, tolerance: float, order: Sequence[int] | None = None) -> "Yardstick":
        """For a core tensor, whose axes come in this order."""
        joined = {order.index(axis) if order else axis: places for axis, places in seams_of(tensor).items()}
        is_exact = tolerance <= FLOAT
        origin = source_of(tensor, families.SELECTIONS | {"Identity"})
        is_softmax = is_exact and origin.made_by("Softmax") is not None
        return Yardstick(
            tolerance, is_exact, tolerance > HALF, nearest_qparams(tensor), joined, is_softmax, are_labels(tensor)
        )

    @property
    def is_exact(self) -> bool:
        return self.tolerance <= FLOAT

    def allowed(self, want: Array) -> float:
        return 0 if self.is_exact and not _is_inexact(want) else self.tolerance

    def agrees(self, got: Sequence[Array], want: Sequence[Array]) -> bool:
        return self.gap(got, want).excess <= self.allowed(want[0])

    def gap(self, got: Sequence[Array], want: Sequence[Array]) -> Gap:
        for mine, theirs in zip(got, want):
            if mine.shape != theirs.shape:
                return Gap(np.inf, np.inf, np.inf, f"the shape is {list(mine.shape)}, not {list(theirs.shape)}")
        if all(map(np.array_equal, got, want)):
            return Gap(0, 0, 0)
        if want[0].dtype.kind in "OSU" or (self.are_labels and not self.qparams):
            unequal = float(np.concatenate([(_plain(a) != _plain(b)).reshape(-1) for a, b in zip(got, want)]).mean())
            return Gap(unequal, 1, unequal, "the share that is unequal")
        step, zero = self._grid(want[0])
        with np.errstate(all="ignore"):
            sizes, errors = [_magnitudes(each, zero) for each in want], list(map(_differences, got, want))
            error, largest = self._worst_part(errors, sizes), max(float(each.max(initial=0)) for each in errors)
            excess, where, slack = 0.0, "", step * 1.01 + _NEGLIGIBLE
            if largest > _STEPS * slack:
                beyond = [np.maximum(each - slack, 0) for each in errors]
                excess, where = max([(self._worst_part(beyond, sizes), ""), *self._of_slices(beyond, sizes)])
            if self.is_softmax:  # Small probabilities tell as much of the scores as large ones.
                logs = self._replace(is_softmax=False).gap(*[list(map(_logarithm, each)) for each in (got, want)])
                excess, where = max((excess, where), (logs.excess, "in its logarithm"))
        return Gap(max(error, excess), largest, excess, where if excess > error else "")

    def _grid(self, want: Array) -> tuple[float, float]:
        """The step between values, and the value that stands for zero."""
        step, zero = self.qparams.scalars if self.qparams else (0, 0)
        return (1, zero) if self.qparams and not dtypes.is_float(want.dtype) else (step, 0)

    def _worst_part(self, errors: list[Array], sizes: list[Array]) -> float:
        energies = np.array(
            [[[_energy(each[part]) for each in side] for part in parts(self.seams)] for side in (errors, sizes)]
        )
        error, size = energies.sum(-1) if self.is_pooled else energies
        return math.sqrt(np.max(error / np.maximum(size, 1e-24)))

    def _of_slices(self, errors: list[Array], sizes: list[Array]) -> Iterator[tuple[float, str]]:
        ranks = {each.ndim for each in sizes}
        for axis in range(min(ranks) if self.by_slice and len(ranks) == 1 else 0):
            if len(lengths := {each.shape[axis] for each in sizes}) == 1 and max(lengths) > 1:
                error, size = (sum(_energy(each, axis) for each in side) for side in (errors, sizes))
                least = np.mean(size) * (_SMALLEST_SLICE**2 if self.is_exact else 1)
                ratios = error / np.maximum(size, max(least, 1e-24))
                yield math.sqrt(ratios.max()) / _SLICES_MAY_ERR, f"at {ratios.argmax()} along axis {axis}"

    def unsaturated(self, want: Sequence[Array]) -> float:
        """The share of the elements that, for some input, are clear of both ends of the tensor's range."""
        if want[0].dtype.kind in "OSU":
            return 0
        values = np.stack([_wide(each).real for each in want if each.shape == want[0].shape])
        if not values.size:
            return 0
        values = _logarithm(values) if self.is_softmax else values
        low, high = min(values.min(), self._grid(want[0])[1]), values.max()
        margin = max(_STEPS * self._grid(want[0])[0], self.tolerance * (high - low), _NEGLIGIBLE / self.tolerance)
        return float(((values > low + margin) & (values < high - margin)).any(0).mean())


def _is_inexact(values: Array) -> bool:
    return values.dtype.kind == "c" or dtypes.is_float(values.dtype)


def _wide(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)


def _magnitudes(values: Array, zero: float) -> Array:
    magnitudes: Array = np.abs(_wide(values) - zero)
    return magnitudes if np.isfinite(magnitudes.sum()) else np.nan_to_num(magnitudes, posinf=0)


def _differences(got: Array, want: Array) -> Array:
    """Two NaNs are equal. Integers too large for a float64 to tell apart are not."""
    distances: Array = np.abs(_wide(got) - _wide(want))
    if not (_is_inexact(got) or _is_inexact(want)):
        return np.asarray(np.maximum(distances, got != want))
    if np.isfinite(distances.sum()):
        return distances
    return np.where(
        (got == want) | ((got != got) & (want != want)), 0, np.nan_to_num(distances, nan=np.inf, posinf=np.inf)
    )


def _energy(values: Array, *kept: int) -> Array:
    """The sum of squares, over all axes but the kept ones."""
    axes = list(range(np.ndim(values)))
    energy: Array = np.einsum(values, axes, values, axes, list(kept))
    return energy


def _logarithm(probabilities: Array) -> Array:
    """From -1 down, so that no result is small."""
    logarithms: Array = np.log(np.maximum(_wide(probabilities), _SMALLEST_PROBABILITY)) - 1
    return logarithms


def _plain(values: Array) -> Array:
    """Runtimes give text as strings or as bytes."""
    if values.dtype.kind not in "OSU":
        return values
    return np.array([each if isinstance(each, bytes) else each.encode() for each in values.flat], object)


def are_mostly_equal(got: Sequence[Array], want: Sequence[Array]) -> bool:
    """Whether they differ only in places, as where a few channels are wrong. Zeros are equal by chance."""
    equal = np.concatenate([np.isclose(mine, theirs, FLOAT, 0)[theirs != 0] for mine, theirs in zip(got, want)])
    return bool(equal.sum() > _MOST_ELEMENTS * equal.size)


def are_many_decisions(results: Sequence[Array]) -> bool:
    """Whether so many differ from the commonest that an error behind them would tip some."""
    values = np.concatenate([each.reshape(-1) for each in results])
    counts = np.unique_counts(values).counts if values.dtype.kind in "biu" else [values.size]
    return bool(values.size - max(counts, default=0) >= _MANY_DECISIONS)


def says_nothing(results: Sequence[Array]) -> str | None:
    """Why agreeing with these results, one for each input, would prove nothing."""
    values = np.concatenate([each.reshape(-1) for each in results])
    if not values.size:
        return "it is empty"
    if values.dtype.kind in "OSU":
        return None
    finite = (numbers := _wide(values))[np.isfinite(numbers)]
    if not finite.size:
        return "it is all NaN or infinite"
    if values.size > 1 and np.abs(finite - finite[0]).max() <= _NEGLIGIBLE:
        return "it is constant"
    if len(results) > 1 and all(Yardstick(0, False).agrees([each], results[:1]) for each in results[1:]):
        return "it is the same for every input"
    return None
