"""Random layers. The distribution is the source's; the numbers drawn are the target's own."""

import math

from nnport.errors import Unsupported
from nnport.frontends.lowering.vectors import filled
from nnport.frontends.openvino.legalizer import computed_as, lowers
from nnport.ir import Builder, DType, TensorInfo, dtypes
from nnport.ir.ops.steps import scalar


@lowers("RandomUniform")
def random_uniform(b: Builder, shape: TensorInfo, *bounds: TensorInfo, output_type: DType) -> TensorInfo:
    low, high = (scalar(b, each, dtypes.FLOAT32) for each in bounds)
    span = b.Sub(high, low)
    y = b.RandomUniformLike(b.full(b.vector(shape), 0, dtypes.FLOAT32))
    if not dtypes.is_float(output_type) and span.constant is not None and span.value == 1:
        return filled(b, b.vector(shape), b.cast(low, output_type))
    is_unit = span.constant is not None and math.isclose(span.value, 1, rel_tol=1e-6)  # As dropout's, shifted.
    y = b.Add(y if is_unit else b.Mul(y, span), low)
    return b.cast(y if dtypes.is_float(output_type) else b.Min(b.Floor(y), b.Sub(high, 1)), computed_as(output_type))


@lowers("Multinomial")
def multinomial(
    b: Builder, x: TensorInfo, count: TensorInfo, *, convert_type: DType, with_replacement: bool, log_probs: bool
) -> TensorInfo:
    if not with_replacement and count.ints[0] > 1:
        raise Unsupported("drawing without replacement is not supported")
    return b.Multinomial(x if log_probs else b.Log(x), dtype=convert_type, sample_size=count.ints[0])
