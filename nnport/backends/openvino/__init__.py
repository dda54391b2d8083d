"""OpenVINO IR, version 11: an .xml of layers, and a .bin of weights beside it. What writes it is imported on use."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from nnport.backends.openvino.tables import MAPPINGS, WORKAROUNDS
from nnport.backends.target import Destination, Option, Requirement, Target
from nnport.runtimes.openvino import OpenVino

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


def _edit(graph: UGraph, *, stateful: bool = False) -> None:
    from nnport.backends.openvino.stateful import make_stateful

    if stateful:
        make_stateful(graph)


def _lower(graph: UGraph, destination: Destination) -> UGraph:
    from nnport.backends.openvino.lowering import lower

    return lower(graph, destination)


def _requirements(graph: UGraph) -> Iterable[Requirement]:
    from nnport.backends.openvino.releases import requirements

    return requirements(graph)


def _write(graph: UGraph, path: Path) -> None:
    """OpenVINO IR, with its weights in a .bin beside it."""
    from nnport.backends.openvino.document import write_document

    write_document(graph, path)


TARGET = Target(
    "openvino",
    (".xml",),
    _write,
    options=[
        Option("stateful", "keep a decoder's cache as state, and add the input beam_idx"),
        Option("assume_vnni", "write faster int8 layers, which are wrong on x86 processors without VNNI"),
    ],
    operators=MAPPINGS,
    workarounds=WORKAROUNDS,
    runtime=OpenVino,
    owns=_owns,
    edit=_edit,
    lower=_lower,
    requirements=_requirements,
)
