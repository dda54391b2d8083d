"""Dimensions, and arithmetic on those that are only known at run time.

A dimension is an int, a name or None. Equal names are equal sizes; two Nones are never equal. The builder names every
None, so that it can tell later where a size reappears. Such generated names start with "?" and are never written out.

A file's own names promise nothing: exporters reuse them, and no runtime checks them. So the second input dimension
called N becomes N′2, and so on. Each is written out as N again.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias, TypeGuard

from nnport.errors import InvalidOperation

Dim: TypeAlias = int | str | None
Shape: TypeAlias = tuple[Dim, ...]

_NUMBERED = re.compile(r"(.*?)((?:′[0-9]{1,9})*)", re.DOTALL)
_FIXED = frozenset({int})
_serial = itertools.count()
_factors: dict[str, tuple[int, tuple[str, ...]]] = {}
_prefixes: dict[Dim, Dim] = {}  # For the length of `table[:n]`, the n.
_nominal: dict[Dim, Dim] = {}  # For a generated name, what it would be if the file's own names could be trusted.


def fresh() -> str:
    """A name that no other dimension has."""
    return f"?{next(_serial)}"


def is_generated(dim: Dim) -> bool:
    return isinstance(dim, str) and dim.startswith("?")


def named(shape: Iterable[Dim]) -> Shape:
    return tuple([fresh() if dim is None else dim for dim in shape])


def declared(shape: Iterable[Dim]) -> Shape:
    """The shape as a user or a file would spell it."""
    return tuple([None if is_generated(dim) else _numbered(dim)[0] if isinstance(dim, str) else dim for dim in shape])


def anonymous(shape: Iterable[Dim]) -> Shape:
    """Only the fixed sizes."""
    return tuple([None if isinstance(dim, str) else dim for dim in shape])


def distinct(shape: Iterable[Dim], earlier: Iterable[Dim]) -> Shape:
    """A declared shape whose dynamic dimensions are equal neither to each other nor to the earlier ones."""
    seen, dims = Counter(declared(earlier)), []
    for dim in declared(shape):
        seen[dim] += 1
        dims.append(f"{dim}′{seen[dim]}" if isinstance(dim, str) and seen[dim] > 1 else dim)
    return tuple(dims)


@functools.cache
def _numbered(name: str) -> tuple[str, set[int]]:
    """The declared name, and which of the dimensions called so this one is, or is the broadcast of."""
    match = _NUMBERED.fullmatch(name)
    assert match is not None
    return match[1], set(map(int, match[2].split("′")[1:])) or {1}


def derived(*recipe: Hashable) -> Dim:
    """The dimension that a recipe of names and numbers computes: the same recipe gives the same name."""
    return None if None in recipe else _name_of(recipe)


@functools.cache
def _name_of(recipe: tuple[Any, ...]) -> str:
    name = fresh()
    if (trusting := tuple(map(nominal, recipe))) != recipe:
        _nominal[name] = _name_of(trusting)
    return name


def prefix(size: int, end: str) -> Dim:
    """The length of a table of a fixed size, cut off at a dynamic one."""
    name = _name_of(("prefix", size, end))
    if size > 1:
        _prefixes.update({name: end, nominal(name): nominal(end)})
    return name


def unless_zero(size: str, otherwise: Dim) -> Dim:
    """A size that a Reshape asks for, which stands for another where it is 0."""
    name = fresh() if otherwise is None else _name_of(("unless zero", size, otherwise))
    _nominal[name] = nominal(size)
    return name


def nominal(dim: Dim) -> Dim:
    """A dimension, if those that the file calls by one name were equal."""
    return _nominal.get(dim, _numbered(dim)[0]) if isinstance(dim, str) else dim


def alike(left: Sequence[Dim], right: Sequence[Dim]) -> bool:
    """Whether the file says that two shapes are equal. What relies on it must fail, not err, where they are not."""
    return same(list(map(nominal, left)), list(map(nominal, right)))


def is_static(shape: Sequence[Dim] | None) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and _FIXED.issuperset(map(type, shape))


def same(left: Sequence[Dim] | None, right: Sequence[Dim] | None) -> bool:
    """Whether two shapes are certain to be equal at run time."""
    return left is not None and right is not None and tuple(left) == tuple(right) and None not in left


def common(left: Shape | None, right: Shape | None) -> Shape | None:
    """What holds for a tensor that has either shape."""
    if left is None or right is None or len(left) != len(right):
        return None
    return tuple([a if a == b else None for a, b in zip(left, right)])


def agreed(dims: Sequence[Dim], what: str = "the inputs' sizes") -> Dim:
    """The best description of a size that several dimensions must share."""
    numbers = {dim for dim in dims if isinstance(dim, int)}
    if len(numbers) > 1:
        raise InvalidOperation(f"{what} differ: {' and '.join(map(str, sorted(numbers)))}")
    return numbers.pop() if numbers else dims[0]


def broadcast(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape and shape != result:
            pairs = itertools.zip_longest(reversed(result), reversed(shape), fillvalue=1)
            try:
                result = tuple([_broadcast_dim(a, b) for a, b in pairs][::-1])
            except ValueError:
                raise InvalidOperation(f"shapes {describe(result)} and {describe(shape)} do not broadcast") from None
    return result


def _broadcast_dim(a: Dim, b: Dim) -> Dim:
    if a == 1 or a == b:
        return b
    if b == 1:
        return a
    if isinstance(a, int) and isinstance(b, int):
        raise ValueError
    if isinstance(a, int) or isinstance(b, int):
        return a if isinstance(a, int) else b
    if a is None or b is None:
        return None
    if _prefixes.get(a) == b or _prefixes.get(b) == a:  # A table that is too short does not broadcast.
        return b if _prefixes.get(a) == b else a
    (name, numbers), (other_name, other_numbers) = _numbered(a), _numbered(b)
    if name == other_name:
        return name + "".join(f"′{number}" for number in sorted(numbers | other_numbers))
    return _trusting(_name_of(("broadcast", *sorted((a, b)))), [a, b], lambda dims: _broadcast_dim(*dims))


def _trusting(name: str, dims: Sequence[Dim], compute: Callable[[list[Dim]], Dim]) -> str:
    """Note what a result would be called if it were computed from the nominal dimensions."""
    if (trusted := list(map(nominal, dims))) != list(dims):
        _nominal[name] = compute(trusted)
    return name


def total(dims: Sequence[Dim]) -> Dim:
    """The sum of dimensions."""
    if None in dims:
        return None
    number = sum(dim for dim in dims if isinstance(dim, int))
    names = sorted(dim for dim in dims if isinstance(dim, str))
    if not names:
        return number
    if len(set(names)) == 1 and not number:
        return product([len(names), names[0]])
    return _trusting(_name_of(("sum", number, *names)), dims, total)


def product(dims: Iterable[Dim]) -> Dim:
    number, names = 1, list[str]()
    for dim in dims:
        if dim is None:
            return None
        if type(dim) is int:
            number *= dim
        else:
            factor, parts = _factored(dim)
            number *= factor
            names += parts
    return _multiplied(number, names)


def quotient(dividend: Dim, divisor: Dim) -> Dim:
    """The exact quotient, or None where the divisor is not plainly a factor."""
    if dividend is None or divisor is None:
        return None
    (number, names), (by, by_names) = _factored(dividend), _factored(divisor)
    if not by or number % by:
        return None
    if not by_names and not names:
        return number // by
    if not Counter(by_names) <= Counter(names):
        return None
    return _multiplied(number // by, list((Counter(names) - Counter(by_names)).elements()))


def _factored(dim: int | str) -> tuple[int, tuple[str, ...]]:
    return (dim, ()) if isinstance(dim, int) else _factors.get(dim, (1, (dim,)))


def _multiplied(number: int, names: list[str]) -> Dim:
    if not names or not number:
        return number
    if number == 1 and len(names) == 1:
        return names[0]
    factors = (number, tuple(sorted(names)))
    name = _name_of(factors)
    _factors[name] = factors
    return _trusting(name, [number, *names], product)


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidOperation(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def inverse(permutation: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def lowest_terms(shape: Shape, perm: Sequence[int]) -> tuple[Shape, tuple[int, ...]]:
    """A transposition in which axes of size 1 are left out, and axes that stay side by side are one."""
    kept = [axis for axis, dim in enumerate(shape) if dim != 1]
    runs: list[list[int]] = []
    for place in [kept.index(axis) for axis in perm if axis in kept]:
        if runs and runs[-1][-1] == place - 1:
            runs[-1].append(place)
        else:
            runs.append([place])
    dims = tuple([product(shape[kept[place]] for place in run) for run in sorted(runs)])
    return dims, tuple([sorted(runs).index(run) for run in runs])


def describe(shape: Sequence[Dim] | None) -> str:
    if shape is None:
        return "[...]"
    return "[" + ",".join("?" if dim is None else str(dim) for dim in declared(shape)) + "]"
