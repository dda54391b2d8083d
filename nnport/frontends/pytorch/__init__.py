"""PyTorch's exported programs, and Hugging Face's folders."""

from collections.abc import Sequence
from pathlib import Path

from nnport.frontends.pytorch import sniffing
from nnport.frontends.registry import Parser, register_frontend, register_legalizer
from nnport.ir import MappedFile, UGraph


@register_frontend("pt2", suffixes=[".pt2", ".pt", ".pth", ".ptl", ".safetensors"])
class ExportedProgramParser(Parser):
    """A PyTorch program that torch.export.save wrote."""

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        sniffing.refuse_without_graph(path)
        return self._read(MappedFile(path), model_name or path.stem)

    def recognizes(self, path: Path) -> bool:
        return sniffing.kind_of(path) is not None

    def accepts(self, model: object) -> bool:
        return isinstance(model, bytes) and sniffing.kind_of(model) == sniffing.PROGRAM

    def parse_object(self, model: bytes) -> UGraph:
        return self._read(MappedFile(model), "model")

    def _read(self, file: MappedFile, name: str) -> UGraph:
        from nnport.frontends.pytorch import decoding, parser

        with decoding.blaming_damage():
            return parser.parse(decoding.read_program(file, self.signature), name)


@register_frontend("hugging_face")
class HuggingFaceParser(Parser):
    """A folder with a config.json and safetensors weights, opened by transformers."""

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        from nnport.frontends.pytorch import hugging_face

        return hugging_face.read_folder(path)

    def recognizes(self, path: Path) -> bool:
        return (path / "config.json").is_file() and not any(path.glob("saved_model.pb*"))


@register_legalizer("pytorch")
def legalize(graph: UGraph) -> UGraph:
    from nnport.frontends.pytorch.legalizer import TorchLegalization

    return TorchLegalization().run(graph)
