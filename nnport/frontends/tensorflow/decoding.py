"""From bytes to TensorFlow's messages, and from their attributes and tensors to plain values."""

import contextlib
import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from google.protobuf.message import DecodeError

from nnport.errors import NnportError
from nnport.formats.protobuf import read_varint
from nnport.frontends import wire
from nnport.frontends.tensorflow import messages
from nnport.ir import Array, Constant, DType, MappedFile, Shape, dtypes

MOST_CONSTANT_BYTES = 4 << 30  # A few bytes in a file can declare a constant of any size.
_MOST_AXES = 64
_DTYPES = [np.dtype(getattr(ml_dtypes, name, name)) for name in messages.DATA_TYPES.values()]
# Where a tensor lists its values, if not in `int_val`.
_VALUE_FIELDS = {
    np.dtype(name): field
    for name, field in {
        "float32": "float_val", "float64": "double_val", "int64": "int64_val", "bool": "bool_val",
        "uint32": "uint32_val", "uint64": "uint64_val",
    }.items()
}  # fmt: skip
# The field numbers that lead to a tensor's bytes.
_NODE: wire.Route = {5: {2: {8: {4: 4}}}}
_GRAPH: wire.Route = {1: _NODE, 2: {1: {3: _NODE}}}
_ROUTES: dict[str, wire.Route] = {"GraphDef": _GRAPH, "SavedModel": {2: {2: _GRAPH}}}


class Function(NamedTuple):
    """An attribute that names a function, with the values of that function's own attributes."""

    name: str
    attrs: Mapping[str, Any]


def parse_binary(kind: str, data: bytes | MappedFile) -> Any:
    """The large tensors of a mapped file stay there, for a `Decoder` to find."""
    message = messages.new(kind)
    try:
        message.ParseFromString(data if isinstance(data, bytes) else wire.without_bulk(data, _ROUTES[kind]))
    except DecodeError:
        raise NnportError(f"this is not a whole {kind}: the data is damaged, cut short or of another kind.") from None
    return message


def parse_text(kind: str, path: Path) -> Any:
    from google.protobuf import text_format

    try:
        return text_format.Parse(path.read_text(encoding="utf-8-sig"), messages.new(kind), allow_unknown_field=True)
    except (text_format.ParseError, ValueError) as failure:
        raise NnportError(f"this is not a {kind} in text format: {str(failure)[:200]}") from None


def read_node(data: bytes) -> tuple[str, dict[str, Any]]:
    """The operator and the attributes of a serialized NodeDef."""
    node = parse_binary("NodeDef", data)
    return node.op, Decoder(MappedFile(data)).attributes(node)


def dtype_of(number: int) -> DType:
    """Resources, variants and types newer than this table are UNKNOWN."""
    number %= messages.REFERENCE_OFFSET
    return _DTYPES[number] if number < len(_DTYPES) else dtypes.UNKNOWN


def shape_of(shape: Any) -> Shape | None:
    return None if shape.unknown_rank else tuple([None if dim.size < 0 else dim.size for dim in shape.dim])


def checked_sizes(shape: Any, dtype: DType) -> tuple[int, ...]:
    """A constant's shape."""
    sizes = tuple([dim.size for dim in shape.dim])
    if len(sizes) > _MOST_AXES or min(sizes, default=0) < 0:
        raise NnportError(f"a constant cannot have the shape {list(sizes)}")
    if math.prod(filter(None, sizes)) * max(dtype.itemsize, 1) > MOST_CONSTANT_BYTES:
        raise NnportError(f"a constant of shape {list(sizes)} exceeds the limit of {MOST_CONSTANT_BYTES >> 30} GiB")
    return sizes


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


