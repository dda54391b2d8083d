"""The file: a flatbuffer that describes the model, and the weights streamed behind it.

A flatbuffer's offsets point forwards, so its vectors of bytes may follow its last table. Past 2 GB, which is as far as
they reach, a buffer gives its position in the file instead.
"""

import functools
import itertools
import struct
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np

from nnport.backends import strings
from nnport.backends.names import TensorNames
from nnport.backends.tflite.builtins import RESOURCE, qparams_at
from nnport.backends.tflite.versions import version_of
from nnport.formats.flatbuffer import SCALARS
from nnport.formats.tflite import BLOCKWISE, IDENTIFIER, TYPE_NUMBERS
from nnport.formats.tflite_operators import BUILTINS, ENUMS, TYPE_FIELDS, table_of
from nnport.formats.tflite_schema import OPERATORS, SCHEMA
from nnport.ir import Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams

SIGNATURE = "serving_default"
MOST_BYTES = 2**31 - 1
_ALIGNMENT = 16
_SCHEMA_VERSION = 3
_OMITTED = -1
_RESOURCE = 13  # Of TensorType.


def write(graph: UGraph, path: Path) -> None:
    names = TensorNames(graph)
    model = _Model(graph, names, {}, start=None)
    if len(model.head) + model.size > MOST_BYTES:  # Positions have a fixed width, so the first try tells the start.
        outside = functools.partial(_Model, graph, names, {"buffer_location": "outside flatbuffers"})
        model = outside(start=len(outside(start=0).head))
    with path.open("wb") as file:
        file.write(model.head)
        for constant, offset in model.offsets.items():
            length = struct.pack("<I", constant.nbytes if model.start is None else 0)
            file.write(length.rjust(len(model.head) + offset - file.tell(), b"\0"))
            file.writelines(constant.chunks())
        file.write(bytes(len(model.head) + model.size - file.tell()))


