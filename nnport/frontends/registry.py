"""The formats that can be read."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from nnport.errors import NnportError
from nnport.ir import UGraph
from nnport.registry import Families, Registry

P = TypeVar("P", bound=type["Parser"])
F = TypeVar("F", bound=Callable[..., Any])


class Parser:
    """Reads one format into a graph of that format's operators."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]

    def __init__(self, signature: str | None = None) -> None:
        self.signature = signature  # The entry point that the user chose, in a format that has several.

    def parse(self, path: Path, output_nodes: Sequence[str] | None = None, model_name: str | None = None) -> UGraph:
        """The graph in a file. It may keep operations that its outputs do not need, for a later cut to choose.

        `output_nodes` are the outputs that the user asked for. They are chosen afterwards, by their names, so a parser
        needs them only to save itself work.
        """
        raise NotImplementedError

    def recognizes(self, path: Path) -> bool:
        """Whether the content is in this format; asked where the suffix does not settle it."""
        return False

    def accepts(self, model: object) -> bool:
        """Whether `parse_object` reads this model, which is in memory."""
        return False

    def parse_object(self, model: Any) -> UGraph:
        raise NnportError(f"The {self.name} frontend reads only files.")


LIBRARIES = ("onnx", "openvino", "pytorch", "tensorflow", "tflite")  # The built-in formats with their own operators.
INFER_THEIR_INPUTS = ("tensorflow",)  # Their files declare none, so the parser takes each placeholder for one.
# A format's package registers it and imports the rest on use, so that one format does not pay for the others.
_FORMATS = [f"nnport.frontends.{name}" for name in (*LIBRARIES, "pickle", "txt")]
FRONTENDS: Registry[type[Parser]] = Registry("frontend", _FORMATS)
LEGALIZERS: Registry[Callable[[UGraph], UGraph]] = Registry("legalizer", _FORMATS)
_LOWERINGS: dict[str, Registry[Callable[..., Any]]] = {}


def lowerings(lib_name: str) -> Registry[Callable[..., Any]]:
    """The lowering of each of a format's operators. A built-in format keeps them in its `operators` package."""
    if lib_name not in _LOWERINGS:
        package = f"nnport.frontends.{lib_name}.operators"
        _LOWERINGS[lib_name] = Families("operator", package) if lib_name in LIBRARIES else Registry("operator")
    return _LOWERINGS[lib_name]


def operators_read() -> dict[str, set[str]]:
    """By format. ONNX's are the core operators, and those that take a lowering."""
    from nnport.ir.ops.schemas import core_operators

    read = {name: set(lowerings(name)) for name in (*LEGALIZERS, *FRONTENDS) if lowerings(name)}
    return read | {"onnx": {*read["onnx"], *core_operators()}}


def register_frontend(name: str, suffixes: Sequence[str] = ()) -> Callable[[P], P]:
    """Decorate a `Parser` subclass to make it read the files with these suffixes, and those given `--from name`."""

    def register(parser: P) -> P:
        parser.name, parser.suffixes = name, tuple(suffix.lower() for suffix in suffixes)
        FRONTENDS.add(name, parser)
        return parser

    return register


def register_legalizer(lib_name: str, op: str | None = None) -> Callable[[F], F]:
    """Decorate a function that turns the graphs of a `lib_name` into core graphs.

    With `op`, decorate instead the lowering of that one operator: `function(b, *inputs, **attributes)`.
    """
    if op is None:
        return LEGALIZERS.register(lib_name)
    table = lowerings(lib_name)
    table.load_all()  # Or a family that came later would take the operator back.
    return table.register(op)
