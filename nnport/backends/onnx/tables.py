"""The operators that ONNX files hold, and onnxruntime's faults. Both tables are filled on first use."""

from nnport.backends.workarounds import Workarounds
from nnport.registry import Registry

OPERATORS: Registry[None] = Registry("operator", ["nnport.backends.onnx.lowering"])
WORKAROUNDS = Workarounds("nnport.backends.onnx.workarounds", versions=["1.32"])
