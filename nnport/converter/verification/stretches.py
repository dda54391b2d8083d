"""Comparing two models inside, where saturated outputs hide nothing.

Each twin in the converted model is fed the source's value, and gives what it computed itself. So each stretch from one
twin to the next starts from the source's own values, and rounding does not build up.
"""

import functools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from nnport.converter.verification import comparison
from nnport.converter.verification.comparison import NOISE_FACTOR, Gap, Yardstick
from nnport.converter.verification.coverage import DECIDING, SQUASHING, Coverage
from nnport.converter.verification.probe import Probe
from nnport.converter.verification.trial import Model, Trial, column
from nnport.ir import Array, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import nearest_qparams
from nnport.ir.analysis.traversal import source_of, upstream
from nnport.runtimes.workers import Results
from nnport.transforms.quantize.outcome import MOST_ERROR

_ONE_QUANTIZED_LAYER = 0.01  # Its error beyond a step.
_UNSATURATED = 0.25  # The share of its elements from which a squashed result shows what came before it.


class Findings(NamedTuple):
    agreeing: Collection[str]  # The source's inner tensors, and the outputs.
    doubt: str | None = None  # Why these do not vouch for every layer.
    wrong: str | None = None  # A tensor that is certain to differ.


class _Reading(NamedTuple):
    gap: Gap
    yardstick: Yardstick
    agrees: bool


