"""A conversion from end to end: read, legalize, edit, transform, write."""

import contextlib
import gc
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnport import progress
from nnport.backends.registry import Backend
from nnport.converter import naming, overwriting, quantizing, reading, writing
from nnport.converter.editing import batch, interface
from nnport.converter.editing.plan import Plan, plan_for
from nnport.converter.options import LOSSY, OPTIONS_KEY, Options
from nnport.converter.staging import Staging
from nnport.errors import NnportError, UsageError, log
from nnport.ir import TensorInfo, UGraph, dtypes, shapes
from nnport.transforms.catalogue import PIPELINES
from nnport.transforms.pipeline import TransformerPipeline

if TYPE_CHECKING:
    from nnport.converter.verification.results import Verification
    from nnport.transforms.quantize.selection import Quantization

_KEEP_THE_SOURCE = "so the output must be another file than the source."
_TRAINING_SWITCH = re.compile(r"learning_phase|train", re.IGNORECASE)


@dataclass
class End:
    """An input or an output."""

    name: str
    dtype: str
    shape: list[int | str | None] | None

    @staticmethod
    def of(tensor: TensorInfo) -> "End":
        dtype = " of ".join([*tensor.container, dtypes.describe(tensor.dtype)])
        return End(tensor.name, dtype, None if tensor.shape is None else list(shapes.declared(tensor.shape)))

    def __str__(self) -> str:
        return f"{self.name}  {self.dtype}{shapes.describe(self.shape)}"


@dataclass
class Conversion:
    """What a conversion did."""

    source: str
    files: list[str] = field(default_factory=list)
    size: int = 0  # In bytes, of all the files.
    seconds: float = 0
    inputs: list[End] = field(default_factory=list)
    optional_inputs: list[End] = field(default_factory=list)
    unread_inputs: list[str] = field(default_factory=list)  # The source's that are left out.
    outputs: list[End] = field(default_factory=list)
    states: list[End] = field(default_factory=list)
    preprocessing: list[str] = field(default_factory=list)
    operators_before: dict[str, int] = field(default_factory=dict)
    operators_after: dict[str, int] = field(default_factory=dict)
    transforms: dict[str, int] = field(default_factory=dict)  # How often each one changed the graph.
    quantization: "Quantization | None" = None
    verification: "Verification | None" = None


def convert(source: Any, output: Path, options: Options) -> Conversion:
    """Convert, and verify and report if asked. A failed verification is in the result, not raised."""
    start, backend = time.perf_counter(), writing.backend_for(output, options)
    if overwriting.is_source(source, output):
        _refuse_to_lose_the_source(options)
    if options.verify:
        from nnport.converter.verification import verify

        verify.require_runtimes(source, output, options)
    done = Conversion(reading.describe(source))
    with _collector_paused():
        graph = core_graph(source, options, done, backend)
    if overwriting.is_source(source, output) and done.unread_inputs:
        raise NnportError(f"The result lacks the input {done.unread_inputs[0]!r}, {_KEEP_THE_SOURCE}")
    kept = graph.copy() if options.report or options.verify else None
    with Staging(output) as staging:
        with _collector_paused(), progress.step(f"Writing {output.name}"):
            writing.stage(graph, staging, options)
        del graph  # It may keep the file mapped that is about to be replaced.
        done.seconds = time.perf_counter() - start
        if options.verify:
            done.verification = verify.verify(source, staging.path, _as_applied(options))
        if kept and done.verification is not None and done.verification.status == "failed" and output.exists():
            with reading.silence():
                files = writing.write(kept.copy(), overwriting.name_for_a_suspect(output, backend), options)
            done.verification.reason += f" The earlier {output.name} is unchanged; this result is {files[0].name}."
        else:
            files = staging.commit()
    done.files, done.size = list(map(str, files)), sum(file.stat().st_size for file in files)
    if options.report and kept:
        from nnport.converter import report

        report.write(Path(options.report), kept, done)
    return done


def _refuse_to_lose_the_source(options: Options) -> None:
    if options.verify:
        raise UsageError("--verify needs the source afterwards, so the output must be another file.")
    for name in LOSSY:
        if getattr(_as_applied(options), name):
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


