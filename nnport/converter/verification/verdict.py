"""Judging a converted model whose interface is right."""

import itertools
from pathlib import Path
from typing import Any

from nnport import progress
from nnport.converter.conversion.data.samples import Samples
from nnport.converter.conversion.generation.search import MOST_MEMORY, Results, Search
from nnport.converter.conversion.generation.values import Maker
from nnport.converter.results import Fault, OutputCheck, Verification, counted, first_few
from nnport.converter.verification import branches, comparison, randomness
from nnport.converter.verification.stretches import Stretches
from nnport.converter.verification.trial import Trial, column, failure_in
from nnport.ir.analysis.traversal import upstream
from nnport.runtimes.runtime import Feed
from nnport.transforms.quantize.outcome import MOST_ERROR

ASK_FOR_DATA = "Give inputs like the real ones with --data."
_MOST_SAMPLES = 32


class Verdict:
    """`reach` fills in the outcome. It raises NoResults if the source gives none."""

    def __init__(self, trial: Trial, outcome: Verification, data: Any, folder: Path) -> None:
        self.trial, self.reference, self.outcome, self.data = trial, trial.reference, outcome, data
        self.stretches: Stretches | None = None
        self._branches = None
        if self.reference.is_legalized and branches.has_any(self.reference.graph):
            self._branches = branches.Branches(self.reference.transformed.copy(), self.reference.workers, folder)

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
                trial.use(trial.feeds[at] for at in repeatable)
                results = trial.run(trial.model, drawn)
        outcome.cases = [{port.name: list(feed[port.name].shape) for port in trial.ports} for feed in trial.feeds]
        if failure := failure_in(results):
            outcome.reason = f"the converted model does not run on inputs that the source takes: {failure}"
        elif name := randomness.drawn_otherwise(trial, drawn, results):
            outcome.reason = f"the random numbers in {name!r} are not distributed as the source's."
        else:
            self._compare(results)

    def _given(self) -> list[Feed]:
        ports, black_and_white = self.reference.plan.inputs, self.reference.options.black_and_white
        removed = [port.name for port in ports if port not in self.trial.ports]
        samples = Samples(self.data, ports, black_and_white, dispensable=removed)
        feeds = list(itertools.islice(samples, _MOST_SAMPLES))
        if unused := sorted(file.name for file in samples.unused_files):
            self.outcome.notes.append(f"Not used, as no arrays or images: {', '.join(first_few(unused))}.")
        if given := [repr(name) for name in removed if name in feeds[0]]:
            self.outcome.notes.append(f"The converted model has no {', '.join(given)}; the source got the data's.")
        return feeds

    def _generated(self) -> list[Feed]:
        maker = Maker(self.reference.graph, self.trial.ports)
        search = Search(maker, lambda feeds: self.reference.run(feeds, most_memory=MOST_MEMORY))
        feeds = search.feeds()
        if self._branches and (unreached := self._unreached(feeds)):
            further = [case.feed for case in search.further()]
            for feed, reached in zip(further, self._branches.reached_by(further)):
                feeds += [feed] * bool(reached.intersection(unreached))
                unreached = [branch for branch in unreached if branch not in reached]
        return feeds

    def _unreached(self, feeds: list[Feed]) -> list[branches.Branch]:
        if self._branches is None:
            return []
        reached = set().union(
            *self._branches.reached_by([{p.name: f[p.name] for p in self.trial.ports} for f in feeds])
        )
        return [branch for branch in self._branches.every if branch not in reached]

    def _compare(self, results: list[Results]) -> None:
        trial, outcome = self.trial, self.outcome
        self.stretches = stretches = Stretches(trial)
        with progress.step("Comparing the models inside"):
            stretches.compare(results)
        is_right_inside = not (stretches.wrong or stretches.doubt) and stretches.agreeing >= trial.yardsticks.keys()
        if not trial.is_right(results) and not stretches.wrong:
            if is_right_inside and trial.tolerance > comparison.FLOAT and not self.reference.options.quantize:
                trial.count_as_noise(stretches.unfused)
            if not trial.is_right(results):
                trial.measure_noise()
        outcome.outputs = [self._check(name, results, is_right_inside) for name in trial.yardsticks]
        outcome.inner_tensors = len(stretches.agreeing - trial.yardsticks.keys())
        unreached = self._unreached(trial.feeds)
        outcome.unreached = list(map(str, unreached))

        runs = f"on {counted(len(trial.feeds), 'generated input' if self.data is None else 'given input')}"
        doubts = [f"{each.name!r} proves nothing: {each.note}" for each in outcome.outputs if each.status != "passed"]
        doubts += [f"{branch} never ran" for branch in unreached if branch.computes]
        if stretches.wrong or any(check.status == "failed" for check in outcome.outputs):
            if self.data is None and self.reference.options.quantize == "int8":
                self._doubt(f"the error is large {runs}, which the model was not calibrated for. {ASK_FOR_DATA}")
                return
            outcome.reason = f"{outcome.target_runtime} computes something else than {outcome.source_runtime} {runs}."
            if wrong := stretches.wrong:
                outcome.fault = Fault("unknown", tensor=wrong.name, operator=wrong.operator)
        elif doubt := next(iter(doubts), stretches.doubt):
            self._doubt(f"{runs}, {doubt}. {ASK_FOR_DATA if self.data is None else 'Give more varied --data.'}")
        else:
            inside = f", and in {counted(outcome.inner_tensors, 'inner tensor')}" * bool(outcome.inner_tensors)
            outcome.status = "passed"
            outcome.reason = f"{outcome.target_runtime} agrees with {outcome.source_runtime} {runs}{inside}."

    def _check(self, name: str, results: list[Results], is_right_inside: bool) -> OutputCheck:
        trial, want = self.trial, column(self.trial.expected, name)
        gap, allowed, least = trial.gap(name, results), trial.allowed(name), trial.yardsticks[name].allowed(want[0])
        check = OutputCheck(name, "passed", gap.error, gap.largest, min(allowed, MOST_ERROR), gap.note)
        if gap.excess > allowed:
            check.status = "failed"
        elif gap.excess > least and (gap.excess > MOST_ERROR or not is_right_inside):
            check.status, check.note = "inconclusive", "rounding alone moves it as far"
        elif why := self._varies(name) and comparison.says_nothing(want):
            check.status, check.note = "inconclusive", str(why)
        elif gap.error > allowed:
            check.error, check.note = gap.excess, "beyond the rounding of its elements"
        return check

    def _varies(self, name: str) -> bool:
        """Whether an output depends on the inputs' values."""
        port = next(port for port in self.reference.plan.outputs if port.name == name)
        sources = upstream([self.reference.tensors[port.source_name]], ("Shape", "Size"))
        return not set(self.reference.graph.inputs).isdisjoint(sources)

    def _doubt(self, reason: str) -> None:
        self.outcome.status, self.outcome.reason = "inconclusive", reason
