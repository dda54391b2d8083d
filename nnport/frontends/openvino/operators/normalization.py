"""Normalizations."""

from typing import Literal

from nnport.frontends.openvino.attributes import Ints
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, TensorInfo


@lowers("BatchNormInference")
def batch_normalization(b: Builder, *inputs: TensorInfo, epsilon: float, opset: int) -> TensorInfo:
    order = (2, 0, 1, 3, 4) if opset < 5 else range(5)
    return b.BatchNormalization(*[inputs[index] for index in order], epsilon=epsilon)


@lowers("MVN")
def mean_variance_normalization(
    b: Builder,
    x: TensorInfo,
    axes: TensorInfo | None = None,
    *,
    eps: float,
    normalize_variance: bool = True,
    eps_mode: Literal["inside_sqrt", "outside_sqrt"] = "inside_sqrt",
    across_channels: bool = False,
    reduction_axes: Ints = (),
) -> TensorInfo:
    """Spelled as exporters do, so that the transforms find the layer that it was made from, with its scale and bias."""
    axes = b.vector(axes) if axes else b.vector(*reduction_axes or range(1 if across_channels else 2, x.rank))
    centred = b.Sub(x, b.ReduceMean(x, axes, noop_with_empty_axes=axes.shape == (0,)))
    if not normalize_variance:
        return centred
    variance = b.ReduceMean(b.Mul(centred, centred), axes, noop_with_empty_axes=axes.shape == (0,))
    return b.Div(centred, b.Sqrt(b.Add(variance, eps)) if eps_mode == "inside_sqrt" else b.Add(b.Sqrt(variance), eps))


@lowers("GroupNormalization")
def group_normalization(b: Builder, *inputs: TensorInfo, num_groups: int, epsilon: float) -> TensorInfo:
    return b.GroupNormalization(*inputs, num_groups=num_groups, epsilon=epsilon)


@lowers("NormalizeL2")
def normalize_l2(
    b: Builder, x: TensorInfo, axes: TensorInfo, *, eps: float, eps_mode: Literal["add", "max"]
) -> TensorInfo:
    if axes.shape == (0,):
        return b.cast(b.Not(b.Equal(x, 0)), x.dtype)
    squares = b.ReduceSum(b.Mul(x, x), b.vector(axes))
    return b.Div(x, b.Sqrt(b.Add(squares, eps) if eps_mode == "add" else b.Max(squares, eps)))


@lowers("GRN")
def global_response_normalization(b: Builder, x: TensorInfo, *, bias: float) -> TensorInfo:
    return normalize_l2(b, x, b.constant([1]), eps=bias, eps_mode="add")


@lowers("LRN")
def local_response_normalization(
    b: Builder, x: TensorInfo, axes: TensorInfo, *, alpha: float, beta: float, bias: float, size: int
) -> TensorInfo:
    """The window reaches equally far to both sides, and its sum is divided as if it had `size` elements an axis."""
    listed, width = sorted(axis % x.rank for axis in axes.ints), (size - 1) // 2 * 2 + 1
    if listed == [1]:
        return b.LRN(x, alpha=alpha * width / size, beta=beta, bias=bias, size=width)
    total = b.Mul(x, x)
    for axis in listed:
        padded = b.Pad(total, [width // 2] * 2, None, [axis])
        ends = [b.Add(b.dim(x, axis), start) for start in range(width)]
        total = b.Sum(*[b.Slice(padded, [start], end, [axis]) for start, end in enumerate(ends)])
    return b.Div(x, b.Pow(b.Add(b.Mul(total, alpha / size ** len(listed)), bias), beta))
