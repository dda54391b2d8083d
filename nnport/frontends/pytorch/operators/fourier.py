"""Fourier transforms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from nnport.frontends.lowering.complex_tensors import Complex, as_complex, conjugate
from nnport.frontends.lowering.fourier import fitted, interleaved, separated, transformed
from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import axes_of, lowers, promote, size_of
from nnport.frontends.pytorch.operators.convolution import columns_to_image
from nnport.frontends.pytorch.operators.slicing import pad, roll
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, part, scalar, trailing

Signal = TensorInfo | Complex
_NORMS = {None: 0, "backward": 0, "ortho": 1, "forward": 2}  # By which half power of its length a transform is divided.


def _like(x: Signal) -> TensorInfo:
    return x.real if isinstance(x, Complex) else x


def _floats(b: Builder, x: Signal) -> Signal:
    return x if isinstance(x, Complex) else b.cast(x, promote(x.dtype, dtypes.FLOAT32))


def _normalized(b: Builder, x: TensorInfo, lengths: Sequence[Entry], halves: int) -> TensorInfo:
    if not halves:
        return x
    count = b.cast(scalar(b, functools.reduce(b.Mul, map(b.vector, lengths))), x.dtype)
    return b.Mul(x, b.Pow(count, -halves / 2))


def complex_to_complex(
    b: Builder, z: Signal, axes: Sequence[int], lengths: Sequence[Entry], halves: int, inverse: bool
) -> Complex:
    """The core operator's inverse divides by the length."""
    spectrum = transformed(b, fitted(b, interleaved(b, z), zip(axes, lengths)), axes, inverse)
    return separated(b, _normalized(b, spectrum, lengths, halves - 2 * inverse))


def real_to_complex(b: Builder, x: TensorInfo, axes: Sequence[int], lengths: Sequence[Entry], halves: int) -> Complex:
    half = b.DFT(fitted(b, trailing(b, x, 1), zip(axes, lengths)), None, axes[-1], onesided=1)
    return separated(b, _normalized(b, transformed(b, half, axes[:-1], inverse=False), lengths, halves))


def complex_to_real(b: Builder, z: Signal, axes: Sequence[int], lengths: Sequence[Entry], halves: int) -> TensorInfo:
    stored = [*lengths[:-1], b.Add(b.Div(b.vector(lengths[-1]), 2), 1)]
    half = transformed(b, fitted(b, interleaved(b, z), zip(axes, stored)), axes[:-1], inverse=True)
    signal = b.DFT(half, scalar(b, lengths[-1], dtypes.INT64), axes[-1], inverse=1, onesided=1)
    return b.Squeeze(_normalized(b, signal, lengths, halves - 2), [-1])


def _lengths(b: Builder, x: Signal, axes: Sequence[int]) -> list[Entry]:
    return [size_of(b, _like(x), axis) for axis in axes]


@lowers("_fft_c2c")
def fft_c2c(b: Builder, z: Complex, dim: Sequence[int], normalization: int, forward: bool) -> Complex:
    return complex_to_complex(b, z, dim, _lengths(b, z, dim), normalization, not forward)


@lowers("_fft_r2c")
def fft_r2c(b: Builder, x: TensorInfo, dim: Sequence[int], normalization: int, onesided: bool) -> Complex:
    if onesided:
        return real_to_complex(b, x, dim, _lengths(b, x, dim), normalization)
    return complex_to_complex(b, x, dim, _lengths(b, x, dim), normalization, inverse=False)


@lowers("_fft_c2r")
def fft_c2r(b: Builder, z: Complex, dim: Sequence[int], normalization: int, length: Entry) -> TensorInfo:
    return complex_to_real(b, z, dim, [*_lengths(b, z, dim[:-1]), length], normalization)


def _transform(name: str, default_axes: Any) -> Callable[..., Signal]:
    """Those of Hermitian signals are the real ones, with time and frequency changing places."""

    def lower(
        b: Builder, x: Signal, s: Any = None, n: Any = None, dim: Any = default_axes, norm: str | None = None
    ) -> Signal:
        x, given = _floats(b, x), [n] if n is not None else s
        axes = axes_of(_like(x), range(-len(given), 0) if dim is None and given else dim)
        lengths = _lengths(b, x, axes)
        if name in ("irfft", "hfft"):
            lengths[-1] = b.Mul(b.Sub(b.vector(lengths[-1]), 1), 2)
        lengths = [own if wanted == -1 else wanted for own, wanted in zip(lengths, given or lengths)]
        halves = 2 - _NORMS[norm] if name.startswith("i") else _NORMS[norm]
        if name in ("fft", "ifft"):
            return complex_to_complex(b, x, axes, lengths, halves, inverse=name == "ifft")
        if name in ("irfft", "hfft"):
            return complex_to_real(b, conjugate(b, as_complex(b, x)) if name == "hfft" else x, axes, lengths, halves)
        spectrum = real_to_complex(b, _like(x), axes, lengths, halves)
        return conjugate(b, spectrum) if name == "ihfft" else spectrum

    return lower


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    for _suffix, _axes in {"": -1, "2": (-2, -1), "n": None}.items():
        lowers(f"fft_{_name}{_suffix}")(_transform(_name, _axes))


