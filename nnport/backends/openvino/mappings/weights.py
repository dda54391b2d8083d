"""Weights that are stored narrower than they are used, in the shapes and types that the runtime's kernels take."""

from collections.abc import Callable

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder, convert
from nnport.backends.openvino.mappings.quantization import dequantized, parameters_of
from nnport.backends.openvino.quantized_moves import dequantization_of
from nnport.ir import Array, Builder, Constant, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import qparams_of
from nnport.ir.analysis.traversal import source_of
from nnport.ir.precision import in_half_if_exact

_INT8 = np.dtype(np.int8)
_BYTES = (_INT8, dtypes.UINT8)


def rearranged(b: LayerBuilder, weights: TensorInfo, move: Callable[[TensorInfo], TensorInfo]) -> TensorInfo:
    """`move(weights)`, done to what is stored, so that it needs no layer."""
    source = weights.made_by("Cast", "DequantizeLinear")
    if source is None or source.input(0).constant is None or source.attrs.get("block_size"):
        return move(weights)
    if source.kind == "Cast":
        return convert(b, move(source.input(0)), weights.dtype)
    scale, zero = [move(each) if each and each.shape else each for each in parameters_of(b, source, weights.dtype)]
    assert scale is not None
    return dequantized(b, move(source.input(0)), scale, zero)


def without_zero_point(b: LayerBuilder, x: TensorInfo, weights: TensorInfo) -> tuple[TensorInfo, TensorInfo | None]:
    """A convolution's weights as the integer kernels need them: int8 with a zero point of 0.

    The second result is one more filter, of the zero point, whose response is to be taken from every output channel.
    """
    data, source = dequantization_of(x), weights.made_by("DequantizeLinear")
    if data is None or source is None or data.input(0).dtype not in _BYTES or source.input(0).dtype not in _BYTES:
        return weights, None
    qparams, stored = qparams_of(source), source.input(0).constant
    if qparams is None or stored is None or qparams.scale.shape:
        return weights, None
    scale, zero = qparams.scale.array(), int(qparams.zero_point.array())
    if stored.dtype == dtypes.UINT8:
        stored, zero = Constant.derived(_signed, [stored], _INT8, stored.shape), zero - 128
    weights = dequantized(b, b.constant(stored), b.constant(scale), None)
    if not zero:
        return weights, None
    offsets = b.constant(np.full((1, *stored.shape[1:]), zero * scale, weights.dtype))
    step = abs(zero) * scale / 2  # Weights of 2 are exact in every kernel; see `int8_overflow`.
    bounds = [b.constant(limit * step, weights.dtype) for limit in (-128, 127)]
    return weights, b.layer("FakeQuantize", offsets, *bounds, *bounds, like=offsets.type, levels=256)


def _signed(unsigned: Array) -> Array:
    return unsigned.astype(np.int16) - 128


def halve_block_scales(graph: UGraph) -> None:
    """Beside 4-bit weights, float32 scales would be a fifth of the file."""
    for scaling in graph.find("Multiply"):
        stored, scale = (
            source_of(scaling.input(0), ("openvino.Convert", "openvino.Subtract")),
            scaling.input(1).constant,
        )
        if scale and stored.constant and dtypes.bits(stored.dtype) <= 8 and stored.rank == len(scale.shape) == 3:
            b = Builder(scaling.graph, scaling.origin)
            scaling.set_input(1, in_half_if_exact(b, scale, lambda b, half: convert(b, half, dtypes.FLOAT32)))
