"""Which kernels onnxruntime 1.32 lacks on the CPU."""

import math

import ml_dtypes
import numpy as np

from nnport.ir import OperationInfo, dtypes
from nnport.ir.ops.versions import widening

_NEWEST_LOADED = 28  # For a newer opset, there is no telling yet what will be missing.

# The element types, as numpy abbreviates them, that an operator allows and onnxruntime has no kernel for.
MISSING_TYPES = {
    op_type: frozenset(map(np.dtype, types.split()))
    for types, op_types in {
        "i2 u2": "Clip Max Min Pad",
        "i2 i8": "Relu",
        "u4 u8": "CumSum ReduceL1 ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare",
        "u2 u4 u8": "TopK",
        "b1 i2 u2 u8": "Where",
        "i2 u2 u4 u8": "ArgMax ArgMin",
        "i1 u1 i2 u2 u4 u8": "Einsum Trilu",
        "i1 i2 u2 u4 u8 f8": "NonZero",
        "i4 u4 i8 u8": "Gemm",
        "i4 u4 i8 u8 f8": "PRelu",
        "b1 u1 i2 u2 i4 u4 u8": "Unique",
        "b1 i2 u2 i4 u4 i8 u8": "DepthToSpace SpaceToDepth",
        "f8": """
            Acos Acosh Asin Asinh Atan Atanh Attention AveragePool Conv ConvTranspose Cosh Det Elu Erf Gelu
            GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Hardmax InstanceNormalization LRN LeakyRelu Mean
            MeanVarianceNormalization Mish Resize Selu Sinh Softplus Softsign Tan ThresholdedRelu
        """,
    }.items()
    for op_type in op_types.split()
}
# Only these take bfloat16, each from an opset on.
_BFLOAT16_FROM = {
    op_type: opset
    for opset, op_types in {
        1: """
            BitCast Cast CastLike Compress Concat ConcatFromSequence Flatten Gather GatherElements GatherND Identity If
            IsInf LayerNormalization Loop Optional OptionalGetElement OptionalHasElement Reshape ReverseSequence
            Scan ScatterElements ScatterND SequenceAt SequenceConstruct SequenceErase SequenceInsert SequenceLength
            SequenceMap Shape Sign Slice Split SplitToSequence Squeeze TensorScatter Transpose Unsqueeze
        """,
        20: "IsNaN",
        21: "Pad",
        28: "Celu Einsum OneHot Unique",
    }.items()
    for op_type in op_types.split()
}
# OneHot has kernels for some combinations of its indices', depth's and values' types only.
ONE_HOT_TYPES = frozenset(
    tuple(map(np.dtype, types.split()))
    for types in ("i8 i8 i8", "i8 i8 f4", "i8 i8 O", "i8 i4 f4", "i8 f4 f4", "i8 f4 i4", "i4 i4 f4", "f4 f4 f4")
)
# From these opsets on, it finds neither a kernel nor a function body.
_MISSING_FROM = {
    op_type: opset
    for opset, op_types in {
        22: """
            Bernoulli GlobalLpPool MaxRoiPool Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike
            RoiAlign
        """,
        25: "Swish",
        28: """
            CausalConvWithState DequantizeLinear LinearAttention Optional OptionalGetElement OptionalHasElement
            QuantizeLinear SwiGLU
        """,
    }.items()
    for op_type in op_types.split()
}


def lacks_type(op: OperationInfo, opset: int) -> bool:
    data = None if op.domain else op.optional_input(widening.data_input(op))
    if data is None:
        return False
    if op.attrs.get("reduction") in ("add", "mul") and op.kind == "ScatterElements":
        return dtypes.is_half(data.dtype)
    if data.dtype == ml_dtypes.bfloat16:
        return opset < _BFLOAT16_FROM.get(op.kind, math.inf)
    return data.dtype in MISSING_TYPES.get(op.kind, ())


def lacks_version(op: OperationInfo, opset: int) -> bool:
    return op.kind in _MISSING_FROM and _MISSING_FROM[op.kind] <= opset <= _NEWEST_LOADED


def missing_kernel(op: OperationInfo, opset: int) -> str | None:
    """What a notice calls the kernel that an operation needs, if onnxruntime does not have it."""
    if lacks_version(op, opset):
        return f"{op.op_type} after opset {_MISSING_FROM[op.kind] - 1}"
    return f"{op.op_type} on {op.input(widening.data_input(op)).dtype}" if lacks_type(op, opset) else None
