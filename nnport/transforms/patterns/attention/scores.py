"""Reading the steps between the first product and the Softmax as a scale, a cap and one mask."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.analysis.masks import bounds
from nnport.ir.analysis.values import filling
from nnport.ir.ops import families
from nnport.ir.ops.expansions.attention import swapped
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.steps import with_rank
from nnport.transforms.patterns.attention.products import PRODUCTS, query_and_key, scaling

_MOST_STEPS = 12
LOWEST = float(np.finfo(np.float32).min)
_ABSORBING = -1e30  # In single precision, no score that is added to this changes it.
_HIDING = -1e4  # Beside a key that is not hidden, one with this score gets a weight of 0.
_CHAINED = {"Add": (0, 1), "Div": (0,), "Max": (0, 1), "Mul": (0, 1), "Sub": (0,), "Where": (1, 2)}
_CHAINED |= dict.fromkeys(("Clip", "Reshape", "Squeeze", "Tanh", "Transpose", "Unsqueeze"), (0,))


class Step(NamedTuple):
    operation: OperationInfo
    position: int  # Of the input that holds the scores.


def steps_to(scores: TensorInfo, most: int = _MOST_STEPS) -> list[Step] | None:
    """The product that a tensor may go back to, and the steps from there."""
    if (operation := scores.producer) is None or not most:
        return None
    if operation.kind in PRODUCTS:
        return [Step(operation, 0)] if operation.input(1).constant is None or operation.input(1).rank > 2 else None
    ways = (
        [*earlier, Step(operation, position)]
        for position in _CHAINED.get(operation.kind, ())
        if len(operation.inputs) <= 3 and (x := operation.optional_input(position))
        if (earlier := steps_to(x, most - 1))
    )
    return min(ways, key=len, default=None)


def intended(x: TensorInfo) -> shapes.Shape:
    """A tensor's dimensions, with the one that its Reshape leaves open as the file's own names would have it."""
    reshape, dims = x.made_by("Reshape"), list(x.dims)
    if reshape and -1 in (asked := contents(reshape.input(1))) and (before := reshape.input(0).shape):
        at = asked.index(-1)
        whole, rest = (shapes.product(map(shapes.nominal, each)) for each in (before, dims[:at] + dims[at + 1 :]))
        dims[at] = shapes.quotient(whole, rest) or dims[at]
    return tuple(dims)


def keeps_matrices(reshape: OperationInfo) -> bool:
    """Whether a reshape changes only the axes before the last two."""
    before, after = reshape.input(0), reshape.output
    are_alike = shapes.alike(intended(before)[-2:], intended(after)[-2:])
    return reshape.kind != "Flatten" and min(before.rank, after.rank) > 2 and are_alike


def stacks_heads(before: shapes.Shape, after: TensorInfo, shared: TensorInfo) -> bool:
    """Whether a reshape makes one matrix of the rows of the neighbouring heads that share each of a tensor's."""
    if not len(before) == after.rank == shared.rank == 4 or after.dims[1] != shared.size(1):
        return False
    batch, heads, rows, columns = before
    if not isinstance(members := shapes.quotient(heads, shared.size(1)), int) or members < 2:
        return False
    wanted = batch, shared.size(1), shapes.product([members, shapes.nominal(rows)]), columns
    agreements = [shapes.alike([a], [z]) for a, z in zip(wanted, intended(after))]
    return agreements[0] and any(agreements[2:])


def regrouped(b: Builder, x: TensorInfo, reshape: OperationInfo) -> TensorInfo:
    """Matrices of any size, with the leading axes that a reshape which `keeps_matrices` gives."""
    if reshape.kind != "Reshape":
        return b.repeat(reshape, [x, *reshape.inputs[1:]])[0]
    return b.repeat(reshape, [x, b.vector(b.Slice(reshape.input(1), [0], [-2]), b.Shape(x, start=-2))])[0]


def grouped_like(b: Builder, x: TensorInfo, other: TensorInfo) -> TensorInfo:
    """As many matrices as the other tensor has, with its leading axes."""
    if shapes.alike(x.dims[:-2], other.dims[:-2]):
        return x
    return b.reshape(x, b.Shape(other, end=-2), b.Shape(x, start=-2))


def spread_like(b: Builder, x: TensorInfo, other: TensorInfo) -> TensorInfo:
    """With the other's size in each leading axis that it may have to be broadcast along."""
    sizes = [b.dim(other, axis) if _may_stretch(x, other, axis) else 1 for axis in range(-other.rank, -2)]
    return x if x.rank == other.rank and set(sizes) == {1} else b.Expand(x, b.vector(*sizes, 1, 1))


def _may_stretch(x: TensorInfo, other: TensorInfo, axis: int) -> bool:
    own, theirs = _aliases(x, axis) if -axis <= x.rank else {1}, _aliases(other, axis)
    return own.isdisjoint(theirs) and 1 not in theirs and not any(isinstance(dim, int) and dim > 1 for dim in own)


