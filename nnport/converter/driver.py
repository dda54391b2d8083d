"""A conversion from end to end, with its verification and its report."""

import contextlib
import dataclasses
import gc
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nnport import progress
from nnport.converter.conversion import overwriting, reading, stages, writing
from nnport.converter.conversion.options import LOSSY, Options
from nnport.converter.conversion.staging import Staging
from nnport.converter.results import Conversion, Need
from nnport.errors import NnportError, UsageError

_KEEP_THE_SOURCE = "so the output must be another file than the source."


def convert(source: Any, output: Path, options: Options) -> Conversion:
    """Convert, and verify and report if asked. A failed verification is in the result, not raised."""
    start, destination = time.perf_counter(), writing.destination_for(output, options)
    if options.pipeline is None and options.transforms is None:
        options = dataclasses.replace(options, pipeline=destination.target.pipeline)
    if overwriting.is_source(source, output):
        _refuse_to_lose_the_source(options)
    if options.verify:
        from nnport.converter.verification import verify

        verify.require_runtimes(source, output, options)
    done = Conversion(reading.describe(source))
    with _collector_paused():
        graph = stages.core_graph(source, options, done, destination.target)
    if overwriting.is_source(source, output) and done.unread_inputs:
        raise NnportError(f"The result lacks the input {done.unread_inputs[0]!r}, {_KEEP_THE_SOURCE}")
    kept = graph.copy() if options.report or options.verify else None
    with Staging(output) as staging:
        with _collector_paused(), progress.step(f"Writing {output.name}"):
            writing.stage(graph, staging, destination)
        del graph  # It may keep the file mapped that is about to be replaced.
        done.seconds, done.workarounds = time.perf_counter() - start, dict(destination.applied)
        done.operators_after = dict(destination.operators.most_common())
        done.footprint = destination.footprint
        if (needs := destination.needs) and (runtime := destination.target.runtime):
            done.needs = Need(runtime.title, *needs)
        if options.verify:
            done.verification = verify.verify(source, staging.path, stages.as_done(options, done))
        if kept and done.verification is not None and done.verification.status == "failed" and output.exists():
            with reading.silence():
                suspect = overwriting.name_for_a_suspect(output, destination.target)
                files = writing.write(kept.copy(), suspect, destination)
            done.verification.reason += f" The earlier {output.name} is unchanged; this result is {files[0].name}."
        else:
            files = staging.commit()
    done.files, done.size = list(map(str, files)), sum(file.stat().st_size for file in files)
    if options.report and kept:
        from nnport.converter.report import page

        page.write(Path(options.report), kept, done)
    return done


def _refuse_to_lose_the_source(options: Options) -> None:
    if options.verify:
        raise UsageError("--verify needs the source afterwards, so the output must be another file.")
    applied = stages.as_applied(options)
    for name in LOSSY:
        if getattr(applied, name):
            raise UsageError(f"--{name.replace('_', '-')} loses part of the model, {_KEEP_THE_SOURCE}")


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """A graph is many linked objects and little garbage; looking for some takes a third of a large one's time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
