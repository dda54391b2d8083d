"""A verification from end to end."""

import copy
import tempfile
from pathlib import Path
from typing import Any

from nnport import progress
from nnport.backends.registry import REFERENCE, REFERENCE_RUNTIME, target_for
from nnport.backends.target import Destination
from nnport.converter.conversion import reading, writing
from nnport.converter.conversion.editing import quantized_ports
from nnport.converter.conversion.options import Options
from nnport.converter.results import Verification, first_few
from nnport.converter.verification import blame, interface
from nnport.converter.verification.reference import Reference, source_runtime
from nnport.converter.verification.trial import Model, Trial
from nnport.converter.verification.verdict import ASK_FOR_DATA, Verdict
from nnport.errors import NnportError
from nnport.ir import dtypes
from nnport.runtimes.runtime import Job, Runtime
from nnport.runtimes.sources import SOURCE_RUNTIMES
from nnport.runtimes.workers import NoResults, Workers


def _runtime_of(converted: Path) -> type[Runtime] | None:
    """Its target's; or for a format that nnport only reads, its frontend's, if that can tell its interface."""
    if target := target_for(converted):
        return target.runtime
    runtime = next((SOURCE_RUNTIMES.get(parser.name) for parser in reading.parsers_by_suffix(converted)), None)
    return runtime if runtime and runtime.interface is not Runtime.interface else None


def require_runtimes(source: Any, converted: Path, options: Options) -> None:
    """One error names all that pip has to install."""
    runtimes = {each or REFERENCE_RUNTIME: None for each in (source_runtime(source, options), _runtime_of(converted))}
    if len(missing := [each for each in runtimes if each.package != Runtime.package and not each.is_installed()]) > 1:
        titles, packages = " and ".join(each.title for each in missing), " ".join(each.package for each in missing)
        raise NnportError(f"Verifying needs {titles}. Install them with: pip install {packages}")
    for runtime in runtimes:
        runtime.require()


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
        reference = Reference(source, options, target_for(converted), workers, folder)
        outcome = Verification("failed", "", reference.title, runtime.title)
        if loaded.problem:
            return _unloadable(outcome, reference, loaded.problem)
        plan = reference.plan
        ports = loaded.interface or interface.as_planned(plan)
        retyped = quantized_ports.recorded(metadata_of(converted)) if options.io_type else {}
        if differences := list(interface.differences(reference, ports, retyped)):
            outcome.reason = f"the converted model has another interface: {'; '.join(first_few(differences))}."
            outcome.notes.append("If that is meant, give the options that make it so, such as --inputs or --outputs.")
            return outcome
        inputs, outputs = interface.matched(plan.inputs, ports.inputs), interface.matched(plan.outputs, ports.outputs)
        trial = Trial(reference, Model(runtime, path, inputs, outputs, ports.inner, retyped))
        verdict = _judged(trial, outcome, folder)
        if not verdict and any(dtypes.is_float(port.dtype) for port in plan.inputs if port.name not in inputs):
            reference.filler = 0.0  # Perhaps it is dropout's rate, and not its keep_prob.
            if second := _judged(other := Trial(reference, trial.model), outcome, folder):
                verdict, trial = second, other
            else:
                reference.filler = 1.0
        with progress.step("Following the error along the graph"):
            _explain(trial, verdict, folder)
        return verdict


def _judged(trial: Trial, blank: Verification, folder: Path) -> Verification:
    outcome, options = copy.deepcopy(blank), trial.reference.options
    data = options.calibration if options.data is None else options.data
    try:
        Verdict(trial, outcome, data, folder).reach()
    except NoResults as problem:
        advice = "" if problem.is_unloadable or data is not None else f" {ASK_FOR_DATA}"
        outcome.status, outcome.reason = "inconclusive", f"the source did not run: {str(problem).rstrip('.')}.{advice}"
        if flex := trial.reference.flex_operator:
            outcome.reason = (
                f"the source did not run: {outcome.source_runtime} has no Flex operators, such as its {flex}. "
                "Verify against the TensorFlow model that it was made from."
            )
    return outcome


def _unloadable(outcome: Verification, reference: Reference, problem: str) -> Verification:
    """A file that its runtime rejects is wrong, unless that runtime rejects the source too."""
    outcome.reason = f"the converted model does not run. {problem}."
    is_same = reference.title == outcome.target_runtime
    if is_same and reference.workers.run(reference.runtime, Job(reference.path)).problem:
        outcome.status, outcome.reason = "inconclusive", f"neither model runs. {problem}."
    return outcome


def _explain(trial: Trial, outcome: Verification, folder: Path) -> None:
    is_wanted = outcome.status == "failed" or trial.reference.options.report is not None
    if not (is_wanted and trial.reference.is_legalized and outcome.cases):
        return
    try:
        inside = outcome.fault
        is_hidden = inside is not None and all(each.status != "failed" for each in outcome.outputs)
        inquiry = blame.Inquiry(trial, folder, looks_inside=is_hidden)
        if outcome.status == "failed":
            outcome.fault, outcome.trace = inquiry.fault()
            if inside:
                outcome.fault.tensor, outcome.fault.operator = inside.tensor, inside.operator
        elif trial.reference.options.quantize:
            outcome.trace = blame.trace_file(trial)
        else:
            outcome.trace = inquiry.trace(inquiry.transformed(inquiry.steps), inquiry.destination)
    except NnportError as failure:  # The verdict stands without its explanation.
        outcome.reason += f" Tracing it along the graph failed: {failure}"
