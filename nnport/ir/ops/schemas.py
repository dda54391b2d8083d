"""What onnx knows about each core operator: its schema at any opset, its type inference and its reference kernel."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from nnport.errors import InvalidOperation
from nnport.ir import dtypes
from nnport.ir.dtypes import Array
from nnport.ir.graph import TensorInfo, TensorType
from nnport.ir.ops import protos, signatures
from nnport.ir.ops.signatures import CORE_OPSET, Signature

_MOST_VALUES_SHOWN = 256  # Inference reads shapes, axes and scales; never weights.


@functools.cache
def schema(op_type: str, opset: int = CORE_OPSET, domain: str = "") -> onnx.defs.OpSchema | None:
    """None if the opset has no such operator."""
    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None


@functools.cache
def signature_at(op_type: str, opset: int, domain: str = "") -> Signature | None:
    found = schema(op_type, opset, domain)
    return None if found is None else Signature(op_type, *signature_row(found))


def signature_row(found: Any) -> list[Any]:
    """A schema's row in the table of signatures."""

    def formals(parameters: Sequence[Any]) -> list[list[str]]:
        rows = [[each.name, each.type_str, each.option.name] for each in parameters]
        return [row[:2] if row[2] == "Single" else row for row in rows]

    attributes = {
        name: [each.type.value, *([protos.from_attribute(each.default_value)] if each.default_value.type else [])]
        for name, each in found.attributes.items()
    }
    return [formals(found.inputs), formals(found.outputs), found.min_input, attributes]


def core_operators() -> list[str]:
    return sorted(each.name for each in onnx.defs.get_all_schemas() if not each.domain and not each.deprecated)


def make_node(
    op_type: str, inputs: Sequence[TensorInfo | None], attrs: Mapping[str, Any], count: int
) -> onnx.NodeProto:
    names = ["" if tensor is None else f"x{index}" for index, tensor in enumerate(inputs)]
    node = onnx.NodeProto(op_type=op_type, input=names, output=[f"y{index}" for index in range(count)])
    declared = known.attribute_types if (known := signatures.signature(op_type)) else {}
    node.attribute.extend(protos.to_attribute(name, value, declared.get(name)) for name, value in attrs.items())
    return node


def infer(op_type: str, inputs: Sequence[TensorInfo | None], attrs: Mapping[str, Any], count: int) -> list[TensorType]:
    node = make_node(op_type, inputs, attrs, count)
    present = {name: tensor for name, tensor in zip(node.input, inputs) if tensor is not None}
    if any(tensor.dtype == dtypes.UNKNOWN for tensor in present.values()):
        return [_fixed_type(op_type, index) for index in range(count)]
    types = {name: protos.to_type_proto(tensor.type, generated_names=True) for name, tensor in present.items()}
    values = {
        name: protos.to_tensor_proto(tensor.constant)
        for name, tensor in present.items()
        if tensor.constant is not None and tensor.constant.size <= _MOST_VALUES_SHOWN
    }
    known, opsets = onnx.defs.get_schema(op_type, CORE_OPSET), [onnx.helper.make_opsetid("", CORE_OPSET)]
    try:
        found = onnx.shape_inference.infer_node_outputs(known, node, types, values, opset_imports=opsets)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as failure:
        raise InvalidOperation(str(failure).rpartition("Error] ")[2].strip()) from None
    return [protos.from_type_proto(found[name]) if name in found else TensorType() for name in node.output]


def _fixed_type(op_type: str, index: int) -> TensorType:
    """What a result is whatever the inputs' types, as a shape is int64."""
    formals = onnx.defs.get_schema(op_type, CORE_OPSET).outputs
    only, *others = formals[min(index, len(formals) - 1)].types
    fixed = signatures.dtype_named(only)
    return TensorType(dtypes.UNKNOWN if others or fixed is None else fixed)


def run_reference(
    op_type: str, inputs: Sequence[TensorInfo | None], attrs: Mapping[str, Any], count: int
) -> list[Array] | None:
    """The results on constant inputs by onnx's reference kernel, or None where that cannot compute them."""
    from onnx.reference import ReferenceEvaluator

    node = make_node(op_type, inputs, attrs, count)
    feeds = {name: np.array(tensor.value) for name, tensor in zip(node.input, inputs) if tensor is not None}
    try:
        with np.errstate(all="ignore"):
            return [np.asarray(value) for value in ReferenceEvaluator(node, opsets={"": CORE_OPSET}).run(None, feeds)]
    except Exception:  # The kernels raise anything at all; the operation then simply stays for the runtime.
        return None
