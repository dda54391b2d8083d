"""A verification from end to end."""

import tempfile
from pathlib import Path
from typing import Any

from nnport import progress
from nnport.backends.registry import REFERENCE, REFERENCE_RUNTIME, target_for
from nnport.backends.target import Destination
from nnport.converter.conversion import reading, writing
from nnport.converter.conversion.options import Options
from nnport.converter.results import Verification
from nnport.converter.verification import blame
from nnport.converter.verification.reference import Reference, Results, SourceProblem, source_runtime
from nnport.converter.verification.trial import Trial
from nnport.errors import NnportError
from nnport.ir import dtypes
from nnport.runtimes.runtime import Job, Runtime
from nnport.runtimes.sources import SOURCE_RUNTIMES
from nnport.runtimes.workers import Workers

_ASK_FOR_DATA = "Give inputs like the real ones with --data."


def _runtime_of(converted: Path) -> type[Runtime] | None:
    """Its target's; or for a format that nnport only reads, its frontend's, if that can tell its interface."""
    if target := target_for(converted):
        return target.runtime
    runtime = next((SOURCE_RUNTIMES.get(parser.name) for parser in reading.parsers_by_suffix(converted)), None)
    return runtime if runtime and runtime.interface is not Runtime.interface else None


def require_runtimes(source: Any, converted: Path, options: Options) -> None:
    for runtime in (source_runtime(source, options), _runtime_of(converted)):
        (runtime or REFERENCE_RUNTIME).require()


def metadata_of(converted: Path) -> dict[str, str]:
    with reading.blaming(converted):
        if (target := target_for(converted)) and target.read_metadata:
            return target.read_metadata(converted)
        if _runtime_of(converted) and not reading.parsers_by_suffix(converted):
            converted.stat()  # Its runtime would take a missing file for a wrong one.
            return {}
        return reading.read(converted, Options()).metadata


def verify(source: Any, converted: Path, options: Options) -> Verification:
    require_runtimes(source, converted, options)
    with tempfile.TemporaryDirectory() as temporary, Workers() as workers, reading.silence():
        folder, runtime, path = Path(temporary), _runtime_of(converted), converted.absolute()
        if runtime is None:
            graph, runtime = reading.legalize(reading.read(converted, Options())), REFERENCE_RUNTIME
            path = writing.write_as(folder / "converted", graph, Destination(REFERENCE))[0]
        with progress.step("Loading the converted model"):
            loaded = workers.run(runtime, Job(path))
        reference = Reference(source, options, workers, folder)
        outcome = Verification("failed", "", reference.title, runtime.title)
        if loaded.problem:
            return _unloadable(outcome, reference, loaded.problem)
        trial = Trial(reference, runtime, path, loaded.interface)
        try:
            _compare(trial, outcome, options.calibration if options.data is None else options.data)
        except SourceProblem as problem:
            outcome.status, outcome.reason = "inconclusive", f"the source did not run. {problem}. {_ASK_FOR_DATA}"
            return outcome
        with progress.step("Following the error along the graph"):
            _explain(trial, outcome, folder)
        return outcome


def _unloadable(outcome: Verification, reference: Reference, problem: str) -> Verification:
    """A file that its runtime rejects is wrong, unless that runtime rejects the source too."""
    outcome.reason = f"the converted model does not run. {problem}."
    is_same = reference.title == outcome.target_runtime
    if is_same and reference.workers.run(reference.runtime, Job(reference.path)).problem:
        outcome.status, outcome.reason = "inconclusive", f"neither model runs. {problem}."
    return outcome


def _compare(trial: Trial, outcome: Verification, data: Any) -> None:
    with progress.step(f"Running the source in {outcome.source_runtime}"):
        trial.generate() if data is None else trial.use_data(data)
    outcome.cases = [{name: list(value.shape) for name, value in feed.items()} for feed in trial.feeds]
    with progress.step(f"Running the converted model in {outcome.target_runtime}"):
        results = trial.run(trial.model)
    if failure := next((each for each in results if isinstance(each, str)), None):
        outcome.reason = f"the converted model does not run on inputs that the source takes: {failure}"
        return
    if not trial.is_right(results):
        _rule_out_source_variation(trial, results)
    outcome.outputs = trial.judge([each for each in results if not isinstance(each, str)])
    statuses = {check.status for check in outcome.outputs}
    runs = f"on {len(trial.feeds)} {'generated' if data is None else 'given'} input{'s' * (len(trial.feeds) > 1)}"
    if "failed" in statuses:
        outcome.reason = f"{outcome.target_runtime} computes something else than {outcome.source_runtime} {runs}."
    elif "passed" in statuses:
        outcome.status = "passed"
        outcome.reason = f"{outcome.target_runtime} agrees with {outcome.source_runtime} {runs}."
    else:
        outcome.status, outcome.reason = "inconclusive", f"no output says anything {runs}. {_ASK_FOR_DATA}"


def _rule_out_source_variation(trial: Trial, results: list[Results]) -> None:
    """Before a difference counts: try the other value for a dropped input, and measure the source's own noise."""
    reference = trial.reference
    dropped = [port for port in reference.plan.inputs if port.name not in trial.model.inputs]
    if any(dtypes.is_float(port.dtype) for port in dropped):  # Perhaps dropout's rate, and not its keep_prob.
        before, reference.filler = trial.expected, 0.0
        try:
            trial.expect()
            if trial.is_right(results):
                return
        except SourceProblem:
            pass
        trial.expected, reference.filler = before, 1.0
    trial.measure_noise()


def _explain(trial: Trial, outcome: Verification, folder: Path) -> None:
    if trial.reference.legalized is None or (outcome.status != "failed" and trial.reference.options.report is None):
        return
    try:
        inquiry = blame.Inquiry(trial, folder)
        if outcome.status == "failed":
            outcome.fault, outcome.trace = inquiry.fault()
        elif trial.reference.options.quantize:
            outcome.trace = blame.trace_file(trial)
        else:
            outcome.trace = inquiry.trace(inquiry.transformed(inquiry.steps), inquiry.on_target)
    except NnportError as failure:  # The verdict stands without its explanation.
        outcome.reason += f" Tracing it along the graph failed: {failure}"
