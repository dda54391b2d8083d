"""One verification: finding inputs that the source accepts, and judging a converted model on them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnport import progress
from nnport.converter.conversion import generation
from nnport.converter.conversion.data import Samples, flattened
from nnport.converter.conversion.editing.plan import PortEdit
from nnport.converter.results import OutputCheck
from nnport.converter.verification import comparison
from nnport.converter.verification.reference import Reference, Results, SourceProblem
from nnport.errors import NnportError
from nnport.ir import Array, TensorInfo, dtypes, shapes
from nnport.runtimes.runtime import Feed, Interface, Job, Port, Runtime

MOST_SAMPLES = 32
_MOST_ELEMENTS = 2**26  # Of an input whose sizes are ours to choose.
_ROUNDED_OTHERWISE = 0.05
_UNSTABLE = 0.3  # A source that differs from itself by this much cannot vouch for anything.


class Model(NamedTuple):
    """A converted model's file, and its port for each of the names that nnport would give."""

    runtime: type[Runtime]
    path: Path
    inputs: dict[str, Port]
    outputs: dict[str, Port]


def matched(planned: Sequence[PortEdit], ports: Sequence[Port], what: str) -> dict[str, Port]:
    """By name, with or without `:0`; the ports of another tool that renames them, by position."""
    by_name = {name.removesuffix(":0"): port for port in ports for name in port.names}
    by_name |= {name: port for port in ports for name in port.names}
    found = {p.name: port for p in planned if (port := by_name.get(p.name) or by_name.get(p.name.removesuffix(":0")))}
    others = [port for port in ports if port not in found.values()]
    missing = [port.name for port in planned if port.name not in found]
    if len(others) == len(missing):
        return found | dict(zip(missing, others))
    if (others and what == "input") or not (found or what == "input"):
        theirs, ours = [port.names[0] for port in ports], [port.name for port in planned]
        raise NnportError(
            f"The converted model's {what}s are {theirs}, the source's {ours}. Match them with --{what}s."
        )
    return found


