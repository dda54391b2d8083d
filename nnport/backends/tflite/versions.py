"""The lowest version of an operator that describes how it is used. A runtime refuses one that is newer than it."""

from collections.abc import Iterator

from nnport.backends.tflite.builtins import qparams_at
from nnport.backends.tflite.kernels import data_of
from nnport.ir import OperationInfo, dtypes

# What a feature needs: the data's type, or one of the words of `_features`. The highest version counts.
_VERSIONS = {
    "ABS": {"int8": 2, "int16": 3, "int32": 5},
    "ADD": {"int8": 2, "int16": 3, "int64": 4},
    "ARG_MAX ARG_MIN": {"int8": 2, "bool": 3},
    "AVERAGE_POOL_2D LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD PACK SOFTMAX TANH": {"int8": 2, "int16": 3},
    "BATCH_MATMUL CONCATENATION REDUCE_MAX REDUCE_MIN RELU6 RSQRT TOPK_V2": {"int8": 2, "int16": 3},
    "CAST": {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5, "bfloat16": 7},
    "CONV_2D": {"hybrid": 2, "int8": 3, "int16": 4, "hybrid per axis": 5, "groups": 6, "int4 weights": 7},
    "DEPTHWISE_CONV_2D": {"dilation": 2, "int8": 3, "int16": 5, "hybrid per axis": 6, "int4 weights": 7},
    "DEPTH_TO_SPACE EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": {"int8": 2, "string": 3},
    "DEQUANTIZE": {"int8": 2, "float16": 3, "int16": 3, "per axis": 5, "int4": 6},
    "DIV": {"broadcast above rank 4": 2},
    "DYNAMIC_UPDATE_SLICE": {"int16": 4},
    "EXP LOG": {"int8": 2, "int16": 2},
    "FILL": {"bool": 2, "string": 2, "int8": 3, "int16": 3},
    "FLOOR_DIV": {"float32": 2},
    "FULLY_CONNECTED": {
        "int8": 4,
        "keep_num_dims": 5,
        "int16": 7,
        "hybrid": 9,
        "int4 weights": 10,
        "hybrid per axis": 12,
        "int4 weights for int16": 13,
    },
    "GATHER": {"int8": 2, "bool": 3, "int16": 4},
    "GELU": {"int8": 2, "uint8": 2},
    "L2_NORMALIZATION LOG_SOFTMAX SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE SUM": {"int8": 2},
    "LEAKY_RELU QUANTIZE": {"to int16": 2},
    "MAXIMUM MINIMUM": {"int8": 2, "broadcast above rank 4": 3, "int16": 4},
    "MUL": {"int8": 2, "multiplier above 1": 3, "int16": 4, "int64": 5},
    "PAD PADV2": {"int8": 2, "int16": 3, "above rank 4": 4},
    "RANGE": {"int64": 2},
    "RELU": {"int8": 2, "uint8": 2, "int16": 3},
    "RESIZE_BILINEAR": {"int8": 2, "half_pixel_centers": 3, "int16": 4},
    "RESIZE_NEAREST_NEIGHBOR": {"int8": 2, "align_corners": 3, "half_pixel_centers": 3, "int16": 4},
    "REVERSE_V2": {"bool": 2, "int8": 3},
    "SIGN": {"int32": 2},
    "SLICE": {"int8": 2, "string": 3, "int16": 4, "above rank 4": 5},
    "SPLIT": {"int8": 2, "int32": 3, "int16": 4},
    "SQUEEZE": {"string": 2},
    "STRIDED_SLICE": {"int8": 2, "bool": 3, "above rank 4": 4, "string": 5},
    "SUB": {"int8": 2, "broadcast above rank 4": 3, "int64": 4, "int16": 5},
    "SVDF": {"hybrid": 2, "int8": 3, "asymmetric_quantize_inputs": 4},
    "TILE": {"string": 2, "int8": 3},
    "TRANSPOSE": {"int8": 2, "bool": 3, "above rank 4": 4, "int16": 5, "above rank 5": 6, "above rank 6": 8},
    "TRANSPOSE_CONV": {"int8": 2, "bias": 3, "activation": 4},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {
        "hybrid": 2,
        "asymmetric_quantize_inputs": 3,
        "diagonal_recurrent_tensors": 4,
        "int16": 5,
    },
}
_BY_OPERATOR = {op_type: versions for names, versions in _VERSIONS.items() for op_type in names.split()}


def version_of(op: OperationInfo) -> int:
    versions = _BY_OPERATOR.get(op.op_type)
    return max(versions.get(feature, 1) for feature in _features(op)) if versions else 1


def _features(op: OperationInfo) -> Iterator[str]:
    x, result = data_of(op)[0], op.output.dtype.name
    yield from (dtypes.describe(x.dtype), f"to {result}", *[result] * (op.op_type == "CAST"))
    yield from (name for name, value in op.attrs.items() if value is True)
    yield from (f"above rank {rank}" for rank in range(4, len(x.shape or ())))
    if len(op.output.shape or ()) > 4 and len({each.shape for each in data_of(op)}) > 1:
        yield "broadcast above rank 4"
    if op.attrs.get("fused_activation_function", "NONE") != "NONE":
        yield "activation"
    if max(op.attrs.get("dilation_h_factor", 1), op.attrs.get("dilation_w_factor", 1)) > 1:
        yield "dilation"
    first, second = qparams_at(op, "input", 0), qparams_at(op, "input", 1)
    if first and first.scale.shape:
        yield "per axis"
    match op.op_type:
        case "MUL" if first and second and (product := qparams_at(op, "output", 0)):
            yield from ["multiplier above 1"] * (first.scalars[0] * second.scalars[0] >= product.scalars[0])
        case "TRANSPOSE_CONV" if op.optional_input(3):
            yield "bias"
        case "CONV_2D" if isinstance(x.dims[3], int) and x.dims[3] != op.input(1).dims[3]:
            yield "groups"
    if second and x.dtype == dtypes.FLOAT32:
        yield "hybrid per axis" if second.scale.shape else "hybrid"
    if second and op.input(1).dtype.name == "int4":
        yield from ("int4 weights", f"int4 weights for {x.dtype}")