def _aliases(x: TensorInfo, axis: int) -> set[shapes.Dim]:
    """The parts of a Concat, such as a cache and what is new, agree in their other axes."""
    join = x.made_by("Concat")
    parts = join.reads() if join and join.attrs["axis"] != axis % x.rank else []
    return {shapes.nominal(intended(each)[axis]) for each in (x, *parts)}


@dataclass
class Scores:
    """softcap(scale * query @ key.T) + mask"""

    query: TensorInfo
    key: TensorInfo
    scale: float
    softcap: float = 0
    mask: TensorInfo | None = None
    # The conditions, each with its value for a visible key, whose other keys are known to get zeros after the Softmax.
    zeroed: list[tuple[TensorInfo, bool]] = field(default_factory=list)
    _weak_fill: float | None = None  # One that was made the lowest number.

    @property
    def dims(self) -> shapes.Shape:
        return (*self.query.dims[:-1], self.key.dims[-2])

    @staticmethod
    def read(b: Builder, steps: list[Step], zeroed: list[tuple[TensorInfo, bool]]) -> "Scores | None":
        if (factors := query_and_key(b, steps[0].operation)) is None:
            return None
        query, key, scale = factors
        scores = Scores(spread_like(b, query, key), spread_like(b, key, query), scale, zeroed=list(zeroed))
        return scores if all(scores._take(b, step) for step in steps[1:]) and not scores.zeroed else None

    def _take(self, b: Builder, step: Step) -> bool:
        operation, x = step.operation, step.operation.input(step.position)
        if operation.kind in families.RESHAPES:
            return self.regroup(b, operation) or self._unstack(operation)
        if operation.kind == "Transpose":
            self.query, self.key = self.key, self.query
            self.mask = self.mask and swapped(b, with_rank(b, self.mask, 2))
            return self._weak_fill is None and operation.attrs["perm"] == (*range(x.rank - 2), x.rank - 1, x.rank - 2)
        if operation.output.rank != x.rank or any(a == 1 != z for a, z in zip(x.dims, operation.output.dims)):
            return False
        match operation.kind:
            case "Div" | "Mul":
                return (found := scaling(operation)) is not None and self._multiply(b, found[1])
            case "Tanh" if self.mask is None and not self.softcap:
                self.softcap = 1
                return True
            case "Add":
                return self._add(b, operation.input(1 - step.position))
            case "Sub":
                return self._add(b, b.Neg(operation.input(1)))
            case "Where":
                return self._fill(b, operation.input(0), step.position == 1, operation.input(3 - step.position))
            case "Clip" | "Max" if len(operation.reads()) == 2 and (floor := operation.inputs[1 - step.position]):
                return self._clamp(b, floor)
        return False

    def regroup(self, b: Builder, reshape: OperationInfo) -> bool:
        if not keeps_matrices(reshape):
            return False
        self.mask = self.mask and regrouped(b, spread_like(b, with_rank(b, self.mask, 2), self.query), reshape)
        self.query, self.key = regrouped(b, self.query, reshape), regrouped(b, self.key, reshape)
        return True

    def _unstack(self, reshape: OperationInfo) -> bool:
        """The heads that share their keys may have been multiplied as one matrix."""
        stacking = self.query.made_by("Reshape")
        if stacking is None or self.mask is not None or not stacks_heads(stacking.input(0).dims, self.query, self.key):
            return False
        self.query = stacking.input(0)
        return shapes.alike(intended(reshape.output), self.dims)

    def _multiply(self, b: Builder, factor: float) -> bool:
        self.scale, self.softcap = self.scale * factor, self.softcap * factor
        self.mask = self.mask and b.Mul(self.mask, factor)
        return self._weak_fill is None

    def _add(self, b: Builder, term: TensorInfo) -> bool:
        self.mask = term if self.mask is None else b.Add(self.mask, term)
        return self._weak_fill is None

    def _fill(self, b: Builder, condition: TensorInfo, is_visible: bool, fill: TensorInfo) -> bool:
        """Replacing a score is the same as adding a number that is so large that the score is lost in it."""
        if (value := filling(fill)) is None or not value <= _HIDING or self._weak_fill is not None:
            return False
        if value > _ABSORBING and self.mask is not None and not bounds(self.mask)[0] > value / 2:
            return False  # The keys that another mask hides compete with these.
        if (condition, is_visible) in self.zeroed:
            self.zeroed.remove((condition, is_visible))
            if self.mask is not None and not bounds(self.mask)[0] > value / 2:
                return False
            self._weak_fill, value = value, -math.inf
        elif value > _ABSORBING:
            self._weak_fill, value = value, LOWEST
        if value > -math.inf and fill.dtype != dtypes.FLOAT32:
            return False
        choices = self.mask or b.constant(0, fill.dtype), b.constant(value, fill.dtype)
        self.mask = b.Where(condition, *choices[:: 1 if is_visible else -1])
        return True

    def _clamp(self, b: Builder, floor: TensorInfo) -> bool:
        value = filling(floor)
        if value is None or value > _ABSORBING or floor.dtype != dtypes.FLOAT32:
            return False
        self.mask = self.mask and b.Max(self.mask, value)
        return True
