"""Types, values and attributes in ONNX's messages, for asking onnx about an operator and for its files."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto

from nnport.ir import dtypes, shapes
from nnport.ir.constants import Constant
from nnport.ir.graph import TensorType, UGraph
from nnport.ir.ops.type_codes import code_of, dtype_of


def to_type_proto(kind: TensorType, *, generated_names: bool = False) -> onnx.TypeProto:
    shape = kind.shape if generated_names or kind.shape is None else shapes.declared(kind.shape)
    make = (
        onnx.helper.make_sparse_tensor_type_proto if "sparse" in kind.container else onnx.helper.make_tensor_type_proto
    )
    proto = make(code_of(kind.dtype), shape)
    for wrapper in reversed(kind.container):
        if wrapper == "sequence":
            proto = onnx.helper.make_sequence_type_proto(proto)
        elif wrapper == "optional":
            proto = onnx.helper.make_optional_type_proto(proto)
        elif wrapper.startswith("map:"):
            keys = dtypes.STRING if wrapper == "map:string" else np.dtype(wrapper.removeprefix("map:"))
            proto = onnx.helper.make_map_type_proto(code_of(keys), proto)
    return proto


def from_type_proto(proto: onnx.TypeProto) -> TensorType:
    container: list[str] = []
    while (case := proto.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        if case == "map_type":
            container.append("map:" + dtypes.describe(dtype_of(proto.map_type.key_type)))
            proto = proto.map_type.value_type
        else:
            container.append(case.removesuffix("_type"))
            proto = getattr(proto, case).elem_type
    if case == "sparse_tensor_type":
        container.append("sparse")
    tensor = proto.sparse_tensor_type if case == "sparse_tensor_type" else proto.tensor_type
    dims = (
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None for d in tensor.shape.dim
    )
    return TensorType(dtype_of(tensor.elem_type), tuple(dims) if tensor.HasField("shape") else None, tuple(container))


def to_tensor_proto(constant: Constant, name: str = "") -> onnx.TensorProto:
    proto = onnx.TensorProto(name=name, data_type=code_of(constant.dtype), dims=constant.shape)
    if constant.dtype == dtypes.STRING:
        proto.string_data.extend(map(_encoded, constant.array().flat))
    else:
        proto.raw_data = b"".join(constant.chunks())
    return proto


def _encoded(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


def to_attribute(
    name: str, value: Any, declared: int | None = None, graph: Callable[[UGraph], onnx.GraphProto] | None = None
) -> AttributeProto:
    """`declared` is the schema's type for it, which tells 1 from 1.0 and types an empty list."""

    def plain(each: Any) -> Any:
        match each:
            case np.dtype():
                return code_of(each)
            case Constant():
                return to_tensor_proto(each)
            case TensorType():
                return to_type_proto(each)
            case UGraph() if graph:
                return graph(each)
            case str():
                return _encoded(each)
            case tuple():
                return [plain(item) for item in each]
        return float(each) if declared in (AttributeProto.FLOAT, AttributeProto.FLOATS) else each

    kind: Any = declared or (AttributeProto.INTS if isinstance(value, tuple) and not value else None)
    return onnx.helper.make_attribute(name, plain(value), attr_type=kind)


def from_attribute(
    proto: AttributeProto,
    tensor: Callable[[Any], Constant] = lambda proto: Constant.of(onnx.numpy_helper.to_array(proto)),
    graph: Callable[[onnx.GraphProto], UGraph] | None = None,
) -> Any:
    def plain(each: Any) -> Any:
        match each:
            case bytes():
                return each.decode(errors="surrogateescape")
            case onnx.TensorProto() | onnx.SparseTensorProto():
                return tensor(each)
            case onnx.TypeProto():
                return from_type_proto(each)
            case onnx.GraphProto() if graph:
                return graph(each)
            case list():
                return tuple(map(plain, each))
        return each

    return plain(onnx.helper.get_attribute_value(proto))
