"""Telling TensorFlow's files apart by their first bytes."""

import re
from pathlib import Path

from nnport.frontends.files import head_of

_LENGTH = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_COMMENTS = rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*"
_STARTS = {
    # A first node that starts with its name, or the first field in text.
    "GraphDef": rb"\n%b\n%b[\w./-]|%b(node|library|versions)\s*:?\s*[{<]" % (_LENGTH, _LENGTH, _COMMENTS),
    # Schema version 1, then a meta graph whose own first field is a message.
    "SavedModel": rb"\x08\x01\x12%b[\n\x12]|%b(saved_model_schema_version|meta_graphs)\b" % (_LENGTH, _COMMENTS),
}


def kind_of(source: Path | bytes) -> str | None:
    """The name of the message that a file holds."""
    head = head_of(source)
    return next((kind for kind, start in _STARTS.items() if re.match(start, head)), None)


def is_text(source: Path | bytes) -> bool:
    """In binary, the tag of a node's operator or of a meta graph comes early, and it is a control character."""
    return not re.search(rb"[\x00-\x08\x0e-\x1f]", head_of(source))


def saved_model_in(folder: Path) -> Path | None:
    return next(filter(Path.is_file, [folder / "saved_model.pb", folder / "saved_model.pbtxt"]), None)
