"""Sizes and conditions written as Python's arithmetic on names, such as `2*s0 + 1`. They are never executed."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

_LONGEST = 2000  # This bounds the numbers too, since there are no powers.
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.USub: operator.neg, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.And: all, ast.Or: any,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs, "ceil": math.ceil, "float": float, "floor": math.floor, "max": max, "min": min, "sym_float": float,
    "sym_max": max, "sym_min": min, "trunc": math.trunc,
}  # fmt: skip


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body if len(text) <= _LONGEST else None
    except (MemoryError, RecursionError, SyntaxError, ValueError):
        return None


def names_in(text: str) -> list[str]:
    nodes = ast.walk(tree) if (tree := parse(text)) else ()
    return sorted({node.id for node in nodes if isinstance(node, ast.Name)} - {*_FUNCTIONS, "math", "torch"})


def evaluate(text: str, values: Mapping[str, int]) -> Any:
    """None if it is no formula, or needs a value that is not given."""
    try:
        return _value(parse(text), values)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
        return None


def _value(node: ast.expr | None, values: Mapping[str, int]) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.Name(name):
            return values[name]
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_value(operand, values))
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            return _OPERATORS[type(sign)](_value(left, values), _value(right, values))
        case ast.BoolOp(sign, operands):
            return _OPERATORS[type(sign)](_value(each, values) for each in operands)
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math" | "torch"), name), operands, []):
            return _FUNCTIONS[name](*[_value(each, values) for each in operands])
    raise ValueError
