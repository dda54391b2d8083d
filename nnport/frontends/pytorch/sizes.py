"""Symbolic sizes, and the conditions on them under which an exported program is the model."""

import ast
import collections
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nnport.ir import Dim, Shape, formulas

_SIGNS = {"Add": ast.Add, "Mul": ast.Mult, "FloorDiv": ast.FloorDiv, "CleanDiv": ast.FloorDiv}
_SIGNS |= {"Mod": ast.Mod, "PythonMod": ast.Mod}
_SIZE_OF_INPUT = re.compile(r"L((?:\[[^\]]*\]|\.\w+)+?)\.size\(\)\[(\d+)\]")
# Convolutions and resizes leave such guards, about their strides in memory.
_NO_SIZE_IS_ONE = re.compile(r"[^%]* (!= 1|>= 2)|2 <= [^%]*")
_LEAST_TRACED = 2  # torch traces as if no size were 0 or 1, and then accepts those too.
_TYPICAL = 840  # Many numbers divide it.
_MOST_SHOWN = 3
_PROBED = (*range(_LEAST_TRACED, 10), 31, 64, 1000, 2**30)


def dim_of(size: Mapping[str, Any]) -> int | str:
    """A number, or a formula."""
    return int(size["as_int"]) if "as_int" in size else _formula(size["as_expr"]["expr_str"])


