"""Normalizations, and the losses that inference graphs often keep."""

from nnport.frontends.lowering.convolution import to_channels_first, to_channels_last
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.steps import count_to, trailing

lowers = lowerings("tensorflow").register


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fused_batch_norm(
    b: Builder,
    x: TensorInfo,
    scale: TensorInfo,
    offset: TensorInfo,
    mean: TensorInfo,
    variance: TensorInfo,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[TensorInfo]:
    rank, channels_last = len(x.shape or data_format), data_format.endswith("C")
    planes = to_channels_first(b, b.cast(x, scale.dtype), rank, channels_last)
    if is_training:
        y, *statistics = _normalized_by_batch(b, planes, rank, epsilon)
        y = b.Add(b.Mul(y, trailing(b, scale, rank - 2)), trailing(b, offset, rank - 2))
        if (share := exponential_avg_factor) != 1:
            statistics = [
                b.Add(b.Mul(old, 1 - share), b.Mul(new, share)) for old, new in zip((mean, variance), statistics)
            ]
        mean, variance = statistics
    else:
        y = b.BatchNormalization(planes, scale, offset, mean, variance, epsilon=epsilon)
    return [b.cast(to_channels_last(b, y, rank, channels_last), x.dtype), mean, variance]


def _normalized_by_batch(b: Builder, x: TensorInfo, rank: int, epsilon: float) -> list[TensorInfo]:
    """The normalized tensor, and each channel's mean and unbiased variance."""
    axes = [0, *range(2, rank)]
    mean = b.ReduceMean(x, axes)
    centred = b.Sub(x, mean)
    variance = b.ReduceMean(b.Mul(centred, centred), axes)
    count = b.cast(b.Div(b.Size(x), b.dim(x, 1)), x.dtype)
    unbiased = b.Mul(b.Squeeze(variance, axes), b.Div(count, b.Max(b.Sub(count, 1), 1)))
    return [b.Div(centred, b.Sqrt(b.Add(variance, epsilon))), b.Squeeze(mean, axes), unbiased]


@lowers("BatchNormWithGlobalNormalization")
def batch_norm_with_global_normalization(
    b: Builder,
    x: TensorInfo,
    mean: TensorInfo,
    variance: TensorInfo,
    beta: TensorInfo,
    gamma: TensorInfo,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> TensorInfo:
    scale = gamma if scale_after_normalization else b.full(b.Shape(beta), 1, beta.dtype)
    return fused_batch_norm(b, x, scale, beta, mean, variance, epsilon=variance_epsilon, is_training=False)[0]


@lowers("LRN")
def local_response_normalization(
    b: Builder, x: TensorInfo, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> TensorInfo:
    size = 2 * depth_radius + 1
    y = b.LRN(to_channels_first(b, x, 4), size=size, bias=bias, alpha=alpha * size, beta=beta)
    return to_channels_last(b, y, 4)


@lowers("SoftmaxCrossEntropyWithLogits")
def softmax_cross_entropy(b: Builder, logits: TensorInfo, labels: TensorInfo) -> list[TensorInfo]:
    loss = b.Neg(b.ReduceSum(b.Mul(labels, b.LogSoftmax(logits)), [-1], keepdims=0))
    return [loss, b.Sub(b.Softmax(logits), labels)]


@lowers("SparseSoftmaxCrossEntropyWithLogits")
def sparse_softmax_cross_entropy(b: Builder, logits: TensorInfo, labels: TensorInfo) -> list[TensorInfo]:
    chosen = b.Equal(b.Unsqueeze(labels, [-1]), count_to(b, b.dim(logits, -1), labels.dtype))
    loss = b.Neg(b.ReduceSum(b.Where(chosen, b.LogSoftmax(logits), 0), [-1], keepdims=0))
    return [loss, b.Sub(b.Softmax(logits), b.cast(chosen, logits.dtype))]
