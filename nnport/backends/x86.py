"""Which int8 weights overflow on x86 without VNNI, whose kernels add two neighbouring products in 16 bits."""

import math

import numpy as np

from nnport.ir import Array, OperationInfo
from nnport.ir.analysis.quantization import dequantizer_of

VNNI, NO_VNNI = "x86 with VNNI", "x86 without VNNI"
AVX512, NO_AVX512 = "x86 with AVX-512", "x86 without AVX-512"
LARGEST_PAIR = 128  # Times an activation of 255, this is the most that fits.
NO_PAIRS = np.zeros((2, 0), int)


def pairs(layer: OperationInfo, columns: int) -> Array:
    """The weights of one of a layer's outputs that one instruction may multiply."""
    channels = _channels(layer, columns)
    return NO_PAIRS if channels is None else _neighbours(channels, columns)


def _channels(layer: OperationInfo, columns: int) -> int | None:
    """None for a depthwise convolution, whose kernels widen their operands first."""
    if layer.kind != "Conv":
        return columns
    outputs, channels = layer.input(1).sizes[:2]
    return None if channels == 1 and layer.attrs["group"] == outputs > 1 else channels


def _neighbours(channels: int, columns: int) -> Array:
    """The kernels read the input channels innermost, two by two."""
    order = np.arange(columns).reshape(channels, -1).T.reshape(-1)
    step = 1 if channels % 2 and channels < columns else 2  # Some kernels pad an odd number of channels, some do not.
    return np.stack([order[:-1:step], order[1::step]])


def can_overflow(rows: Array, channels: int) -> bool:
    """Each row holds the weights of one output, channel after channel."""
    first, second = _neighbours(channels, rows.shape[-1]) if rows.size else NO_PAIRS
    return bool(np.abs(np.add(rows[..., first], rows[..., second], dtype=np.int16)).max(initial=0) > LARGEST_PAIR)


def large_weights(layer: OperationInfo) -> OperationInfo | None:
    """If it multiplies 8-bit activations by int8 weights of which a pair may be too large, their DequantizeLinear."""
    if layer.kind not in ("Conv", "Gemm", "MatMul"):
        return None
    data, stored = [dequantizer_of(each) for each in layer.reads()[:2]]
    if data is None or data.input(0).constant is not None or data.input(0).dtype not in (np.int8, np.uint8):
        return None
    if stored is None or (weights := stored.input(0).constant) is None or weights.dtype != np.int8 or not weights.size:
        return None
    if stored.output is not layer.input(1):  # Which of them become neighbours is not worked out.
        return stored
    rows = _rows(layer, weights.array())
    channels = _channels(layer, rows.shape[-1])
    is_large = channels is not None and can_overflow(rows, channels)
    weights.release()
    return stored if is_large else None


def _rows(layer: OperationInfo, weights: Array) -> Array:
    """The weights, with those of one output along the last axis."""
    if layer.kind == "Conv":
        return weights.reshape(-1, math.prod(weights.shape[1:]))
    return weights if weights.ndim == 1 or layer.attrs.get("transB") else weights.swapaxes(-1, -2)
