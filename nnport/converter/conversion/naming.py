"""Tensors' names as users type them: in lists, with or without `:0` or as a signature has them, and with details."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from nnport.converter.conversion.options import Listed
from nnport.errors import NnportError, did_you_mean, log
from nnport.ir import TensorInfo


class Names:
    """The tensors that an option may refer to. `what` says which those are, such as "input".

    A signature may call an input and an output alike. With `ports`, only those go by their signature's names.
    """

    def __init__(self, tensors: Mapping[str, TensorInfo], what: str, ports: Iterable[TensorInfo] | None = None) -> None:
        self.tensors = tensors
        self.what = what
        self._by_alias: dict[str, dict[str, TensorInfo]] = {}
        for port in tensors.values() if ports is None else ports:
            for alias in port.description.aliases:
                self._by_alias.setdefault(alias, {})[port.name] = port

    def _called(self, name: str) -> TensorInfo | None:
        return self.tensors.get(name) or self.tensors.get(f"{name}:0") or self.tensors.get(name.removesuffix(":0"))

    def get(self, name: str) -> TensorInfo | None:
        return self._called(name) or next(iter(self._by_alias.get(name, {}).values()), None)

    def find(self, name: str, option: str) -> TensorInfo:
        if tensor := self.get(name):
            others = " and ".join(repr(each) for each in self._by_alias.get(name, ()) if each != tensor.name)
            if others and not self._called(name):
                raise NnportError(
                    f"{option}: {name!r} is ambiguous, as the signature has that name for {tensor.label} and {others}. "
                    "Give the tensor's own name."
                )
            if others:
                notice = "%s: %r is taken to mean the tensor %s, though the signature has that name for %s."
                log.warning(notice, option, name, tensor.label, others)
            return tensor
        known = list({**self.tensors, **self._by_alias})
        hint = f" It has {', '.join(map(repr, known))}." if len(known) <= 8 else " `nnport inspect --ops` lists them."
        raise NnportError(f"{option}: the model has no {self.what} {name!r}.{did_you_mean(name, known) or hint}")

    def items(self, listed: Listed, details: str = "") -> Iterator[tuple[str, Any]]:
        """Each name in a list option, with the text after it that matches the `details` pattern."""
        if isinstance(listed, Mapping):
            yield from listed.items()
            return
        pattern = re.compile(rf"(.*?)\s*({details})?", re.DOTALL)

        def parts(text: str) -> tuple[str, str]:
            match = None if self.get(text) else pattern.fullmatch(text)
            return (match[1], match[2] or "") if match else (text, "")

        for value in [listed] if isinstance(listed, str) else listed:
            whole = parts(value)
            if self.get(whole[0]) and (self.get(value) or len(split_list(whole[1])) <= 1):
                yield whole
            else:
                yield from map(parts, split_list(value))


def split_all(values: str | Iterable[str]) -> list[str]:
    """The items of an option that may be repeated."""
    return [item for value in ([values] if isinstance(values, str) else values) for item in split_list(value)]


def split_list(text: str) -> list[str]:
    """The items between the commas that are outside all brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]
