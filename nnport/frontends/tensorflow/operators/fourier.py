"""Fourier transforms, over the last one to three axes."""

from nnport.frontends.lowering.complex_tensors import Complex
from nnport.frontends.lowering.fourier import fitted, interleaved, separated, transformed
from nnport.frontends.lowering.vectors import entries
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import scalar

lowers = lowerings("tensorflow").register


def _fft(b: Builder, z: Complex | TensorInfo, count: int, inverse: bool = False) -> Complex:
    return separated(b, transformed(b, interleaved(b, z), range(-1 - count, -1), inverse))


def _rfft(b: Builder, x: TensorInfo, fft_length: TensorInfo, count: int) -> Complex:
    lengths = entries(b, fft_length, count)
    half = b.DFT(fitted(b, b.Unsqueeze(x, [-1]), enumerate(lengths, -1 - count)), None, -2, onesided=1)
    return separated(b, transformed(b, half, range(-1 - len(lengths), -2), inverse=False))


def _irfft(b: Builder, z: Complex | TensorInfo, fft_length: TensorInfo, count: int) -> TensorInfo:
    *outer, length = entries(b, fft_length, count)
    lengths = [*outer, *entries(b, b.Add(b.Div(b.vector(length), 2), 1))]
    half = fitted(b, interleaved(b, z), enumerate(lengths, -1 - count))
    half = transformed(b, half, range(-2 - len(outer), -2), inverse=True)
    return b.Squeeze(b.DFT(half, scalar(b, length, dtypes.INT64), -2, inverse=1, onesided=1), [-1])


def _register(count: int, suffix: str) -> None:
    lowers(f"FFT{suffix}")(lambda b, z: _fft(b, z, count))
    lowers(f"IFFT{suffix}")(lambda b, z: _fft(b, z, count, inverse=True))
    lowers(f"RFFT{suffix}")(lambda b, x, fft_length: _rfft(b, x, fft_length, count))
    lowers(f"IRFFT{suffix}")(lambda b, z, fft_length: _irfft(b, z, fft_length, count))


for _count, _suffix in enumerate(("", "2D", "3D"), 1):
    _register(_count, _suffix)
