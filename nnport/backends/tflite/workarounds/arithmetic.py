"""Kernels that lose precision."""

import numpy as np

from nnport.backends.tflite.builtins import add_builtin, qparams_at
from nnport.backends.tflite.tables import WORKAROUNDS
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.analysis.quantization import QuantParams, dequantizer_of
from nnport.ir.analysis.statistics import reduced_axes
from nnport.ir.rewriting import replace

_MOST_TERMS = 2**14
_UNIT = 64  # The integer that stands for 1.
_MOST_DRIFT = 0.05  # In steps of the result, at the end of the range.


@WORKAROUNDS.record("ReduceMean", "ReduceSum")
def long_running_sum(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    """A reduction over several axes keeps one running sum, in which float32 drops the terms of a large image."""
    x, axes = op.input(0), op.optional_input(1)
    if x.dtype != dtypes.FLOAT32 or x.shape is None or (axes and not axes.constant) or dequantizer_of(x):
        return None
    spread = [axis for axis in reduced_axes(op) if x.dims[axis] != 1]
    count = shapes.product(x.dims[axis] for axis in spread)
    if len(spread) < 2 or (isinstance(count, int) and count <= _MOST_TERMS):
        return None
    return b.repeat(op, [*b.repeat(op, [x, spread[-1:]], keepdims=1), axes])


def _multiply_by_one(quantize: OperationInfo) -> None:
    b, x = Builder(quantize.graph, quantize.origin), quantize.input(0)
    unit = QuantParams(Constant.of(1 / _UNIT, np.float32), Constant.of(0, x.dtype))
    options = quantize.attrs | {"input_quantization": (qparams_at(quantize, "input", 0), unit)}
    replace(quantize, add_builtin(b, "MUL", [x, b.constant([_UNIT] if x.rank else _UNIT, x.dtype)], [x.type], options))


@WORKAROUNDS.record("tflite.QUANTIZE", stage="builtins", remedy=_multiply_by_one)
def coarse_rescaling(quantize: OperationInfo) -> bool:
    """XNNPACK rounds the ratio between two 8-bit scales to a multiple of 1/256, which shifts every value."""
    before, after = qparams_at(quantize, "input", 0), qparams_at(quantize, "output", 0)
    x = quantize.input(0)
    if before is None or after is None or x.dtype != quantize.output.dtype or x.dtype.itemsize > 1 or x.shape is None:
        return False
    ratio = before.scalars[0] / after.scalars[0]
    return 2**-8 <= ratio <= 2**7 and abs(round(256 * ratio) - 256 * ratio) / max(ratio, 1) > _MOST_DRIFT


def _clamp_first(quantize: OperationInfo) -> None:
    b, x, qparams = Builder(quantize.graph, quantize.origin), quantize.input(0), qparams_at(quantize, "output", 0)
    assert qparams is not None
    for op_type, steps in (("MAXIMUM", -(2**16)), ("MINIMUM", 2**16)):
        (x,) = add_builtin(b, op_type, [x, np.float32(steps * qparams.scalars[0])], [x.type], {})
    quantize.set_input(0, x)


@WORKAROUNDS.record("tflite.QUANTIZE", stage="builtins", remedy=_clamp_first)
def wrapping_quantization(quantize: OperationInfo) -> bool:
    """A float of more than 2³¹ steps becomes the lowest int16, where it should be the highest."""
    x = quantize.input(0)
    return x.dtype == dtypes.FLOAT32 and x.producer is not None and quantize.output.dtype == np.int16
