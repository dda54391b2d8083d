"""The formats that can be written."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from nnport.registry import Registry

F = TypeVar("F", bound=Callable[..., Any])


class Backend(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    write: Callable[..., object]
    # What to write in place of a core operator, as `function(b, *inputs, **attributes)`. Only plugins add these.
    mappings: dict[str, Callable[..., Any]]
    has_defaults: bool
    owns: Callable[[Path, Path], bool]


# A format's package registers it and imports the rest on use, so that one format does not pay for the others.
BACKENDS: Registry[Backend] = Registry(
    "backend", [f"nnport.backends.{name}" for name in ("onnx", "openvino", "pickle")]
)


def register_backend(
    name: str,
    suffixes: Sequence[str] = (),
    *,
    op: str | None = None,
    has_defaults: bool = False,
    owns: Callable[[Path, Path], bool] = lambda model, file: True,
) -> Callable[[F], F]:
    """Decorate `function(graph, path)` to make it write the files with these suffixes.

    The graph is the function's to change. The path is in an empty folder: whatever is written there moves into place
    once the function has returned. It gets the options that it names as keyword-only parameters, such as `opset`.

    Unless the format `has_defaults`, optional inputs become constants first. A file beside the output is replaced
    only where an earlier output exists, and `owns(that output, file)`.

    With `op`, decorate instead `function(b, *inputs, **attributes)`, which builds from other core operators what an
    existing backend is to write for that operator.
    """

    def register(function: F) -> F:
        if op is None:
            BACKENDS.add(
                name, Backend(name, tuple(suffix.lower() for suffix in suffixes), function, {}, has_defaults, owns)
            )
        else:
            BACKENDS.require(name).mappings[op] = function
        return function

    return register
