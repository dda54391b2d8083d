"""Which release of onnxruntime a model needs, as read from each one's kernel registry for the CPU."""

from collections import defaultdict
from collections.abc import Iterator

import ml_dtypes  # noqa: F401  # numpy learns the names of the narrow types.
import numpy as np

from nnport.backends.target import Requirement
from nnport.ir import DType, OperationInfo, UGraph
from nnport.ir.ops import families, windows
from nnport.ir.ops.versions import widening

OLDEST = "1.17"
_OPSETS = {21: "1.18", 22: "1.21", 23: "1.23", 24: "1.24", 25: "1.24", 26: "1.25", 27: "1.32", 28: "1.32"}
_OPERATORS = {
    kind: release
    for release, kinds in {
        "1.18": "com.microsoft.GroupQueryAttention",
        "1.20": "com.microsoft.GatherBlockQuantized",
        "1.21": "ai.onnx.ml.TreeEnsemble",
        "1.25": "DeformConv TensorScatter",
    }.items()
    for kind in kinds.split()
}
_TYPES = {
    ("1.19", "int4 uint4"): "DequantizeLinear Transpose",
    ("1.19", "bool"): "Trilu",
    ("1.20", "int64"): "ArgMax ArgMin ReduceMean",
    ("1.20", "int8 uint8"): "ArgMin",
    ("1.20", "float64"): "ReduceL1 ReduceL2 ReduceLogSum ReduceProd",
    ("1.21", "int8 uint8 int16 uint16 uint32 uint64"): "Add Div Mul Sub Equal Greater GreaterOrEqual Less LessOrEqual",
    ("1.21", "int16"): "Neg",
    ("1.21", "uint8"): "DepthToSpace",
    ("1.23", "int4 uint4"): "Cast",
    ("1.24", "int8 uint8"): "Max Min",
    ("1.24", "int8"): "ConvInteger",
    ("1.26", "int8 uint8 int16"): "TopK",
    ("1.28", "int8"): "DepthToSpace",
    ("1.28", "int8 uint8"): "SpaceToDepth",
    ("1.29", "float64"): "Cos",
    ("1.29", "int32"): "Trilu",
    ("1.30", "bfloat16"): "LayerNormalization",
    ("1.31", "int8 uint32"): "Where",
    ("1.32", "uint16"): "BitShift",
    ("1.32", "bfloat16"): "Pad",
}
# For each operator, the release that brought its kernel for each type that the oldest lacks.
NEWER_TYPES: dict[str, dict[DType, str]] = defaultdict(dict)
for (_release, _types), _kinds in _TYPES.items():
    for _kind in _kinds.split():
        NEWER_TYPES[_kind] |= dict.fromkeys(map(np.dtype, _types.split()), _release)


def has_newer_type(op: OperationInfo) -> bool:
    return op.kind in NEWER_TYPES and op.input(widening.data_input(op)).dtype in NEWER_TYPES[op.kind]


def requirements(graph: UGraph) -> Iterator[Requirement]:
    """Those of a lowered graph that the oldest release does not meet."""
    if (opset := graph.opsets[""]) in _OPSETS:
        yield Requirement(_OPSETS[opset], f"opset {opset}")
    for op in graph.walk():
        if op.kind in _OPERATORS:
            yield Requirement(_OPERATORS[op.kind], op.op_type)
        if op.kind == "com.microsoft.MatMulNBits" and op.attrs.get("bits", 4) != 4:
            yield Requirement("1.23", f"MatMulNBits of {op.attrs['bits']} bits")
        if has_newer_type(op):
            dtype = op.input(widening.data_input(op)).dtype
            yield Requirement(NEWER_TYPES[op.kind][dtype], f"{op.op_type} on {dtype}")
        if op.kind == "ConvInteger" and op.input(1).dtype == np.int8:
            yield Requirement(NEWER_TYPES[op.kind][op.input(1).dtype], "ConvInteger with int8 weights")
        if op.kind in families.POOLS and _drops_a_window(op):
            yield Requirement("1.21", f"{op.op_type} whose last window may start in the padding")


def _drops_a_window(pool: OperationInfo) -> bool:
    """Earlier releases keep it. With fixed sizes, the pool is written so that there is none."""
    if not pool.attrs.get("ceil_mode") or "pads" not in pool.attrs:
        return False
    sizes = (pool.input(0).shape or ())[2:] or (None,) * len(pool.attrs["strides"])
    return any(windows.may_end_in_padding(sizes, pool.attrs))
