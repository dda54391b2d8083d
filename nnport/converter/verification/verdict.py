"""Judging a converted model whose interface is right."""

import functools
import itertools
from pathlib import Path
from typing import Any

from nnport import progress
from nnport.converter.conversion.data.samples import Samples
from nnport.converter.conversion.generation.decoders import Decoder
from nnport.converter.conversion.generation.search import Search
from nnport.converter.conversion.generation.values import Maker
from nnport.converter.results import Fault, OutputCheck, Verification, counted, first_few
from nnport.converter.verification import branches, comparison, coverage, randomness
from nnport.converter.verification.stretches import Stretches
from nnport.converter.verification.trial import Trial, column, failure_in
from nnport.errors import NnportError
from nnport.ir import Array
from nnport.runtimes.runtime import Feed
from nnport.runtimes.workers import Results
from nnport.transforms.quantize.outcome import MOST_ERROR

ASK_FOR_DATA = "Give inputs like the real ones with --data."
_MOST_SAMPLES = 32


class Verdict:
    """`reach` fills in the outcome. It raises NoResults if the source gives none."""

    def __init__(self, trial: Trial, outcome: Verification, data: Any, folder: Path) -> None:
        self.trial, self.reference, self.outcome, self.data = trial, trial.reference, outcome, data
        self._branches = None
        if self.reference.is_legalized and branches.has_any(self.reference.graph):
            self._branches = branches.Branches(self.reference, folder)

    def reach(self) -> None:
        trial, outcome = self.trial, self.outcome
        with progress.step(f"Running the source in {outcome.source_runtime}"):
            trial.use(self._generated() if self.data is None else self._given())
            drawn = randomness.share_noise(trial)
        with progress.step(f"Running the converted model in {outcome.target_runtime}"):
            results = trial.run(trial.model, drawn)
            if not failure_in(results) and not trial.is_right(results) and randomness.draws_in(self.reference.graph):
                if not (repeatable := randomness.repeatable_feeds(trial)):
                    self._doubt("the source draws random numbers that the converted model cannot be given.")
                    return
                trial.use(repeatable)
                results = trial.run(trial.model, drawn)
        outcome.cases = [{port.name: list(feed[port.name].shape) for port in trial.ports} for feed in trial.feeds]
        if drawn and failure_in(results) and not failure_in(trial.run(trial.model, (), self._plain(trial.feeds))):
            self._doubt("the source's random numbers have other sizes than the converted model's on some inputs.")
        elif failure := failure_in(results):
            outcome.reason = f"the converted model does not run on inputs that the source takes: {failure}"
        elif name := randomness.drawn_otherwise(trial, drawn, results):
            outcome.reason = f"the random numbers in {name!r} are not distributed as the source's."
        else:
            self._compare(results)

    def _given(self) -> list[Feed]:
        ports, black_and_white = self.reference.plan.inputs, self.reference.options.black_and_white
        removed = [port.name for port in ports if port not in self.trial.ports]
        decoder = Decoder.of(self.reference.graph, ports)
        samples = Samples(self.data, ports, black_and_white, dispensable=removed, decoder=decoder)
        feeds = list(itertools.islice(samples, _MOST_SAMPLES))
        if unused := sorted(file.name for file in samples.unused_files):
            self.outcome.notes.append(f"Not used, as no arrays or images: {', '.join(first_few(unused))}.")
        if given := [repr(name) for name in removed if name in feeds[0]]:
            self.outcome.notes.append(f"The converted model has no {', '.join(given)}; the source got the data's.")
        return feeds

    def _generated(self) -> list[Feed]:
        maker = Maker(self.reference.graph, self.trial.ports)
        run = functools.partial(self.reference.run, most_memory=maker.most_memory)
        search = Search(maker, run, is_quantized=self.reference.options.quantize is not None)
        feeds = search.feeds()
        if self.reference.options.quantize == "int4" and (
            decoder := Decoder.of(self.reference.graph, self.trial.ports)
        ):
            feeds = decoder.own_texts(feeds, self.reference.transformed, self._continued) or feeds
        if self._branches and (unreached := self._unreached(feeds)):
            further = [case.feed for case in search.further()]
            for feed, reached in zip(further, self._branches.reached_by(further)):
                feeds += [feed] * bool(reached.intersection(unreached))
                unreached = [branch for branch in unreached if branch not in reached]
        return feeds

    def _continued(self, feed: Feed) -> list[Array]:
        (results,) = self.reference.run([feed])
        if isinstance(results, str):
            raise NnportError(results)
        return [results[output.name] for output in self.reference.transformed.plain_outputs]

    def _plain(self, feeds: list[Feed]) -> list[Feed]:
        """With only the converted model's inputs."""
        return [{port.name: feed[port.name] for port in self.trial.ports} for feed in feeds]

    def _unreached(self, feeds: list[Feed]) -> list[branches.Branch]:
        if self._branches is None:
            return []
        reached = set().union(*self._branches.reached_by(self._plain(feeds)))
        return [branch for branch in self._branches.every if branch not in reached]

    def _compare(self, results: list[Results]) -> None:
        trial, outcome = self.trial, self.outcome
        with progress.step("Comparing the models inside"):
            stretches = Stretches(trial, trial.model)
            inside = stretches.compare(results)
        is_right_inside = not inside.doubt and trial.yardsticks.keys() <= set(inside.agreeing)
        if not inside.wrong:
            is_coarse = trial.tolerance > comparison.FLOAT and not self.reference.options.quantize
            self._measure_noise(results, stretches.probe.found if is_right_inside and is_coarse else [])
        right = stretches if is_right_inside else None
        outcome.outputs = [self._check(name, results, right) for name in trial.yardsticks]
        outcome.inner_tensors = len(set(inside.agreeing) - trial.yardsticks.keys())
        unreached = self._unreached(trial.feeds)
        outcome.unreached = list(map(str, unreached))
        doubts = [f"{each.name!r} proves nothing: {each.note}" for each in outcome.outputs if each.status != "passed"]
        doubts += [f"{branch} never ran" for branch in unreached if branch.computes]
        self._conclude(inside.wrong, inside.doubt or next(iter(doubts), None))

    def _measure_noise(self, results: list[Results], built_up: list[Results]) -> None:
        """Only as far as a difference needs. Where each stretch is right, what builds up over them is rounding."""
        with progress.step("Measuring the source's own rounding noise"):
            others = itertools.chain([built_up], self.trial.variations())
            while not self.trial.is_right(results) and (other := next(others, None)) is not None:
                self.trial.count_as_noise(other)

    def _check(self, name: str, results: list[Results], stretches: Stretches | None) -> OutputCheck:
        """`stretches` are given if all of them are right."""
        trial, want = self.trial, column(self.trial.expected, name)
        gap, allowed, least = trial.gap(name, results), trial.allowed(name), trial.yardsticks[name].allowed(want[0])
        check = OutputCheck(name, "passed", gap.error, gap.largest, min(allowed, MOST_ERROR), gap.note)
        is_ruined = gap.excess > MOST_ERROR
        if gap.excess > allowed:
            check.status = "failed"
        elif is_ruined and stretches and not self.reference.options.quantize and stretches.last_layers_hold:
            check.note = "rounding tips the source's result as far, so it is judged by the last layers"
        elif gap.excess > least and (is_ruined or not stretches):
            check.status, check.note = "inconclusive", "the source's own result is as unstable"
        elif (why := comparison.says_nothing(want)) and coverage.depends_on_inputs(self.reference.outputs[name]):
            if not (stretches and stretches.tail_holds(name)):
                check.status, check.note = "inconclusive", why
        elif gap.error > allowed:
            check.error, check.note = gap.excess, "beyond the rounding of its elements"
        return check

    def _conclude(self, wrong: str | None, doubt: str | None) -> None:
        outcome, is_generated = self.outcome, self.data is None
        runs = f"on {counted(len(self.trial.feeds), 'generated input' if is_generated else 'given input')}"
        is_wrong = wrong or any(check.status == "failed" for check in outcome.outputs)
        if is_wrong and is_generated and self.reference.options.quantize in ("int8", "int4"):
            self._doubt(f"the error is large {runs}, which the model was not calibrated for. {ASK_FOR_DATA}")
        elif is_wrong:
            outcome.reason = f"{outcome.target_runtime} computes something else than {outcome.source_runtime} {runs}."
            outcome.fault = Fault("unknown", tensor=wrong, operator=self.reference.operators[wrong]) if wrong else None
        elif doubt:
            self._doubt(f"{runs}, {doubt}. {ASK_FOR_DATA if is_generated else 'Give more varied inputs with --data.'}")
        else:
            inside = f", and in {counted(outcome.inner_tensors, 'inner tensor')}" * bool(outcome.inner_tensors)
            outcome.status = "passed"
            outcome.reason = f"{outcome.target_runtime} agrees with {outcome.source_runtime} {runs}{inside}."

    def _doubt(self, reason: str) -> None:
        self.outcome.status, self.outcome.reason = "inconclusive", reason
