"""What the kernels of TFLite's operators take, quantized tensors aside."""

from collections.abc import Sequence
from typing import NamedTuple

from nnport.ir import OperationInfo, TensorInfo


class Kernel(NamedTuple):
    types: str = "float32"  # Of the data.
    data: Sequence[int] | None = (0,)  # The positions of the inputs that have that type. None means all.
    most_axes: int = 8
    selects: bool = False  # Each element of the result is one of the data's, so quantized integers pass as they are.


_SIGNED = "int32 int64 float32"
_NUMBERS = f"int8 uint8 int16 {_SIGNED}"
_MOVABLE = f"bool {_NUMBERS}"
_ANY = f"{_MOVABLE} uint16 uint32 uint64 float16 bfloat16 float64 string"
_ANY_RANK = 64

_KERNELS = {
    "ADD MUL SUB": Kernel(_SIGNED, None),
    "DIV": Kernel("int32 float32", None),
    "FLOOR_MOD": Kernel(_SIGNED, None),
    "ATAN2 POW PRELU": Kernel("float32", None),
    "MAXIMUM MINIMUM": Kernel(_NUMBERS, None, selects=True),
    "EQUAL NOT_EQUAL": Kernel(f"bool {_SIGNED} string", None),
    "GREATER GREATER_EQUAL LESS LESS_EQUAL": Kernel(_SIGNED, None),
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR": Kernel("bool", None),
    "BITWISE_XOR": Kernel("int8 uint8 int16 uint16 int32 uint32", None),
    "SELECT_V2": Kernel(_MOVABLE, (1, 2), selects=True),
    "ABS SIGN": Kernel("int32 float32", most_axes=_ANY_RANK),
    "NEG": Kernel(_SIGNED, most_axes=_ANY_RANK),
    "CAST BITCAST": Kernel(f"{_MOVABLE} uint16 uint32 float16 bfloat16 float64", most_axes=_ANY_RANK),
    "SHAPE": Kernel(_ANY, most_axes=_ANY_RANK),
    "EXPAND_DIMS RESHAPE": Kernel(_ANY, most_axes=_ANY_RANK, selects=True),
    "SQUEEZE": Kernel(_ANY, selects=True),
    "TRANSPOSE": Kernel(_MOVABLE, selects=True),
    "STRIDED_SLICE TILE": Kernel(f"{_MOVABLE} string", selects=True),
    "GATHER": Kernel(f"{_MOVABLE} string", most_axes=_ANY_RANK, selects=True),
    "REVERSE_V2": Kernel(_MOVABLE, selects=True),
    "CONCATENATION": Kernel(_MOVABLE, None, most_axes=6, selects=True),
    "DYNAMIC_UPDATE_SLICE": Kernel("bool int8 int32 int64 float32", (0, 1), selects=True),
    "SPLIT": Kernel(_NUMBERS, (1,), most_axes=6, selects=True),
    "SPLIT_V MIRROR_PAD": Kernel(_NUMBERS, selects=True),
    "PAD PADV2": Kernel(_NUMBERS, (0, 2), most_axes=5, selects=True),
    "FILL": Kernel("bool int8 int16 int32 int64 float32 string", (1,), selects=True),
    "REVERSE_SEQUENCE": Kernel("uint8 int16 int32 int64 float32", selects=True),
    "DEPTH_TO_SPACE SPACE_TO_DEPTH": Kernel("int8 uint8 int32 int64 float32", selects=True),
    "MAX_POOL_2D RESIZE_NEAREST_NEIGHBOR": Kernel("int8 uint8 int16 float32", selects=True),
    "REDUCE_MAX REDUCE_MIN": Kernel(_NUMBERS, most_axes=6, selects=True),
    "CUMSUM MEAN REDUCE_PROD SUM": Kernel(_SIGNED, most_axes=6),
    "REDUCE_ALL REDUCE_ANY": Kernel("bool"),
    "ARG_MAX ARG_MIN": Kernel("int8 uint8 int32 float32"),
    "TOPK_V2 UNIQUE": Kernel(_SIGNED),
    "WHERE": Kernel("bool"),
    "RANGE": Kernel(_SIGNED, None),
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": Kernel("int32 float32"),
    "LOG_SOFTMAX SOFTMAX": Kernel(most_axes=6),
    "BATCH_MATMUL": Kernel("float32", None, most_axes=5),
    "CONV_3D_TRANSPOSE TRANSPOSE_CONV": Kernel(data=(2,)),
    "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM": Kernel("int32"),
}
_BY_OPERATOR = {op_type: kernel for names, kernel in _KERNELS.items() for op_type in names.split()}


def kernel_of(op_type: str) -> Kernel:
    return _BY_OPERATOR.get(op_type) or Kernel()


def data_positions(op_type: str, inputs: Sequence[TensorInfo | None]) -> list[int]:
    data = kernel_of(op_type).data
    return [index for index, x in enumerate(inputs) if x is not None and (data is None or index in data)]


def data_of(op: OperationInfo) -> list[TensorInfo]:
    return [op.input(index) for index in data_positions(op.op_type, op.inputs)]
