"""The .xml as a tree of elements, and how it spells types, shapes and names."""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import ml_dtypes
import numpy as np

from nnport.errors import NnportError
from nnport.formats.openvino_ir import ELEMENT_TYPES
from nnport.ir import DType, Shape, dtypes

_DTYPES: dict[str, DType] = {
    spelling.lower(): np.dtype(getattr(ml_dtypes, name, None) or getattr(np, name))
    for name, spellings in ELEMENT_TYPES.items()
    for spelling in spellings
}


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise NnportError("it has a document type declaration, which could define entities. An IR has none.")


def load(path: Path) -> Element:
    try:
        return ElementTree.parse(path, ElementTree.XMLParser(target=_WithoutEntities())).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as failure:
        raise NnportError(f"{path} is not well-formed XML: {failure}.") from None


def dtype_of(spelling: str) -> DType:
    """As an attribute or a port spells it."""
    return _DTYPES.get(spelling.lower(), dtypes.UNKNOWN)


def shape_of(spelling: str) -> Shape | None:
    """A range of sizes, such as `1..8`, is an open size."""
    if spelling.strip() == "...":
        return None
    return tuple([_dim(each.strip()) for each in spelling.split(",") if each.strip()])


def _dim(spelling: str) -> int | None:
    if spelling in ("?", "-1") or ".." in spelling:
        return None
    if not 0 <= (size := int(spelling)) < 2**31:
        raise ValueError(f"{size} is no size")
    return size


def name_list(spelling: str) -> list[str]:
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", spelling) if name]