def core_graph(source: Any, options: Options, done: Conversion | None = None, backend: Backend | None = None) -> UGraph:
    """The graph that a conversion writes. What happens on the way is noted in `done`."""
    done = done or Conversion("")
    pipeline = pipeline_for(options)
    quantizing.check(pipeline, options)
    if options.batch is not None:
        batch.parse(options.batch)
    with progress.step("Reading"):
        parsed = reading.read(source, options)
    if backend is not None:  # Before the transforms, which need constants.
        writing.fix_optional_inputs(parsed, backend)
    with progress.step("Legalizing"):
        try:
            graph = reading.legalize(parsed)
        except NnportError:  # What is unsupported often serves only for training.
            _advise_freezing(parsed)
            raise
    done.operators_before = count_operators(parsed)
    # TensorFlow declares no inputs. In other formats, callers feed even one that the model never read.
    as_declared = parsed.lib_name != "tensorflow" and not (options.inputs or options.outputs or options.freeze)
    never_read = {tensor.name for tensor in parsed.inputs if as_declared and not tensor.uses}
    graph, plan = edited(graph, options)
    done.preprocessing = [formula for port in plan.inputs if (formula := port.formula)]
    with progress.step("Transforming"), quantizing.equipped(pipeline, options, bool(done.preprocessing)):
        graph = pipeline.transform_in_place(graph)
    renamed = {port.source_name: port.name for port in plan.inputs}
    done.unread_inputs = _drop_unread_inputs(graph, [renamed.get(name, name) for name in never_read])
    _advise_freezing(graph, {new: old for old, new in renamed.items()})
    if parsed.lib_name == "onnx":  # What an earlier conversion recorded was about another source.
        graph.metadata.pop(OPTIONS_KEY, None)
    _as_applied(options).record(graph.metadata)

    done.inputs, done.outputs = list(map(End.of, graph.plain_inputs)), list(map(End.of, graph.plain_outputs))
    done.optional_inputs = list(map(End.of, graph.optional_inputs))
    done.states = [End.of(state.input) for state in graph.states]
    done.quantization = step.outcome if (step := quantizing.step_of(pipeline)) else None
    done.operators_after, done.transforms = count_operators(graph), dict(pipeline.fired)
    return graph


def _drop_unread_inputs(graph: UGraph, spared: list[str]) -> list[str]:
    unread = [t for t in (*graph.plain_inputs, *graph.optional_inputs) if not t.uses and t.name not in spared]
    for tensor in unread:
        log.warning("The input %s is left out, because nothing reads it.", tensor.label)
        graph.inputs.remove(tensor)
        graph.defaults.pop(tensor.name, None)
    return [tensor.name for tensor in unread]


def _advise_freezing(graph: UGraph, source_names: dict[str, str] | None = None) -> None:
    for tensor in graph.plain_inputs:
        name = (source_names or {}).get(tensor.name, tensor.name)
        if tensor.uses and tensor.dtype == dtypes.BOOL and _TRAINING_SWITCH.search(name):
            log.warning("%r seems to switch training on. To drop that code, add --freeze %s=false.", name, name)


def prepared(graph: UGraph, options: Options) -> UGraph:
    """A core graph, which is used up, after the edits that rebuild it."""
    if options.dequantize:
        graph = TransformerPipeline("dequantize").transform_in_place(graph)
    if options.batch is not None:
        graph = batch.with_batch(graph, batch.parse(options.batch), batch.axes(plan_for(graph, options)))
    return graph


def edited(graph: UGraph, options: Options) -> tuple[UGraph, Plan]:
    graph = prepared(graph, options)
    plan = plan_for(graph, options)
    interface.apply(graph, plan)
    return graph, plan


def pipeline_for(options: Options) -> TransformerPipeline:
    transforms = _named_pipeline(options) if options.transforms is None else options.transforms
    pipeline = TransformerPipeline(transforms, naming.split_all(options.skip))
    quantizing.place(pipeline, options)
    return pipeline


def _named_pipeline(options: Options) -> list[str]:
    name = options.pipeline or "default"
    if name not in PIPELINES:
        raise UsageError(f"There is no pipeline called {name!r}. There are: {', '.join(PIPELINES)}.")
    names, default = list(PIPELINES[name]), PIPELINES["default"]
    if names and options.reverse_input_channels:
        names.insert(len(default), "fold_channel_order")
    if names and options.shifts_or_scales:
        names.insert(len(default), "fold_mean_and_scale")
    return names


def _as_applied(options: Options) -> Options:
    """The options, with those set that a list of transforms spells in its own way."""
    if options.transforms is None:
        return options
    pipeline = pipeline_for(options)
    dequantizes = options.dequantize or any(step.name == "dequantize" for step in pipeline.steps)
    step = quantizing.step_of(pipeline)
    return replace(options, dequantize=dequantizes, quantize=step.mode if step else None)


def count_operators(graph: UGraph) -> dict[str, int]:
    """By type, the commonest first. A source's constants and placeholders are not counted."""
    counts = Counter(operation.op_type for operation in graph.walk())
    return {kind: count for kind, count in counts.most_common() if kind not in ("Const", "Constant", "Placeholder")}