class Trial:
    def __init__(self, reference: Reference, runtime: type[Runtime], path: Path, interface: Interface | None) -> None:
        self.reference, plan = reference, reference.plan
        interface = interface or Interface(*[[Port((p.name,)) for p in side] for side in (plan.inputs, plan.outputs)])
        inputs = matched(plan.inputs, interface.inputs, "input")
        self.model = Model(runtime, path, inputs, matched(plan.outputs, interface.outputs, "output"))
        self.ports = [port for port in reference.plan.inputs if port.name in inputs]
        self.floor = _least_tolerance(reference)
        self.feeds: list[Feed] = []
        self.expected: list[dict[str, Array]] = []
        self.noise: dict[str, float] = {}  # How much the source differs from itself, once that has been measured.

    def use_data(self, data: object) -> None:
        inputs = [TensorInfo(port.name, self._dtype(port), self._shape(port)) for port in self.ports]
        samples = Samples(data, inputs, preprocessed=any(port.formula for port in self.ports))
        self.feeds = list(itertools.islice(samples, MOST_SAMPLES))
        self.expect()

    def expect(self) -> None:
        """Run the source on the feeds."""
        self.expected = []
        for results in self.reference.run(self.feeds):
            if isinstance(results, str):
                raise SourceProblem(f"{self.reference.title} rejects the inputs: {results}")
            self.expected.append(results)

    def generate(self) -> None:
        """For each case, the first recipe on which the source gives finite results, or else any results."""
        cases = generation.cases_for(list(self.reference.own.values()))
        recipes = [[recipe for recipe in case if self._is_modest(recipe)] for case in cases]
        chosen: dict[int, tuple[Feed, Results]] = {}
        rejection = ""
        for _ in range(max(map(len, recipes))):
            tried = {case: self._feed(each.pop(0)) for case, each in enumerate(recipes) if each}
            for (case, feed), results in zip(tried.items(), self.reference.run(list(tried.values())) if tried else ()):
                if isinstance(results, str):
                    rejection = rejection or results
                elif all(map(_is_finite, results.values())):
                    chosen[case], recipes[case] = (feed, results), []
                else:
                    chosen.setdefault(case, (feed, results))
        if not chosen:
            raise SourceProblem(f"{self.reference.title} rejects every generated input: {rejection}")
        self.feeds = [chosen[case][0] for case in sorted(chosen)]
        self.expect()  # Once more and in order, for a model that has state.

    def _dtype(self, port: PortEdit) -> dtypes.DType:
        declared: dtypes.DType | None = self.model.inputs[port.name].dtype
        return port.dtype if declared is None else declared

    def _shape(self, port: PortEdit) -> tuple[int | str | None, ...] | None:
        """The converted model's sizes, and the source's names for the dynamic ones."""
        own, declared = port.tensor.shape, self.model.inputs[port.name].shape
        if own is not None and port.order:
            own = tuple(own[axis] for axis in port.order)
        if own is None or declared is None or len(own) != len(declared):
            return own if declared is None else declared
        return tuple(size or dim for size, dim in zip(declared, own))

    def _sizes(self, recipe: generation.Recipe) -> Iterator[tuple[PortEdit, list[int]]]:
        named: dict[str, int] = {}
        for port in self.ports:
            shape = self._shape(port)
            if shape is None:  # Any rank may be meant, so the recipes try several.
                shape = (None,) * {32: 0, 64: 2}.get(recipe.size, 1)
            yield port, generation.sizes_for(shape, recipe, named)

    def _is_modest(self, recipe: generation.Recipe) -> bool:
        chosen = (sizes for port, sizes in self._sizes(recipe) if not shapes.is_static(self._shape(port)))
        return all(math.prod(sizes) <= _MOST_ELEMENTS for sizes in chosen)

    def _feed(self, recipe: generation.Recipe) -> Feed:
        generated = self.reference.generated
        return {port.name: generated(port, sizes, recipe, self._dtype(port)) for port, sizes in self._sizes(recipe)}

    def run(self, model: Model, plain_kernels: bool = False, inner: Sequence[str] = ()) -> list[Results]:
        """A converted model's results on the feeds."""
        feeds = [{model.inputs[name].names[0]: feed[name] for name in model.inputs} for feed in self.feeds]
        names = {name: port.names[0] for name, port in model.outputs.items()} | {name: name for name in inner}
        job = Job(model.path, feeds, list(names.values()), other_kernels=plain_kernels)
        answer = self.reference.workers.run(model.runtime, job)
        return [
            each if isinstance(each, str) else {n: flattened(each[k]) for n, k in names.items() if k in each}
            for each in ([answer.problem] * len(feeds) if answer.problem else answer.results)
        ]

    def tolerance(self, name: str, want: Array) -> float:
        exact = not dtypes.is_float(want.dtype) and want.dtype.kind != "c" and self.floor <= comparison.FLOAT
        return max(0 if exact else self.floor, 3 * self.noise.get(name, 0))

    def gap(self, name: str, got: Array, want: Array) -> comparison.Gap:
        source_name = next((port.source_name for port in self.reference.plan.outputs if port.name == name), name)
        return comparison.gap(got, want, self.reference.qparams.get(source_name))

    def judge(self, results: Sequence[dict[str, Array]]) -> list[OutputCheck]:
        checks = []
        for name in (port.name for port in self.reference.plan.outputs if port.name in results[0]):
            wanted = [each[name] for each in self.expected]
            gaps = [self.gap(name, got[name], want) for got, want in zip(results, wanted)]
            worst = max(gaps, key=lambda gap: (not gap.negligible, gap.error))
            tolerance = self.tolerance(name, wanted[0])
            check = OutputCheck(name, "passed", worst.error, worst.largest, tolerance, worst.note)
            excused = self.noise.get(name, 0) > _UNSTABLE or _UNSTABLE < worst.error <= tolerance
            if excused and worst.error > self.floor:
                check.status, check.note = "inconclusive", "the source's own result is unstable on these inputs"
            elif worst.error > tolerance and not worst.negligible:
                check.status = "failed"
            elif why := self.model.inputs and comparison.says_nothing(wanted):
                check.status, check.note = "inconclusive", str(why)
            elif worst.error > tolerance:
                check.note = f"no element is off by more than {worst.largest:.2g}"
            checks.append(check)
        return checks

    def is_right(self, results: Sequence[Results]) -> bool:
        complete = [each for each in results if not isinstance(each, str)]
        return len(complete) == len(results) and all(check.status != "failed" for check in self.judge(complete))

    def measure_noise(self) -> None:
        """How much the source's results change with its other kernels, and with the inputs' last bits."""
        shaken = [{port.name: self._nudged(port, feed[port.name]) for port in self.ports} for feed in self.feeds]
        with progress.step("Measuring the source's own rounding noise"):
            for feeds, other_kernels in ((self.feeds, True), (shaken, False)):
                try:
                    again = self.reference.run(feeds, other_kernels=other_kernels)
                except SourceProblem:  # Not every kernel set has every operator.
                    continue
                for results, expected in zip(again, self.expected):
                    for name, value in () if isinstance(results, str) else results.items():
                        self.noise[name] = max(self.noise.get(name, 0), self.gap(name, value, expected[name]).error)

    def _nudged(self, port: PortEdit, value: Array) -> Array:
        """A few quantized values move by a step, as some do in each layer of a runtime that rounds otherwise."""
        random = np.random.default_rng(0)
        if qparams := self.reference.qparams.get(port.source_name):
            moved = (random.uniform(size=value.shape) < _ROUNDED_OTHERWISE) & (value > value.min(initial=0))
            step = qparams.scalars[0] if dtypes.is_float(value.dtype) else 1
            return np.asarray(value - moved * step, value.dtype)
        if not dtypes.is_float(value.dtype) or np.array_equal(value, np.rint(value)):
            return value
        # Where float layers come before quantized ones, it takes a step of 8 bits to move those.
        share = 1 / 255 if any(self.reference.qparams.values()) else 1e-6
        return np.asarray(value * (1 + share * random.uniform(-1, 1, value.shape)), value.dtype)


def _least_tolerance(reference: Reference) -> float:
    if (max_error := reference.options.max_error) is not None:
        return max(reference.tolerance, 2 * max_error)
    lossy = {None: 0, "fp16": comparison.HALF}.get(reference.options.quantize, comparison.NEWLY_QUANTIZED)
    return max(reference.tolerance, lossy)


def _is_finite(value: Array) -> bool:
    return not dtypes.is_float(value.dtype) or bool(np.isfinite(value).all())
