"""Operations that scale and shift a tensor by constants, and chains of them."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from nnport.ir import Array, Builder, DType, OperationInfo, TensorInfo
from nnport.ir.analysis.operands import fits_into, sole_producer
from nnport.ir.ops import families
from nnport.ir.patterns import op
from nnport.transforms.registry import rules

merge_scale_shift = rules("merge_scale_shift", "Turn a chain of constant scales and shifts into one of each")
AFFINE = frozenset({"Add", "BatchNormalization", "Div", "Mul", "Neg", "Sub"})

_LARGEST_OPERAND = 1 << 18
_MOST_STEPS = 8
_ON_THE_WAY = AFFINE | families.RESHAPES | {"Abs", "Clip", "Max", "Min", "Relu", "Where"}
_DISCONTINUOUS = families.COMPARISONS | {"Cast", "Ceil", "Floor", "Round"}
_ONE, _ZERO = np.ones(()), np.zeros(())


class Affine(NamedTuple):
    """`x * scale + shift`, which has the shape of `x`."""

    x: TensorInfo
    scale: Array = _ONE
    shift: Array = _ZERO

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @property
    def shifts(self) -> bool:
        return bool(self.shift.any())

    def after(self, first: "Affine") -> "Affine":
        return Affine(first.x, first.scale * self.scale, first.shift * self.scale + self.shift)

    def along(self, axis: int) -> "Affine | None":
        """The same with vectors for the channels, if the constants vary along no other axis."""
        channels, trailing = self.x.size(axis), self.x.rank - 1 - axis % self.x.rank
        for each in (self.scale, self.shift):
            if each.size != 1 and (each.size != channels or each.shape[::-1][trailing : trailing + 1] != (channels,)):
                return None
        return Affine(self.x, self.scale.reshape(-1) * np.ones(channels), self.shift.reshape(-1) + np.zeros(channels))


def as_affine(operation: OperationInfo | None) -> Affine | None:
    if operation is None or operation.kind not in AFFINE:
        return None
    operands = operation.reads()
    constants = [tensor for tensor in operands if tensor.constant is not None]
    if len(constants) + 1 != len(operands) or any(each.dtype.kind != "f" for each in operands):
        return None
    if any(not 0 < math.prod(each.sizes) <= _LARGEST_OPERAND for each in constants):
        return None
    [x] = [tensor for tensor in operands if tensor.constant is None]
    if operation.kind != "BatchNormalization" and not all(fits_into(each, x) for each in constants):
        return None
    with np.errstate(all="ignore"):
        step = _read(operation, x, [each.value.astype(np.float64) for each in constants])
    return step if step and is_in_range(step.scale, x.dtype) and is_in_range(step.shift, x.dtype) else None


def _read(operation: OperationInfo, x: TensorInfo, values: list[Array]) -> Affine | None:
    match operation.kind, x is operation.inputs[0]:
        case "Add", _:
            return Affine(x, shift=values[0])
        case "Sub", first:
            return Affine(x, shift=-values[0]) if first else Affine(x, -_ONE, values[0])
        case "Mul", _:
            return Affine(x, values[0])
        case "Div", True:
            return Affine(x, 1 / values[0])
        case "Neg", _:
            return Affine(x, -_ONE)
        case "BatchNormalization", True if not operation.attrs["training_mode"] and x.rank > 1:
            gain, bias, mean, variance = (each.reshape(-1, *[1] * (x.rank - 2)) for each in values)
            scale = gain / np.sqrt(variance + operation.attrs["epsilon"])
            return Affine(x, scale, bias - mean * scale)
    return None


def is_in_range(values: Array, dtype: DType) -> bool:
    return bool(np.abs(values).max() <= np.finfo(dtype).max)


def is_moderate(values: Array, dtype: DType) -> bool:
    """Whether adding these leaves a number near 1 with half its digits, so that the order of sums hardly matters."""
    return bool(np.abs(values).max() <= np.finfo(dtype).eps ** -0.5)


def _is_rounded(tensor: TensorInfo) -> bool:
    """Whether a little more arithmetic leads to an operator for which a difference in the last bit is one of 1."""
    reached = [tensor]
    for each in itertools.islice(reached, _MOST_STEPS):
        for user, _ in each.uses:
            if user.kind in _DISCONTINUOUS:
                return True
            if user.kind in _ON_THE_WAY:
                reached.append(user.output)
    return False


@merge_scale_shift(op[AFFINE]().reading(*AFFINE))
def affine_chain(b: Builder, root: OperationInfo) -> TensorInfo | None:
    """Two scales or two shifts are one, any three steps are two, and a BatchNormalization takes in its neighbours."""
    if (whole := as_affine(root)) is None or _is_rounded(root.output):
        return None
    dtype, kinds = root.output.dtype, [root.kind]
    while len(kinds) < 3 and (earlier := sole_producer(whole.x, *AFFINE)) and (step := as_affine(earlier)):
        sizes = [each.size for each in (*step[1:], *whole[1:])]
        if np.broadcast(*step[1:], *whole[1:]).size > max(sizes) or not is_moderate(step.shift, dtype):
            return None
        whole = whole.after(step)
        kinds.append(earlier.kind)
        vanishes = np.any((whole.scale != 0) & (np.abs(whole.scale) < np.finfo(dtype).tiny))
        if vanishes or not (is_in_range(whole.scale, dtype) and is_in_range(whole.shift, dtype)):
            return None
        if "BatchNormalization" in kinds and (channels := whole.along(1)):
            return batch_normalization(b, channels)
        if whole.scales + whole.shifts < len(kinds):
            scaled = b.Mul(whole.x, whole.scale.astype(dtype)) if whole.scales else whole.x
            return b.Add(scaled, whole.shift.astype(dtype)) if whole.shifts else scaled
    return None


def batch_normalization(b: Builder, step: Affine) -> TensorInfo:
    """A step whose constants are vectors for the channels, as one operator."""
    epsilon = 2.0**-10  # The variance and this add up to exactly 1, in half precision too.
    vectors = step.scale, step.shift, np.zeros_like(step.scale), np.full_like(step.scale, 1 - epsilon)
    return b.BatchNormalization(step.x, *[each.astype(step.x.dtype) for each in vectors], epsilon=epsilon)


@merge_scale_shift(op.Add("x", op.Neg("y")))
def adding_the_negative(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return b.Sub(x, y)


@merge_scale_shift(op.Mul("x", op.Reciprocal("y")))
def times_the_reciprocal(b: Builder, x: TensorInfo, y: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    return None if _is_rounded(root.output) else b.Div(x, y)