class _Model:
    """`start` is where the weights begin in the file, if buffers are to give their positions."""

    def __init__(self, graph: UGraph, names: TensorNames, metadata: dict[str, str], start: int | None) -> None:
        self.names, self.start = names, start
        self.offsets: dict[Constant, int] = {}  # Of each buffer's bytes, from the end of the flatbuffer.
        self.size = 0
        self._builder = flatbuffers.Builder()
        self._buffers: dict[Constant, int] = {}
        self._codes: dict[tuple[str, int], int] = {}
        self._graphs = [graph]
        self._shared: dict[Hashable, int] = {}

        subgraphs = [_Subgraph(self, each) for each in self._graphs]  # The list grows on the way.
        entries = [
            self.table("Metadata", name=key, buffer=self.buffer(Constant.of(np.frombuffer(_utf8(value), np.uint8))))
            for key, value in (graph.metadata | metadata).items()
        ]
        model = self.table(
            "Model",
            version=_SCHEMA_VERSION,
            operator_codes=self.tables([self._code_table(*code) for code in self._codes]),
            subgraphs=self.tables([each.table for each in subgraphs]),
            description="nnport",
            buffers=self.tables([self.table("Buffer"), *map(self._buffer_table, self._buffers)]),
            metadata=self.tables(entries),
            signature_defs=self.tables([subgraphs[0].signature()]),
        )
        self._builder.Prep(_ALIGNMENT, 0)  # With that, the flatbuffer's length is a multiple of it.
        self._builder.Finish(model, IDENTIFIER)
        self.head = bytes(self._builder.Output())

    def table(self, kind: str, **fields: Any) -> int:
        """Fields go by the schema's names. Texts and arrays are stored first, and None is left out."""
        values = {name: self._stored(value) for name, value in fields.items() if value is not None}
        declared = SCHEMA.fields(kind)
        self._builder.StartObject(max([each.slot + 1 for each in declared.values()], default=0))
        for name, value in values.items():
            slot, stored_as, default = declared[name]
            flavour = stored_as.title() if stored_as in SCALARS else "UOffsetTRelative"
            getattr(self._builder, f"Prepend{flavour}Slot")(slot, value, default or 0)
        return int(self._builder.EndObject())

    def _stored(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._builder.CreateSharedString(_utf8(value))
        if not isinstance(value, np.ndarray):
            return value
        if (key := (value.dtype, value.tobytes())) not in self._shared:
            self._shared[key] = self._builder.CreateNumpyVector(value.reshape(-1))
        return self._shared[key]

    def tables(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())

    def buffer(self, constant: Constant | None) -> int:
        """Its index. The first buffer is the empty one."""
        if constant is None or not constant.size:
            return 0
        is_text = constant.dtype == dtypes.STRING
        stored = strings.packed(constant, counts_the_head=True) if is_text else constant.contents
        return self._buffers.setdefault(stored, len(self._buffers) + 1)

    def _buffer_table(self, constant: Constant) -> int:
        offset = self.offsets[constant] = _aligned(self.size + 4, _ALIGNMENT)  # A vector's length comes before it.
        self.size = _aligned(offset + constant.nbytes, 4)
        if self.start is not None:
            return self.table("Buffer", offset=self.start + offset, size=constant.nbytes)
        return self.table("Buffer", data=4 - min(offset, MOST_BYTES))  # The builder counts back from the end.

    def code(self, op: OperationInfo) -> int:
        return self._codes.setdefault((op.op_type, version_of(op)), len(self._codes))

    def _code_table(self, op_type: str, version: int) -> int:
        number = OPERATORS.index(op_type if op_type in BUILTINS else "CUSTOM")
        return self.table(
            "OperatorCode",
            builtin_code=number,
            deprecated_builtin_code=min(number, OPERATORS.index("PLACEHOLDER_FOR_GREATER_OP_CODES")),
            custom_code=None if op_type in BUILTINS else op_type,
            version=version,
        )

    def options(self, op: OperationInfo) -> dict[str, Any]:
        """An operator's fields that hold its options."""
        if op.op_type not in BUILTINS:
            return {"custom_options": np.frombuffer(op.attrs["custom_options"], np.uint8)}
        if (table := table_of(op.op_type)) is None:
            return {}
        given = {name: value for name, value in op.attrs.items() if not name.endswith(("_quantization", "variables"))}
        options = self.table(table.kind, **dict(itertools.starmap(self._option, given.items())))
        return {"builtin_options_type": table.number, "builtin_options": options}

    def _option(self, name: str, value: Any) -> tuple[str, Any]:
        if isinstance(value, UGraph):
            self._graphs.append(value)
            return f"{name}_index", len(self._graphs) - 1
        if name in ENUMS:
            return name, ENUMS[name].index(value)
        return name, TYPE_NUMBERS[value] if name in TYPE_FIELDS else _ints(value) if type(value) is tuple else value


class _Subgraph:
    def __init__(self, model: _Model, graph: UGraph) -> None:
        self._model, self._graph = model, graph
        self._indices: dict[Hashable, int] = {}
        self._tensors: list[int] = []
        self._qparams = {x: each for op in graph.operations for x, each in zip(*_with_qparams(op)) if x and each}
        inputs = _ints(map(self._index, graph.inputs))
        operators = list(map(self._operator, graph.topological_order()))
        outputs = _ints(map(self._index, graph.outputs))
        self.table = model.table(
            "SubGraph",
            tensors=model.tables(self._tensors),
            inputs=inputs,
            outputs=outputs,
            operators=model.tables(operators),
            name=None if graph.parent else "main",
        )

    def signature(self) -> int:
        model = self._model

        def entries(ports: list[TensorInfo]) -> int:
            maps = [model.table("TensorMap", name=model.names.of(x), tensor_index=self._index(x)) for x in ports]
            return model.tables(maps)

        inputs, outputs = entries(self._graph.inputs), entries(self._graph.outputs)
        return model.table("SignatureDef", inputs=inputs, outputs=outputs, signature_key=SIGNATURE)

    def _operator(self, op: OperationInfo) -> int:
        inputs = [self._index(x, qparams_at(op, "input", at)) if x else _OMITTED for at, x in enumerate(op.inputs)]
        for at, dtype, sizes in op.attrs.get("variables", ()):
            inputs += [_OMITTED] * (at + 1 - len(inputs))
            inputs[at] = self._add(TensorInfo("", dtype, sizes), qparams_at(op, "input", at), is_variable=True)
        intermediates = [
            self._add(TensorInfo("", each.zero_point.dtype if each else dtypes.FLOAT32, (0,)), each)
            for each in op.attrs.get("intermediate_quantization", ())
        ]
        return self._model.table(
            "Operator",
            intermediates=_ints(intermediates) if intermediates else None,
            opcode_index=self._model.code(op),
            inputs=_ints(inputs),
            outputs=_ints(map(self._index, op.outputs)),
            **self._model.options(op),
        )

    def _index(self, x: TensorInfo, read_as: QuantParams | None = None) -> int:
        """Equal constants are one tensor, unless operators read them with different quantization parameters."""
        qparams = self._qparams.get(x) if x.constant is None else read_as
        if (key := x if x.constant is None else (x.constant, qparams)) not in self._indices:
            self._indices[key] = self._add(x, qparams)
        return self._indices[key]

    def _add(self, x: TensorInfo, qparams: QuantParams | None, is_variable: bool = False) -> int:
        model, sizes = self._model, [dim if isinstance(dim, int) else -1 for dim in x.shape or ()]
        table = model.table(
            "Tensor",
            is_variable=is_variable,
            shape=_ints(map(abs, sizes)),
            shape_signature=_ints(max(size, -1) for size in sizes) if min(sizes, default=0) < 0 else None,
            has_rank=x.shape is not None,
            type=_RESOURCE if x.type == RESOURCE else TYPE_NUMBERS[x.dtype],
            buffer=model.buffer(x.constant),
            name=model.names.of(x) if x.constant is None else "",
            quantization=qparams and self._quantization(qparams),
        )
        self._tensors.append(table)
        return len(self._tensors) - 1

    def _quantization(self, qparams: QuantParams) -> int:
        if qparams.block_size:
            half = Constant.derived(np.asarray, [qparams.scale], dtypes.FLOAT16, qparams.scale.shape)
            details = self._model.table(
                "BlockwiseQuantization",
                scales=self._index(TensorInfo(constant=half)),
                zero_points=_OMITTED,
                block_size=qparams.block_size,
            )
            return self._model.table("QuantizationParameters", details_type=BLOCKWISE, details=details)
        scale = qparams.scale.array().astype(np.float32).reshape(-1)
        return self._model.table(
            "QuantizationParameters",
            scale=scale,
            zero_point=np.broadcast_to(qparams.zero_point.array().astype(np.int64).reshape(-1), scale.shape),
            quantized_dimension=qparams.axis,
        )


def _with_qparams(op: OperationInfo) -> tuple[list[TensorInfo | None], list[QuantParams | None]]:
    roles = {"input": op.inputs, "output": op.outputs}
    qparams = [qparams_at(op, role, index) for role, tensors in roles.items() for index in range(len(tensors))]
    return [*op.inputs, *op.outputs], qparams


def _ints(values: Iterable[int]) -> dtypes.Array:
    return np.fromiter(values, np.int32)


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment
