"""Reading the steps between the Softmax and the second product."""

import math
from dataclasses import dataclass, field

from nnport.ir import OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.values import filling
from nnport.ir.ops import families
from nnport.ir.patterns import op

# The spellings of "this row is minus infinity throughout", and of its opposite.
_SHOWN = op.Cast(op.Greater("x", -math.inf) | op.Not(op.Equal("x", -math.inf) | op.IsInf("x", detect_positive=0)))
_COUNT = op["ReduceMax", "ReduceSum"](_SHOWN, "axes", keepdims=1)
_SEES = op.Greater(_COUNT, 0) | op.Cast(_COUNT)
_ROW_TESTS = {False: op.Equal(_COUNT, 0) | op.Not(_SEES), True: _SEES}
_MOST_STEPS = 6


@dataclass
class Weights:
    softmax: OperationInfo
    reshapes: list[OperationInfo] = field(default_factory=list)  # First to last.
    # The tensors whose rows of minus infinity give zeros, where the Softmax gives NaN.
    guarded: list[TensorInfo] = field(default_factory=list)
    # The conditions, each with its value for a visible key, whose other keys get a weight of 0.
    zeroed: list[tuple[TensorInfo, bool]] = field(default_factory=list)
    operations: list[OperationInfo] = field(default_factory=list)


def read(x: TensorInfo, most: int = _MOST_STEPS) -> Weights | None:
    if (step := x.producer) is None or not most:
        return None
    if step.kind == "Softmax":
        return Weights(step, operations=[step]) if step.attrs["axis"] == x.rank - 1 else None
    found = None
    if step.kind == "Cast" and dtypes.is_float(step.input(0).dtype):
        found = read(step.input(0), most - 1)
    elif step.kind in families.RESHAPES and (found := read(step.input(0), most - 1)):
        found.reshapes.append(step)
    elif step.kind == "Where":
        keeps = filling(step.input(2)) == 0
        if filling(step.input(1 + keeps)) == 0 and (found := read(kept := step.input(2 - keeps), most - 1)):
            _note_zeros(found, kept, step.input(0), keeps)
    elif step.kind == "Mul":
        for kept, factor in (step.reads(), step.reads()[::-1]):
            flags = cast.input(0) if (cast := factor.made_by("Cast")) else None
            if flags and flags.dtype == dtypes.BOOL and (found := read(kept, most - 1)):
                found.zeroed.append((flags, True))
                break
    if found is not None:
        found.operations.append(step)
    return found


def _note_zeros(weights: Weights, kept: TensorInfo, condition: TensorInfo, keeps: bool) -> None:
    test = condition.made_by("IsNaN")
    bound = next(_ROW_TESTS[keeps].match(condition, {}), None)
    if test and not keeps and test.input(0) is kept:
        weights.guarded.append(weights.softmax.input(0))
        weights.operations.append(test)
    elif bound and bound["axes"].ints in ([-1], [bound["x"].rank - 1]):
        weights.guarded.append(bound["x"])
        weights.operations += [each for each in bound if isinstance(each, OperationInfo) and each.kind != "Softmax"]
    else:
        weights.zeroed.append((condition, keeps))
