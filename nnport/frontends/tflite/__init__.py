"""TensorFlow Lite (LiteRT) flatbuffers."""

from collections.abc import Sequence
from pathlib import Path

from nnport.formats.tflite import IDENTIFIER
from nnport.frontends.files import head_of
from nnport.frontends.registry import Parser, register_frontend, register_legalizer
from nnport.ir import MappedFile, UGraph


@register_frontend("tflite", suffixes=[".tflite", ".lite"])
class TFLiteParser(Parser):
    """TensorFlow Lite (LiteRT) models, float or quantized."""

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        return self._read(MappedFile(path), model_name or path.stem)

    def recognizes(self, path: Path) -> bool:
        return self.accepts(head_of(path))

    def accepts(self, model: object) -> bool:
        return isinstance(model, bytes) and model[4:8] == IDENTIFIER

    def parse_object(self, model: bytes) -> UGraph:
        return self._read(MappedFile(model), "model")

    def _read(self, file: MappedFile, name: str) -> UGraph:
        from nnport.frontends.tflite.parser import read_model

        graph = read_model(file, self.signature)
        graph.name = name
        return graph


@register_legalizer("tflite")
def legalize(graph: UGraph, *, stays_in_format: bool = False) -> UGraph:
    from nnport.frontends.tflite.legalizer import TFLiteLegalization

    return TFLiteLegalization(stays_in_format).run(graph)
