"""The operators that are TensorFlow's under another name, with the same inputs and options."""

from collections.abc import Callable
from typing import Any

from nnport.errors import InvalidOperation
from nnport.frontends.lowering.borrowing import tensorflow
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, OperationInfo, dtypes

lowers = lowerings("tflite").register

# Their TensorFlow names are these in camel case.
_SAME_NAME = """
    ABS ADD ADD_N ATAN2 BITWISE_XOR BROADCAST_ARGS BROADCAST_TO BUCKETIZE CEIL COMPLEX_ABS COS CUMSUM DEPTH_TO_SPACE DIV
    ELU EQUAL EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD GATHER_ND GREATER GREATER_EQUAL IMAG LEAKY_RELU LESS
    LESS_EQUAL LOG LOG_SOFTMAX LOGICAL_AND LOGICAL_NOT LOGICAL_OR MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM MEAN MINIMUM
    MIRROR_PAD MUL NEG NOT_EQUAL ONE_HOT PACK POW RANGE RANK REAL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    REVERSE_SEQUENCE REVERSE_V2 RIGHT_SHIFT ROUND RSQRT SCATTER_ND SEGMENT_SUM SELECT SELECT_V2 SIGN SIN SLICE
    SPACE_TO_DEPTH SPARSE_TO_DENSE SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE SUB SUM TANH TILE TRANSPOSE UNPACK
    UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM WHERE ZEROS_LIKE
"""
_RENAMED = {
    "AudioSpectrogram": "AudioSpectrogram",
    "BATCH_TO_SPACE_ND": "BatchToSpaceND",
    "LOGISTIC": "Sigmoid",
    "Mfcc": "Mfcc",
    "PADV2": "PadV2",
    "REDUCE_ALL": "All",
    "REDUCE_ANY": "Any",
    "REDUCE_MAX": "Max",
    "REDUCE_MIN": "Min",
    "REDUCE_PROD": "Prod",
    "RFFT2D": "RFFT2D",
    "SPACE_TO_BATCH_ND": "SpaceToBatchND",
    "STABLEHLO_ADD": "Add",
    "STABLEHLO_MAXIMUM": "Maximum",
    "STABLEHLO_MINIMUM": "Minimum",
    "STABLEHLO_MULTIPLY": "Mul",
}
# These also need the attribute that gives the type of their last output.
_TYPED = {
    "BITCAST": ("Bitcast", "type"),
    "CAST": ("Cast", "DstT"),
    "MULTINOMIAL": ("Multinomial", "output_dtype"),
    "RANDOM_STANDARD_NORMAL": ("RandomStandardNormal", "dtype"),
    "RANDOM_UNIFORM": ("RandomUniform", "dtype"),
    "TOPK_V2": ("TopKV2", "index_type"),
    "UNIQUE": ("Unique", "out_idx"),
}
# For these it is an option, which overrides the type that the file gives the output.
_TYPED_BY_OPTION = {
    "ARG_MAX": ("ArgMax", "output_type"),
    "ARG_MIN": ("ArgMin", "output_type"),
    "SHAPE": ("Shape", "out_type"),
}


def _like(op_type: str, type_attribute: str | None = None) -> Callable[..., Any]:
    def lower(b: Builder, *inputs: Any, op: OperationInfo) -> Any:
        typed = {type_attribute: op.outputs[-1].dtype} if type_attribute else {}
        return tensorflow(b, op_type, *inputs, **op.attrs | typed)

    return lower


def _giving_indices(op_type: str, type_attribute: str) -> Callable[..., Any]:
    def lower(b: Builder, *inputs: Any, op: OperationInfo) -> Any:
        if op.attrs[type_attribute] not in (dtypes.INT32, dtypes.INT64):
            raise InvalidOperation(f"its {type_attribute} is {op.attrs[type_attribute]}, and must be int32 or int64")
        return tensorflow(b, op_type, *inputs, **op.attrs)

    return lower


for _name in _SAME_NAME.split():
    lowers(_name)(_like(_name.title().replace("_", "")))
for _name, _op_type in _RENAMED.items():
    lowers(_name)(_like(_op_type))
for _name, _row in _TYPED.items():
    lowers(_name)(_like(*_row))
for _name, _row in _TYPED_BY_OPTION.items():
    lowers(_name)(_giving_indices(*_row))
