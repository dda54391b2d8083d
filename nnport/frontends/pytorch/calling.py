"""How an operation holds torch's arguments, and how a lowering gets them.

Each argument is an attribute under its name in torch's schema, and in the schema's order. Where it is a tensor, or a
number that is computed at run time, the attribute holds `{"tensor": index}` or `{"number": index}` into the inputs.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from nnport.errors import Unsupported

F = TypeVar("F", bound=Callable[..., Any])

OVERLOAD = "nnport.overload"
EFFECT = "nnport.effect"  # Marks an operation whose results nothing reads, so that it is there for what else it does.
# These say where a result lies, which kernel computes it, or what happens in training. `dtype` is recorded anyway.
_IMMATERIAL = frozenset({
    "allow_tf32", "assume_unique", "benchmark", "compute_mode", "copy", "cudnn_enable", "cudnn_enabled",
    "deterministic", "device", "dtype", "generator", "half_to_float", "implicit", "layout", "memory_format",
    "non_blocking", "out_dtype", "out_int32", "path", "pin_memory", "scale_grad_by_freq", "sorted", "sparse",
    "sparse_grad", "stable", "unsafe",
})  # fmt: skip


def call(function: Callable[..., Any], b: object, arguments: Mapping[str, Any], **extras: Any) -> Any:
    """The first arguments go to the parameters without a default, and the others to those of their names."""
    required, takes_any, optional, keyword_only = _parameters(function)
    positional, keywords = [], {}
    for index, (name, value) in enumerate(arguments.items()):
        if name in keyword_only or (name in optional and index >= required):
            keywords[name] = value
        elif index < required or (takes_any and name not in _IMMATERIAL):
            positional.append(value)
        elif "**" in keyword_only:
            keywords[name] = value
        elif name not in _IMMATERIAL:
            raise Unsupported(f"its argument {name} is not supported")
    keywords |= {name: value for name, value in extras.items() if name in keyword_only}
    return function(b, *positional, **keywords)


def wraps_with_dtype(function: Callable[..., Any]) -> Callable[[F], F]:
    """`functools.wraps`, for a wrapper that wants the result's type whether or not the function does."""
    own = inspect.signature(function).parameters
    dtype = inspect.Parameter("dtype", inspect.Parameter.KEYWORD_ONLY)
    signature = inspect.Signature(sorted((dict(own) | {"dtype": dtype}).values(), key=lambda each: each.kind))

    def decorate(wrapper: F) -> F:
        functools.update_wrapper(wrapper, function).__dict__["__signature__"] = signature
        return wrapper

    return decorate


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[int, bool, set[str], set[str]]:
    own = list(inspect.signature(function).parameters.values())[1:]
    positional = [p for p in own if p.kind <= p.POSITIONAL_OR_KEYWORD]
    keyword_only = {p.name for p in own if p.kind is p.KEYWORD_ONLY}
    return (
        sum(p.default is p.empty for p in positional),
        any(p.kind is p.VAR_POSITIONAL for p in own),
        {p.name for p in positional if p.default is not p.empty},
        keyword_only | {"**" for p in own if p.kind is p.VAR_KEYWORD},
    )
