"""Which release of OpenVINO a model needs. Only those that the tests were run in are named."""

from collections.abc import Iterator

import numpy as np

from nnport.backends.target import Requirement
from nnport.ir import TensorInfo, UGraph, dtypes, shapes

_IN_FLOAT32 = frozenset({"Equal", "Less", "LessEqual", "NotEqual", "Select"})


def requirements(graph: UGraph) -> Iterator[Requirement]:
    """Those of a graph of layers that release 2024.6 does not meet."""
    for op in graph.walk():
        if op.op_type in ("DFT", "IDFT") and not shapes.is_static(op.input(0).shape):
            yield Requirement("2025.4", f"{op.op_type} on open sizes")
        if any(x.dtype == np.uint32 and x.constant is None for x in (*op.reads(), *op.outputs)):
            yield Requirement("2026.5", "uint32 values from 2³¹ on")
        if op.op_type == "ReadValue" and op.input(0).made_by("openvino.Select"):
            yield Requirement("2025.4", "a state that is a product's weights")
        if op.op_type in _IN_FLOAT32 and any(map(_float32_rounds, op.reads())):
            yield Requirement("2026.5", f"{op.op_type} on integers beyond 2²⁴")


def _float32_rounds(x: TensorInfo) -> bool:
    return x.constant is not None and dtypes.is_integer(x.dtype) and bool((x.value.astype(np.float32) != x.value).any())
