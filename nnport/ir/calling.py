"""Calling a function whose parameters are an operation's inputs and attributes."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any


def keywords_for(function: Callable[..., Any], attrs: Mapping[str, Any], /, **extras: Any) -> dict[str, Any]:
    """The attributes and extras that a function names as keyword-only parameters. `**` takes every attribute."""
    wanted = _keyword_names(function)
    keywords = dict(attrs) if "**" in wanted else {}
    for name in wanted:
        if name in extras:
            keywords[name] = extras[name]
        elif name in attrs:
            keywords[name] = attrs[name]
    return keywords


def as_list(results: Any) -> list[Any]:
    """Such a function returns one result, or several."""
    return list(results) if type(results) in (list, tuple) else [results]


@functools.cache
def _keyword_names(function: Callable[..., Any]) -> tuple[str, ...]:
    if type(function) is FunctionType and not vars(function):  # Nothing wraps it, and its code tells far sooner.
        code = function.__code__
        names = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        return (*names, "**") if code.co_flags & inspect.CO_VARKEYWORDS else names
    parameters = inspect.signature(function).parameters.values()
    return tuple("**" if p.kind is p.VAR_KEYWORD else p.name for p in parameters if p.kind >= p.KEYWORD_ONLY)