@functools.lru_cache(maxsize=4096)
def _formula(sympy_repr: str) -> int | str:
    """`Add(Symbol('s0', integer=True), Integer(1))` is `s0 + 1`."""
    tree = formulas.parse(sympy_repr)
    text = sympy_repr if tree is None else ast.unparse(_arithmetic(tree))
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def _arithmetic(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return ast.Name(name)
        case ast.Call(ast.Name("Integer"), [number]):
            return number
        case ast.Call(ast.Name("Pow"), [base, ast.Call(ast.Name("Integer"), [ast.Constant(2)])]):
            return _arithmetic(ast.Call(ast.Name("Mul"), [base, base], []))
        case ast.Call(ast.Name(function), [_, *_] as operands) if function in _SIGNS:
            return functools.reduce(lambda a, b: ast.BinOp(a, _SIGNS[function](), b), map(_arithmetic, operands))
        case ast.Call(ast.Name(function), operands):
            name = function.lower() if function in ("Max", "Min") else function
            return ast.Call(ast.Name(name), list(map(_arithmetic, operands)), [])
    return node


@functools.lru_cache(maxsize=4096)
def typical(dim: Dim) -> int:
    """A size or a stride where every symbol has one large value, which is enough to tell how memory is laid out."""
    if isinstance(dim, str):
        dim = formulas.evaluate(dim, collections.defaultdict(lambda: _TYPICAL))
    return dim if isinstance(dim, int) else _TYPICAL


def depends_on_data(dim: Dim) -> bool:
    """torch numbers the symbols of such sizes u0, u1 and so on."""
    return any(name.startswith("u") for name in formulas.names_in(str(dim)))


class Limits(NamedTuple):
    """The sizes for which a program is the model. At any others, the model may have taken another branch."""

    shapes: Mapping[str, Shape]  # Of each input.
    conditions: Sequence[str]

    def misfit(self, given: Mapping[str, Shape]) -> str | None:
        """Why the program does not take inputs of these shapes, if it does not."""
        axes = self.axes(given)
        values = {dim: size for *_, dim, size in axes[::-1] if isinstance(dim, str) and isinstance(size, int)}
        for name, axis, dim, size in axes:
            if isinstance(dim, int) and size != dim:
                return f"axis {axis} of {name!r} was fixed at {dim} by the export"
            if isinstance(size, int) and (wanted := formulas.evaluate(str(dim), values)) not in (None, size):
                return f"axis {axis} of {name!r} was exported as {dim}, which is {wanted} here and not {size}"
        traced = {name: size for name, size in values.items() if size >= _LEAST_TRACED}
        broken = [
            each
            for each in self.conditions
            if formulas.evaluate(each, traced if _NO_SIZE_IS_ONE.fullmatch(each) else values) is False
        ]
        return f"it was exported for {self.explained(broken[:1])}" if broken else None

    def unsettled(self, given: Mapping[str, Shape]) -> list[str]:
        """The conditions on sizes that stay open."""
        formulas_open = [str(dim) for *_, dim, size in self.axes(given) if not isinstance(size, int)]
        dynamic = {name for formula in formulas_open for name in formulas.names_in(formula)}
        notable = [each for each in self.conditions if not _NO_SIZE_IS_ONE.fullmatch(each)]
        return [each for each in notable if dynamic.intersection(formulas.names_in(each))]

    def multiples(self, given: Mapping[str, Shape]) -> dict[str, tuple[str, int, int]]:
        """The open sizes such as `8*s0 + 1` whose symbol no axis has by itself, with symbol, factor and offset."""
        found, dims = {}, {str(dim): size for *_, dim, size in self.axes(given)}
        for formula, size in dims.items():
            if len(names := formulas.names_in(formula)) == 1 and names[0] not in dims and not isinstance(size, int):
                offset, first = (formulas.evaluate(formula, {names[0]: count}) for count in (0, 1))
                if isinstance(offset, int) and isinstance(first, int) and first > offset:
                    found[formula] = names[0], first - offset, offset
        return found

    def axes(self, given: Mapping[str, Shape]) -> list[tuple[str, int, Dim, Dim]]:
        pairs = {name: zip(dims, given.get(name, ())) for name, dims in self.shapes.items()}
        return [(name, axis, *pair) for name in pairs for axis, pair in enumerate(pairs[name])]

    def explained(self, conditions: Sequence[str]) -> str:
        text = " and ".join(conditions[:_MOST_SHOWN])
        places = {dim: f"{dim} is axis {axis} of {name!r}" for name, axis, dim, _ in self.axes(self.shapes)[::-1]}
        legend = ", ".join(places[name] for name in formulas.names_in(text) if name in places)
        more = f" and {len(conditions) - _MOST_SHOWN} more conditions" * (len(conditions) > _MOST_SHOWN)
        return text + more + f", where {legend}" * bool(legend)


def conditions_of(program: Mapping[str, Any], inputs: Mapping[str, Shape]) -> list[str]:
    """The ranges and guards that some sizes break. `inputs` are the shapes by name."""
    conditions = []
    for name, limits in program["range_constraints"].items():
        if limits["min_val"] is not None:
            conditions.append(f"{name} >= {limits['min_val']}")
        if limits["max_val"] is not None and limits["max_val"] < 2**31 - 1:
            conditions.append(f"{name} <= {limits['max_val']}")

    def size(match: re.Match[str]) -> str:
        shape = by_path.get(_words(match[1]))
        dim = match[0] if shape is None else str(shape[int(match[2])])
        return dim if dim.isalnum() else f"({dim})"

    by_path = {_words(path): shape for path, shape in inputs.items()}
    conditions += [each for guard in program.get("guards_code", ()) for each in _parts(_SIZE_OF_INPUT.sub(size, guard))]
    symbols = {name for dims in inputs.values() for dim in dims for name in formulas.names_in(str(dim))}
    telling: dict[object, str] = {}  # Of those that fail for the same sizes, the shortest.
    for condition in sorted(conditions, key=len):
        names = [name for name in formulas.names_in(condition) if name in symbols]
        if names and not depends_on_data(condition) and (failures := _failures(condition, names)):
            telling.setdefault((*names, *failures), condition)
    return list(telling.values())


def _parts(condition: str) -> list[str]:
    """Those that `and` joins."""
    match formulas.parse(condition):
        case ast.BoolOp(ast.And(), parts):
            return list(map(ast.unparse, parts))
    return [condition]


def _words(path: str) -> tuple[str, ...]:
    """A guard spells `past_0` as `['past'][0]`."""
    return tuple(re.findall(r"[^\W_]+", path))


def _failures(condition: str, names: Sequence[str]) -> list[tuple[int, ...]]:
    """Those of some usual sizes for which a condition is not seen to hold."""
    probes = itertools.islice(itertools.product(_PROBED, repeat=len(names)), len(_PROBED) ** 3)
    return [probe for probe in probes if formulas.evaluate(condition, dict(zip(names, probe))) is not True]
