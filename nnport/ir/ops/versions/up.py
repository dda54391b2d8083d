"""Building an operator of any opset from core operators."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto

from nnport.errors import InvalidOperation
from nnport.ir.builder import Builder
from nnport.ir.calling import as_list, keywords_for
from nnport.ir.constants import Constant
from nnport.ir.graph import TensorInfo
from nnport.ir.ops import schemas, signatures
from nnport.ir.ops.versions.rules import upgrades

# These were hints to runtimes before opset 7, and changed no result.
_HINTS = frozenset({"consumed_inputs", "is_test", "output_sequence"})
_SINGLES: dict[int, Any] = {
    AttributeProto.INT: int,
    AttributeProto.FLOAT: int | float,
    AttributeProto.STRING: str,
    AttributeProto.TENSOR: Constant,
}
_LISTS: dict[int, Any] = {AttributeProto.INTS: int, AttributeProto.FLOATS: int | float, AttributeProto.STRINGS: str}


def is_standard(op_type: str) -> bool:
    """Whether any opset has this operator."""
    return onnx.defs.has(op_type)


def upgrade(
    b: Builder, op_type: str, opset: int, inputs: Sequence[TensorInfo | None], attrs: Mapping[str, Any], outputs: int
) -> list[TensorInfo]:
    given = {name: value for name, value in attrs.items() if name not in _HINTS and not name.startswith("_")}
    signature = _signature(op_type, opset)
    check(signature, inputs, given)
    attrs = {name: value for name, value in signature.defaults.items() if name not in _HINTS} | given
    for function in upgrades.at(op_type, opset):
        results = function(b, *inputs, **keywords_for(function, attrs, op_type=op_type, opset=opset, outputs=outputs))
        return as_list(results)
    return b.apply(op_type, inputs, attrs, outputs)


@functools.cache
def _signature(op_type: str, opset: int) -> signatures.Signature:
    """An operator that a runtime offered before ONNX adopted it is read as ONNX's first version."""
    for each in range(max(opset, 1), signatures.CORE_OPSET + 1):
        if signature := schemas.signature_at(op_type, each):
            return signature
    raise InvalidOperation(f"it is of opset {opset}, and the newest that nnport knows is {signatures.CORE_OPSET}")


def check(signature: signatures.Signature, inputs: Sequence[TensorInfo | None], attrs: Mapping[str, Any]) -> None:
    """Refuse a missing input, or an attribute of the wrong type."""
    if None in inputs and signature.name != "Resize":  # Exporters leave out what its opset 11 wants empty.
        for formal, tensor in zip(signature.inputs, inputs):
            if tensor is None and formal.option != "Optional":
                raise InvalidOperation(f"its input {formal.name} is missing")
    for name, value in attrs.items():
        if not _fits(value, declared := signature.attribute_types.get(name, 0)):
            raise InvalidOperation(f"its attribute {name} is not of type {AttributeProto.AttributeType.Name(declared)}")


def _fits(value: Any, declared: int) -> bool:
    if declared in _LISTS:
        return type(value) is tuple and all(isinstance(each, _LISTS[declared]) for each in value)
    return isinstance(value, _SINGLES.get(declared, object))