def _shift(sign: int) -> Callable[..., TensorInfo]:
    def lower(b: Builder, x: TensorInfo, dim: Any = None) -> TensorInfo:
        axes = axes_of(x, dim)
        return roll(b, x, [b.Mul(b.Div(b.dim(x, axis), 2), sign) for axis in axes], axes) if axes else x

    return lower


lowers("fft_fftshift")(_shift(1))
lowers("fft_ifftshift")(_shift(-1))


@lowers("fft_fftfreq")
def frequencies(b: Builder, n: Entry, d: float = 1, *, dtype: dtypes.DType) -> TensorInfo:
    count, index = scalar(b, n), count_to(b, n)
    signed = b.Where(b.Less(b.Mul(index, 2), count), index, b.Sub(index, count))
    return b.Div(b.cast(signed, dtype), b.Mul(b.cast(count, dtype), d))


@lowers("fft_rfftfreq")
def positive_frequencies(b: Builder, n: Entry, d: float = 1, *, dtype: dtypes.DType) -> TensorInfo:
    return b.Div(count_to(b, b.Add(b.Div(scalar(b, n), 2), 1), dtype), b.Mul(scalar(b, n, dtype), d))


def _window(b: Builder, window: TensorInfo | None, n_fft: int, length: int | None, dtype: dtypes.DType) -> TensorInfo:
    """In the middle of a frame."""
    window = b.full([length or n_fft], 1, dtype) if window is None else b.cast(window, dtype)
    missing = n_fft - window.size(0)
    return pad(b, window, [missing // 2, missing - missing // 2])


@lowers("stft")
def stft(
    b: Builder,
    x: TensorInfo,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: TensorInfo | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    center: bool = False,
    pad_mode: str = "reflect",
) -> Signal:
    x = pad(b, x, [n_fft // 2] * 2, pad_mode) if center else x
    signal = b.reshape(x, -1, b.dim(x, -1), 1) if x.rank == 1 else trailing(b, x, 1)
    frames = b.STFT(
        signal,
        hop_length or n_fft // 4,
        _window(b, window, n_fft, win_length, x.dtype),
        n_fft,
        onesided=onesided is not False,
    )
    spectrum = b.Transpose(_normalized(b, frames, [n_fft], normalized), perm=(0, 2, 1, 3))
    spectrum = b.Squeeze(spectrum, [0]) if x.rank == 1 else spectrum
    return separated(b, spectrum) if return_complex else spectrum


lowers("stft.center")(lambda b, x, n_fft, center=True, **options: stft(b, x, n_fft, center=center, **options))


@lowers("istft")
def inverse_stft(
    b: Builder,
    z: Complex,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: TensorInfo | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Entry | None = None,
    return_complex: bool = False,
) -> TensorInfo:
    """The frames are added where they overlap, and divided by the same sum of the window's square."""
    hop, weights = hop_length or n_fft // 4, trailing(b, _window(b, window, n_fft, win_length, z.real.dtype), 1)
    frames = complex_to_real(b, z, [z.real.rank - 2], [n_fft], 2 - normalized)
    total = b.Add(b.Mul(b.Sub(b.dim(frames, -1), 1), hop), n_fft)

    def overlapped(columns: TensorInfo) -> TensorInfo:
        return b.Squeeze(columns_to_image(b, columns, [1, total], [1, n_fft], 1, 0, [1, hop]), [-3, -2])

    envelope = overlapped(b.Expand(b.Mul(weights, weights), b.Shape(frames, start=-2)))
    signal, start = b.Div(overlapped(b.Mul(frames, weights)), envelope), n_fft // 2 * center
    if length is None:
        return part(b, signal, -1, start, -start) if start else signal
    return b.Squeeze(fitted(b, trailing(b, part(b, signal, -1, start), 1), [(-2, length)]), [-1])
