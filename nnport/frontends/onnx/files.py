"""Reading a ModelProto from a file, in any of ONNX's syntaxes, or from a binary file's bytes."""

import re
import warnings
from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from nnport.errors import NnportError
from nnport.frontends import wire
from nnport.frontends.files import head_of
from nnport.frontends.onnx.tensors import Storage
from nnport.ir import MappedFile

# The field numbers of onnx.proto that lead to tensors' data. Packed floats and doubles are laid out as raw data is.
_TENSOR: wire.Route = {9: 9, 4: 9, 10: 9}
_GRAPH: dict[int, wire.Route] = {5: _TENSOR}
_NODE: wire.Route = {5: {5: _TENSOR, 6: _GRAPH}}
_GRAPH[1] = _NODE
_MODEL: wire.Route = {7: _GRAPH, 25: {7: _NODE}}

_SYNTAX_BY_SUFFIX = {".onnxtxt": "onnxtxt", ".onnxtext": "onnxtxt", ".onnxjson": "json"}
# A model opens with its IR version. No GraphDef or SavedModel has a number that small there, followed by these fields.
_BINARY_START = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")
_TEXT_STARTS = {
    "onnxtxt": re.compile(rb"(\xef\xbb\xbf)?(\s|#.*\n)*<\s*(ir_version|opset_import|producer_name|domain)\s*:"),
    "textproto": re.compile(rb"(\xef\xbb\xbf)?(\s|#.*\n)*ir_version\s*:"),
    "json": re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(ir_version|irVersion)"'),
}


def load(source: Path | bytes) -> tuple[onnx.ModelProto, Storage]:
    """The model without its large tensors, and where to find those."""
    file, path = MappedFile(source), None if isinstance(source, bytes) else source
    try:
        if path is None or (syntax := _text_syntax(path) or _SYNTAX_BY_SUFFIX.get(path.suffix.lower())) is None:
            model = onnx.ModelProto.FromString(wire.without_bulk(file, _MODEL))
        else:
            with warnings.catch_warnings(action="ignore"):  # onnx calls its own syntax experimental.
                model = onnx.serialization.registry.get(syntax).deserialize_proto(
                    path.read_text(encoding="utf-8-sig"), onnx.ModelProto()
                )
    except (DecodeError, ValueError, onnx.parser.ParseError, text_format.Error, json_format.Error) as failure:
        reason = " ".join(str(failure).split())[:300]
        raise NnportError(f"{path.name if path else 'This'} is not an ONNX model, or is damaged: {reason}") from None
    return model, Storage(path, file)


def is_binary(source: Path | bytes) -> bool:
    """Whether it starts as a binary model does."""
    return _BINARY_START.match(head_of(source)) is not None


def is_model(path: Path) -> bool:
    if not is_binary(path):
        return _text_syntax(path) is not None
    try:
        return bool(onnx.ModelProto.FromString(wire.without_bulk(MappedFile(path), _MODEL)).graph.output)
    except DecodeError:
        return False


def _text_syntax(path: Path) -> str | None:
    head = head_of(path)
    return next((syntax for syntax, start in _TEXT_STARTS.items() if start.match(head)), None)
