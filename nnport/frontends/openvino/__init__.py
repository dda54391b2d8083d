"""OpenVINO IR, versions 10 and 11: an .xml of layers, and a .bin of weights beside it."""

import re
from collections.abc import Sequence
from pathlib import Path

from nnport.frontends.files import head_of
from nnport.frontends.registry import Parser, register_frontend, register_legalizer
from nnport.ir import UGraph


@register_frontend("openvino", suffixes=[".xml"])
class OpenVinoParser(Parser):
    """OpenVINO IR, with its weights in a .bin of the same name."""

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        from nnport.frontends.openvino.parser import read_model

        return read_model(path)

    def recognizes(self, path: Path) -> bool:
        return re.match(rb"(<\?xml[^>]*>)?\s*<net\s", head_of(path)) is not None


@register_legalizer("openvino")
def legalize(graph: UGraph) -> UGraph:
    from nnport.frontends.openvino.legalizer import OpenVinoLegalization

    return OpenVinoLegalization().run(graph)
