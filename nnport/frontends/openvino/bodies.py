"""How the body of an If, a Loop or a TensorIterator is linked to its layer."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element


class Link(NamedTuple):
    """Between one of the layer's inputs or outputs and one of the body's, each counted from 0."""

    outer: int
    inner: int
    axis: int | None = None  # If the outer tensor is cut into a part for each iteration, or joined from such.
    start: int = 0
    end: int = -1
    stride: int = 1


def read_links(layer: Element, tag: str, parameters: Mapping[int, int], results: Mapping[int, int]) -> dict[str, Any]:
    """The attributes for the body called `tag`, given the position that each of its layers' ids has."""
    prefix, port_map = tag.removesuffix("body"), tag.replace("body", "port_map")
    attrs: dict[str, Any] = {}
    for side, positions in (("input", parameters), ("output", results)):
        links = []
        for entry in layer.iterfind(f"{port_map}/{side}"):
            inner = positions[int(entry.attrib["internal_layer_id"])]
            if (purpose := entry.get("purpose")) in ("current_iteration", "execution_condition"):
                attrs[purpose] = inner
            if (outer := int(entry.attrib["external_port_id"])) >= 0:
                slicing = {name: int(value) for name, value in entry.items() if name in Link._fields[2:]}
                links.append(Link(outer, inner, **slicing))
        attrs[f"{prefix}{side}s"] = tuple(map(tuple, sorted(links, key=lambda link: link.outer)))
    edges = [edge.attrib for edge in layer.iterfind("back_edges/edge")]
    attrs["back_edges"] = tuple([(parameters[int(e["to-layer"])], results[int(e["from-layer"])]) for e in edges])
    return attrs
