"""The values of a layer's attributes. They are text, and a lowering's annotations say what each is to be read as."""

import functools
import inspect
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from nnport.errors import InvalidOperation, Unsupported
from nnport.frontends.openvino import markup
from nnport.ir import dtypes

Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def decoded(function: Callable[..., Any], attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes, with those that a function annotates as that type. A NamedTuple gathers those that it names."""
    values = dict(attrs)
    for name, kind in _annotations(function).items():
        if hasattr(kind, "_fields"):
            fields = decoded(kind, attrs)
            values[name] = kind(**{field: fields[field] for field in kind._fields if field in fields})
        elif isinstance(text := attrs.get(name), str):
            try:
                values[name] = _value(text, kind)
            except (KeyError, ValueError):
                raise InvalidOperation(f"its {name} cannot be {text!r}") from None
    return values


@functools.cache
def _annotations(function: Callable[..., Any]) -> dict[str, Any]:
    is_record = hasattr(function, "_fields")
    parameters = inspect.signature(function, eval_str=not is_record).parameters.values()
    return {each.name: each.annotation for each in parameters if is_record or each.kind is each.KEYWORD_ONLY}


def _value(text: str, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _value(text, arguments[0])
    if origin is tuple:
        return tuple([_value(each.strip(), arguments[0]) for each in text.split(",") if each.strip()])
    if origin is Literal:
        if text.lower() not in arguments:
            raise Unsupported(f"{text!r} is not supported, only {', '.join(map(repr, arguments))}")
        return text.lower()
    if origin is np.dtype:
        if (dtype := markup.dtype_of(text)) == dtypes.UNKNOWN:
            raise Unsupported(f"the type {text} is not supported")
        return dtype
    if kind is float and math.isnan(float(text)):
        raise ValueError
    return _BOOLEANS[text.lower()] if kind is bool else kind(text) if kind in (int, float) else text
