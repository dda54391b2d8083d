"""The operators that are written whole, at an opset that has them."""

from nnport.backends.onnx.tables import FUNCTIONS, OPERATORS
from nnport.ir.ops import schemas

OPERATORS.register(*schemas.core_operators(), *FUNCTIONS)(None)
