"""Fourier transforms. A complex tensor has a last axis for its two parts."""

from nnport.frontends.lowering.fourier import fitted, transformed
from nnport.frontends.lowering.vectors import Entry, entries
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import moved, padded, scalar, trailing


def _lengths(b: Builder, x: TensorInfo, axes: TensorInfo, sizes: TensorInfo | None) -> dict[int, Entry | None]:
    """The signal's length along each axis, or None where it stays as it is."""
    given = entries(b, sizes, len(axes.ints)) if sizes else [-1] * len(axes.ints)
    listed = [shapes.positive_axis(axis, x.rank - 1) for axis in axes.ints]
    return {axis: None if size == -1 else size for axis, size in zip(listed, given)}


def _along(b: Builder, x: TensorInfo, lengths: dict[int, Entry | None], inverse: bool) -> TensorInfo:
    sized = {axis: b.dim(x, axis) if n is None else _unless_open(b, n, b.dim(x, axis)) for axis, n in lengths.items()}
    return transformed(b, fitted(b, x, [(a, n) for a, n in sized.items() if lengths[a] is not None]), lengths, inverse)


def _unless_open(b: Builder, length: Entry, otherwise: TensorInfo) -> TensorInfo:
    """A length that is only known at run time may be -1 too."""
    return b.vector(length) if isinstance(length, int) else b.Where(b.Less(length, 0), otherwise, length)


@lowers("DFT", "IDFT")
def complex_transform(
    b: Builder, x: TensorInfo, axes: TensorInfo, sizes: TensorInfo | None = None, *, op: OperationInfo
) -> TensorInfo:
    return _along(b, x, _lengths(b, x, axes, sizes), op.op_type == "IDFT")


@lowers("RDFT")
def real_transform(b: Builder, x: TensorInfo, axes: TensorInfo, sizes: TensorInfo | None = None) -> TensorInfo:
    x = trailing(b, x, 1)
    lengths = _lengths(b, x, axes, sizes)
    axis, length = lengths.popitem()
    x = x if length is None else fitted(b, x, [(axis, _unless_open(b, length, b.dim(x, axis)))])
    return _along(b, b.DFT(x, None, axis, onesided=1), lengths, inverse=False)


@lowers("IRDFT")
def inverse_real_transform(b: Builder, x: TensorInfo, axes: TensorInfo, sizes: TensorInfo | None = None) -> TensorInfo:
    lengths = _lengths(b, x, axes, sizes)
    axis, length = lengths.popitem()
    whole = b.Mul(b.Sub(b.dim(x, axis), 1), 2)
    whole = whole if length is None else _unless_open(b, length, whole)
    half = fitted(b, _along(b, x, lengths, inverse=True), [(axis, b.Add(b.Div(whole, 2), 1))])
    return b.Squeeze(b.DFT(half, scalar(b, whole), axis, inverse=1, onesided=1), [-1])


@lowers("STFT")
def short_time_transform(
    b: Builder, x: TensorInfo, window: TensorInfo, length: TensorInfo, step: TensorInfo, *, transpose_frames: bool
) -> TensorInfo:
    """A window that is shorter than a frame lies in its middle."""
    missing = b.Sub(b.vector(length), b.dim(window, 0))
    window = padded(b, window, 0, b.Div(missing, 2), b.Sub(missing, b.Div(missing, 2)))
    signal = b.Unsqueeze(x, [2] if x.rank == 2 else [0, 2])
    y = b.STFT(signal, scalar(b, step, dtypes.INT64), window, scalar(b, length, dtypes.INT64))
    y = moved(b, y, 1, 2) if transpose_frames else y
    return y if x.rank == 2 else b.Squeeze(y, [0])
