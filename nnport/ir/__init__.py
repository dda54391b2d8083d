"""The framework-neutral graph, and the means to build and rewrite it."""

from nnport.ir import stored  # noqa: F401 - It tells pickle how to store a graph.
from nnport.ir.builder import Body as Body
from nnport.ir.builder import Builder as Builder
from nnport.ir.builder import Operand as Operand
from nnport.ir.constants import Constant as Constant
from nnport.ir.constants import MappedFile as MappedFile
from nnport.ir.dtypes import Array as Array
from nnport.ir.dtypes import DType as DType
from nnport.ir.graph import OperationInfo as OperationInfo
from nnport.ir.graph import TensorInfo as TensorInfo
from nnport.ir.graph import TensorType as TensorType
from nnport.ir.graph import UGraph as UGraph
from nnport.ir.shapes import Dim as Dim
from nnport.ir.shapes import Shape as Shape
