"""The values of ONNX's tensors: in the message, in the model's file, in a file beside it, or sparse."""

import math
from pathlib import Path

import numpy as np
import onnx

from nnport.errors import NnportError
from nnport.frontends import wire
from nnport.frontends.files import lies_beside
from nnport.ir import Array, Constant, MappedFile, dtypes
from nnport.ir.ops import type_codes

_MOST_DENSE_BYTES = 2 << 30  # For a sparse tensor, whose size its file does not bound.


class Storage:
    """Where one model's tensors are. A model in memory has no path, and a message has no file either."""

    def __init__(self, path: Path | None = None, file: MappedFile | None = None) -> None:
        self._path = path
        self._file = file
        self._external: dict[str, MappedFile] = {}

    @property
    def data_files(self) -> list[Path]:
        return [self._path.parent / location for location in self._external] if self._path else []

    def constant(self, proto: onnx.TensorProto | onnx.SparseTensorProto) -> Constant:
        name = proto.name if isinstance(proto, onnx.TensorProto) else proto.values.name
        try:
            if min(proto.dims, default=0) < 0:
                raise NnportError(f"its shape {list(proto.dims)} has a negative size")
            return self._dense(proto) if isinstance(proto, onnx.TensorProto) else self._sparse(proto)
        except (NnportError, ValueError, TypeError, IndexError) as failure:
            raise NnportError(f"The tensor {name!r} cannot be read: {failure}.") from None

    def _dense(self, proto: onnx.TensorProto) -> Constant:
        dtype, shape = type_codes.dtype_of(proto.data_type), tuple(proto.dims)
        if dtype == dtypes.UNKNOWN:
            raise NnportError("it has no element type")
        if dtype == dtypes.STRING:
            texts = [each.decode(errors="surrogateescape") for each in proto.string_data]
            return Constant.of(np.array(texts, object)).reshaped(shape)
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            entries = {entry.key: entry.value for entry in proto.external_data}
            length = int(entries.get("length") or 0) or Constant(dtype, shape).nbytes
            file = self._external_file(entries.get("location", ""))
            return file.constant(int(entries.get("offset") or 0), length, dtype, shape)
        if content := proto.raw_data:
            if self._file is not None and (span := wire.locate(content)):
                return self._file.constant(*span, dtype, shape)
            return MappedFile(content).constant(0, len(content), dtype, shape)
        proto = _without_empty_raw_data(proto)
        try:
            return Constant.of(onnx.numpy_helper.to_array(proto))
        except ValueError:
            raise NnportError(f"its data does not fit {dtypes.describe(dtype)}{list(shape)}") from None

    def _external_file(self, location: str) -> MappedFile:
        if self._path is None:
            raise NnportError(f"its data is in {location!r}; load that into the model, or pass the model's path")
        if location not in self._external:
            path = self._path.parent / location
            if not lies_beside(self._path, location):
                raise NnportError(f"its data file {location!r} lies outside the model's folder")
            if not path.is_file():
                raise NnportError(f"its data file {location!r} is missing from the model's folder")
            self._external[location] = MappedFile(path)
        return self._external[location]

    def _sparse(self, proto: onnx.SparseTensorProto) -> Constant:
        values, shape = self._dense(proto.values), tuple(proto.dims)
        indices = self._dense(proto.indices).array()
        size = math.prod(shape)
        if size * values.dtype.itemsize > _MOST_DENSE_BYTES:
            raise NnportError(f"it is sparse, and its dense shape {list(shape)} is too large")
        places = np.ravel_multi_index(tuple(indices.T), shape) if indices.ndim == 2 else indices
        if places.shape != values.shape or places.dtype.kind != "i" or ((places < 0) | (places >= size)).any():
            raise NnportError("its indices do not fit its values and its shape")

        def densify(values: Array, places: Array) -> Array:
            dense = np.full(size, "" if values.dtype == dtypes.STRING else 0, values.dtype)
            dense[places] = values
            return dense.reshape(shape)

        return Constant.derived(densify, [values, Constant.of(places)], values.dtype, shape)


def _without_empty_raw_data(proto: onnx.TensorProto) -> onnx.TensorProto:
    """Some writers set `raw_data` to nothing beside the typed field, and onnx would then read only that."""
    if not proto.HasField("raw_data"):
        return proto
    copy = onnx.TensorProto.FromString(proto.SerializeToString())
    copy.ClearField("raw_data")
    return copy
