"""Writing a model and its weights, which are never all in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import onnx

from nnport.errors import NnportError, log
from nnport.formats.protobuf import field_header
from nnport.ir import Constant, MappedFile

MOST_MESSAGE_BYTES = (2 << 30) - (1 << 20)  # protobuf reads less than 2 GB.
_ALIGNMENT = 4096  # Lets a runtime map external data instead of reading it.
_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER


class Weights(NamedTuple):
    """An initializer's message, which lacks the data, and that data."""

    tensor: onnx.TensorProto
    constant: Constant


def write(model: onnx.ModelProto, weights: Sequence[Weights], path: Path, external_data: bool) -> None:
    headers = [_initializer_header(*each) for each in weights]
    bulk = sum(map(len, headers)) + sum(each.constant.nbytes for each in weights)
    if weights and (external_data or model.ByteSize() + bulk > MOST_MESSAGE_BYTES):
        data = path.with_name(path.name + ".data")
        if not external_data:
            log.warning(f"The model is over 2 GB, so its weights are in {data.name}; keep the two files together.")
        _write_external(model, weights, data)
        weights, bulk = [], 0
    if model.ByteSize() > MOST_MESSAGE_BYTES:
        raise NnportError("The model is over 2 GB even without its weights, which is more than an ONNX file holds.")
    graph = model.graph.SerializeToString(deterministic=True)
    model.ClearField("graph")
    with path.open("wb") as file:
        file.write(model.SerializeToString(deterministic=True))
        file.write(field_header(_GRAPH, len(graph) + bulk))
        file.write(graph)
        for header, (_, constant) in zip(headers, weights):
            file.write(header)
            file.writelines(constant.chunks())


def refers_to(model: Path, data: Path) -> bool:
    """Whether a model's file holds the entry by which a tensor says that its data is in another."""
    entry = onnx.StringStringEntryProto(key="location", value=data.name).SerializeToString()
    return MappedFile(model).data.find(entry) >= 0


def _initializer_header(tensor: onnx.TensorProto, constant: Constant) -> bytes:
    """Everything of a graph's initializer field that comes before the data."""
    fields = tensor.SerializeToString() + field_header(_RAW_DATA, constant.nbytes)
    return field_header(_INITIALIZER, len(fields) + constant.nbytes) + fields


def _write_external(model: onnx.ModelProto, weights: Sequence[Weights], path: Path) -> None:
    with path.open("wb") as file:
        for tensor, constant in weights:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", path.name), ("offset", file.tell()), ("length", constant.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            model.graph.initializer.append(tensor)
            file.writelines(constant.chunks())
