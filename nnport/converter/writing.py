"""Writing a graph with the backend that the output's suffix picks."""

from pathlib import Path

from nnport import plugins
from nnport.backends.registry import BACKENDS, Backend
from nnport.converter import overwriting, reading
from nnport.converter.editing import cutting
from nnport.converter.options import WRITING, Options
from nnport.converter.staging import Staging
from nnport.errors import NnportError, UsageError, log
from nnport.ir import Builder, TensorInfo, UGraph
from nnport.ir.calling import keywords_for
from nnport.ir.rewriting import replace


def backend_for(path: Path, options: Options) -> Backend:
    """The backend that a path's suffix picks, once the path and the options are seen to suit it."""
    plugins.load_installed()
    backends: list[Backend] = list(BACKENDS.values())
    matching = [each for each in backends if path.name.lower().endswith(each.suffixes)]
    if not matching:
        suffixes = ", ".join(suffix for each in backends for suffix in each.suffixes)
        raise UsageError(f"The suffix of the output {str(path)!r} must say its format: {suffixes}.")
    backend = matching[-1]
    for name in _given(options).keys() - keywords_for(backend.write, _given(options)).keys():
        raise UsageError(f"--{name.replace('_', '-')} does not apply to {backend.name} output.")
    if path.is_dir():
        raise NnportError(f"The output {path} is a folder.")
    return backend


def _given(options: Options) -> dict[str, object]:
    return {name: value for name in WRITING if (value := getattr(options, name)) is not None and value is not False}


def fix_optional_inputs(graph: UGraph, backend: Backend) -> bool:
    """Make them constants, if the backend's format has no defaults. Returns whether there was any to fix."""
    if not graph.defaults or backend.has_defaults:
        return False
    log.warning(
        "%s output has no optional inputs, so these are fixed at their defaults: %s. Name one in --inputs to feed it.",
        backend.name,
        ", ".join(tensor.label for tensor in graph.optional_inputs),
    )
    cutting.freeze_defaults(graph)
    return True


def write(graph: UGraph, path: Path, options: Options, mapped: bool = True) -> list[Path]:
    """Write a graph, which is used up, and return the files that make the model. `mapped` heeds plugins' mappings."""
    with Staging(path) as staging:
        stage(graph, staging, options, mapped)
        return staging.commit()


def stage(graph: UGraph, staging: Staging, options: Options, mapped: bool = True) -> None:
    """All of `write` but the commit."""
    backend = backend_for(staging.output, options)
    if fix_optional_inputs(graph, backend):
        graph = reading.rebuilt(graph)
    if mapped and backend.mappings:
        _apply_mappings(graph, backend)
    with staging.reporting():
        backend.write(graph, staging.path, **_given(options))
        overwriting.spare_other_files(graph.files, backend, staging.output, staging.targets)


def _apply_mappings(graph: UGraph, backend: Backend) -> None:
    for operation in [each for each in graph.walk() if each.kind in backend.mappings]:
        function, b = backend.mappings[operation.kind], Builder(operation.graph, operation.origin)
        results: TensorInfo = function(b, *operation.inputs, **keywords_for(function, operation.attrs))
        replace(operation, results, b.created)
