"""Fourier transforms, over the last one to three axes."""

from nnport.frontends.lowering.complex_tensors import Complex, as_complex
from nnport.frontends.lowering.vectors import Entry, entries
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import scalar

lowers = lowerings("tensorflow").register


def _interleaved(b: Builder, z: Complex | TensorInfo) -> TensorInfo:
    """As the core DFT takes it: with a last axis for the two parts."""
    parts = as_complex(b, z).map(lambda part: b.Unsqueeze(part, [-1]))
    return b.Concat(parts.real, parts.imag, axis=-1)


def separated(b: Builder, x: TensorInfo) -> Complex:
    return Complex(b.Gather(x, 0, axis=-1), b.Gather(x, 1, axis=-1))


def _fitted(b: Builder, x: TensorInfo, lengths: list[Entry]) -> TensorInfo:
    """With the axes before the last one cut or padded to these lengths."""
    for axis, length in enumerate(lengths, -1 - len(lengths)):
        missing = b.Sub(b.vector(length), b.dim(x, axis))
        if missing.constant is None or missing.ints[0] > 0:
            x = b.Pad(x, b.vector(0, b.Max(missing, 0)), None, [axis])
        if missing.constant is None or missing.ints[0] < 0:
            cut = b.Slice(x, [0], b.vector(length), [axis])
            x = b.reshape(cut, b.Shape(x, end=axis), length, b.Shape(x, start=axis + 1))  # This tells the length.
    return x


def _transformed(b: Builder, x: TensorInfo, axes: range, inverse: bool) -> TensorInfo:
    for axis in axes:
        if x.shape is None or x.dims[axis] != 1:  # One value is its own transform. TFLite spells RFFT with such rows.
            x = b.DFT(x, None, axis, inverse=inverse)
    return x


def _fft(b: Builder, z: Complex | TensorInfo, count: int, inverse: bool = False) -> Complex:
    return separated(b, _transformed(b, _interleaved(b, z), range(-1 - count, -1), inverse))


def _rfft(b: Builder, x: TensorInfo, fft_length: TensorInfo, count: int) -> Complex:
    lengths = entries(b, fft_length, count)
    half = b.DFT(_fitted(b, b.Unsqueeze(x, [-1]), lengths), None, -2, onesided=1)
    return separated(b, _transformed(b, half, range(-1 - len(lengths), -2), inverse=False))


def _irfft(b: Builder, z: Complex | TensorInfo, fft_length: TensorInfo, count: int) -> TensorInfo:
    *outer, length = entries(b, fft_length, count)
    half = _fitted(b, _interleaved(b, z), [*outer, *entries(b, b.Add(b.Div(b.vector(length), 2), 1))])
    half = _transformed(b, half, range(-2 - len(outer), -2), inverse=True)
    return b.Squeeze(b.DFT(half, scalar(b, length, dtypes.INT64), -2, inverse=1, onesided=1), [-1])


def _register(count: int, suffix: str) -> None:
    lowers(f"FFT{suffix}")(lambda b, z: _fft(b, z, count))
    lowers(f"IFFT{suffix}")(lambda b, z: _fft(b, z, count, inverse=True))
    lowers(f"RFFT{suffix}")(lambda b, x, fft_length: _rfft(b, x, fft_length, count))
    lowers(f"IRFFT{suffix}")(lambda b, z, fft_length: _irfft(b, z, fft_length, count))


for _count, _suffix in enumerate(("", "2D", "3D"), 1):
    _register(_count, _suffix)
