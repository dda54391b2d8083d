"""How the constants that no integer kernel took are stored."""

from collections.abc import Collection

import numpy as np

from nnport.backends.signedness import INT8
from nnport.backends.tflite.builtins import DOMAIN, add_builtin, qparams_at
from nnport.backends.tflite.integer_layers import LAYERS, weights_of
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.precision import keep_half_weights
from nnport.ir.rewriting import replace

_FEWEST = 32  # Below this many values, a DEQUANTIZE takes more room than it saves.
_HYBRID = {"CONV_2D": "Conv", "DEPTHWISE_CONV_2D": "Conv", "FULLY_CONNECTED": "MatMul"}


def settle_weights(graph: UGraph, hybrid: Collection[str], has_half_weights: bool) -> None:
    """`hybrid` names the kinds of layer that may quantize their float data at run time."""
    for layer in graph.find(*[op_type for op_type, kind in _HYBRID.items() if kind in hybrid]):
        _make_hybrid(layer)
    for dequantize in graph.find("DEQUANTIZE"):
        values, qparams = dequantize.input(0).constant, qparams_at(dequantize, "input", 0)
        if values and qparams and (values.size < _FEWEST or not _has_kernel(dequantize)):
            replace(dequantize, TensorInfo(constant=qparams.real(values)))
    graph.prune()
    if has_half_weights:
        keep_half_weights(graph, widened_half, DOMAIN)


def widened_half(b: Builder, half: TensorInfo) -> TensorInfo:
    return add_builtin(b, "DEQUANTIZE", [half], [half.type._replace(dtype=dtypes.FLOAT32)], {})[0]


def _has_kernel(dequantize: OperationInfo) -> bool:
    dtype, qparams = dequantize.input(0).dtype, qparams_at(dequantize, "input", 0)
    assert qparams is not None
    is_plain = not qparams.scale.shape and not qparams.zero_point.array().any()
    return dtype.itemsize == 1 or (dtype == np.int16 and is_plain)


def _make_hybrid(layer: OperationInfo) -> None:
    x, weights = layer.input(0), weights_of(layer, INT8)
    if weights is None or weights.dtype != INT8 or x.dtype != dtypes.FLOAT32:
        return
    qparams, axis = weights.qparams, LAYERS[layer.op_type].axis
    if layer.op_type == "CONV_2D" and x.dims[3] != weights.integers.dims[3]:
        return
    if layer.op_type == "FULLY_CONNECTED":
        layer.attrs["asymmetric_quantize_inputs"] = True
    else:  # Only the kernels for a scale per channel quantize their data with a zero point, and XNNPACK takes those.
        scale = np.broadcast_to(qparams.scale.array(), weights.integers.size(axis))
        qparams = qparams._replace(scale=Constant.of(scale), zero_point=Constant.of(0, INT8), axis=axis)
    layer.set_input(1, weights.integers)
    layer.attrs["input_quantization"] = (None, qparams)
