"""Fourier transforms."""

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.ir import TensorInfo, shapes


@maps("DFT")
def fourier_transform(
    b: LayerBuilder,
    x: TensorInfo,
    length: TensorInfo | None = None,
    axis: TensorInfo | None = None,
    *,
    inverse: int,
    onesided: int,
) -> TensorInfo | None:
    real = x.size(-1) == 1
    if axis is not None and axis.constant is None:  # The layers need to know it.
        return None
    axes = b.constant([shapes.positive_axis(axis.ints[0] if axis else -2, x.rank)])
    lengths = length and b.vector(length)
    dims = b.op.output.shape or (None,) * x.rank
    like = x.type._replace(shape=dims)
    if real and onesided and not inverse:
        return b.layer("RDFT", b.Squeeze(x, [-1]), axes, lengths, like=like)
    if real:
        x = b.Pad(x, [0, 1], None, [-1])
    if onesided and inverse:
        return b.Unsqueeze(b.layer("IRDFT", x, axes, lengths, like=like._replace(shape=dims[:-1])), [-1])
    y = b.layer("IDFT" if inverse else "DFT", x, axes, lengths, like=like._replace(shape=(None,) * x.rank))
    return b.Slice(y, [0], b.Add(b.Div(b.Gather(b.Shape(y), axes), 2), 1), axes) if onesided else y
