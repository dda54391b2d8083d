"""Conversions to and from quantized integers. `integer_kernels` then fuses them with the operators between."""

import numpy as np

from nnport.backends.signedness import INT8
from nnport.backends.tflite.builtins import BuiltinBuilder, add_builtin, maps
from nnport.ir import OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import QuantParams, qparams_of
from nnport.ir.ops.registry import expand
from nnport.ir.ops.steps import converted


def _for_activations(qparams: QuantParams | None) -> bool:
    """The kernels take one positive scale, and 16 bits only around zero."""
    if (
        qparams is None
        or qparams.scale.shape
        or qparams.dtype != dtypes.FLOAT32
        or qparams.scale.dtype != qparams.dtype
    ):
        return False
    dtype = qparams.zero_point.dtype
    takes_type = dtype in (np.int8, np.uint8) or (dtype == np.int16 and not qparams.scalars[1])
    return takes_type and 1e-30 < qparams.scalars[0] < 1e30


def _for_weights(qparams: QuantParams | None) -> bool:
    if qparams is None or qparams.block_size or qparams.dtype != dtypes.FLOAT32:
        return False
    return qparams.zero_point.dtype.name in ("int4", "int8", "uint8", "int16", "int32")


def _in_int8(b: BuiltinBuilder, conversion: OperationInfo, x: TensorInfo) -> TensorInfo:
    """The arithmetic of a conversion whose integers are narrower than a byte, which no operator can give."""
    zero = conversion.optional_input(2) or b.constant(0, np.int8)
    return expand(b, conversion.kind, [x, conversion.input(1), converted(b, zero, INT8)], conversion.attrs)[0]


@maps("QuantizeLinear")
def quantize(b: BuiltinBuilder, x: TensorInfo, *_: TensorInfo, precision: int = 0) -> TensorInfo | None:
    qparams = qparams_of(b.op)
    return b.builtin("QUANTIZE", x, output_quantization=(qparams,)) if _for_activations(qparams) else None


@maps("DequantizeLinear")
def dequantize(b: BuiltinBuilder, x: TensorInfo, *_: TensorInfo) -> TensorInfo | None:
    qparams = qparams_of(b.op)
    if (source := x.made_by("QuantizeLinear")) and dtypes.is_integer(x.dtype) and dtypes.bits(x.dtype) < 8:
        codes = b.Clip(_in_int8(b, source, source.input(0)), *dtypes.limits(x.dtype))
        return _in_int8(b, b.op, codes)
    if not (_for_activations if x.constant is None else _for_weights)(qparams):
        return None
    return add_builtin(b, "DEQUANTIZE", [x], [b.op.output.type], {"input_quantization": (qparams,)})[0]
