"""From OpenVINO's layers to core operators. As on its CPU plugin, layers of half precision compute in float32."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes

from nnport.formats.openvino_state import CACHES_KEY
from nnport.frontends.legalization import Legalization
from nnport.frontends.openvino.attributes import decoded
from nnport.frontends.openvino.variables import Variables
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.calling import as_list, keywords_for
from nnport.ir.ops.steps import converted

lowers = lowerings("openvino").register


def computed_as(dtype: DType) -> DType:
    return dtypes.FLOAT32 if dtype in (dtypes.FLOAT16, ml_dtypes.bfloat16) else dtype


class OpenVinoLegalization(Legalization):
    def __init__(self) -> None:
        super().__init__(lowerings("openvino"))
        self.variables = Variables()

    def has_effect(self, op: OperationInfo) -> bool:
        return op.op_type == "Assign"

    def declare(self, b: Builder, tensor: TensorInfo) -> TensorInfo:
        return b.cast(super().declare(b, tensor), computed_as(tensor.dtype))

    def constant(self, b: Builder, tensor: TensorInfo) -> TensorInfo:
        widened = converted(b, super().constant(b, tensor), computed_as(tensor.dtype))
        widened.name = tensor.name
        return widened

    def lower(self, b: Builder, op: OperationInfo, inputs: list[Any]) -> Sequence[Any]:
        if (function := self.lowering(op)) is None:
            return super().lower(b, op, inputs)
        keywords = keywords_for(function, decoded(function, op.attrs), op=op, legalization=self)
        return as_list(function(b, *inputs, **keywords))

    def finish(self, b: Builder, source: UGraph, results: list[Any]) -> UGraph:
        names = [tensor.name for tensor in source.outputs]
        outputs = [_as_declared(b, *pair) for pair in zip(results, source.outputs)]
        following = self.variables.add_state(b, {*names, *(tensor.name for tensor in source.inputs)})
        b.graph.metadata.pop(CACHES_KEY, None)  # They are plain state now.
        return b.finish(*outputs, *following.values(), names=[*names, *following])


def _as_declared(b: Builder, result: TensorInfo, declared: TensorInfo) -> TensorInfo:
    if computed_as(declared.dtype) == declared.dtype:
        return result
    result.name = "" if result.name == declared.name else result.name
    return b.cast(result, declared.dtype)
