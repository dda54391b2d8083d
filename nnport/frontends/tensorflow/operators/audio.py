"""The front end of speech models."""

import numpy as np

from nnport.errors import InvalidOperation
from nnport.frontends.lowering.complex_tensors import squared_magnitude
from nnport.frontends.lowering.fourier import separated
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, scalar

lowers = lowerings("tensorflow").register

_LEAST_ENERGY = 1e-12
_MOST_SIZE = 1 << 20  # Of a table that an attribute asks for; no real model comes near it.


@lowers("AudioSpectrogram")
def audio_spectrogram(
    b: Builder, samples: TensorInfo, *, window_size: int, stride: int, magnitude_squared: bool = False
) -> TensorInfo:
    if not 1 < window_size <= _MOST_SIZE or stride < 1:
        raise InvalidOperation(f"a window of {window_size} with a stride of {stride} is out of range")
    # Each frame is padded to a power of two: by zeros in the window, and by as many after the last frame.
    padding = (1 << (window_size - 1).bit_length()) - window_size
    window = np.pad(np.hanning(window_size + 1)[:-1], (0, padding)).astype(np.float32)
    signal = b.Unsqueeze(b.Pad(b.Transpose(samples, perm=(1, 0)), [0, 0, 0, padding]), [2])
    power = squared_magnitude(b, separated(b, b.STFT(signal, np.int64(stride), window, np.int64(len(window)))))
    return power if magnitude_squared else b.Sqrt(power)


@lowers("Mfcc")
def mfcc(
    b: Builder,
    power: TensorInfo,
    sample_rate: TensorInfo,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> TensorInfo:
    bands = filterbank_channel_count
    if not 0 < dct_coefficient_count <= bands or bands * bands > _MOST_SIZE:
        raise InvalidOperation(f"{dct_coefficient_count} coefficients of {bands} bands are out of range")
    bank = _mel_filters(b, b.dim(power, -1), sample_rate, bands, lower_frequency_limit, upper_frequency_limit)
    energies = b.Log(b.Max(b.MatMul(b.Sqrt(power), bank), _LEAST_ENERGY))
    cosines = np.cos(np.outer(np.arange(bands) + 0.5, np.arange(dct_coefficient_count)) * np.pi / bands)
    return b.MatMul(energies, (cosines * np.sqrt(2 / bands)).astype(np.float32))


def _mel_filters(b: Builder, bins: TensorInfo, rate: TensorInfo, bands: int, low: float, high: float) -> TensorInfo:
    """Triangles, evenly spaced on the mel scale, as a matrix of bins by bands."""
    index = b.Unsqueeze(count_to(b, bins, dtypes.FLOAT64), [1])
    hertz_per_bin = b.Div(scalar(b, rate, dtypes.FLOAT64), b.cast(b.Mul(b.Sub(bins, 1), 2), dtypes.FLOAT64))
    mels = b.Log(b.Add(b.Div(b.Mul(index, hertz_per_bin), 700), 1))
    edges, spacing = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, retstep=True)
    triangles = b.Relu(b.Sub(1, b.Div(b.Abs(b.Sub(mels, edges[1:-1])), spacing)))
    used = b.GreaterOrEqual(index, b.Floor(b.Add(b.Div(low, hertz_per_bin), 1.5)))
    return b.cast(b.Where(used, triangles, 0), dtypes.FLOAT32)
