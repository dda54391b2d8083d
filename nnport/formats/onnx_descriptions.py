"""Doc strings, metadata and denotations, in the messages of nodes, graphs, initializers and values."""

import functools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import onnx

from nnport.ir.description import UNDESCRIBED, Description

Described: TypeAlias = onnx.GraphProto | onnx.NodeProto | onnx.TensorProto | onnx.ValueInfoProto


def text_of(field: object) -> str:
    """protobuf hands over bytes for a string that is not UTF-8."""
    return field.decode(errors="replace") if isinstance(field, bytes) else str(field)


def read(proto: Described) -> Description:
    typed = _denoted(proto.type.SerializeToString()) if isinstance(proto, onnx.ValueInfoProto) else UNDESCRIBED
    if not (proto.doc_string or proto.metadata_props):
        return typed
    metadata = tuple([(text_of(entry.key), text_of(entry.value)) for entry in proto.metadata_props])
    return typed._replace(text=text_of(proto.doc_string), metadata=metadata)


@functools.lru_cache(maxsize=1024)  # A large model repeats a few types many times.
def _denoted(message: bytes) -> Description:
    levels = list(_levels(onnx.TypeProto.FromString(message)))
    denotations, axes = ([text_of(each.denotation) for each in parts] for parts in (levels, _dims(levels[-1])))
    return Description(denotations=tuple(denotations) * any(denotations), axes=tuple(axes) * any(axes))


def write(description: Description, proto: Described) -> None:
    if description.text:
        proto.doc_string = description.text
    for key, value in description.metadata:
        proto.metadata_props.add(key=key, value=value)
    if isinstance(proto, onnx.ValueInfoProto) and proto.HasField("type"):
        levels = list(_levels(proto.type))
        _denote(levels, description.denotations)
        _denote(_dims(levels[-1]), description.axes)


def _denote(parts: Sequence[onnx.TypeProto | onnx.TensorShapeProto.Dimension], words: Sequence[str]) -> None:
    """The words are left out where a type no longer has the containers or the rank that they were for."""
    for part, word in zip(parts, words) if len(parts) == len(words) else ():
        if word:
            part.denotation = word


def _levels(kind: onnx.TypeProto) -> Iterator[onnx.TypeProto]:
    """A type, and those that it contains."""
    yield kind
    if (case := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
        yield from _levels(getattr(kind, case).elem_type)
    elif case == "map_type":
        yield from _levels(kind.map_type.value_type)


def _dims(kind: onnx.TypeProto) -> list[onnx.TensorShapeProto.Dimension]:
    return [*kind.tensor_type.shape.dim, *kind.sparse_tensor_type.shape.dim]
