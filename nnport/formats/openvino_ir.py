"""The vocabulary of OpenVINO IR: its names for element types and layers, and the opsets of those."""

from collections.abc import Mapping
from typing import Any

from nnport.errors import Unsupported
from nnport.ir import TensorInfo, dtypes

DOMAIN = "openvino"
NEWEST_OPSET = 17  # The last whose layers are known to mean what nnport takes them for.

# By numpy's name: how an attribute spells the type, and how a port does.
ELEMENT_TYPES = {
    "bool": ("boolean", "BOOL"),
    "bfloat16": ("bf16", "BF16"),
    "float16": ("f16", "FP16"),
    "float32": ("f32", "FP32"),
    "float64": ("f64", "FP64"),
    "float4_e2m1fn": ("f4e2m1", "F4E2M1"),
    "float8_e4m3fn": ("f8e4m3", "F8E4M3"),
    "float8_e5m2": ("f8e5m2", "F8E5M2"),
    "float8_e8m0fnu": ("f8e8m0", "F8E8M0"),
    "int4": ("i4", "I4"),
    "int8": ("i8", "I8"),
    "int16": ("i16", "I16"),
    "int32": ("i32", "I32"),
    "int64": ("i64", "I64"),
    "uint4": ("u4", "U4"),
    "uint8": ("u8", "U8"),
    "uint16": ("u16", "U16"),
    "uint32": ("u32", "U32"),
    "uint64": ("u64", "U64"),
    "object_": ("string", "STRING"),
}

_SAME_NAME = "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Mish Sigmoid Sign Sin Sinh Sqrt Tan Tanh"
# The core operators of one input, each with the layer that means the same.
ONE_TO_ONE = {name: name for name in _SAME_NAME.split()}
ONE_TO_ONE |= {"HardSwish": "HSwish", "Softplus": "SoftPlus", "Softsign": "SoftSign"}

_LAYERS_BY_OPSET = {
    1: """
        Abs Acos Add Asin Atan AvgPool Ceiling Clamp Concat Const Convert Convolution ConvolutionBackpropData Cos Cosh
        DepthToSpace Divide Elu Equal Erf Exp FakeQuantize Floor FloorMod Greater GreaterEqual GroupConvolution
        GroupConvolutionBackpropData HardSigmoid Less LessEqual Log LogicalAnd LogicalNot LogicalOr LRN MatMul Maximum
        MaxPool Minimum Mod Multiply Negative NormalizeL2 NotEqual OneHot Parameter Power PReLU ReduceLogicalAnd
        ReduceLogicalOr ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReLU Reshape Result ReverseSequence Select
        Selu Sigmoid Sign Sin Sinh SpaceToDepth Split Sqrt SquaredDifference Squeeze StridedSlice Subtract Tan Tanh
        TensorIterator Tile Transpose Unsqueeze VariadicSplit
    """,
    2: "LogicalXor ROIPooling",
    3: "Broadcast CumSum GRUCell NonZero ScatterUpdate ShapeOf ShuffleChannels",
    4: "Acosh Asinh Atanh HSwish LSTMCell Mish Range ReduceL1 ReduceL2 ScatterNDUpdate SoftPlus Swish",
    5: "BatchNormInference GRUSequence HSigmoid LogSoftmax Loop LSTMSequence RNNSequence Round",
    6: "Assign CTCGreedyDecoderSeqLen GatherElements MVN ReadValue",
    7: "DFT Gelu IDFT Roll",
    8: "DeformableConvolution Gather GatherND If RandomUniform Slice SoftMax",
    9: "Eye GridSample IRDFT NonMaxSuppression RDFT ROIAlign SoftSign",
    10: "Unique",
    11: "Interpolate TopK",
    12: "GroupNormalization Pad ScatterElementsUpdate",
    13: "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor FakeConvert Multinomial ScaledDotProductAttention",
    15: "BitwiseLeftShift BitwiseRightShift",
}
OPSETS = {layer: opset for opset, layers in _LAYERS_BY_OPSET.items() for layer in layers.split()}
# On strings, the CPU plugin's other layers fail, crash or compute nonsense.
ON_STRINGS = frozenset({"Concat", "Gather", "Reshape", "ShapeOf", "Squeeze", "Unsqueeze"})


def opset_of(layer: str, attrs: Mapping[str, Any]) -> int:
    """The oldest that has a layer with these attributes."""
    if attrs.get("rounding_type") == "ceil_torch":
        return 14
    if layer == "MaxPool" and "dilations" in attrs:
        return 8
    return 15 if layer == "ScatterNDUpdate" and attrs.get("reduction") else OPSETS[layer]


def check_type(tensor: TensorInfo) -> None:
    if tensor.container:
        raise Unsupported(f"OpenVINO has no {tensor.container[0].partition(':')[0]} type")
    if tensor.dtype.type.__name__ not in ELEMENT_TYPES:
        raise Unsupported(f"OpenVINO has no {dtypes.describe(tensor.dtype)} type")
