"""Saying a core operation in an older opset."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx

from nnport.ir import dtypes
from nnport.ir.builder import Builder
from nnport.ir.calling import as_list
from nnport.ir.dtypes import DType
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.ops import schemas, signatures, type_codes
from nnport.ir.ops.registry import EXPANSIONS, expand_operation
from nnport.ir.ops.versions import widening
from nnport.ir.ops.versions.rules import Inexpressible, Spelling, decomposes, respells

_Kind: TypeAlias = tuple[DType, tuple[str, ...]] | None  # An element type and its containers, or an omitted input.
_ALWAYS_SPELLED = {("Resize", "mode")}  # OpenCV knows no default for these.


class _WrongType(Inexpressible):
    """The opset has the operator, but not for this element type."""


def spell(op: OperationInfo, opset: int) -> Spelling:
    """The one node that says a standard operation in an opset. Raises Inexpressible if there is none."""
    core, target = signatures.signature(op.op_type), _signature(op.op_type, opset)
    if core is None or target is None:
        raise Inexpressible(op.op_type)
    node = Spelling(op.op_type, list(op.inputs), dict(op.attrs))
    for function in reversed(respells.at(op.op_type, opset)):
        function(node)
    for name, value in list(node.attrs.items()):
        known = name in target.attribute_types
        if (op.op_type, name) in _ALWAYS_SPELLED:
            continue
        if value is None or _is_default(value, (target if known else core).defaults.get(name)):
            del node.attrs[name]
        elif not known:
            raise Inexpressible(f"{op.op_type} with {name}={value}")
    while len(node.inputs) > target.input_counts.start and node.inputs[-1] is None:
        node.inputs.pop()
    _check_ports(op.op_type, opset, _kinds(node.inputs), _kinds(op.outputs))
    return node


def decompose(b: Builder, op: OperationInfo, opset: int, obstacle: Inexpressible) -> Sequence[TensorInfo]:
    """Build an operation that `spell` refused from other core operators, or raise the obstacle again."""
    for function in reversed(decomposes.at(op.op_type, opset)):
        if (results := function(b, op)) is not None:
            return as_list(results)
    if isinstance(obstacle, _WrongType):
        widened = widening.in_wider_type(b, op, lambda dtype: takes(op, opset, dtype))
        if widened is not None:
            return widened
    if op.op_type not in EXPANSIONS:
        raise obstacle
    return expand_operation(b, op)


def _is_default(value: Any, default: Any) -> bool:
    return default is not None and default == (type_codes.code_of(value) if isinstance(value, np.dtype) else value)


@functools.cache
def _signature(op_type: str, opset: int) -> signatures.Signature | None:
    schema = schemas.schema(op_type, opset)
    return None if schema is None or schema.deprecated else schemas.signature_at(op_type, opset)


@functools.cache
def _check_ports(op_type: str, opset: int, inputs: tuple[_Kind, ...], outputs: tuple[_Kind, ...]) -> None:
    schema = onnx.defs.get_schema(op_type, opset)
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise Inexpressible(f"{op_type} with {len(inputs)} inputs")
    if len(outputs) > schema.max_output:
        raise Inexpressible(f"{op_type} with {len(outputs)} outputs")
    bound: dict[str, DType] = {}
    for kinds, formals in ((inputs, schema.inputs), (outputs, schema.outputs)):
        for index, kind in enumerate(kinds):
            if kind is None or kind[0] == dtypes.UNKNOWN:
                continue
            (dtype, container), formal = kind, formals[min(index, len(formals) - 1)]
            if _type_name(dtype, container) not in formal.types:
                raise _WrongType(f"{op_type} on {' of '.join([*container, dtypes.describe(dtype)])}")
            if formal.is_homogeneous and bound.setdefault(formal.type_str, dtype) != dtype:
                raise _WrongType(f"{op_type} on both {bound[formal.type_str]} and {dtype}")


def _kinds(tensors: Iterable[TensorInfo | None]) -> tuple[_Kind, ...]:
    return tuple([None if tensor is None else (tensor.dtype, tensor.container) for tensor in tensors])


def takes(op: OperationInfo, opset: int, dtype: DType) -> bool:
    """Whether an opset defines the operator for data of this type."""
    return _type_name(dtype, ()) in onnx.defs.get_schema(op.op_type, opset).inputs[widening.data_input(op)].types


def _type_name(dtype: DType, container: tuple[str, ...]) -> str:
    """A type as schemas spell it."""
    name = f"tensor({onnx.TensorProto.DataType.Name(type_codes.code_of(dtype)).lower()})"
    for wrapper in reversed(container):
        name = f"{'seq' if wrapper == 'sequence' else wrapper}({name})"
    return name
