"""Windows and Fourier transforms."""

import math

from nnport.ir import Builder, DType, TensorInfo, dtypes, shapes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import count_to, moved, part, scalar, select, size, trailing, widened


def _cosine_window(b: Builder, length: TensorInfo, periodic: int, dtype: DType, *weights: float) -> TensorInfo:
    """The weighted sum of the cosines of no, one, two... cycles."""
    period = b.cast(length if periodic else b.Sub(length, 1), dtypes.FLOAT32)
    angles = b.Mul(count_to(b, length, dtypes.FLOAT32), b.Div(math.tau, period))
    window = b.constant(weights[0])
    for cycles, weight in enumerate(weights[1:], 1):
        window = b.Add(window, b.Mul(b.Cos(b.Mul(angles, cycles)), weight))
    return b.cast(window, dtype)


@expands("HannWindow")
def hann_window(b: Builder, length: TensorInfo, *, periodic: int, output_datatype: DType) -> TensorInfo:
    return _cosine_window(b, length, periodic, output_datatype, 0.5, -0.5)


@expands("HammingWindow")
def hamming_window(
    b: Builder, length: TensorInfo, *, periodic: int, output_datatype: DType, alpha: float, beta: float
) -> TensorInfo:
    return _cosine_window(b, length, periodic, output_datatype, alpha, -beta)


@expands("BlackmanWindow")
def blackman_window(b: Builder, length: TensorInfo, *, periodic: int, output_datatype: DType) -> TensorInfo:
    return _cosine_window(b, length, periodic, output_datatype, 0.42, -0.5, 0.08)


@expands("MelWeightMatrix")
def mel_weight_matrix(b: Builder, *inputs: TensorInfo, output_datatype: DType) -> TensorInfo:
    bands, length, rate, low, high = (b.cast(scalar(b, each), dtypes.FLOAT64) for each in inputs)
    low, high = (b.Log(b.Add(b.Div(hertz, 700), 1)) for hertz in (low, high))
    points = b.Add(bands, 2)
    mels = b.Add(b.Mul(count_to(b, points, dtypes.FLOAT64), b.Div(b.Sub(high, low), points)), low)
    edges = widened(b, b.cast(b.Div(b.Mul(b.Mul(b.Sub(b.Exp(mels), 1), 700), b.Add(length, 1)), rate), dtypes.INT64))
    left, centre, right = part(b, edges, 0, 0, -2), part(b, edges, 0, 1, -1), part(b, edges, 0, 2)
    bins = trailing(b, widened(b, count_to(b, b.Add(b.Div(length, 2), 1))), 1)
    rising = b.Div(b.Sub(bins, centre), b.Max(b.Sub(centre, left), 1))
    falling = b.Div(b.Sub(centre, bins), b.Max(b.Sub(right, centre), 1))
    return b.cast(b.Relu(b.Add(b.Min(rising, falling), 1)), output_datatype)


@expands("DFT")
def dft(
    b: Builder,
    x: TensorInfo,
    length: TensorInfo | None = None,
    axis: TensorInfo | None = None,
    *,
    inverse: int,
    onesided: int,
) -> TensorInfo:
    if axis is None or axis.constant is not None:
        return _transform(b, x, length, shapes.positive_axis(axis.ints[0] if axis else -2, x.rank), inverse, onesided)

    def from_axis(b: Builder, candidate: int) -> list[TensorInfo]:
        def here(b: Builder) -> list[TensorInfo]:
            return [b.DFT(x, length, candidate, inverse=inverse, onesided=onesided)]

        if candidate == x.rank - 2:
            return here(b)
        return b.branch(b.Equal(b.Mod(scalar(b, axis), x.rank), candidate), here, lambda b: from_axis(b, candidate + 1))

    return from_axis(b, 0)[0]


def _transform(
    b: Builder, x: TensorInfo, length: TensorInfo | None, axis: int, inverse: int, onesided: int
) -> TensorInfo:
    """A product with the transform's matrix, which has no rows for the zeros that pad a short signal."""
    to_real = inverse and onesided
    given = size(b, x, axis)
    if length is None:
        length = b.Mul(b.Sub(given, 1), 2) if to_real else given
    length = scalar(b, b.cast(length, dtypes.INT64))
    half = b.Add(b.Div(length, 2), 1)
    signal = moved(b, part(b, widened(b, x), axis, 0, half if to_real else length), axis, -2)
    rows = trailing(b, count_to(b, b.dim(signal, -2)), 1)
    columns = count_to(b, half if onesided and not inverse else length)
    period = b.cast(length, signal.dtype)
    # Whole turns are taken off in integers, where that is exact.
    angles = b.Mul(b.cast(b.Mod(b.Mul(rows, columns), length), signal.dtype), b.Div(math.tau, period))
    cos, sin = b.Cos(angles), b.Sin(angles if inverse else b.Neg(angles))
    if to_real:  # All but the first and the middle frequency stand for their conjugates too.
        unpaired = b.Equal(b.Mod(b.Mul(rows, 2), length), 0)
        counts = select(b, unpaired, b.constant(1, signal.dtype), b.constant(2, signal.dtype))
        cos, sin = b.Mul(cos, counts), b.Mul(sin, counts)
    real = b.Gather(signal, 0, axis=-1)
    parts = [b.MatMul(real, cos), b.MatMul(real, sin)]
    if x.size(-1) == 2:
        imaginary = b.Gather(signal, 1, axis=-1)
        parts = [b.Sub(parts[0], b.MatMul(imaginary, sin)), b.Add(parts[1], b.MatMul(imaginary, cos))]
    y = trailing(b, parts[0], 1) if to_real else b.Concat(*[trailing(b, each, 1) for each in parts], axis=-1)
    return b.cast(moved(b, b.Div(y, period) if inverse else y, -2, axis), x.dtype)


@expands("STFT")
def stft(
    b: Builder,
    x: TensorInfo,
    step: TensorInfo,
    window: TensorInfo | None = None,
    length: TensorInfo | None = None,
    *,
    onesided: int,
) -> TensorInfo:
    if window is not None or length is None:
        length = size(b, x, 1) if window is None else size(b, window, 0)
    length, step = (scalar(b, b.cast(each, dtypes.INT64)) for each in (length, step))
    starts = b.Range(0, b.Add(b.Sub(size(b, x, 1), length), 1), step)
    frames = b.Gather(x, b.Add(trailing(b, starts, 1), count_to(b, length)), axis=1)
    return b.DFT(frames if window is None else b.Mul(frames, trailing(b, window, 1)), onesided=onesided)
