"""From a model to a core graph: finding its frontend, parsing, cutting and legalizing."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nnport import plugins
from nnport.converter.conversion import naming
from nnport.converter.conversion.editing import cutting, filling
from nnport.converter.conversion.options import Options
from nnport.errors import NnportError, UsageError, log
from nnport.frontends.legalization import Legalization
from nnport.frontends.pytorch import exporting
from nnport.frontends.registry import FRONTENDS, LEGALIZERS, Parser, lowerings
from nnport.ir import UGraph
from nnport.ir.builder import rebuilt
from nnport.ir.calling import keywords_for
from nnport.ir.graph import CORE

# How files begin that are often mistaken for a model.
_IMPOSTORS = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model. Fetch the model with `git lfs pull`",
    b"<!doctype html": "is a web page, not the model. Download the raw file",
    b"<html": "is a web page, not the model. Download the raw file",
    b"\x1f\x8b": "is a gzip archive. Unpack it, and give the model inside",
}
_SOURCES = "a path, an ONNX ModelProto, a GraphDef, or the bytes of a binary ONNX, TFLite, GraphDef, .pt2 or .pkl file"
_ZIP = b"PK\x03\x04"
_CHECKPOINT_SUFFIXES = (".ckpt", ".index", ".meta", ".data-00000-of-00001")


def describe(source: Any) -> str:
    """How a message refers to a model."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the model"


@contextlib.contextmanager
def blaming(source: Any) -> Iterator[None]:
    """Make a failure's message name the file."""
    name = describe(source)
    try:
        yield
    except NnportError as failure:
        if isinstance(source, str | os.PathLike) and not isinstance(failure, UsageError) and name not in str(failure):
            first, *others = str(failure).split("\n")
            failure.args = (f"{name}: {first}", *others)
        raise
    except OSError as failure:
        raise NnportError(f"{failure.filename or name}: {failure.strerror or failure}.") from failure
    except (MemoryError, RecursionError) as failure:
        raise NnportError(f"{name}: the model is too large or too deeply nested for this machine.") from failure


def exported(source: Any, options: Options) -> Any:
    """A PyTorch module or program as the bytes of its archive, a buffer as bytes, and any other model as it is."""
    if exporting.is_exportable(source):
        return exporting.archive_of(source, options.example_inputs, options.dynamic_shapes)
    if options.example_inputs is not None or options.dynamic_shapes is not None:
        raise UsageError("example_inputs and dynamic_shapes are for a torch.nn.Module, which is yet to be exported.")
    return bytes(source) if isinstance(source, bytearray | memoryview) else source


def serialized(model: Any) -> bytes:
    """What the file of a model in memory would hold."""
    return model if isinstance(model, bytes) else bytes(model.SerializeToString())


def parser_for(source: Any, options: Options) -> Parser:
    plugins.load_installed()
    if options.frontend is not None:
        return FRONTENDS.require(options.frontend)(options.signature)
    parsers = [each(options.signature) for each in reversed(list(FRONTENDS.values()))]  # Plugins come first.
    if not isinstance(source, str | os.PathLike):
        for parser in parsers:
            if parser.accepts(source):
                return parser
        what = "these bytes" if isinstance(source, bytes) else f"a {type(source).__name__}"
        raise NnportError(f"No frontend reads {what}. Give {_SOURCES}.")
    path = Path(source)
    head = b"" if path.is_dir() else _head(path)
    by_suffix = [parser for parser in parsers if path.name.lower().endswith(parser.suffixes)]
    for parser in by_suffix + parsers:
        if (by_suffix == [parser] and _only_knows_suffixes(parser)) or parser.recognizes(path):
            return parser
    if head.startswith(_ZIP) and path.suffix.lower() != ".pt2":
        raise NnportError(f"{path} is a zip archive. Unpack it and give the model inside.")
    if by_suffix:
        return by_suffix[-1]  # It will say what is wrong with the file.
    if path.name.endswith(_CHECKPOINT_SUFFIXES) or (path / "checkpoint").exists():
        raise NnportError(f"{path} is a training checkpoint. Export it as a SavedModel or a frozen graph first.")
    raise NnportError(f"{path} is in no format that nnport recognizes. Name one with --from: {', '.join(FRONTENDS)}.")


def parsers_by_suffix(path: Path) -> list[type[Parser]]:
    return [parser for parser in FRONTENDS.values() if path.name.lower().endswith(parser.suffixes)]


def _only_knows_suffixes(parser: Parser) -> bool:
    return type(parser).recognizes is Parser.recognizes


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(256)
    if not head:
        raise NnportError(f"{path} is empty.")
    for start, problem in _IMPOSTORS.items():
        if head.lstrip().lower().startswith(start):
            raise NnportError(f"{path} {problem}.")
    return head


def read(source: Any, options: Options) -> UGraph:
    """The graph of the source's own operators, cut as the options say."""
    if isinstance(source, UGraph):
        graph = source.copy()
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        wanted = [name for name, _ in naming.Names({}, "").items(options.outputs)] or None
        graph = parser_for(path, options).parse(path, wanted, path.stem)
        graph.files = [path, *graph.files]
    else:
        graph = parser_for(source, options).parse_object(source)
    cutting.cut(graph, options, _legalized_in_silence)
    return legalize(graph) if graph.lib_name == CORE and graph.find(filling.FROZEN) else graph


def _legalized_in_silence(graph: UGraph) -> UGraph:
    with silence():
        return legalize(graph.copy())


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Hold back the notices of work that the user did not ask for."""
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before


def legalize(graph: UGraph, stays_in_format: bool = False) -> UGraph:
    """The core graph of a source graph, which is used up. One that stays in its format may keep some operators."""
    plugins.load_installed()
    fills = filling.set_aside(graph)
    if graph.lib_name in LEGALIZERS:
        legalizer = LEGALIZERS[graph.lib_name]
        core = legalizer(graph, **keywords_for(legalizer, {"stays_in_format": stays_in_format}))
    elif lowerings(graph.lib_name):
        core = Legalization(lowerings(graph.lib_name)).run(graph)
    elif graph.lib_name == CORE or all(operation.domain in ("", CORE) for operation in graph.walk()):
        graph.prune()
        core = rebuilt(graph)
    else:
        raise NnportError(f"There is no legalizer for {graph.lib_name!r} operators. Load one with --plugin.")
    if not core.outputs:
        raise NnportError("The model has no outputs. Choose some with --outputs.")
    core.lib_name = CORE
    filling.build(core, fills)
    return core
