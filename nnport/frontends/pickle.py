"""The frontend for graphs that nnport stored."""

import pickle
from collections.abc import Sequence
from pathlib import Path

from nnport.errors import NnportError
from nnport.frontends.files import head_of
from nnport.frontends.registry import Parser, register_frontend
from nnport.ir import MappedFile, OperationInfo, UGraph
from nnport.ir.graph import CORE


@register_frontend("pickle", [".pkl", ".pickle"])
class PickleParser(Parser):
    """A graph that nnport stored, at any stage."""

    def recognizes(self, path: Path) -> bool:
        return self.accepts(head_of(path))

    def accepts(self, model: object) -> bool:
        return isinstance(model, bytes) and model.startswith(pickle.PROTO) and b"nnport.ir.stored" in model[:64]

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        return self._read(MappedFile(path))

    def parse_object(self, model: bytes) -> UGraph:
        return self._read(MappedFile(model))

    def _read(self, file: MappedFile) -> UGraph:
        from nnport.formats.pickles import load

        try:
            graph = load(file)
            if not isinstance(graph, UGraph):
                raise NnportError(f"This pickle holds a {type(graph).__name__}, not a graph that nnport stored.")
            graph.copy()  # It fails on parts of the wrong kind.
            if graph.lib_name == CORE:
                graph.validate()
                for operation in graph.walk():
                    _check_attributes(operation)
        except (NnportError, OSError):
            raise
        except Exception as failure:  # Unpickling bad data can raise anything.
            raise NnportError(f"This is not a whole pickle of a graph: {failure}.") from failure
        return graph


def _check_attributes(operation: OperationInfo) -> None:
    from onnx import AttributeProto

    from nnport.ir.ops import signatures, type_codes
    from nnport.ir.ops.versions import up

    if operation.domain or (signature := signatures.signature(operation.op_type)) is None:
        return
    attrs = {name: value for name, value in operation.attrs.items() if name not in type_codes.TYPE_ATTRIBUTES}
    up.check(signature, operation.inputs, attrs)
    for name, declared in signature.attribute_types.items():
        if declared == AttributeProto.GRAPH and not isinstance(attrs.get(name), UGraph):
            raise NnportError(f"The stored graph is damaged: {operation.label} has no {name}.")
