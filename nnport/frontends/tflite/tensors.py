"""A subgraph's tensors: their names, types, values and quantization parameters."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from nnport.errors import NnportError
from nnport.formats.flatbuffer import Table
from nnport.formats.tflite import BLOCKWISE, buffer_span, dtype_of
from nnport.frontends.tflite import sparsity
from nnport.ir import Constant, DType, MappedFile, Shape, TensorInfo, dtypes

# Scale, zero point, axis and block size, as DequantizeLinear takes them.
Parameters = tuple[Constant, Constant, int, int]

_MOST_UNSTORED_BYTES = 1 << 31  # For values that the file only describes: zeroed state and sparse weights.


class Tensors:
    """Gives each tensor by its index, as of the operator that is being read."""

    def __init__(self, file: MappedFile, stored: Sequence[Table], buffers: Sequence[Table]) -> None:
        self._file = file
        self._stored = dict(enumerate(stored))  # Unlike a list, it refuses a negative index.
        self._buffers = buffers
        self._names: dict[int, str] = {}
        self._current: dict[int, TensorInfo] = {}
        self._parameters: dict[int, Parameters | None] = {}
        self.variables = {index for index, tensor in enumerate(stored) if tensor.is_variable}
        self.blocks: dict[int, tuple[int, ...]] = {}  # Of the sparse constants that have been read.

    def choose_names(self, first: Sequence[int], taken: set[str]) -> None:
        """Names may be missing or repeated. The `first` tensors keep theirs, and the others are told by their index."""
        for index in dict.fromkeys([*first, *self._stored]):
            name = self._stored[index].name
            while not name or name in taken:
                name += f"#{index}"
            taken.add(name)
            self._names[index] = name

    def define(self, index: int) -> TensorInfo:
        """A graph's input or an operator's result."""
        stored = self._stored[index]
        self._current[index] = TensorInfo(self._names[index], dtype_of(stored.type), self._declared_shape(stored))
        return self._current[index]

    def read(self, index: int) -> TensorInfo:
        if index not in self._current:
            try:
                if (constant := self._value(index)) is None:
                    self.define(index)
                else:
                    self._current[index] = TensorInfo(self._names[index], constant=constant)
            except NnportError as failure:
                raise NnportError(f"the tensor {self._names[index]!r} cannot be read: {failure}") from None
        return self._current[index]

    def _declared_shape(self, stored: Table) -> Shape | None:
        shape = stored.shape_signature.tolist() or stored.shape.tolist()
        # Older files never set `has_rank`, and there an empty shape is a scalar's.
        if not shape and not stored.has_rank and self._records_ranks:
            return None
        return tuple([None if size < 0 else size for size in shape])

    @functools.cached_property
    def _records_ranks(self) -> bool:
        return any(stored.has_rank for stored in self._stored.values())

    def _value(self, index: int) -> Constant | None:
        stored = self._stored[index]
        dtype, shape = dtype_of(stored.type), stored.shape.tolist()
        start, length = buffer_span(self._buffers[stored.buffer]) if stored.buffer else (0, 0)
        if stored.external_buffer:
            raise NnportError("its value is in another file; export the model with its weights inside")
        if dtype == dtypes.UNKNOWN:
            return None
        if index in self.variables:
            return self._initial_state(index, dtype, _bounded(dtype, shape))
        if (layout := stored.sparsity) is not None:
            values = self._stored_value(start, length, dtype, [length * 8 // dtypes.bits(dtype)])
            whole, self.blocks[index] = sparsity.dense(values, layout, _bounded(dtype, shape))
            return whole
        if not length:
            return Constant.of(np.zeros(_bounded(dtype, shape), dtype)) if 0 in shape else None
        if dtype == dtypes.STRING:
            return _strings(bytes(self._file.data[start : start + length]), shape)
        return self._stored_value(start, length, dtype, shape)

    def _stored_value(self, start: int, length: int, dtype: DType, shape: list[int]) -> Constant:
        needed = (math.prod(shape) * dtypes.bits(dtype) + 7) // 8  # A buffer may be padded.
        return self._file.constant(start, min(length, needed), dtype, shape)

    def _initial_state(self, index: int, dtype: DType, shape: list[int]) -> Constant:
        """LiteRT starts a variable tensor at zero, and an int8 one at its zero point."""
        parameters = self.quantization(index)
        first = parameters[1] if parameters and dtype == np.int8 else Constant.of(0, dtype)
        return Constant.derived(lambda value: np.full(shape, value.flat[0]), [first], dtype, shape)

    def quantization(self, index: int) -> Parameters | None:
        if index not in self._parameters:
            self._parameters[index] = self._read_quantization(index)
        return self._parameters[index]

    def _read_quantization(self, index: int) -> Parameters | None:
        stored = self._stored[index]
        table, dtype = stored.quantization, dtype_of(stored.type)
        if table is None or not (dtypes.is_integer(dtype) or dtype.name.startswith("float8")):
            return None
        if table.details_type:
            return self._blockwise(index, table, dtype)
        scale, zero = table.scale, table.zero_point
        if not scale.any():
            return None
        if not np.isfinite(scale).all() or scale.min() < 0:
            raise NnportError(f"the tensor {self._names[index]!r} has a negative or infinite quantization scale")
        if (zero.astype(dtype).astype(np.int64) != zero).any():
            raise NnportError(f"the tensor {self._names[index]!r} has a zero point beyond the range of {dtype}")
        zero = np.broadcast_to(zero if zero.size else 0, scale.shape).astype(dtype)
        if scale.size == 1:
            return Constant.of(scale[0]), Constant.of(zero[0]), 0, 0
        shape = stored.shape.tolist()
        # Some files give a bias the axis of its weights.
        axis = 0 if len(shape) == 1 else table.quantized_dimension
        if not 0 <= axis < len(shape) or shape[axis] != scale.size:
            raise NnportError(f"the {scale.size} scales of {self._names[index]!r} do not fit axis {axis} of {shape}")
        return Constant.of(scale.copy()), Constant.of(zero), axis, 0

    def _blockwise(self, index: int, table: Table, dtype: DType) -> Parameters:
        """One scale for each run of values along the last axis, kept in a tensor of its own."""
        details = table.member("details", "BlockwiseQuantization") if table.details_type == BLOCKWISE else None
        if details is None or details.block_shape.size:
            raise NnportError(f"the tensor {self._names[index]!r} is quantized in a way that is not supported")
        scales, zero_points, block_size = details.scales, details.zero_points, details.block_size
        *rows, columns = self._stored[index].shape.tolist()
        shape = (*rows, -(-columns // block_size))

        def converted(tensor: int, to: DType) -> Constant:
            if (value := self.read(tensor).constant) is None:
                raise NnportError(f"the quantization parameters of {self._names[index]!r} are not constants")
            return Constant.derived(np.asarray, [value.reshaped(shape)], to, shape)

        scale = converted(scales, dtypes.FLOAT32)
        if self.read(scales).dtype != dtypes.FLOAT16:
            raise NnportError(f"the block scales of {self._names[index]!r} are not float16, as which LiteRT reads them")
        # The schema says -1 for none, but a writer that leaves the field out gives 0.
        has_zeros = zero_points > 0
        zero = converted(zero_points, dtype) if has_zeros else Constant.derived(np.zeros_like, [scale], dtype, shape)
        return scale, zero, len(rows), block_size


def _bounded(dtype: DType, shape: list[int]) -> list[int]:
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > _MOST_UNSTORED_BYTES:
        raise NnportError(f"its shape {shape} is negative or too large")
    return shape


def _strings(data: bytes, shape: list[int]) -> Constant:
    """A count, the offset of each string and of the end, and then the strings."""
    count = int.from_bytes(data[:4], "little")
    offsets = np.frombuffer(data, "<u4", count + 1, 4).tolist()
    if offsets != sorted(offsets):
        raise NnportError("its strings overlap")
    strings = [data[start:end].decode(errors="replace") for start, end in itertools.pairwise(offsets)]
    return Constant.of(np.array(strings, object).reshape(shape))
