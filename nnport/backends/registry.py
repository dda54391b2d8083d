"""The targets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from nnport import plugins
from nnport.backends import c, onnx, openvino, pickle, tflite
from nnport.backends.target import Option, Target
from nnport.registry import Registry
from nnport.runtimes.onnxruntime import OnnxRuntime

F = TypeVar("F", bound=Callable[..., Any])

TARGETS: Registry[Target] = Registry("backend")
for _target in (onnx.TARGET, openvino.TARGET, tflite.TARGET, c.TARGET, pickle.TARGET):
    TARGETS.add(_target.name, _target)
# It writes every core graph, and its runtime comes with nnport: a graph that has no runtime of its own runs there.
REFERENCE, REFERENCE_RUNTIME = onnx.TARGET, OnnxRuntime
STORED = pickle.TARGET  # It takes a graph at any stage.


def target_for(path: Path) -> Target | None:
    """The one that a file's suffix picks. A plugin's comes before a built-in one."""
    plugins.load_installed()
    return next((each for each in reversed(list(TARGETS.values())) if path.name.lower().endswith(each.suffixes)), None)


def target_options() -> dict[str, Option]:
    plugins.load_installed()
    return {option.name: option for target in TARGETS.values() for option in target.options}


def register_backend(
    name: str,
    suffixes: Sequence[str] = (),
    *,
    op: str | None = None,
    operators: Iterable[str] | None = None,
    **traits: Any,
) -> Callable[[F], F]:
    """Decorate `function(graph, path)` to make a target that writes the files with these suffixes.

    The graph is the function's to change. The path is in an empty folder: whatever is written there moves into place
    once the function has returned. `operators` are names, or a mapping as `Target` has it, whose other fields are the
    other keywords. A new writer for a known suffix keeps that suffix's runtime.

    With `op`, decorate instead `function(b, *inputs, **attributes)`, which builds from core operators what an existing
    target is to write for that operator.
    """

    def register(function: F) -> F:
        if op is not None:
            TARGETS.require(name).plugin_mappings[op] = function
            return function
        lowered = tuple(suffix.lower() for suffix in suffixes)
        earlier = [each for each in TARGETS.values() if set(lowered) & set(each.suffixes)]
        kept = {key: getattr(each, key) for each in earlier for key in ("runtime", "read_metadata")}
        table = operators if operators is None or isinstance(operators, Mapping) else dict.fromkeys(operators)
        usual: dict[str, Any] = kept | {"is_counted": lambda op: True}
        TARGETS.add(name, Target(name, lowered, function, operators=table, **usual | traits))
        return function

    return register
