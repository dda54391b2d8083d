"""Computing an operation in a wider element type, where that gives the same results."""

from collections.abc import Callable

import numpy as np

from nnport.ir import dtypes
from nnport.ir.builder import Builder
from nnport.ir.dtypes import DType
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.ops import families, signatures

# For these, any type will do in which different values stay different.
_TYPE_AGNOSTIC = families.DATA_MOVEMENT | {
    "Compress", "DepthToSpace", "Equal", "GatherElements", "GatherND", "NonZero", "OneHot", "Pad", "ReverseSequence",
    "Shape", "Size", "SpaceToDepth", "Trilu", "Where",
}  # fmt: skip
# For these, any type that holds the values.
_COMPARING = families.COMPARISONS | {
    "Abs", "ArgMax", "ArgMin", "Clip", "Max", "MaxPool", "Min", "ReduceMax", "ReduceMin", "Relu", "Sign", "TopK",
    "Unique",
}  # fmt: skip
# On integers, these give the same low bits in any type that is at least as wide.
_WRAPPING = {
    "Add", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "CumProd", "CumSum", "Einsum", "MatMul", "Mul", "Neg",
    "ReduceProd", "ReduceSum", "ReduceSumSquare", "Sub",
}  # fmt: skip
# And these, in any integer type that holds the values.
_INTEGRAL = {"Div", "Mod", "Pow", "Range", "ReduceL1"}
# These name a type of their own, or round as the type of their input does.
_NEVER = families.RANDOM | {"BitCast", "Cast", "CastLike", "DequantizeLinear", "EyeLike", "QuantizeLinear"}
_CANDIDATES = tuple(map(np.dtype, ("uint8", "int32", "int64", "float32", "float64")))


def data_input(op: OperationInfo) -> int:
    """The input whose type the operation computes in."""
    return {"Where": 1, "OneHot": 2}.get(op.op_type, 0)


def in_wider_type(b: Builder, op: OperationInfo, usable: Callable[[DType], bool]) -> list[TensorInfo] | None:
    """The operation between casts to the narrowest usable type that changes no result, if there is one."""
    data = op.optional_input(data_input(op))
    if data is None or op.subgraphs or op.op_type in _NEVER:
        return None
    if any(each.container for each in (*op.reads(), *op.outputs)):
        return None
    wider = next((each for each in _CANDIDATES if _is_exact(op.op_type, data.dtype, each) and usable(each)), None)
    if wider is None:
        return None
    signature = signatures.signature(op.op_type)
    assert signature is not None
    inputs = list(op.inputs)
    for index, tensor in enumerate(inputs):
        shares_the_type = signature.input_type(index) == signature.input_type(data_input(op))
        if tensor is not None and (shares_the_type or (tensor.dtype == data.dtype and dtypes.is_float(data.dtype))):
            inputs[index] = b.cast(tensor, wider)
    results = b.repeat(op, inputs)
    if op.op_type in ("ReduceMax", "ReduceMin") and not dtypes.is_float(data.dtype):
        # Over no elements, these give the extreme of their type.
        lowest, highest = (0, 1) if data.dtype == dtypes.BOOL else dtypes.limits(data.dtype)
        results = [b.Max(results[0], lowest) if op.op_type == "ReduceMax" else b.Min(results[0], highest)]
    return [b.cast(new, old.dtype) for old, new in zip(op.outputs, results)]


def _is_exact(op_type: str, narrow: DType, wide: DType) -> bool:
    if dtypes.is_float(narrow):
        return dtypes.is_float(wide) and dtypes.bits(narrow) < dtypes.bits(wide)
    if narrow == dtypes.BOOL:
        return op_type in _TYPE_AGNOSTIC or op_type in _COMPARING
    if not dtypes.is_integer(narrow) or wide in (narrow, dtypes.UINT8):
        return False
    if dtypes.bits(narrow) == dtypes.bits(wide):
        return dtypes.is_integer(wide) and (op_type in _TYPE_AGNOSTIC or op_type in _WRAPPING)
    exact = _TYPE_AGNOSTIC | _COMPARING | (_WRAPPING | _INTEGRAL if dtypes.is_integer(wide) else set())
    return dtypes.bits(narrow) < dtypes.bits(wide) and op_type in exact
