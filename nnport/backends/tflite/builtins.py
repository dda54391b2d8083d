"""How TFLite's operators are built. Each is an opaque operation, whose attributes are its options as the schema names
them. `input_quantization` and `output_quantization` hold the parameters with which it reads and writes integers.

A mapping is `function(b, *inputs, **attributes)` and returns what replaces a core operator's results. It may build
builtins, and simpler core operators, which are mapped in their turn. Its inputs still have their core producers.
Where it returns None or raises `Unsupported`, the operator is expanded.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnport.backends.lowering import MappingBuilder
from nnport.backends.tflite.kernels import data_positions, kernel_of
from nnport.backends.tflite.tables import EARLY_MAPPINGS, MAPPINGS
from nnport.errors import Unsupported
from nnport.formats.tflite import TYPE_NUMBERS
from nnport.ir import Builder, DType, Operand, OperationInfo, TensorInfo, TensorType, dtypes
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.ops.steps import converted
from nnport.ir.patterns import OperationPattern, PatternLike, op

DOMAIN = "tflite"
RESOURCE = TensorType(dtypes.UNKNOWN, (), ("resource",))
maps, maps_early = MAPPINGS.register, EARLY_MAPPINGS.register

# The types that hold each value of another, narrowest first.
_WIDER = {
    **dict.fromkeys(["int8", "uint8", "int16", "uint16"], ("int32", "float32")),
    **dict.fromkeys(["float16", "bfloat16"], ("float32",)),
    "bool": ("uint8", "int32"),
    "uint32": ("int64",),
}


class BuiltinBuilder(MappingBuilder):
    def builtin(self, op_type: str, *inputs: Operand, like: TensorType | None = None, **options: Any) -> TensorInfo:
        """An operator's one result. Its type is that of the operation's own, unless `like` gives another."""
        return self.builtins(op_type, inputs, [like or self.op.output.type], **options)[0]

    def builtins(
        self, op_type: str, inputs: Sequence[Operand], types: Sequence[TensorType], **options: Any
    ) -> list[TensorInfo]:
        """All the results of an operator. Data of a type that its kernel lacks passes through a wider one."""
        tensors = _tensors(self, inputs)
        data = {index: x for index in data_positions(op_type, tensors) if (x := tensors[index])}
        given = next(iter(data.values())).dtype
        taken = _taken_as(op_type, given)
        if max(len(x.shape or ()) for x in data.values()) > (most := kernel_of(op_type).most_axes):
            raise Unsupported(f"TFLite's {op_type} takes at most {most} axes")
        for index, x in data.items():
            tensors[index] = converted(self, x, taken)
        wide = [kind._replace(dtype=taken) if kind.dtype == given else kind for kind in types]
        results = add_builtin(self, op_type, tensors, wide, options)
        return [self.cast(result, kind.dtype) for result, kind in zip(results, types)]

    def index(self, x: TensorInfo) -> TensorInfo:
        """Sizes and positions are int32."""
        return self.cast(x, dtypes.INT32)


def _taken_as(op_type: str, dtype: DType) -> DType:
    name, known = dtypes.describe(dtype), kernel_of(op_type).types.split()
    if name in known:
        return dtype
    if wider := [each for each in _WIDER.get(name, ()) if each in known]:
        return np.dtype(wider[0])
    raise Unsupported(f"TFLite's {op_type} has no kernel for {name}")


def _tensors(b: Builder, inputs: Sequence[Operand]) -> list[TensorInfo | None]:
    """Python's numbers are sizes and positions here."""
    return [
        x if x is None or isinstance(x, TensorInfo) else b.constant(x, None if hasattr(x, "dtype") else dtypes.INT32)
        for x in inputs
    ]


def add_builtin(
    b: Builder, op_type: str, inputs: Sequence[Operand], types: Sequence[TensorType], options: dict[str, Any]
) -> list[TensorInfo]:
    """An operator exactly as given."""
    results = b.opaque(op_type, DOMAIN, _tensors(b, inputs), options, types)
    for tensor in (*b.created[-1].inputs, *results):
        if tensor is not None:
            check_type(tensor)
    return results


def sizes_of(b: Builder, x: TensorInfo) -> TensorInfo:
    """A SHAPE, which the builder does not fold."""
    vector = TensorType(dtypes.INT32, (None if x.shape is None else x.rank,))
    return add_builtin(b, "SHAPE", [x], [vector], {"out_type": dtypes.INT32})[0]


def check_type(tensor: TensorInfo) -> None:
    if tensor.container and tensor.type != RESOURCE:
        raise Unsupported(f"TFLite has no {tensor.container[0].partition(':')[0]} values")
    if tensor.dtype not in TYPE_NUMBERS and tensor.type != RESOURCE:
        raise Unsupported(f"TFLite has no tensors of the type {dtypes.describe(tensor.dtype)}")


def map_directly(table: dict[str, str]) -> None:
    """Register operators that each become one builtin with the same inputs and attributes."""

    def mapping(b: BuiltinBuilder, *inputs: TensorInfo) -> TensorInfo:
        return b.builtin(table[b.op.op_type], *inputs, **b.op.attrs)

    maps(*table)(mapping)


def kinds(*op_types: str) -> list[str]:
    return [f"{DOMAIN}.{op_type}" for op_type in op_types]


def builtin(op_types: str, *operands: PatternLike) -> OperationPattern:
    """A pattern for any of these operators."""
    return op[kinds(*op_types.split())](*operands)


def is_custom(operation: OperationInfo) -> bool:
    """One that passes through from the source. Nothing is known of what it does."""
    return operation.domain == DOMAIN and "custom_options" in operation.attrs


def qparams_at(operation: OperationInfo, role: str, index: int) -> QuantParams | None:
    """Those of an "input" or an "output"."""
    parameters: Sequence[QuantParams | None] = operation.attrs.get(f"{role}_quantization", ())
    return parameters[index] if index < len(parameters) else None


def activation_of(operation: OperationInfo) -> str:
    return str(operation.attrs.get("fused_activation_function", "NONE"))
