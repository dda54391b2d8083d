"""The framework-neutral graph, and the means to build and rewrite it."""

from nnport.ir import stored  # noqa: F401 - It tells pickle how to store a graph.
from nnport.ir.builder import Body, Builder, Operand
from nnport.ir.constants import Constant, MappedFile
from nnport.ir.dtypes import Array, DType
from nnport.ir.graph import OperationInfo, TensorInfo, TensorType, UGraph
from nnport.ir.shapes import Dim, Shape

__all__ = [
    "Array",
    "Body",
    "Builder",
    "Constant",
    "DType",
    "Dim",
    "MappedFile",
    "Operand",
    "OperationInfo",
    "Shape",
    "TensorInfo",
    "TensorType",
    "UGraph",
]
