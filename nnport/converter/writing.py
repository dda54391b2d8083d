"""Writing a graph so that a failure leaves what was there before."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from nnport import plugins
from nnport.backends.registry import BACKENDS, Backend
from nnport.converter import reading
from nnport.converter.editing import cutting
from nnport.converter.options import WRITING, Options
from nnport.errors import NnportError, UsageError, log
from nnport.ir import Builder, TensorInfo, UGraph
from nnport.ir.calling import keywords_for
from nnport.ir.rewriting import replace

_WITH_DEFAULTS = ("onnx", "pickle")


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
    if not graph.defaults or backend.name in _WITH_DEFAULTS:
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
    backend = backend_for(path, options)
    if fix_optional_inputs(graph, backend):
        graph = reading.rebuilt(graph)
    if mapped and backend.mappings:
        _apply_mappings(graph, backend)
    files: list[Path] = []
    with staged(path, files) as temporary:
        backend.write(graph, temporary, **_given(options))
        _spare_the_source(graph.files, path, [path.with_name(file.name) for file in temporary.parent.iterdir()])
    return files


def _spare_the_source(sources: list[Path], path: Path, targets: list[Path]) -> None:
    """A source may be replaced whole, but not left without its weights: m.onnx may keep them in m.bin."""

    def same(a: Path, b: Path) -> bool:
        return a.exists() and b.exists() and a.samefile(b)

    for target in targets if sources and not same(sources[0], path) else ():
        if any(same(source, target) for source in sources):
            raise NnportError(f"{target} holds the source's weights. Give the output another name or folder.")


def _apply_mappings(graph: UGraph, backend: Backend) -> None:
    for operation in [each for each in graph.walk() if each.kind in backend.mappings]:
        function, b = backend.mappings[operation.kind], Builder(operation.graph, operation.origin)
        results: TensorInfo = function(b, *operation.inputs, **keywords_for(function, operation.attrs))
        replace(operation, results, b.created)


@contextlib.contextmanager
def staged(path: Path, written: list[Path] | None = None) -> Iterator[Path]:
    """Give a path in an empty folder, and then move all that was written there to `path`'s folder, or nothing."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".nnport-", dir=path.parent, ignore_cleanup_errors=True) as folder:
            new, old = Path(folder, "new"), Path(folder, "old")
            new.mkdir()
            old.mkdir()
            yield new / path.name
            names = sorted((file.name for file in new.iterdir()), key=lambda name: name == path.name)
            _swap(names, new, path.parent, old)
    except OSError as failure:
        raise NnportError(f"Cannot write {path}: {failure.strerror or failure}.") from failure
    if written is not None:
        written += [path.parent / name for name in reversed(names)]


def _swap(names: list[str], new: Path, folder: Path, old: Path) -> None:
    """The model's own file, which is last, leaves first and arrives last: it never stands beside other weights."""
    for name in names:
        if (folder / name).is_dir():
            raise NnportError(f"Cannot write {folder / name}: it is a folder.")
    if len(names) == 1:
        (new / names[0]).replace(folder / names[0])
        return
    try:
        for name in reversed(names):
            if (folder / name).exists():
                (folder / name).replace(old / name)
        for name in names:
            (new / name).replace(folder / name)
    except BaseException:
        for name in names:
            if (old / name).exists():
                (old / name).replace(folder / name)
            elif not (new / name).exists():
                (folder / name).unlink()
        raise
