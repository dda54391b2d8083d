"""Arithmetic on permutations of axes, and on which axes a reshape keeps together."""

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from nnport.ir import Shape, shapes
from nnport.transforms.layout.reshapes import spell_reshape

T = TypeVar("T")

Permutation: TypeAlias = tuple[int, ...]  # As Transpose's: for each new axis, the old one.
# A label for each axis of a tensor. An operation's tensors have the same label on the axes that correspond.
Labels: TypeAlias = tuple[int, ...]


def permuted(items: Sequence[T], perm: Sequence[int]) -> tuple[T, ...]:
    """The items in the new order. Of a permutation, this is that one followed by `perm`."""
    return tuple([items[axis] for axis in perm])


def is_sorted(axes: Sequence[int]) -> bool:
    return list(axes) == sorted(axes)


def moves_only_ones(shape: Shape, perm: Permutation) -> bool:
    return is_sorted([axis for axis in perm if shape[axis] != 1])


def is_reshape(shape: Shape, perm: Permutation) -> bool:
    """Whether a transpose leaves the elements in their order, and one reshape can take its place."""
    return moves_only_ones(shape, perm) and spell_reshape(shape, permuted(shape, perm)) is not None


def reshape_labels(before: Shape, after: Shape) -> tuple[Labels, Labels] | None:
    """A label for each shortest run of axes that has the same size in both shapes, and one for each other 1."""
    if 0 in before:
        return None
    sides = (before, after)
    labels: tuple[list[int], list[int]] = ([], [])
    label = 0
    while len(labels[0]) < len(before) or len(labels[1]) < len(after):
        starts = [len(each) for each in labels]
        ones = [side for side in (0, 1) if sides[side][starts[side] : starts[side] + 1] == (1,)]
        lengths = (int(0 in ones), int(1 in ones)) if ones else _equal_runs(before[starts[0] :], after[starts[1] :])
        if lengths is None:
            return None
        for side in (0, 1):
            labels[side].extend([label] * lengths[side])
        label += 1
    return tuple(labels[0]), tuple(labels[1])


def _equal_runs(first: Shape, second: Shape) -> tuple[int, int] | None:
    lengths = {shapes.product(second[:length]): length for length in range(len(second), 0, -1)}
    for length in range(1, len(first) + 1):
        if (size := shapes.product(first[:length])) in lengths:
            return length, lengths[size]
    return None
