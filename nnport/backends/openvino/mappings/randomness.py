"""Random operators. The distribution is the source's; the numbers drawn are OpenVINO's own."""

import math
import zlib
from collections.abc import Sequence

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.ir import DType, TensorInfo, TensorType, dtypes
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.versions.arithmetic import dropout_by_random_numbers


def _uniform(b: LayerBuilder, shape: TensorInfo, low: float, high: float, stream: int = 1) -> TensorInfo:
    seed = b.op.attrs.get("seed")
    seeds = {"global_seed": zlib.crc32(repr(seed).encode()), "op_seed": 0 if seed is None else stream}
    like = TensorType(dtypes.FLOAT32, contents(shape) if isinstance(shape.dims[0], int) else None)
    return b.layer("RandomUniform", shape, float(low), float(high), like=like, output_type=dtypes.FLOAT32, **seeds)


@maps("RandomUniform", "RandomUniformLike")
def random_uniform(
    b: LayerBuilder, like: TensorInfo | None = None, *, low: float, high: float, shape: Sequence[int] = ()
) -> TensorInfo:
    return b.cast(_uniform(b, b.Shape(like) if like else b.constant(shape), low, high), b.op.output.dtype)


@maps("RandomNormal", "RandomNormalLike")
def random_normal(
    b: LayerBuilder, like: TensorInfo | None = None, *, mean: float, scale: float, shape: Sequence[int] = ()
) -> TensorInfo:
    """By the Box-Muller transform."""
    sizes = b.Shape(like) if like else b.constant(shape)
    radius = b.Sqrt(b.Mul(b.Log(b.Sub(1, _uniform(b, sizes, 0, 1))), -2 * scale**2))
    angle = _uniform(b, sizes, 0, 2 * math.pi, stream=2)
    return b.cast(b.Add(b.Mul(radius, b.Cos(angle)), mean), b.op.output.dtype)


@maps("Multinomial")
def multinomial(b: LayerBuilder, logits: TensorInfo, *, dtype: DType, sample_size: int) -> TensorInfo:
    bounds = b.Slice(b.CumSum(b.Softmax(b.cast(logits, dtypes.FLOAT32)), b.constant(1)), [0], [-1], [1])
    draws = _uniform(b, b.vector(b.dim(logits, 0), sample_size, 1), 0, 1)
    return b.ReduceSum(b.cast(b.GreaterOrEqual(draws, b.Unsqueeze(bounds, [1])), dtype), [2], keepdims=0)


maps("Dropout")(lambda b, *_: dropout_by_random_numbers(b, b.op))
