"""Types, numbers and text, as C spells them."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nnport.errors import NnportError, Unsupported
from nnport.ir import Array, DType, dtypes

WIDTH = 120
INDENT = "    "
_LONGEST_STRING = 4095  # That C99 requires a compiler to take.
_LONGEST_COMMENT = 300
_VALUES_AT_ONCE = 1 << 16
# How each type is stored, as it ends the names of the kernels' functions.
_SUFFIXES = {"bool": "uint8", "float16": "uint16", "float32": "float", "float64": "double"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def suffix(dtype: DType) -> str:
    if dtype.name not in _SUFFIXES:
        raise Unsupported(f"generated C has no {dtypes.describe(dtype)} values")
    return _SUFFIXES[dtype.name]


def type_named(name: str) -> str:
    """The type for a suffix."""
    return f"{name}_t" if "int" in name else name


def type_of(dtype: DType) -> str:
    return type_named(suffix(dtype))


def literal(value: Any, dtype: DType) -> str:
    return literals(np.array([value], dtype))[0]


def literals(values: Array) -> list[str]:
    """Of a vector. A float has the fewest digits that give it back."""
    if values.dtype == dtypes.FLOAT16:
        values = values.view(np.uint16)
    if values.dtype.kind == "f":
        texts, end = values.astype(str).tolist(), "f" * (values.dtype == dtypes.FLOAT32)
        special = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
        return [special.get(text) or text + end for text in texts]
    if values.dtype.itemsize < 4:
        return list(map(str, values.astype(np.int32).tolist()))
    if values.dtype.kind == "u":
        return [f"{value}u" for value in values.tolist()]
    lowest = dtypes.limits(values.dtype)[0]  # Its magnitude does not fit the type.
    return [f"{values.dtype.name.upper()}_MIN" if value == lowest else str(value) for value in values.tolist()]


def array_lines(values: Array) -> Iterator[str]:
    """What stands between an initializer's braces."""
    flat = values.reshape(-1)
    for start in range(0, flat.size, _VALUES_AT_ONCE):
        texts = literals(flat[start : start + _VALUES_AT_ONCE])
        count = 2 ** int(math.log2((WIDTH - len(INDENT)) / (max(map(len, texts)) + 2)))
        yield from (f"{INDENT}{', '.join(texts[at : at + count])}," for at in range(0, len(texts), count))


def wrapped(start: str, items: Iterable[str], end: str) -> list[str]:
    """A list in as few lines as fit within a function."""
    lines = [start]
    for item in (f"{each}, " for each in items):
        lines += [INDENT] * (len(lines[-1] + item + end) > WIDTH - len(INDENT))
        lines[-1] += item
    return [*map(str.rstrip, lines[:-1]), lines[-1].removesuffix(", ") + end]


def structure(kind: str, name: str, **fields: object) -> list[str]:
    """The definition of a constant structure."""
    return wrapped(f"static const {kind} {name} = {{", (f".{key} = {value}" for key, value in fields.items()), "};")


def call(name: str, *arguments: object) -> list[str]:
    return wrapped(f"{name}(", map(str, arguments), ");")


def indented(lines: Iterable[str]) -> list[str]:
    return [line if line.startswith("#") else INDENT + line for line in lines]


def block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *indented(lines), "}"]


def function(head: str, lines: list[str]) -> list[str]:
    return [head, "{", *indented(lines), "}"]


def counting(variable: str, count: int, lines: list[str]) -> list[str]:
    return block(f"for (int32_t {variable} = 0; {variable} < {count}; {variable}++)", lines)


def plus(text: str, number: int) -> str:
    return f"{text} {'-' if number < 0 else '+'} {abs(number)}" if number else text


def comment(text: str) -> str:
    """In ASCII and on one line. Nothing in it ends the comment, starts another, or makes a trigraph."""
    text = text if len(text) <= _LONGEST_COMMENT else f"{text[:_LONGEST_COMMENT]}..."
    text = re.sub(r"(\*(?=/)|/(?=\*)|\?(?=\?))", r"\1 ", text.encode("unicode_escape").decode())
    return f"/* {text} */"


def string(text: str) -> str:
    """In UTF-8. An octal escape ends after three digits, whatever follows."""
    data = text.encode(errors="replace")
    if len(data) > _LONGEST_STRING or 0 in data:
        raise NnportError(
            f"The name {text[:40]!r} does not fit a C string. Give it another with --rename-inputs or --rename-outputs."
        )
    return '"' + "".join(chr(c) if 32 <= c < 127 and c not in b'"\\?' else f"\\{c:03o}" for c in data) + '"'
