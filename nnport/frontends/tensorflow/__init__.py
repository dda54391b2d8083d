"""TensorFlow's formats: GraphDef, SavedModel and Keras."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nnport.frontends.registry import Parser, register_frontend, register_legalizer
from nnport.frontends.tensorflow import sniffing
from nnport.ir import UGraph


@register_frontend("graphdef", suffixes=[".pb", ".pbtxt", ".prototxt", ".graphdef"])
class GraphDefParser(Parser):
    """A frozen TensorFlow graph, binary or text."""

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        from nnport.frontends.tensorflow import files

        return files.read_graph_def(path, model_name or path.stem)

    def recognizes(self, path: Path) -> bool:
        return sniffing.kind_of(path) == "GraphDef"

    def accepts(self, model: object) -> bool:
        if isinstance(model, bytes):
            return sniffing.kind_of(model) == "GraphDef" and not sniffing.is_text(model)
        return type(model).__name__ == "GraphDef"

    def parse_object(self, model: Any) -> UGraph:
        from nnport.frontends.tensorflow import files

        return files.read_graph_def(model if isinstance(model, bytes) else model.SerializeToString(), "model")


@register_frontend("saved_model", suffixes=["saved_model.pb", "saved_model.pbtxt"])
class SavedModelParser(Parser):
    """A TensorFlow SavedModel: its folder, or the saved_model.pb in that."""

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        from nnport.frontends.tensorflow.saved_model import read_saved_model

        return read_saved_model(path, self.signature)

    def recognizes(self, path: Path) -> bool:
        return sniffing.saved_model_in(path) is not None or sniffing.kind_of(path) == "SavedModel"


@register_frontend("keras", suffixes=[".keras", ".h5", ".hdf5"])
class KerasParser(Parser):
    """A Keras model, opened by Keras itself."""

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        from nnport.frontends.tensorflow.keras_files import read_keras

        return read_keras(path, model_name or path.stem)


@register_legalizer("tensorflow")
def legalize(source: UGraph) -> UGraph:
    from nnport.frontends.tensorflow import legalizer

    return legalizer.legalize(source)