class Stretches:
    def __init__(self, trial: Trial, model: Model) -> None:
        self._trial, self._reference = trial, (reference := trial.reference)
        self._coverage = Coverage(reference.graph if reference.is_legalized else UGraph())
        self._outputs = reference.outputs
        places = self._coverage.places(is_coarse=reference.tolerance > comparison.HALF)
        taken = {*self._outputs, *[tensor.name for tensor in self._outputs.values()]}
        self._tensors = {t.name: t for t in places if t.name in reference.operators and t.name not in taken}
        self._tensors |= self._outputs
        self._dull = {name for name in self._outputs if comparison.says_nothing(column(trial.expected, name))}
        self.probe = Probe(trial, model, self._tensors)

    def compare(self, results: list[Results]) -> Findings:
        """`results` are the converted model's outputs as users get them, for one that has no others to show."""
        twins, free = self.probe.twins, self._read(self.probe.found or results, ())
        if self._reference.options.quantize == "int8":  # It rescales channels, so a twin that differs is none.
            self.probe.twins = {name: twin for name, twin in twins.items() if free[name].agrees}
            return self._findings(free)
        findings = self._findings(free)
        differing = (name for name in free if not free[name].agrees and (name not in twins or self._is_likely(name)))
        is_settled = self._trial.tolerance <= comparison.FLOAT and next(differing, None) is None
        if not twins or (is_settled and not findings.doubt) or not (fed := self._read_when_fed(twins)):
            return findings
        suspects = [name for name in twins if not fed[name].agrees]
        return self._without(suspects, fed) if suspects else self._findings(fed)

    def _without(self, suspects: list[str], fed: dict[str, _Reading]) -> Findings:
        """A twin that differs may be a wrong guess. It is not if what follows is right only with the source's value."""
        if not (unfed := self._read_when_fed(self.probe.twins.keys() - suspects)):
            return Findings((), _seems_to_differ(suspects[0], fed))
        spoiled = set(upstream(self._tensors[name] for name in fed if fed[name].agrees and not unfed[name].agrees))
        findings = self._findings(unfed)
        unshown = self._unshown(findings.agreeing)
        for name in suspects:
            is_named_so = name in unshown and self.probe.twins[name].name == name
            is_no_guess = not unfed[name].agrees and self._is_no_guess(name, fed[name])  # Nor the victim of one.
            if self._tensors[name] in spoiled or is_named_so or is_no_guess:
                wrong = name if self._is_beyond_rounding(name, fed[name]) else None
                return findings._replace(doubt=_seems_to_differ(name, fed), wrong=wrong)
        wrong = next(self._wrong_in_silence(fed, unfed), None)
        return findings._replace(doubt=_seems_to_differ(wrong, fed), wrong=wrong) if wrong else findings

    def _wrong_in_silence(self, fed: dict[str, _Reading], unfed: dict[str, _Reading]) -> Iterator[str]:
        """Likely twins that differ, though what follows is right with either value, as in inactive channels."""
        differing = [name for name in fed if not fed[name].agrees]
        for name in differing if self._trial.tolerance <= comparison.FLOAT else ():
            if name in self.probe.twins and not unfed[name].agrees and self._is_likely(name):
                spoils = self._tensors[name] in upstream(self._tensors[other] for other in differing if other != name)
                if not spoils and self._is_beyond_rounding(name, fed[name]):
                    yield name

    def _is_likely(self, name: str) -> bool:
        """Whether a twin has the source's name, or most of its values. A pool's has those before an activation too."""
        got, want = self.probe.got(name, self.probe.found), self.probe.want(name)
        is_pooled = source_of(self._tensors[name], ["Transpose"]).made_by("GlobalMaxPool", "MaxPool")
        return self.probe.twins[name].name == name or (not is_pooled and comparison.are_mostly_equal(got, want))

    @functools.cached_property
    def last_layers_hold(self) -> bool:
        """For outputs too unstable to judge: whether the runtime's optimizer spares what they are decided from."""
        probe, names = self.probe, self._last_twins()
        results = probe.run({}, names, is_plain=False) if names else []

        def holds(name: str) -> bool:
            yardstick, want = self._yardstick(name, is_one_layer=False), probe.want(name)
            optimized, plain = (yardstick.gap(probe.got(name, each), want).excess for each in (results, probe.found))
            return optimized <= min(max(yardstick.tolerance, NOISE_FACTOR * plain), MOST_ERROR)

        return bool(results) and all(map(holds, names))

    def tail_holds(self, output: str) -> bool:
        """For an output that no input moves: whether it agrees where both get other results for their last layers."""
        probe, random = self.probe, np.random.default_rng(0)
        fed = {n: [_moderate(like, self._tensors[n], random) for like in probe.want(n)] for n in self._last_twins()}
        if not fed or not (want := column(probe.run_source(fed), output)) or comparison.says_nothing(want):
            return False
        got = column(probe.run(fed, ()), output)
        return bool(got) and self._trial.yardsticks[output].agrees(got, want)

    def _last_twins(self) -> list[str]:
        return [each.name for each in self._coverage.last_results([self._tensors[name] for name in self.probe.twins])]

    def _read_when_fed(self, fed: Collection[str]) -> dict[str, _Reading]:
        results = self.probe.run({name: self.probe.want(name) for name in sorted(fed)}, self.probe.twins)
        return self._read(results, fed) if results else {}

    def _read(self, results: list[Results], fed: Collection[str]) -> dict[str, _Reading]:
        """At each twin and each output."""
        lengths, readings = self._coverage.lengths({self._tensors[name] for name in fed}), {}
        for name in (*self.probe.twins, *self._outputs):
            yardstick = self._yardstick(name, is_one_layer=lengths.get(self._tensors[name]) in (0, 1))
            gap = yardstick.gap(self.probe.got(name, results), want := self.probe.want(name))
            readings[name] = _Reading(gap, yardstick, gap.excess <= yardstick.allowed(want[0]))
        return readings

    def _yardstick(self, name: str, is_one_layer: bool) -> Yardstick:
        yardstick = self._trial.yardsticks.get(name) or Yardstick.of(self._tensors[name], self._trial.tolerance)
        quantize = self._reference.options.quantize
        if not is_one_layer or quantize not in (None, "fp16"):
            return yardstick
        tolerance = max(self._reference.tolerance, comparison.HALF if quantize else 0)
        tolerance = _ONE_QUANTIZED_LAYER if self._is_on_a_grid(name) else tolerance
        return yardstick._replace(tolerance=tolerance, by_slice=True, is_pooled=tolerance > comparison.HALF)

    def _is_on_a_grid(self, name: str) -> bool:
        """Whether both models round it to the same steps."""
        return nearest_qparams(self._tensors[name]) is not None and not self._reference.options.dequantize

    def _is_no_guess(self, name: str, reading: _Reading) -> bool:
        """What follows a coarse layer may blur its error. Its twin has the same steps, or differs only in places."""
        is_one_coarse_layer = reading.yardstick.by_slice and not reading.yardstick.is_exact
        return is_one_coarse_layer and (self._is_on_a_grid(name) or bool(reading.gap.note))

    def _is_beyond_rounding(self, name: str, reading: _Reading) -> bool:
        """A runtime may round a coarse layer's floats in its own way, and a float32 one may be ill-conditioned."""
        if self._trial.tolerance > comparison.FLOAT:
            return reading.gap.excess > (comparison.QUANTIZED if self._is_on_a_grid(name) else MOST_ERROR)
        want = self.probe.want(name)
        variations = (column(each, name)[: len(want)] for each in self._trial.variations([name]))
        return all(reading.gap.excess > NOISE_FACTOR * reading.yardstick.gap(v, want).excess for v in variations if v)

    def _findings(self, readings: dict[str, _Reading]) -> Findings:
        agreeing = [name for name, reading in readings.items() if reading.agrees]
        for name in self._unshown(agreeing):
            return Findings(agreeing, _seems_to_differ(name, readings))
        telling = [name for name in agreeing if name not in self._dull]
        shown = self._shown_by(telling)
        if any(shown.isdisjoint(layer.outputs) for layer in self._coverage.layers):
            rules, want = {name: readings[name].yardstick for name in telling}, self.probe.want
            unsaturated = [name for name in telling if rules[name].unsaturated(want(name)) >= _UNSATURATED]
            many = [name for name in telling if not rules[name].qparams and comparison.are_many_decisions(want(name))]
            shown |= self._shown_by(unsaturated, DECIDING) | self._shown_by(many, frozenset())
        for layer in self._coverage.layers:
            if shown.isdisjoint(layer.outputs):
                return Findings(agreeing, f"no result shows what {(*layer.origin, layer.label)[0]} computes")
        return Findings(agreeing)

    def _shown_by(self, names: Collection[str], hiding: frozenset[str] = SQUASHING | DECIDING) -> set[TensorInfo]:
        return self._coverage.shown_by([self._tensors[name] for name in names], hiding)

    def _unshown(self, agreeing: Collection[str]) -> list[str]:
        """The twins that differ, and whose errors would not show in the tensors that agree."""
        differing = [name for name in self.probe.twins if name not in agreeing]
        shown = differing and self._shown_by(set(agreeing) - self._dull)
        return [name for name in differing if self._tensors[name] not in shown]


def _moderate(like: Array, tensor: TensorInfo, random: np.random.Generator) -> Array:
    """Values near 0, at which no function saturates."""
    values = 2 * random.normal(size=like.shape)
    if not dtypes.is_float(like.dtype) and (qparams := nearest_qparams(tensor)):
        scale, zero = qparams.scalars
        values = np.clip(np.rint(values * max(1 / scale, 2) + zero), *dtypes.limits(like.dtype))
    return values.astype(like.dtype)


def _seems_to_differ(name: str, readings: dict[str, _Reading]) -> str:
    return f"the tensor {name!r} seems to differ by {readings[name].gap.error:.2g}"
