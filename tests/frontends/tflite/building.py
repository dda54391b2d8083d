"""Building small TFLite models with LiteRT's schema classes, which reach every option."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnport
from tests.harness import DEFAULT, check, load_litert


@dataclass(eq=False)
class Tensor:
    """`role` is "input", "constant", "weights" (with a channel axis, or none), "bias", "state" or "result"."""

    value: np.ndarray
    role: str = "input"
    scale: object = None
    zero: object = 0
    axis: int | None = None
    stored: dict = field(default_factory=dict)  # Fields of the flatbuffer's Tensor, to set as they are.
    data: bytes | None = None  # The buffer, if it is not the value's bytes.


def const(value, dtype=None, **fields):
    array = np.asarray(value, dtype)
    narrow = {"float64": np.float32, "int64": np.int32}.get(array.dtype.name, array.dtype)
    return Tensor(array if dtype or isinstance(value, np.ndarray) else array.astype(narrow), "constant", **fields)


def weights(value, axis=None):
    return Tensor(value, "weights", axis=axis)


def bias(value):
    return Tensor(value, "bias")


def state(*shape, dtype=np.float32, **fields):
    return Tensor(np.zeros(shape, dtype), "state", **fields)


def result(dtype=np.float32, shape=(), **fields):
    return Tensor(np.zeros(shape, dtype), "result", **fields)


def options(kind, /, **fields):
    return getattr(schema, f"{kind}OptionsT")(**fields)


class Model:
    def __init__(self):
        self.root = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.main = self.subgraph()

    def subgraph(self):
        return Subgraph(self.root)

    def bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def check(self, *feeds, **keywords):
        return check(self.bytes(), *feeds or [self.main.feed], **keywords)

    def check_calls(self, **keywords):
        """Three calls in a row, also of what the model's ONNX becomes when it is converted again."""
        feeds = [{name: np.roll(value, call) for name, value in self.main.feed.items()} for call in range(3)]
        want = list(map(load_litert(self.bytes()), feeds))
        fresh = load_litert(self.bytes())(feeds[-1])
        assert any(np.abs(a - b.astype(float)).max() > 2 * keywords.get("atol", 1e-4) for a, b in zip(fresh, want[-1]))
        graph = self.check(*feeds, **keywords)
        with tempfile.TemporaryDirectory() as folder:
            nnport.save(graph, path := Path(folder, "first.onnx"))
            assert len(check(path, *feeds, want=want, **keywords).states) == len(graph.states)
        return graph

    def check_refused(self, reason):
        with tempfile.TemporaryDirectory() as folder, pytest.raises(nnport.NnportError, match=reason):
            nnport.convert(self.bytes(), Path(folder, "model.onnx"))

    def operators(self):
        names = {number: name for name, number in vars(schema.BuiltinOperator).items()}
        return {code.customCode or names[code.builtinCode] for code in self.root.operatorCodes}

    def run(self, kernels=DEFAULT):
        return load_litert(self.bytes(), kernels)(self.main.feed)


