"""The stages that lead to the graph which a target gets: read, legalize, edit and transform."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from nnport import progress
from nnport.backends.registry import TARGETS
from nnport.backends.target import Destination, Target
from nnport.converter.conversion import naming, quantizing, reading, writing
from nnport.converter.conversion.editing import batch, class_maps, fixed_shapes, interface, quantized_ports
from nnport.converter.conversion.editing.plan import Plan, plan_for
from nnport.converter.conversion.options import OPTIONS_KEY, Options
from nnport.converter.results import Conversion, End
from nnport.errors import NnportError, UsageError, log
from nnport.frontends.registry import INFER_THEIR_INPUTS
from nnport.ir import UGraph, dtypes
from nnport.ir.calling import keywords_for
from nnport.ir.graph import CORE
from nnport.transforms.catalogue import PIPELINES
from nnport.transforms.pipeline import TransformerPipeline
from nnport.transforms.registry import TRANSFORMS

_TRAINING_SWITCH = re.compile(r"learning_phase|train", re.IGNORECASE)


def core_graph(source: Any, options: Options, done: Conversion | None = None, target: Target | None = None) -> UGraph:
    """The graph that a conversion writes. What happens on the way is noted in `done`."""
    done = done or Conversion("")
    pipeline = pipeline_for(options, target)
    quantizing.check(pipeline, options)
    if options.batch is not None:
        batch.parse(options.batch)
    with progress.step("Reading"):
        parsed = reading.read(source, options)
    if target is not None:  # Before the transforms, which need constants.
        writing.fix_optional_inputs(parsed, target)
    with progress.step("Legalizing"):
        applied = as_applied(options)
        is_opened = applied.quantize or applied.dequantize or _changes_the_batch(parsed, options)
        try:
            graph = reading.legalize(parsed, target is not None and target.name == parsed.lib_name and not is_opened)
        except NnportError:  # What is unsupported often serves only for training.
            _advise_freezing(parsed)
            raise
    if target is not None:
        class_maps.unzip(graph, target)
    if target is not None and target.has_fixed_shapes and fixed_shapes.open_batch(graph, options):
        options, done.has_fixed_batch = replace(options, batch=1), True
        fixed_shapes.notify()
    done.operators_before = count_operators(parsed)
    # Where a format declares its inputs, callers feed even one that the model never read.
    as_declared = parsed.lib_name not in INFER_THEIR_INPUTS and not options.cuts
    never_read = {tensor.name for tensor in parsed.inputs if as_declared and not tensor.uses}
    with progress.step("Transforming"):
        graph, plan = _transformed(graph, pipeline, options, target)
    done.preprocessing = [formula for port in plan.inputs if (formula := port.formula)]
    renamed = {port.source_name: port.name for port in plan.inputs}
    done.unread_inputs = _drop_unread_inputs(graph, [renamed.get(name, name) for name in never_read])
    _advise_freezing(graph, {new: old for old, new in renamed.items()})
    if parsed.lib_name != CORE:  # What an earlier conversion recorded was about another source.
        graph.metadata.pop(OPTIONS_KEY, None)
        graph.metadata.pop(quantized_ports.PORTS_KEY, None)
    if options.io_type:
        quantized_ports.retype(graph, options.io_type)
        graph = TransformerPipeline(["simplify_quantization", "remove_no_ops", "remove_dead_code"]).transform_in_place(
            graph
        )
    done.quantization = step.outcome if (step := quantizing.step_of(pipeline)) else None
    as_done(options, done).record(graph.metadata)
    if target is not None and target.edit:
        target.edit(graph, **keywords_for(target.edit, options.target_options))

    done.inputs, done.outputs = list(map(End.of, graph.plain_inputs)), list(map(End.of, graph.plain_outputs))
    done.optional_inputs = list(map(End.of, graph.optional_inputs))
    done.states = [End.of(state.input) for state in graph.states]
    done.operators_after, done.transforms = count_operators(graph), dict(pipeline.fired)
    return graph


def _changes_the_batch(parsed: UGraph, options: Options) -> bool:
    if options.batch is None:
        return False
    return bool(options.layout) or any(x.shape and x.shape[0] != batch.parse(options.batch) for x in parsed.inputs)


def _transformed(
    graph: UGraph, pipeline: TransformerPipeline, options: Options, target: Target | None
) -> tuple[UGraph, Plan]:
    if (step := quantizing.step_of(pipeline)) is None:
        graph, plan = edited(graph, options)
        return pipeline.transform_in_place(graph), plan
    from nnport.converter.conversion.measuring import Measuring

    with reading.silence():
        measuring = Measuring(step, options, graph.copy(), planned(graph, as_applied(options)).inputs)
    graph, plan = edited(graph, options)
    with measuring.lent():
        graph = pipeline.transform_in_place(graph)
    if target is not None:
        measuring.time(graph, Destination(target, options.target_options, naming.split_all(options.skip)))
    return graph, plan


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


def planned(graph: UGraph, options: Options) -> Plan:
    """What the options ask of a core graph, which stays as it is."""
    return plan_for(prepared(graph.copy(), options), options)


def edited(graph: UGraph, options: Options) -> tuple[UGraph, Plan]:
    graph = prepared(graph, options)
    plan = plan_for(graph, options)
    interface.apply(graph, plan)
    return graph, plan


def pipeline_for(options: Options, target: Target | None = None) -> TransformerPipeline:
    transforms = _named_pipeline(options) if options.transforms is None else options.transforms
    skipped = naming.split_all(options.skip)
    skipped = [n for n in skipped if n in TRANSFORMS or not any(n in each.workarounds for each in TARGETS.values())]
    pipeline = TransformerPipeline(transforms, skipped, target)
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


def as_applied(options: Options) -> Options:
    """The options, with those set that a list of transforms spells in its own way."""
    if options.transforms is None:
        return options
    pipeline = pipeline_for(options)
    dequantizes = options.dequantize or any(step.name == "dequantize" for step in pipeline.steps)
    step = quantizing.step_of(pipeline)
    return replace(options, dequantize=dequantizes, quantize=step.mode if step else None)


def as_done(options: Options, done: Conversion) -> Options:
    """Where there was nothing to quantize, asking for it excuses no error."""
    applied = as_applied(replace(options, batch=1) if done.has_fixed_batch else options)
    return applied if done.quantization else replace(applied, quantize=None, max_error=None)


def count_operators(graph: UGraph) -> dict[str, int]:
    """By type, the commonest first. A source's constants and placeholders are not counted."""
    counts = Counter(operation.op_type for operation in graph.walk())
    return {kind: count for kind, count in counts.most_common() if kind not in ("Const", "Constant", "Placeholder")}
