"""Dropout, which does nothing at inference: the operator, and the ways in which TensorFlow spells it out."""

import math
import operator
from collections.abc import Callable

from nnport.errors import log
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.values import filling
from nnport.ir.patterns import op, uniform_value
from nnport.transforms.registry import rules

drop_dropout = rules("drop_dropout", "Remove dropout: the operator, and TensorFlow's random masks")
_NOISE = op[{"RandomUniform", "RandomUniformLike"}](low=0.0, high=1.0)
_KEPT = op[{"GreaterOrEqual", "Greater"}](_NOISE, "rate") | op[{"Less", "LessOrEqual"}](_NOISE, "keep")
_MASK = op.Floor(op.Add("keep", _NOISE)) | op.Cast(_KEPT)
_SCALED = op.Div("x", "divisor") | op.Mul("x", "factor") | "x"

_ARITHMETIC: dict[str, Callable[..., float]] = {
    "Cast": float,
    "Div": operator.truediv,
    "Reciprocal": lambda value: 1 / value,
    "Sub": operator.sub,
}
_DEEPEST_FORMULA = 6


@drop_dropout(op.Dropout("x"))
def dropout_operator(b: Builder, x: TensorInfo, root: OperationInfo) -> list[TensorInfo] | None:
    training = root.optional_input(2)
    if training is not None and training.constant is None:  # The caller decides.
        return None
    if training is not None and training.value.any() and filling(root.optional_input(1) or b.constant(0.5)) != 0:
        _say_dropped(root)
    return [x, b.full(b.Shape(x), True, dtypes.BOOL)]


@drop_dropout(op.Mul(_SCALED, _MASK) | op.Where(_KEPT, _SCALED, "dropped"), shared=True)
def spelled_out_dropout(
    b: Builder,
    root: OperationInfo,
    x: TensorInfo,
    keep: TensorInfo | None = None,
    rate: TensorInfo | None = None,
    divisor: TensorInfo | None = None,
    factor: TensorInfo | None = None,
    dropped: TensorInfo | None = None,
) -> TensorInfo | None:
    """A random mask is dropout only if the scale makes up for it, so that the mean is `x`."""
    if _is_enlarged(x, root.output) or (dropped and filling(dropped) != 0):
        return None
    unknowns: dict[TensorInfo, float] = {}
    try:
        kept = _probe(keep, unknowns) if rate is None else 1 - _probe(rate, unknowns)
        mean = kept * _probe(factor, unknowns) / _probe(divisor, unknowns)
    except ZeroDivisionError:
        return None
    if not 0 < kept <= 1 or not math.isclose(mean, 1, rel_tol=1e-5 if x.dtype.itemsize > 2 else 1e-2):
        return None
    if kept < 1 and not unknowns:
        _say_dropped(root)
    return x


def _say_dropped(dropout: OperationInfo) -> None:
    if dropout.graph.parent is not None and dropout.graph.parent.kind == "If":  # Its condition switches it on.
        return
    log.warning(
        "The dropout that gives %s is always on, as in training. It is removed; --skip drop_dropout keeps it.",
        dropout.output.label,
    )


def _probe(tensor: TensorInfo | None, unknowns: dict[TensorInfo, float], depth: int = 0) -> float:
    """A formula's value, with an arbitrary probability of its own for each tensor that is not known."""
    if tensor is None:
        return 1
    if (value := uniform_value(tensor)) is not None:
        return value
    if depth < _DEEPEST_FORMULA and (step := tensor.made_by(*_ARITHMETIC)):
        return _ARITHMETIC[step.kind](*[_probe(operand, unknowns, depth + 1) for operand in step.inputs])
    return unknowns.setdefault(tensor, 1 / (math.pi + len(unknowns)))


def _is_enlarged(x: TensorInfo, result: TensorInfo) -> bool:
    if x.shape is None or result.shape is None:
        return False
    return x.rank != result.rank or any(before == 1 != after for before, after in zip(x.shape, result.shape))
