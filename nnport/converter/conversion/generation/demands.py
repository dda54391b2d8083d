"""What a core graph demands of an input: indices within their tables, lengths within their sequences, and settings."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from nnport.ir import Dim, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.caches import moved_uses
from nnport.ir.ops import families

_LENGTHS_AT = {"GRU": 4, "LSTM": 4, "RNN": 4, "ReverseSequence": 1, "CTCGreedyDecoder": 1}


def widths(tensor: TensorInfo) -> Iterator[int]:
    """The sizes of the first weights that an input meets. One of them may be a width that was left open."""
    for user, index in moved_uses(tensor):
        if index == 0 and user.kind in ("Conv", "Gemm", "MatMul") and (weights := user.input(1).constant):
            yield from weights.shape[:2]


def settings(tensor: TensorInfo) -> list[float]:
    """For a lone flag or number, values that take each comparison with a constant both ways. The usual one is first."""
    if math.prod(dim if isinstance(dim, int) else 2 for dim in tensor.shape or ()) != 1:
        return []
    if tensor.dtype == dtypes.BOOL:  # A lone flag mostly means training.
        return [False, True]
    values: list[float] = []
    for user, index in moved_uses(tensor):
        if user.kind == "Cast" and user.output.dtype == dtypes.BOOL:
            values += [0, 1]
        elif user.kind in families.COMPARISONS and tensor.dtype != dtypes.STRING:
            for value in _few_values(user.input(1 - index)):
                nudge = 0.25 * (abs(value) or 1) if dtypes.is_float(tensor.dtype) else 1
                values += [value] if user.kind == "Equal" else [value + nudge, value - nudge, value]
    if not values:
        return []
    low, high = (-math.inf, math.inf) if dtypes.is_float(tensor.dtype) else dtypes.limits(tensor.dtype)
    return [value for value in dict.fromkeys([*values, max(values) + 1]) if low <= value <= high]


def _few_values(tensor: TensorInfo) -> list[float]:
    is_few = tensor.constant is not None and tensor.constant.size <= 8
    return [value for value in tensor.value.reshape(-1).tolist() if math.isfinite(value)] if is_few else []


def limits(tensor: TensorInfo, least_size: int) -> tuple[int, int] | None:
    """The smallest and largest value that an input may hold, if it is used as indices or lengths."""
    found = [each for user, index in moved_uses(tensor) if (each := _limits_at(user, index, least_size))]
    if not found:
        return None
    low, high = max(low for low, _ in found), min(high for _, high in found)
    if tensor.dtype.kind in "iu":
        high = min(high, np.iinfo(tensor.dtype).max)
    return min(low, high), high


def _limits_at(user: OperationInfo, index: int, least_size: int) -> tuple[int, int] | None:
    attrs: Mapping[str, int] = user.attrs
    shape = user.inputs[0].shape if user.inputs and user.inputs[0] else None

    def least(dims: tuple[Dim, ...]) -> int:
        return min((dim or least_size for dim in map(_fixed, dims)), default=1)

    if shape and index == 1 and user.kind in ("Gather", "GatherElements", "ScatterElements"):
        return 0, least((shape[attrs["axis"]],)) - 1
    if shape and index == 1 and user.kind in ("GatherND", "ScatterND"):
        depth = (user.input(1).shape or (None,))[-1]
        return 0, least(shape[attrs.get("batch_dims", 0) :][: _fixed(depth)]) - 1
    if index == 0 and user.kind == "OneHot" and user.input(1).constant is not None:
        return 0, user.input(1).ints[0] - 1
    if shape and _LENGTHS_AT.get(user.kind) == index:
        return 1, least((shape[attrs.get("time_axis", attrs.get("layout", 0))],))
    return None


def _fixed(dim: Dim) -> int | None:
    return dim if isinstance(dim, int) else None
