"""The frontend for graphs that nnport stored."""

import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

from nnport.errors import NnportError
from nnport.frontends.files import head_of
from nnport.frontends.registry import Parser, register_frontend
from nnport.ir import OperationInfo, UGraph
from nnport.ir.graph import CORE


class _DataOnly(pickle.Unpickler):
    """Admits one function, the one that builds a graph from plain data."""

    def find_class(self, module: str, name: str) -> Any:
        from nnport.ir.stored import restore

        if (module, name) != (restore.__module__, restore.__name__):
            raise NnportError(
                f"This pickle is not a graph that nnport stored: it asks for {module}.{name}. Nothing in it was run."
            )
        return lambda data: restore(data)  # A pickle can set attributes of what it gets, so it gets a throwaway.


@register_frontend("pickle", [".pkl", ".pickle"])
class PickleParser(Parser):
    """A graph that nnport stored, at any stage."""

    def recognizes(self, path: Path) -> bool:
        return self.accepts(head_of(path))

    def accepts(self, model: object) -> bool:
        return isinstance(model, bytes) and model.startswith(pickle.PROTO) and b"nnport.ir.stored" in model[:64]

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        with path.open("rb") as file:
            return self._read(file)

    def parse_object(self, model: bytes) -> UGraph:
        return self._read(io.BytesIO(model))

    def _read(self, file: BinaryIO) -> UGraph:
        try:
            _check_memo(file)
            file.seek(0)
            graph = _DataOnly(file).load()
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


def _check_memo(file: Any) -> None:
    """A stored graph repeats only text. By repeating containers, a tiny file could stand for a boundless value."""
    import pickletools

    is_text: list[bool] = []  # For each object that the pickle has remembered.
    last = ""
    for opcode, argument, _ in pickletools.genops(file):
        if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
            if argument not in (None, len(is_text)):  # The unpickler would allocate a table that long.
                raise pickle.UnpicklingError("it refers to more objects than it holds")
            is_text.append("BYTES" in last or "UNICODE" in last)
        elif opcode.name == "DUP" or (opcode.name.endswith("GET") and not is_text[cast(int, argument)]):
            raise pickle.UnpicklingError("it repeats a container")
        last = last if opcode.name == "FRAME" else opcode.name