class Subgraph:
    def __init__(self, root):
        self.root, self.number, self.indices, self.feed = root, len(root.subgraphs), {}, {}
        self.stored = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        root.subgraphs.append(self.stored)

    def input(self, value, **fields):
        tensor = Tensor(np.asarray(value), **fields)
        self.index(tensor)
        return tensor

    def index(self, tensor):
        if tensor is not None and tensor not in self.indices:
            self.indices[tensor] = len(self.stored.tensors)
            self.stored.tensors.append(self._stored(tensor))
            if tensor.role == "input":
                self.stored.inputs.append(self.indices[tensor])
                self.feed[self.stored.tensors[-1].name] = tensor.value
        return self.indices.get(tensor, -1)

    def _stored(self, tensor):
        stored = schema.TensorT(shape=list(tensor.value.shape), name=f"t{self.number}_{self.indices[tensor]}")
        stored.type, stored.isVariable = (
            getattr(schema.TensorType, tensor.value.dtype.name.upper()),
            tensor.role == "state",
        )
        if tensor.role in ("constant", "weights", "bias"):
            data = tensor.value.tobytes() if tensor.data is None else tensor.data
            stored.buffer = len(self.root.buffers)
            self.root.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        if tensor.scale is not None:
            scale = np.atleast_1d(np.float32(tensor.scale))
            zero = np.broadcast_to(tensor.zero, scale.shape).astype(np.int64)
            stored.quantization = schema.QuantizationParametersT(
                scale=scale, zeroPoint=zero, quantizedDimension=tensor.axis or 0
            )
        vars(stored).update(tensor.stored)
        return stored

    def op(self, name, inputs, options=None, outputs=np.float32, intermediates=()):
        """`options` are bytes for a custom operator. An output is a type or a `result`; a list gives a list."""
        inputs = [Tensor(each) if isinstance(each, np.ndarray) else each for each in inputs]
        results = [each if isinstance(each, Tensor) else result(each) for each in listed(outputs)]
        operator = schema.OperatorT(opcodeIndex=len(self.root.operatorCodes), inputs=list(map(self.index, inputs)))
        operator.outputs, operator.intermediates = list(map(self.index, results)), list(map(self.index, intermediates))
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        version = _VERSIONS.get(name, 1)
        self.root.operatorCodes.append(schema.OperatorCodeT(min(code, 127), custom, version, code))
        if isinstance(options, bytes | bytearray):
            operator.customOptions = list(options)
        elif options is not None:
            kind = type(options).__name__.removesuffix("T")
            union = "builtinOptions" if hasattr(schema.BuiltinOptions, kind) else "builtinOptions2"
            setattr(operator, union, options)
            setattr(operator, union + "Type", getattr(getattr(schema, "B" + union[1:]), kind))
        self.stored.operators.append(operator)
        return results if isinstance(outputs, list) else results[0]

    def finish(self, *outputs):
        self.stored.outputs = list(map(self.index, outputs))
        return self.number


_VERSIONS = {"BROADCAST_TO": 3, "FULLY_CONNECTED": 9}


def listed(value):
    return value if isinstance(value, list) else [value]


def single(name, inputs, options=None, outputs=np.float32, intermediates=()):
    """The model of one operator."""
    model = Model()
    model.main.finish(*listed(model.main.op(name, inputs, options, outputs, intermediates)))
    return model


def grid_for(arrays, dtype):
    """A scale and a zero point that cover the arrays. For int16 they are symmetric, as TFLite requires."""
    low, high = min(0, *[a.min() for a in arrays]), max(1e-3, *[a.max() for a in arrays])
    limits = np.iinfo(dtype)
    if dtype == np.int16:
        return max(-low, high) / limits.max, 0
    scale = (high - low) / 255
    return scale, round(limits.min - low / scale)


def quantized(tensor, dtype, scale, zero=0, axis=None):
    spread = np.reshape(scale, [-1 if each == axis else 1 for each in range(tensor.value.ndim)])
    value = np.clip(np.round(tensor.value / spread.astype(np.float64)) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return replace(tensor, value=np.asarray(value, dtype), scale=scale, zero=zero, axis=axis)


def packed(tensor, bits):
    """The tensor with its int8 values stored in fewer bits, the lowest first."""
    values = np.pad(tensor.value.ravel(), (0, -tensor.value.size % (8 // bits))).view(np.uint8) & 2**bits - 1
    data = (values.reshape(-1, 8 // bits) << np.arange(0, 8, bits)).sum(axis=1).astype(np.uint8).tobytes()
    return replace(tensor, data=data, stored={"type": getattr(schema.TensorType, f"INT{bits}")})


def symmetric(tensor, dtype=np.int8, top=127):
    others = tuple(axis for axis in range(tensor.value.ndim) if axis != tensor.axis)
    return quantized(tensor, dtype, np.abs(tensor.value).max(others) / top, axis=tensor.axis)
