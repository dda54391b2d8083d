"""What the transform `quantize` needs from a conversion: its place in the pipeline, a runtime and samples."""

from __future__ import annotations

import contextlib
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnport import progress
from nnport.backends.registry import REFERENCE, REFERENCE_RUNTIME
from nnport.backends.target import Destination
from nnport.converter.conversion import generation, naming, reading, writing
from nnport.converter.conversion.data import Samples, flattened
from nnport.converter.conversion.editing import cutting
from nnport.converter.conversion.options import Options
from nnport.errors import NnportError, UsageError, log
from nnport.ir import Array, UGraph
from nnport.runtimes.runtime import Feed, Job
from nnport.runtimes.workers import gist
from nnport.transforms.pipeline import TransformerPipeline
from nnport.transforms.quantize import Quantize

if TYPE_CHECKING:
    from nnport.transforms.quantize.bench import Bench

_HELD_OUT_EVERY = 4
_MOST_HELD_OUT = 64
_MOST_GENERATED_VALUES = 1 << 24


def step_of(pipeline: TransformerPipeline) -> Quantize | None:
    return next((step for step in pipeline.steps if isinstance(step, Quantize)), None)


def place(pipeline: TransformerPipeline, options: Options) -> None:
    """Put --quantize into a pipeline: where that says `quantize`, or else before `fuse_conv_pool`, or else last."""
    if options.quantize is None:
        return
    if "quantize" in naming.split_all(options.skip):
        raise UsageError("Give --quantize or --skip quantize, not both.")
    if (step := step_of(pipeline)) is None:
        names = [each.name for each in pipeline.steps]
        position = [*names, "fuse_conv_pool"].index("fuse_conv_pool")
        pipeline.steps[position:position] = TransformerPipeline([f"quantize(mode={options.quantize!r})"]).steps
    elif step.is_mode_given and step.mode != options.quantize:
        raise UsageError(f"--quantize says {options.quantize}, but --transforms says {step.mode}.")
    else:
        step.mode = options.quantize


def check(pipeline: TransformerPipeline, options: Options) -> None:
    """Refuse options that contradict each other."""
    step, data = step_of(pipeline), options.calibration
    if sum(isinstance(each, Quantize) for each in pipeline.steps) > 1:
        raise UsageError("--transforms names quantize twice, but a model is quantized only once.")
    if step is None and (data is not None or options.max_error is not None):
        raise UsageError(f"{'--max-error' if data is None else '--calibration'} is for --quantize, which is not set.")
    if step and data is None and step.mode == "int8":
        raise UsageError(
            "int8 needs samples of real inputs: give --calibration DATA. "
            "The modes dynamic-int8, weights-int8 and fp16 need none."
        )
    if data is None and options.max_error is not None:
        raise UsageError("--max-error needs samples of real inputs to measure on: give --calibration DATA.")
    if isinstance(data, str | os.PathLike) and not Path(data).exists():
        raise NnportError(f"The data {data} does not exist.")


@contextlib.contextmanager
def equipped(pipeline: TransformerPipeline, options: Options, preprocessed: bool) -> Iterator[None]:
    """Let the pipeline's `quantize` run graphs. `preprocessed` says that the model takes images as they are."""
    if (step := step_of(pipeline)) is None:
        yield
        return
    from nnport.transforms.quantize.bench import Bench

    def bench_for(graph: UGraph) -> Bench:
        bench = Bench(_load, spool)
        if options.calibration is None:
            _generate(bench, graph)
        else:
            _divide(bench, graph, options, preprocessed, calibrates=step.mode == "int8")
        return bench

    with tempfile.TemporaryFile() as spool:
        step.bench_for, step.max_error, step.by_layer = bench_for, options.max_error, options.report is not None
        yield


def _divide(bench: Bench, graph: UGraph, options: Options, preprocessed: bool, calibrates: bool) -> None:
    """Hold out evenly spaced samples to measure on, and leave the others for calibration."""
    samples = Samples(options.calibration, [tensor for tensor in graph.plain_inputs if tensor.uses], preprocessed)
    with progress.step("Reading the samples"):
        count = sum(1 for _ in samples)
    every = min(max(_HELD_OUT_EVERY if calibrates else 1, -(-count // _MOST_HELD_OUT)), count)
    held_out = range(every - 1, count, every)
    left_out = held_out if count > 1 else range(0)
    bench.calibration = lambda: (feed for index, feed in enumerate(samples) if index not in left_out)
    bench.calibration_count = count - len(left_out)
    bench.description = _counted(len(held_out), "held-out sample" if calibrates else "sample")
    if calibrates and count == 1:
        if options.max_error is not None:
            raise NnportError("--max-error needs samples to hold out from calibration, but there is only one")
        log.warning("There is only one sample to calibrate on. Other inputs may fare much worse.")
        bench.description = "the calibration sample"
    run = bench.load(graph.copy())
    with progress.step("Running the float model", len(held_out)) as advance:
        for index, feed in enumerate(samples):
            if index in held_out:
                bench.expect(feed, run(feed))
                advance()


def _generate(bench: Bench, graph: UGraph) -> None:
    """Measure on what --verify would feed. A model that takes none of that is quantized all the same."""
    inputs = [tensor for tensor in graph.plain_inputs if tensor.uses]
    problem: object = "its inputs are too large"
    try:
        run = bench.load(graph.copy())
        for recipes in generation.cases_for(inputs):
            for recipe in recipes:
                named: dict[str, int] = {}
                sizes = [generation.sizes_for(tensor.dims, recipe, named) for tensor in inputs]
                if sum(map(math.prod, sizes)) > _MOST_GENERATED_VALUES:
                    continue
                feed = {t.name: generation.generate(t, sizes[at], recipe, at) for at, t in enumerate(inputs)}
                try:
                    bench.expect(feed, run(feed))
                    break
                except NnportError as failure:
                    problem = failure
    except NnportError as failure:
        problem = failure
    generated = f"{_counted(bench.count, 'generated input')}; give real ones with --calibration"
    bench.description = generated if bench.count else str(problem)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _load(graph: UGraph) -> Callable[[Feed], list[Array]]:
    """A graph in the reference runtime, in this process. A model's state carries from each feed to the next."""
    cutting.freeze_defaults(graph)
    graph.inputs = [tensor for tensor in graph.plain_inputs if tensor.uses] + [state.input for state in graph.states]
    count, runtime = len(graph.plain_outputs), REFERENCE_RUNTIME

    def attempt(work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as failure:  # Its errors have no base class of their own.
            raise NnportError(f"{runtime.title} cannot run the model: {gist(failure, job)}") from failure

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, reading.silence():
        job = Job(writing.write_as(Path(folder, "model"), graph, Destination(REFERENCE))[0])
        loaded = attempt(lambda: runtime(job))
    return lambda feed: list(map(flattened, attempt(lambda: loaded.run(feed)).values()))[:count]
