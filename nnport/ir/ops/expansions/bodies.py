"""The operators whose expansion is the function body that ONNX defines them by."""

import functools
from typing import Any

from nnport.ir import Builder, TensorInfo
from nnport.ir.ops.registry import expands

# These bodies are written at the core opset, so their nodes are core operations as they stand.
_OPERATORS = ("CausalConvWithState", "GroupedMatMul", "LinearAttention", "LogCumSumExp", "Pack", "Unpack")


def _expand(op_type: str, b: Builder, *inputs: TensorInfo | None, outputs: int, **attrs: Any) -> list[TensorInfo]:
    from nnport.ir.ops.function_bodies import build_body

    return build_body(op_type, b, *inputs, outputs=outputs, **attrs)


for _op_type in _OPERATORS:
    expands(_op_type)(functools.partial(_expand, _op_type))