class Decoder:
    """Reads the attributes of one file's nodes."""

    def __init__(self, file: MappedFile) -> None:
        self.file = file

    def attributes(self, node: Any, bound: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """`bound` holds the attributes of the function that the node is in, which its own may refer to."""
        attrs = {}
        for entry in node.attr:
            value = entry.value
            kind = value.WhichOneof("kind")
            if kind == "type":
                attrs[entry.key] = dtype_of(value.type)
            elif kind == "placeholder":
                if bound and value.placeholder in bound:
                    attrs[entry.key] = bound[value.placeholder]
            elif kind is not None:
                try:
                    attrs[entry.key] = self._value(kind, getattr(value, kind), bound)
                except NnportError as failure:
                    raise NnportError(f"node {node.name!r}: {failure}.") from None
        return attrs

    def _value(self, kind: str, value: Any, bound: Mapping[str, Any] | None) -> Any:
        match kind:
            case "tensor":
                return self._constant(value)
            case "s":
                return _text(value)
            case "type":
                return dtype_of(value)
            case "shape":
                return shape_of(value)
            case "func":
                return Function(value.name, self.attributes(value, bound))
            case "list":
                lists = value.ListFields()
                return tuple([self._value(field.name, item, bound) for field, items in lists for item in items])
        return value

    def _constant(self, tensor: Any) -> Constant | None:
        """None for a resource or a variant, which is not an array."""
        dtype = dtype_of(tensor.dtype)
        sizes = checked_sizes(tensor.tensor_shape, dtype)
        content = tensor.tensor_content
        if dtype == dtypes.UNKNOWN:
            return None
        if not content:
            return _filled(_listed_values(tensor, dtype), sizes)
        span = wire.locate(content)
        if dtype == dtypes.STRING:
            return _packed_strings(self.file.data[span[0] : sum(span)] if span else content, sizes)
        if span:
            return self.file.constant(*span, dtype, sizes)
        if len(content) != math.prod(sizes) * dtype.itemsize:
            raise NnportError(f"{len(content)} bytes of data do not fit {dtypes.describe(dtype)}{list(sizes)}")
        return Constant.of(np.frombuffer(content, dtype).reshape(sizes))


def _packed_strings(content: bytes, sizes: tuple[int, ...]) -> Constant:
    """The length of each as a varint, and then their bytes."""
    lengths, position = list[int](), 0
    with contextlib.suppress(DecodeError, IndexError):
        while len(lengths) < math.prod(sizes):
            length, position = read_varint(content, position)
            lengths.append(length)
    bounds = list(itertools.accumulate(lengths, initial=position))
    if len(lengths) != math.prod(sizes) or bounds[-1] != len(content):
        raise NnportError(f"{len(content)} bytes of data do not fit string{list(sizes)}")
    return Constant.of(np.array([_text(content[a:b]) for a, b in itertools.pairwise(bounds)], object).reshape(sizes))


def _listed_values(tensor: Any, dtype: DType) -> Array:
    if dtype in _VALUE_FIELDS:
        return np.array(getattr(tensor, _VALUE_FIELDS[dtype]), dtype)
    if dtype == dtypes.STRING:
        return np.array([_text(each) for each in tensor.string_val], dtype)
    if dtype.kind == "c":
        parts = np.array(tensor.scomplex_val or tensor.dcomplex_val, np.float64)
        return parts[: len(parts) // 2 * 2].view(np.complex128).astype(dtype)
    if not dtypes.is_float(dtype):
        return np.array(tensor.int_val, np.int32).astype(dtype)
    if dtype.itemsize == 1:
        return np.frombuffer(tensor.float8_val, dtype)
    return np.array(tensor.half_val, np.int32).astype(np.uint16).view(dtype)


def _filled(values: Array, sizes: tuple[int, ...]) -> Constant:
    """A list may stop early: its last value, or zero, fills the rest."""
    missing = math.prod(sizes) - len(values)
    if missing <= 0:
        return Constant.of(values[: math.prod(sizes)].reshape(sizes))
    if len(values) <= 1:
        filler = values if len(values) else np.array(["" if values.dtype == dtypes.STRING else 0], values.dtype)
        return Constant.of(np.broadcast_to(filler.reshape(()), sizes))

    def padded(listed: Array) -> Array:
        return np.pad(listed, (0, missing), "edge").reshape(sizes)

    return Constant.derived(padded, [Constant.of(values)], values.dtype, sizes, "fill")
