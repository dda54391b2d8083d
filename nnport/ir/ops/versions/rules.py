"""The three kinds of version rule. Each applies to the opsets before the one that changed its operator.

Most changes need no rule: an attribute that arrived later is left out where it has its default value.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from nnport.errors import Unsupported
from nnport.ir.graph import TensorInfo
from nnport.ir.ops.signatures import CORE_OPSET
from nnport.registry import import_modules

F = TypeVar("F", bound=Callable[..., Any])

ALWAYS = CORE_OPSET + 1  # For a rule that holds at every opset.


class Inexpressible(Unsupported):
    """An opset cannot say this. The message is a phrase that names it, such as "Pad with mode 'wrap'"."""


@dataclass(slots=True)
class Spelling:
    """The inputs and attributes with which one opset writes an operation."""

    op_type: str
    inputs: list[TensorInfo | None]
    attrs: dict[str, Any]

    def input(self, index: int) -> TensorInfo | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def move_to_attribute(self, index: int, name: str) -> None:
        """Turn the last input, a list of integers, into an attribute."""
        if (tensor := self.input(index)) is not None:
            if tensor.constant is None:
                raise Inexpressible(f"{self.op_type} with {name} computed at run time")
            self.attrs[name] = tuple(tensor.ints) or None
            del self.inputs[index:]


class Rules:
    def __init__(self) -> None:
        self._by_operator: dict[str, list[tuple[int, Callable[..., Any]]]] = defaultdict(list)

    def __call__(self, *op_types: str, before: int) -> Callable[[F], F]:
        def register(function: F) -> F:
            for op_type in op_types:
                self._by_operator[op_type].append((before, function))
                self._by_operator[op_type].sort(key=lambda rule: rule[0])
            return function

        return register

    def at(self, op_type: str, opset: int) -> Sequence[Callable[..., Any]]:
        """The rules that apply, the oldest change first."""
        import_modules(__package__)
        return [function for before, function in self._by_operator.get(op_type, ()) if opset < before]


# `function(b, *inputs, **attributes)` builds an old operator from core ones. It may ask for `op_type`, `opset` and
# `outputs`, the number of results. Only the oldest rule that applies is used.
upgrades = Rules()

# `function(node)` changes a core operation's `Spelling` to the older one, or raises `Inexpressible`.
respells = Rules()

# `function(b, op)` builds what an older opset cannot spell from core operators that it can, or returns None.
decomposes = Rules()
