"""Random numbers. A target draws others than PyTorch does, from the same distribution."""

from collections.abc import Sequence

from nnport.frontends.lowering.randomness import drawn
from nnport.frontends.lowering.vectors import Entry
from nnport.frontends.pytorch.operands import Number, lowers, typed
from nnport.ir import Builder, DType, TensorInfo, dtypes

lowers("rand")(lambda b, size: drawn(b, "RandomUniform", b.vector(*size)))
lowers("randn")(lambda b, size: drawn(b, "RandomNormal", b.vector(*size)))
lowers("rand_like")(lambda b, x: drawn(b, "RandomUniform", b.Shape(x)))
lowers("randn_like")(lambda b, x: drawn(b, "RandomNormal", b.Shape(x)))


@lowers("uniform")
def uniform(b: Builder, x: TensorInfo, **bounds: float) -> TensorInfo:
    low, high = bounds.get("from", 0), bounds.get("to", 1)
    return b.Add(b.Mul(drawn(b, "RandomUniform", b.Shape(x)), high - low), low)


@lowers("normal")
def normal(b: Builder, mean: Number, std: Number = 1, size: Sequence[Entry] | None = None) -> TensorInfo:
    mean, std = typed(b, mean, dtypes.FLOAT32), typed(b, std, dtypes.FLOAT32)
    shape = b.Shape(b.Add(mean, std)) if size is None else b.vector(*size)
    return b.Add(b.Mul(drawn(b, "RandomNormal", shape), std), mean)


lowers("normal.default", "normal_functional")(lambda b, x, mean=0, std=1: normal(b, mean, std, [b.Shape(x)]))


@lowers("bernoulli")
def bernoulli(b: Builder, x: TensorInfo, p: Number | None = None) -> TensorInfo:
    return b.Less(drawn(b, "RandomUniform", b.Shape(x)), typed(b, x if p is None else p, dtypes.FLOAT32))


lowers("bernoulli.float")(lambda b, x, p=0.5: bernoulli(b, x, p))


@lowers("randint.low", "randint.low_generator")
def random_integers(b: Builder, low: Entry, high: Entry, size: Sequence[Entry], *, dtype: DType) -> TensorInfo:
    first, count = typed(b, low, dtypes.INT64), b.Sub(typed(b, high, dtypes.INT64), typed(b, low, dtypes.INT64))
    steps = b.Mul(drawn(b, "RandomUniform", b.vector(*size)), b.cast(count, dtypes.FLOAT32))
    return b.Add(b.Min(b.cast(steps, dtypes.INT64), b.Sub(count, 1)), first)


lowers("randint")(lambda b, high, size, *, dtype: random_integers(b, 0, high, size, dtype=dtype))


@lowers("randperm")
def random_permutation(b: Builder, n: Entry) -> TensorInfo:
    return b.apply("TopK", [drawn(b, "RandomUniform", b.vector(n)), b.vector(n)], {}, 2)[1]


@lowers("multinomial")
def multinomial(b: Builder, weights: TensorInfo, num_samples: Entry, replacement: bool = False) -> TensorInfo:
    """The classes whose weights are largest once each is divided by exponential noise."""
    weights = b.cast(weights, dtypes.FLOAT32)
    if replacement:
        weights = b.Expand(b.Unsqueeze(weights, [-2]), b.vector(num_samples, 1))
    scores = b.Div(weights, b.Neg(b.Log(drawn(b, "RandomUniform", b.Shape(weights)))))
    if replacement:
        return b.ArgMax(scores, axis=-1, keepdims=0)
    return b.apply("TopK", [scores, b.vector(num_samples)], {}, 2)[1]
