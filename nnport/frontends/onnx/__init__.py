"""ONNX models, in protobuf's binary form and in the text forms."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nnport.frontends.registry import Parser, register_frontend, register_legalizer
from nnport.ir import UGraph


@register_frontend("onnx", [".onnx", ".onnxtxt", ".onnxtext", ".onnxjson"])
class OnnxParser(Parser):
    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        from nnport.frontends.onnx import files, parser

        model, storage = files.load(path)
        return parser.parse(model, storage, model_name)

    def recognizes(self, path: Path) -> bool:
        from nnport.frontends.onnx import files

        return files.is_model(path)

    def accepts(self, model: object) -> bool:
        if isinstance(model, bytes):
            from nnport.frontends.onnx import files

            return files.is_binary(model)
        return "onnx" in sys.modules and isinstance(model, sys.modules["onnx"].ModelProto)

    def parse_object(self, model: Any) -> UGraph:
        from nnport.frontends.onnx import files, parser, tensors

        return parser.parse(*files.load(model)) if isinstance(model, bytes) else parser.parse(model, tensors.Storage())


@register_legalizer("onnx")
def legalize(graph: UGraph) -> UGraph:
    from nnport.frontends.onnx.legalizer import OnnxLegalization

    return OnnxLegalization(graph.opsets).run(graph)
