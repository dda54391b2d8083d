"""OpenVINO IR, version 11: an .xml of layers, and a .bin of weights beside it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from nnport.backends.registry import register_backend

if TYPE_CHECKING:
    from nnport.ir import UGraph


def _owns(model: Path, weights: Path) -> bool:
    """An .xml does not name its .bin, but its constants end where that does."""
    from xml.etree import ElementTree

    try:
        net = ElementTree.parse(model).getroot()
        constants = net.iterfind(".//layer[@type='Const']/data")
        ends = [int(each.get("offset", 0)) + int(each.get("size", 0)) for each in constants]
    except (ElementTree.ParseError, LookupError, ValueError):
        return False
    return net.tag == "net" and max(ends, default=0) == weights.stat().st_size


@register_backend("openvino", [".xml"], owns=_owns)
def write(graph: UGraph, path: Path, *, assume_vnni: bool = False) -> None:
    from nnport.backends.openvino.document import write_document
    from nnport.backends.openvino.lowering import lower

    lower(graph, assume_vnni)
    write_document(graph, path)


def read_metadata(path: Path) -> dict[str, str]:
    """The metadata of the graph that an .xml was written from."""
    from xml.etree import ElementTree

    entries = ElementTree.parse(path).iterfind("rt_info/nnport/*")
    return {entry.get("name", entry.tag): entry.get("value", "") for entry in entries}


def supported_operators() -> list[str]:
    """The core operators that have a mapping or an expansion."""
    from nnport.backends.openvino.layers import MAPPINGS
    from nnport.backends.registry import BACKENDS
    from nnport.ir.ops.registry import EXPANSIONS

    return sorted({"Identity", *MAPPINGS, *EXPANSIONS, *BACKENDS["openvino"].mappings})
