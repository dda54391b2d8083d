"""The steps of a Fourier transform, on tensors whose last axis holds the real and the imaginary part."""

from collections.abc import Iterable

from nnport.frontends.lowering.complex_tensors import Complex, as_complex
from nnport.frontends.lowering.vectors import Entry
from nnport.ir import Builder, TensorInfo


def interleaved(b: Builder, z: Complex | TensorInfo) -> TensorInfo:
    """As the core DFT takes it: with a last axis for the two parts."""
    parts = as_complex(b, z).map(lambda part: b.Unsqueeze(part, [-1]))
    return b.Concat(parts.real, parts.imag, axis=-1)


def separated(b: Builder, x: TensorInfo) -> Complex:
    return Complex(b.Gather(x, 0, axis=-1), b.Gather(x, 1, axis=-1))


def fitted(b: Builder, x: TensorInfo, lengths: Iterable[tuple[int, Entry]]) -> TensorInfo:
    """With each of these axes, none of which is the last, cut or padded to its length."""
    for axis, length in lengths:
        missing = b.Sub(b.vector(length), b.dim(x, axis))
        if missing.constant is None or missing.ints[0] > 0:
            x = b.Pad(x, b.vector(0, b.Max(missing, 0)), None, [axis])
        if missing.constant is None or missing.ints[0] < 0:
            cut = b.Slice(x, [0], b.vector(length), [axis])
            x = b.reshape(cut, b.Shape(x, end=axis), length, b.Shape(x, start=axis + 1))  # This tells the length.
    return x


def transformed(b: Builder, x: TensorInfo, axes: Iterable[int], inverse: bool) -> TensorInfo:
    for axis in axes:
        if x.shape is None or x.dims[axis] != 1:  # One value is its own transform. TFLite spells RFFT with such rows.
            x = b.DFT(x, None, axis, inverse=inverse)
    return x
