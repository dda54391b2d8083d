"""Comparing two models inside, where saturated outputs hide nothing.

Each twin in the converted model is fed the source's value, and gives what it computed itself. So each stretch from one
twin to the next starts from the source's own values, and rounding does not build up.
"""

import functools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nnport.converter.conversion.generation.search import NoResults, Results
from nnport.converter.verification import comparison, twins
from nnport.converter.verification.comparison import NOISE_FACTOR, Gap, Yardstick
from nnport.converter.verification.coverage import DECIDING, SQUASHING, Coverage
from nnport.converter.verification.trial import Model, Trial, column, failure_in
from nnport.ir import Array, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import nearest_qparams
from nnport.ir.analysis.traversal import upstream
from nnport.transforms.quantize.outcome import MOST_ERROR

_MOST_BYTES = 200e6  # Of inner values. A large model is compared on fewer inputs.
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
        self._trial, self._model, self._reference = trial, model, (reference := trial.reference)
        self._coverage = Coverage(reference.graph if reference.is_legalized else UGraph())
        self._outputs = {port.name: reference.tensors[port.source_name] for port in reference.plan.outputs}
        places = self._coverage.places(is_coarse=reference.tolerance > comparison.HALF)
        taken = {*self._outputs, *[tensor.name for tensor in self._outputs.values()]}
        self._tensors = {t.name: t for t in places if t.name in reference.operators and t.name not in taken}
        self._tensors |= self._outputs
        self._twins: dict[str, twins.Twin] = {}  # By the source's names.
        self._expected = trial.expected
        self.probed: list[Results] = []  # All of the converted model's tensors, for the first feeds.

    def compare(self, results: list[Results]) -> Findings:
        """`results` are the converted model's outputs as users get them, for one that has no others to show."""
        self._pair_up()
        findings = self._findings(self._read(self.probed or results, ()))
        if self._reference.options.quantize == "int8":  # It rescales channels, so a twin that differs is none.
            self._twins = {name: twin for name, twin in self._twins.items() if name in findings.agreeing}
            return self._findings(self._read(self.probed or results, ()))
        is_settled = self._trial.tolerance <= comparison.FLOAT and self._outputs.keys() <= set(findings.agreeing)
        if not self._twins or (is_settled and not findings.doubt):
            return findings
        if not (fed := self._read_when_fed(self._twins)):
            return findings
        if not (suspects := [name for name in self._twins if not fed[name].agrees]):
            return self._findings(fed)
        # A twin that differs may be a wrong guess. It is not if what follows is right only with the source's value.
        unfed = self._read_when_fed(self._twins.keys() - suspects) or fed
        spoiled = set(upstream(self._tensors[name] for name in fed if fed[name].agrees and not unfed[name].agrees))
        findings = self._findings(unfed)
        unshown = self._unshown(findings.agreeing)
        for name in suspects:
            is_named_so = name in unshown and self._twins[name].name == name
            if self._tensors[name] in spoiled or is_named_so or self._is_no_guess(name, fed[name]):
                wrong = name if self._is_beyond_rounding(name, fed[name]) else None
                return findings._replace(doubt=_seems_to_differ(name, fed[name]), wrong=wrong)
        return findings

    @functools.cached_property
    def last_layers_hold(self) -> bool:
        """For outputs too unstable to judge: whether the runtime's optimizer spares what they are decided from."""
        pairs = self._last_twins()
        results = self._trial.run(self._model, [twin.name for twin in pairs], self._trial.feeds[: len(self.probed)])
        if not pairs or failure_in(results):
            return False
        for twin in pairs:
            yardstick, want = self._yardstick(twin.source, False), column(self._expected, twin.source)
            optimized, plain = (yardstick.gap(self._values(twin, each), want).excess for each in (results, self.probed))
            if optimized > min(max(yardstick.tolerance, NOISE_FACTOR * plain), MOST_ERROR):
                return False
        return True

    def tail_holds(self, output: str) -> bool:
        """For an output that no input moves: whether it agrees where both get other results for their last layers."""
        trial, random = self._trial, np.random.default_rng(0)
        ours, theirs = ([dict(feed) for feed in trial.feeds[: len(self.probed)]] for _ in range(2))
        for twin in (pairs := self._last_twins()):
            for at, like in enumerate(column(self._expected, twin.source)):
                ours[at][twin.source] = value = _moderate(like, self._tensors[twin.source], random)
                theirs[at][twin.name] = twin.as_converted(value, column(self.probed, twin.name)[at])
        try:
            want = column(self._reference.run(ours), output) if pairs else []
        except NoResults:
            return False
        if not want or comparison.says_nothing(want):
            return False
        got = column(trial.run(self._model, (), theirs, is_probe=True), output)
        return len(got) == len(want) == len(ours) and trial.yardsticks[output].agrees(got, want)

    def _last_twins(self) -> list[twins.Twin]:
        ends = self._coverage.last_results([self._tensors[name] for name in self._twins])
        return [self._twins[tensor.name] for tensor in ends]

    def _pair_up(self) -> None:
        inner = [name for name in self._tensors if name not in self._outputs]
        if not (inner and self._model.inner):
            return
        limits = {"is_probe": True, "most_results": _MOST_BYTES}
        found = self._trial.run(self._model, self._model.inner, None, **limits)
        try:
            expected = self._reference.run(self._trial.feeds[: len(found)], inner, False, **limits)
        except NoResults:
            return
        if not expected or failure_in([*found, *expected]):
            return
        self.probed, self._expected = found[: len(expected)], expected
        ours, theirs = (
            _whole(expected, [*self._outputs, *inner]),
            _whole(self.probed, [*self._outputs, *self._model.inner]),
        )
        floats = {name for name, values in ours.items() if dtypes.is_float(values[0].dtype)}
        qparams = {name: each for name in ours.keys() - floats if (each := nearest_qparams(self._tensors[name]))}
        pairs = twins.find({name: ours[name] for name in ours if name in floats or name in qparams}, qparams, theirs)
        self._twins = {twin.source: twin for twin in pairs if self._outputs.keys().isdisjoint(twin[:2])}

    def _values(self, twin: twins.Twin, results: list[Results]) -> list[Array]:
        return list(map(twin.as_source, column(results, twin.name), column(self._expected, twin.source)))

    def _read_when_fed(self, fed: Collection[str]) -> dict[str, _Reading]:
        feeds = [dict(feed) for feed in self._trial.feeds[: len(self.probed)]]
        for twin in (twin for name, twin in self._twins.items() if name in fed):
            for feed, *values in zip(feeds, column(self._expected, twin.source), column(self.probed, twin.name)):
                feed[twin.name] = twin.as_converted(*values)
        results = self._trial.run(self._model, [twin.name for twin in self._twins.values()], feeds, is_probe=True)
        return {} if failure_in(results) else self._read(results, fed)

    def _read(self, results: list[Results], fed: Collection[str]) -> dict[str, _Reading]:
        """At each twin and each output."""
        lengths, readings = self._coverage.lengths({self._tensors[name] for name in fed}), {}
        for name in (*self._twins, *self._outputs):
            got = self._values(self._twins[name], results) if name in self._twins else column(results, name)
            yardstick, want = (
                self._yardstick(name, lengths.get(self._tensors[name], 2) <= 1),
                column(self._expected, name),
            )
            gap = yardstick.gap(got, want)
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
        want = column(self._expected, name)
        variations = (column(each, name)[: len(want)] for each in self._trial.variations([name]))
        return all(reading.gap.excess > NOISE_FACTOR * reading.yardstick.gap(v, want).excess for v in variations if v)

    def _findings(self, readings: dict[str, _Reading]) -> Findings:
        agreeing = [name for name, reading in readings.items() if reading.agrees]
        for name in self._unshown(agreeing):
            return Findings(agreeing, _seems_to_differ(name, readings[name]))
        telling = self._telling(agreeing)
        shown = self._shown_by(telling)
        if any(shown.isdisjoint(layer.outputs) for layer in self._coverage.layers):
            values = {name: column(self._expected, name) for name in telling}
            unsaturated = [n for n in telling if readings[n].yardstick.unsaturated(values[n]) >= _UNSATURATED]
            many = [
                n for n in telling if not readings[n].yardstick.qparams and comparison.are_many_decisions(values[n])
            ]
            shown |= self._shown_by(unsaturated, DECIDING) | self._shown_by(many, frozenset())
        for layer in self._coverage.layers:
            if shown.isdisjoint(layer.outputs):
                return Findings(agreeing, f"no result shows what {(*layer.origin, layer.label)[0]} computes")
        return Findings(agreeing)

    def _shown_by(self, names: Collection[str], hiding: frozenset[str] = SQUASHING | DECIDING) -> set[TensorInfo]:
        return self._coverage.shown_by([self._tensors[name] for name in names], hiding)

    def _telling(self, names: Collection[str]) -> list[str]:
        """A twin always is, as constants get none."""
        return [n for n in names if n in self._twins or not comparison.says_nothing(column(self._trial.expected, n))]

    def _unshown(self, agreeing: Collection[str]) -> list[str]:
        """The twins that differ, and whose errors would not show in the tensors that agree."""
        differing = [name for name in self._twins if name not in agreeing]
        shown = differing and self._shown_by(self._telling(agreeing))
        return [name for name in differing if self._tensors[name] not in shown]


def _moderate(like: Array, tensor: TensorInfo, random: np.random.Generator) -> Array:
    """Values near 0, at which no function saturates."""
    values = 2 * random.normal(size=like.shape)
    if not dtypes.is_float(like.dtype) and (qparams := nearest_qparams(tensor)):
        scale, zero = qparams.scalars
        values = np.clip(np.rint(values * max(1 / scale, 2) + zero), *dtypes.limits(like.dtype))
    return values.astype(like.dtype)


def _whole(results: list[Results], names: Collection[str]) -> dict[str, list[Array]]:
    return {name: values for name in names if len(values := column(results, name)) == len(results)}


def _seems_to_differ(name: str, reading: _Reading) -> str:
    return f"the tensor {name!r} seems to differ by {reading.gap.error:.2g}"
