"""How a mapping builds OpenVINO's layers.

A mapping is `function(b, *inputs, **attributes)` and returns what replaces a core operator's results. It may build
layers, and simpler core operators, which are mapped in their turn. Its inputs still have their core producers, so it
can take one of those into its own layer. Where it returns None or raises `Unsupported`, the operator is expanded.
"""

from collections.abc import Sequence
from typing import Any

from nnport.backends.lowering import MappingBuilder
from nnport.backends.openvino.tables import MAPPINGS
from nnport.errors import Unsupported
from nnport.formats import openvino_ir
from nnport.ir import Builder, Operand, TensorInfo, TensorType, dtypes

maps = MAPPINGS.register


class LayerBuilder(MappingBuilder):
    """A layer is an opaque operation of the same graph."""

    def layer(self, kind: str, *inputs: Operand, like: TensorType | None = None, **attrs: Any) -> TensorInfo:
        """A layer's one result. Its type is that of the operation's own, unless `like` gives another."""
        return self.layers(kind, inputs, [like or self.op.output.type], **attrs)[0]

    def layers(
        self, kind: str, inputs: Sequence[Operand], types: Sequence[TensorType], **attrs: Any
    ) -> list[TensorInfo]:
        """All the results of a layer."""
        return add_layer(self, kind, inputs, types, attrs)

    def wants(self, index: int) -> bool:
        """Whether anything reads one of the operation's results."""
        return index < len(self.op.outputs) and bool(self.op.outputs[index].uses)


def add_layer(
    b: Builder, kind: str, inputs: Sequence[Operand], types: Sequence[TensorType], attrs: dict[str, Any]
) -> list[TensorInfo]:
    tensors = [each if isinstance(each, TensorInfo) else b.constant(each) for each in inputs if each is not None]
    results = b.opaque(kind, openvino_ir.DOMAIN, tensors, attrs, types)
    for tensor in (*tensors, *results):
        openvino_ir.check_type(tensor)
        if tensor.dtype == dtypes.STRING and kind not in openvino_ir.ON_STRINGS:
            raise Unsupported("OpenVINO only reshapes, joins and gathers strings")
    return results


def convert(b: Builder, x: TensorInfo, dtype: dtypes.DType) -> TensorInfo:
    """Unlike a Cast, this leaves a constant as it is stored."""
    return add_layer(b, "Convert", [x], [x.type._replace(dtype=dtype)], {"destination_type": dtype})[0]


def shape_of(b: Builder, x: TensorInfo) -> TensorInfo:
    sizes = TensorType(dtypes.INT64, (None if x.shape is None else x.rank,))
    return add_layer(b, "ShapeOf", [x], [sizes], {"output_type": dtypes.INT64})[0]


def map_directly(table: dict[str, str], **fixed: Any) -> None:
    """Register operators that each become one layer with the same inputs and attributes."""

    def mapping(b: LayerBuilder, *inputs: TensorInfo) -> TensorInfo:
        return b.layer(table[b.op.op_type], *inputs, **b.op.attrs, **fixed)

    maps(*table)(mapping)


def scalar_value(tensor: TensorInfo | None) -> Any:
    """The value of a constant with one element; None for anything else."""
    return tensor.value.item() if tensor and tensor.constant is not None and tensor.constant.size == 1 else None
