"""What a loop nest computes for one element."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nnport.backends.c import syntax
from nnport.ir import DType


class Formula(NamedTuple):
    """A C expression in which `{0}` stands for the first operand. That is another formula, or the number of a read."""

    text: str
    dtype: DType
    operands: tuple[Formula | int, ...] = (0,)

    @property
    def is_copy(self) -> bool:
        return self.text == "{0}" and isinstance(self.operands[0], int)

    @property
    def is_cheap(self) -> bool:
        """Whether it is hardly more work than to load its result."""
        return self.size == 1 and not re.search(r"\w\(", self.text)

    @property
    def size(self) -> int:
        return 1 + sum(each.size for each in self.operands if isinstance(each, Formula))

    def substituted(self, read: Callable[[int], Formula | int]) -> Formula:
        operands = tuple([read(each) if isinstance(each, int) else each.substituted(read) for each in self.operands])
        if self.text == "{0}" and isinstance(operands[0], Formula):
            return operands[0]
        return self._replace(operands=operands)

    def expression(self, reads: Sequence[str], statements: list[str]) -> str:
        """Each inner formula gets a variable, whose definition is added to the statements."""

        def operand(each: Formula | int) -> str:
            if isinstance(each, int):
                return reads[each]
            value = each.expression(reads, statements)
            if each.is_copy or not each.operands:
                return value
            statements.append(f"const {syntax.type_of(each.dtype)} t{len(statements)} = {value};")
            return f"t{len(statements) - 1}"

        return self.text.format(*map(operand, self.operands))


def copy(dtype: DType) -> Formula:
    return Formula("{0}", dtype)


def number(value: object, dtype: DType) -> Formula:
    text = syntax.literal(value, dtype)
    return Formula(f"({text})" if text.startswith("-") else text, dtype, ())
