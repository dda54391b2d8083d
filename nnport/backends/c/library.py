"""The definitions in `kernels/`, of which a generated file gets those that it uses."""

import functools
import re
from collections.abc import Iterator
from importlib import resources

from nnport.backends.c import syntax

_PLACEHOLDER = "(DATA|WEIGHT|SUM|RESULT|INDEX)"
_SUFFIX = r"(u?int(?:8|16|32|64)|float|double)"
_TEXT = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"', re.DOTALL)
# The first of these in a definition is its name: a macro's, a function's, or a type's.
_NAME = re.compile(r"^#define (\w+)|^static [\w *]*?(\w+)\(|^(?:typedef .*|}) (\w+);$", re.MULTILINE)


def identifiers(code: str) -> list[str]:
    """Each once, and none from a comment or a string."""
    return list(dict.fromkeys(re.findall(r"\b[A-Za-z_]\w*", _TEXT.sub("", code))))


@functools.cache
def _definitions() -> dict[str, str]:
    """A blank line ends a definition."""
    found = {}
    for file in resources.files(__package__).joinpath("kernels").iterdir():
        if file.name.endswith(".c") and file.name != "placeholders.c":
            for text in re.split(r"\n\n(?=\S)", file.read_text(encoding="utf-8").strip()):
                if name := _NAME.search(text):
                    found[name[name.lastindex or 0]] = text
    return found


@functools.cache
def _templates() -> list[tuple[re.Pattern[str], str]]:
    names = (name for name in _definitions() if re.search(f"_{_PLACEHOLDER}(_|$)", name) and not name.isupper())
    return [(re.compile(re.sub(_PLACEHOLDER, lambda _: _SUFFIX, name)), name) for name in names]


@functools.cache
def _definition(name: str) -> str | None:
    if name in _definitions():
        return _definitions()[name]
    for pattern, template in _templates():
        if match := pattern.fullmatch(name):
            return _instantiated(
                _definitions()[template], dict(zip(re.findall(_PLACEHOLDER, template), match.groups()))
            )
    return None


def _instantiated(text: str, suffixes: dict[str, str]) -> str:
    text = re.sub(rf"\b{_PLACEHOLDER}\b", lambda match: syntax.type_named(suffixes[match[1]]), text)
    return re.sub(rf"(?<=_){_PLACEHOLDER}(?=_|\b)", lambda match: suffixes[match[1]], text)


def needed_by(code: str, seen: set[str] | None = None) -> Iterator[str]:
    """The definitions that some code uses, each after those that it uses itself."""
    seen = set() if seen is None else seen
    for name in identifiers(code):
        if name not in seen and (text := _definition(name)):
            seen.add(name)
            yield from needed_by(text, seen)
            yield text
