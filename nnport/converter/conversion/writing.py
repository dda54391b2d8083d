"""Writing a graph for the target that the output's suffix picks."""

from collections import Counter
from pathlib import Path

from nnport.backends import lowering
from nnport.backends.registry import TARGETS, target_for
from nnport.backends.target import Destination, Footprint, Target
from nnport.converter.conversion import naming, overwriting
from nnport.converter.conversion.editing import class_maps, cutting, fixed_shapes
from nnport.converter.conversion.options import Options
from nnport.converter.conversion.staging import Staging
from nnport.errors import NnportError, UsageError, log
from nnport.ir import UGraph
from nnport.ir.builder import rebuilt
from nnport.ir.calling import keywords_for
from nnport.transforms.catalogue import AFTER_LAYOUT_CHANGE
from nnport.transforms.pipeline import TransformerPipeline


def destination_for(path: Path, options: Options) -> Destination:
    """The target that a path's suffix picks, once the path and the options are seen to suit it."""
    if (target := target_for(path)) is None:
        suffixes = ", ".join(suffix for each in TARGETS.values() for suffix in each.suffixes)
        raise UsageError(f"The suffix of the output {str(path)!r} must say its format: {suffixes}.")
    for name in options.target_options.keys() - {option.name for option in target.options}:
        raise UsageError(f"--{name.replace('_', '-')} does not apply to {target.name} output.")
    if path.is_dir():
        raise NnportError(f"The output {path} is a folder.")
    return Destination(target, options.target_options, naming.split_all(options.skip))


def fix_optional_inputs(graph: UGraph, target: Target) -> bool:
    """Make them constants, if the target's format has no defaults. Returns whether there was any to fix."""
    if not graph.defaults or target.has_defaults:
        return False
    log.warning(
        "%s output has no optional inputs, so these are fixed at their defaults: %s. Name one in --inputs to feed it.",
        target.name,
        ", ".join(tensor.label for tensor in graph.optional_inputs),
    )
    cutting.freeze_defaults(graph)
    return True


def write(graph: UGraph, path: Path, destination: Destination) -> list[Path]:
    """Write a graph, which is used up, and return the files that make the model."""
    with Staging(path) as staging:
        stage(graph, staging, destination)
        return staging.commit()


def write_as(stem: Path, graph: UGraph, destination: Destination) -> list[Path]:
    """`write`, with the target's own suffix."""
    return write(graph, stem.with_suffix(destination.target.suffixes[0]), destination)


def stage(graph: UGraph, staging: Staging, destination: Destination) -> None:
    """All of `write` but the commit."""
    target, sources = destination.target, graph.files
    if fix_optional_inputs(graph, target):
        graph = rebuilt(graph)
    class_maps.unzip(graph, target)
    if target.has_fixed_shapes:
        graph = fixed_shapes.settled(graph)
    cleanup = [name for name in AFTER_LAYOUT_CHANGE if name not in destination.skip]
    destination.simplify = TransformerPipeline(cleanup, target=target).transform_in_place
    graph = lowering.lower(graph, destination)
    destination.operators = Counter(op.op_type for op in graph.walk() if target.is_counted(op))
    destination.needs = max(target.requirements(graph), key=lambda each: each.numbers, default=None)
    with staging.reporting():
        written = target.write(graph, staging.path, **keywords_for(target.write, destination.options))
        destination.footprint = written if isinstance(written, Footprint) else None
        overwriting.spare_other_files(sources, target, staging.output, staging.files)
