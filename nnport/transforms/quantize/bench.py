"""Running graphs on samples: to watch their tensors, and to measure how far their outputs are from the float ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from nnport import progress
from nnport.errors import NnportError
from nnport.ir import Array, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.seams import Part, parts, seams_of
from nnport.ir.analysis.values import are_labels
from nnport.transforms.quantize.agreement import Tally
from nnport.transforms.quantize.copies import with_outputs
from nnport.transforms.quantize.outcome import Agreement
from nnport.transforms.quantize.shelf import Shelf
from nnport.transforms.quantize.stretches import Feed, Flow, Loader, can_flow

_MARGIN = 4  # In standard errors. Layers are chosen on the same few samples, which flatters the choice.


class Error(NamedTuple):
    """The relative L2 error of the output, or the part of one, where it is largest."""

    measured: float
    bound: float  # What other samples of the kind may give, judging by how much these differ.
    agreements: list[Agreement]


class Bench:
    """What a conversion lends to the quantizer: a runtime, samples to calibrate on, and others to measure on."""

    def __init__(self, load: Loader, graph: UGraph, in_stretches: bool) -> None:
        self.load, self._outputs = load, graph.copy().plain_outputs
        self.calibration: Callable[[], Iterator[Feed]] = lambda: iter(())
        self.calibration_count = self.given_count = 0
        self.description = ""  # Of the samples to measure on; or why there are none.
        self._in_stretches = in_stretches
        self._feeds: list[Callable[[], Feed]] = []
        self._expected: list[Callable[[], list[Array]]] = []

    @property
    def count(self) -> int:
        return len(self._feeds)

    @property
    def first_feed(self) -> Feed | None:
        return self._feeds[0]() if self._feeds else None

    def expect(self, graph: UGraph, feeds: Iterable[Feed]) -> None:
        """Take these samples to measure on, and what the float graph, which is used up, gives for them."""
        shelf = Shelf()
        self._feeds = list(map(shelf.put, feeds))
        self._expected = list(map(shelf.put, self._run(graph, self._feeds, "Running the float model")))

    def _run(self, graph: UGraph, feeds: Sequence[Callable[[], Feed]], purpose: str) -> Iterator[list[Array]]:
        if self._in_stretches and can_flow(graph):
            yield from Flow(graph, self.load, (fetch() for fetch in feeds)).outputs(purpose)
            return
        run = self.load(graph)
        with progress.step(purpose, len(feeds)) as advance:
            for fetch in feeds:
                yield run(fetch())
                advance()

    def watch(self, graph: UGraph, tensors: Sequence[TensorInfo], purpose: str) -> Iterator[dict[TensorInfo, Array]]:
        """The tensors' values for each calibration sample."""
        if not tensors:
            return
        run = self.load(with_outputs(graph, tensors))
        with progress.step(purpose, self.calibration_count) as advance:
            for feed in self.calibration():
                yield dict(zip(tensors, run(feed)))
                advance()

    def error(self, graph: UGraph, most_samples: int | None = None) -> Error:
        """The graph is used up."""
        energies, tallies = [], list(map(Tally, self._outputs))
        named = [output.dtype == dtypes.STRING or are_labels(output) for output in self._outputs]
        places = [(at, part) for at, output in enumerate(self._outputs) for part in parts(seams_of(output))]
        for results, fetch in zip(self._run(graph, self._feeds[:most_samples], "Measuring the error"), self._expected):
            expected = fetch()
            energies.append([_energies(results[at], expected[at], part, named[at]) for at, part in places])
            for tally, *pair in zip(tallies, results, expected):
                tally.add(*pair)
        if not any(energies):
            raise NnportError("the model has no outputs to measure")
        errors, signals = np.moveaxis(np.array(energies), -1, 0)  # Each by sample and part.
        total = np.maximum(signals.sum(0), 1e-24)
        ratio = errors.sum(0) / total
        with np.errstate(invalid="ignore"):
            standard_error = np.nan_to_num(np.linalg.norm(errors - ratio * signals, axis=0) / total)
        bound, agreements = (ratio + _MARGIN * standard_error).max(), [each for t in tallies if (each := t.result())]
        return Error(float(np.sqrt(ratio.max())), float(np.sqrt(bound)), agreements)


# For a float graph. Inputs that must be generated are tried on what the second argument gives, which may be smaller.
BenchMaker: TypeAlias = Callable[[UGraph, Callable[[], UGraph]], Bench]


def _energies(got: Array, want: Array, part: Part, are_names: bool) -> tuple[float, float]:
    """The sums of squares of the error and of the signal. A result of another shape is wholly wrong."""
    if are_names and got.shape == want.shape:  # Squared, so that the error is the share that is unequal.
        return float((got != want).sum() ** 2 / max(want.size, 1)), float(want.size)
    if got.shape != want.shape:
        size = float(want.size if are_names else np.square(want, dtype=np.float64).sum())
        return size, size
    got, want = np.asarray(got[part]), np.asarray(want[part])
    finite = np.isfinite(want)
    signal = want[finite].astype(np.float64)
    error = np.square(got[finite] - signal).sum()
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf)), float(signal @ signal)
