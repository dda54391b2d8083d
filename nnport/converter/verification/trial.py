"""The inputs of one verification with the source's results on them, and running a converted model on the same."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from nnport.converter.conversion.editing.plan import PortEdit
from nnport.converter.conversion.editing.quantized_ports import QuantizedPort
from nnport.converter.verification import comparison
from nnport.converter.verification.comparison import Gap, Yardstick
from nnport.converter.verification.reference import Reference
from nnport.ir import Array, DType, dtypes
from nnport.ir.analysis.quantization import nearest_qparams
from nnport.runtimes.runtime import Feed, Job, Port, Runtime
from nnport.runtimes.workers import NoResults, Results
from nnport.transforms.quantize.outcome import MOST_ERROR

_ROUNDED_OTHERWISE = 0.05


class Model(NamedTuple):
    """A converted model's file, and its port for each of the names that nnport would give."""

    runtime: type[Runtime]
    path: Path
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    inner: Sequence[str] = ()
    retyped: Mapping[str, QuantizedPort] = MappingProxyType({})  # It is fed and read as if these were not.


def column(results: Iterable[Results], name: str) -> list[Array]:
    """One tensor's values."""
    return [each[name] for each in results if not isinstance(each, str) and name in each]


def failure_in(results: Iterable[Results]) -> str | None:
    return next((each for each in results if isinstance(each, str)), None)


def _retyped(model: Model, values: Feed, types: Mapping[str, DType]) -> Feed:
    changed = values.keys() & model.retyped.keys() & types.keys()
    return values | {name: model.retyped[name].converted(values[name], types[name]) for name in changed}


class Trial:
    def __init__(self, reference: Reference, model: Model) -> None:
        self.reference, self.model = reference, model
        self.ports = [port for port in reference.plan.inputs if port.name in model.inputs]
        self.tolerance = MOST_ERROR if reference.options.quantize else reference.tolerance
        self.yardsticks = {port.name: self._yardstick(port) for port in reference.plan.outputs}
        self.feeds: list[Feed] = []
        self.expected: list[Results] = []
        self.noise: dict[str, float] = {}  # How much rounding alone moves each output, once that has been measured.

    def _yardstick(self, port: PortEdit) -> Yardstick:
        """What nnport quantized may err as much as the quantizer let it, with room for other inputs."""
        yardstick = Yardstick.of(self.reference.outputs[port.name], self.tolerance, port.order)
        if (limit := self.reference.options.max_error) is None:
            return yardstick
        return yardstick._replace(tolerance=min(max(2 * limit, self.reference.tolerance), MOST_ERROR))

    def use(self, feeds: Iterable[Feed]) -> None:
        """Run the source on these, in order."""
        self.feeds, self.noise = list(feeds), {}
        self.expected = self.reference.run(self.feeds)
        if failure := failure_in(self.expected):
            raise NoResults(f"{self.reference.title} rejects the inputs: {failure}")

    def run(
        self, model: Model, inner: Sequence[str] = (), feeds: Sequence[Feed] | None = None, **job: Any
    ) -> list[Results]:
        """A converted model's outputs and `inner` tensors. A feed may hold inner tensors too."""
        inputs = {name: port.names[0] for name, port in model.inputs.items()}
        removed = {port.name for port in self.reference.plan.inputs} - inputs.keys()
        taken = {name: np.dtype(port.dtype) for name, port in model.retyped.items()}
        given = [_retyped(model, feed, taken) for feed in feeds or self.feeds]
        named = [{inputs.get(n, n): feed[n] for n in feed if n not in removed} for feed in given]
        planned = {port.name: port.dtype for port in self.reference.plan.outputs}
        names = {name: name for name in inner} | {name: port.names[0] for name, port in model.outputs.items()}
        answer = self.reference.workers.run(model.runtime, Job(model.path, named, list(names.values()), **job))
        return [
            each
            if isinstance(each, str)
            else _retyped(model, {n: each[key] for n, key in names.items() if key in each}, planned)
            for each in ([answer.problem] * len(named) if answer.problem else answer.results)
        ]

    def gap(self, name: str, results: Sequence[Results]) -> Gap:
        """Of an output."""
        return self.yardsticks[name].gap(column(results, name), column(self.expected, name))

    def allowed(self, name: str) -> float:
        least = self.yardsticks[name].allowed(column(self.expected, name)[0])
        return max(least, comparison.NOISE_FACTOR * self.noise.get(name, 0))

    def is_right(self, results: Sequence[Results]) -> bool:
        names = self.yardsticks
        return not failure_in(results) and all(self.gap(n, results).excess <= self.allowed(n) for n in names)

    def variations(self, inner: Sequence[str] = ()) -> Iterator[list[Results]]:
        """The source's results with its other kernels, and with the inputs' last bits changed."""
        shaken = [feed | {port.name: self._nudged(port, feed[port.name]) for port in self.ports} for feed in self.feeds]
        for feeds, other_kernels in ((self.feeds, True), (shaken, False)):
            with contextlib.suppress(NoResults):  # Not every kernel set has every operator.
                yield self.reference.run(feeds, inner, other_kernels)

    def count_as_noise(self, results: Sequence[Results]) -> None:
        """Those of the first feeds."""
        for name in () if failure_in(results) or not results else self.yardsticks:
            gap = self.yardsticks[name].gap(column(results, name), column(self.expected[: len(results)], name))
            self.noise[name] = max(self.noise.get(name, 0), gap.excess)

    def _nudged(self, port: PortEdit, value: Array) -> Array:
        """A few quantized values move by a step, as some do in each layer of a runtime that rounds otherwise."""
        random = np.random.default_rng(0)
        if qparams := nearest_qparams(self.reference.tensors[port.source_name]):
            moved = (random.uniform(size=value.shape) < _ROUNDED_OTHERWISE) & (value > value.min(initial=0))
            step = qparams.scalars[0] if dtypes.is_float(value.dtype) else 1
            return np.asarray(value - moved * step, value.dtype)
        if not dtypes.is_float(value.dtype) or np.array_equal(value, np.rint(value)):
            return value
        # Where float layers come before quantized ones, it takes a step of 8 bits to move those.
        share = {comparison.FLOAT: 1e-6, comparison.HALF: 1e-3}.get(self.reference.tolerance, 1 / 255)
        return np.asarray(value * (1 + share * random.uniform(-1, 1, value.shape)), value.dtype)
