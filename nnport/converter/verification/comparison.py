"""How far apart two results are, and how far they may be."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nnport.ir import Array, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams, qparams_of
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops import families

# Relative L2 errors that pass, by the coarsest numbers that either model computes with.
FLOAT, HALF, QUANTIZED, NEWLY_QUANTIZED = 1e-3, 1e-2, 5e-2, 0.1
_NEGLIGIBLE = 1e-6
_STEPS = 2  # By how many steps a quantized value may always differ: each runtime rounds its own way.
_QUANTIZING = ("Quantiz", "QLinear", "Integer", "Dequantiz", "QGemm", "NBits")
_KEEP_QPARAMS = families.DATA_MOVEMENT | {"MaxPool", "Pad"}


class Gap(NamedTuple):
    error: float  # Relative L2; infinite where shapes differ.
    largest: float
    negligible: bool  # Within rounding in absolute terms, whatever the relative error.
    note: str = ""


def tolerance_for(graph: UGraph) -> float:
    operations = list(graph.walk())
    if any(word.lower() in operation.op_type.lower() for operation in operations for word in _QUANTIZING):
        return QUANTIZED
    types = {tensor.dtype for operation in operations for tensor in operation.outputs}
    narrowest = min((dtype.itemsize for dtype in types if dtypes.is_float(dtype)), default=4)
    return FLOAT if narrowest >= 4 else QUANTIZED if any("bfloat" in dtype.name for dtype in types) else HALF


def nearest_qparams(tensor: TensorInfo) -> QuantParams | None:
    """Those of a tensor that is quantized, that was a moment ago, or that is an input about to be."""
    for operation in _neighbours(tensor):
        if operation.kind in families.QDQ and (qparams := qparams_of(operation)) and not qparams.scale.shape:
            return qparams
    return None


def _neighbours(tensor: TensorInfo) -> Iterator[OperationInfo]:
    if producer := source_of(tensor, _KEEP_QPARAMS).producer:
        yield producer
    after = tensor
    looks_ahead = dtypes.is_integer(tensor.dtype) or tensor.producer is None
    while looks_ahead and (users := [user for user, index in after.uses if index == 0 and user.outputs]):
        yield from users
        if users[0].kind not in _KEEP_QPARAMS:
            return
        after = users[0].output


def gap(got: Array, want: Array, qparams: QuantParams | None = None) -> Gap:
    if got.shape != want.shape:
        return Gap(np.inf, np.inf, False, f"the shape is {list(got.shape)}, not {list(want.shape)}")
    if want.dtype.kind in "OSU":
        unequal = float(np.mean([_text(a) != _text(b) for a, b in zip(got.flat, want.flat)] or 0))
        return Gap(unequal, unequal, not unequal)
    step, zero = qparams.scalars if qparams else (0, 0)
    step, zero = (1, zero) if qparams and not dtypes.is_float(want.dtype) else (step, 0)
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        differing = (got != want) & ((got == got) | (want == want))
        differences = np.abs(got[differing].astype(wide) - want[differing].astype(wide))
        real = want.astype(wide)
        size = float(np.linalg.norm(real[np.isfinite(real)] - zero))
        error = np.nan_to_num(np.linalg.norm(differences) / max(size, 1e-12), nan=np.inf, posinf=np.inf)
    largest = float(np.nan_to_num(differences.max(initial=0), nan=np.inf, posinf=np.inf))
    return Gap(float(error), largest, largest <= _STEPS * step * 1.01 + _NEGLIGIBLE)


def _text(value: str | bytes) -> bytes:
    return value if isinstance(value, bytes) else value.encode()


def says_nothing(results: Sequence[Array]) -> str | None:
    """Why agreeing with these results, one for each case, would prove nothing."""
    values = np.concatenate([each.reshape(-1) for each in results])
    if not values.size:
        return "it is empty"
    if values.dtype.kind in "OSU":
        return None
    numbers = values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)
    finite = numbers[np.isfinite(numbers)]
    if not finite.size:
        return "it is all NaN or infinite"
    if values.size > 1 and np.abs(finite - finite[0]).max() <= _NEGLIGIBLE:
        return "it is constant"
    if len(results) > 1 and all(gap(each, results[0]).negligible for each in results[1:]):
        return "it is the same for every input"
    return None
