"""Conversions to and from quantized integers. `integer_kernels` then fuses them with the operators between."""

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, add_builtin, maps
from nnport.ir import TensorInfo, dtypes
from nnport.ir.analysis.quantization import QuantParams, qparams_of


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


@maps("QuantizeLinear")
def quantize(b: BuiltinBuilder, x: TensorInfo, *_: TensorInfo, precision: int = 0) -> TensorInfo | None:
    qparams = qparams_of(b.op)
    return b.builtin("QUANTIZE", x, output_quantization=(qparams,)) if _for_activations(qparams) else None


@maps("DequantizeLinear")
def dequantize(b: BuiltinBuilder, x: TensorInfo, *_: TensorInfo) -> TensorInfo | None:
    qparams = qparams_of(b.op)
    if not (_for_activations if x.constant is None else _for_weights)(qparams):
        return None
    return add_builtin(b, "DEQUANTIZE", [x], [b.op.output.type], {"input_quantization": (qparams,)})[0]
