"""The inputs, outputs and attributes of each core operator.

They are onnx's, and are kept in `signatures.json` because importing onnx would be a fifth of a small conversion.
"""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nnport.ir import dtypes
from nnport.ir.dtypes import DType
from nnport.ir.graph import TensorInfo

CORE_OPSET = 29
TABLE = Path(__file__).with_suffix(".json")
_DTYPE_BY_TYPE = {
    "tensor(bool)": dtypes.BOOL,
    "tensor(float)": dtypes.FLOAT32,
    "tensor(int32)": dtypes.INT32,
    "tensor(int64)": dtypes.INT64,
}
_MOST_INPUTS = 2**31 - 1


class Formal(NamedTuple):
    """An input or an output."""

    name: str
    type: str  # A type variable, or a type such as "tensor(int64)".
    option: str = "Single"  # Or "Optional"; or "Variadic", for a last one that repeats.


class Signature:
    def __init__(
        self,
        name: str,
        inputs: Sequence[Sequence[str]],
        outputs: Sequence[Sequence[str]],
        fewest_inputs: int,
        attributes: dict[str, Sequence[Any]],
    ) -> None:
        """An attribute has the number of its type, and then its default if there is one."""
        self.name = name
        self.inputs, self.outputs = [Formal(*each) for each in inputs], [Formal(*each) for each in outputs]
        is_variadic = any(each.option == "Variadic" for each in self.inputs)
        self.input_counts = range(fewest_inputs, 1 + (_MOST_INPUTS if is_variadic else len(inputs)))
        self.required_inputs = [index for index, each in enumerate(self.inputs) if each.option == "Single"]
        self.attribute_types: dict[str, int] = {name: kind for name, (kind, *_) in attributes.items()}
        self.defaults = {
            name: tuple(value) if isinstance(value, list) else value
            for name, (_, *default) in attributes.items()
            for value in default
        }

    def literal_dtype(self, index: int, inputs: Sequence[object]) -> DType | None:
        """The type for a Python number at an input: that of a tensor which must have the same, if there is one."""
        wanted = self.input_type(index)
        for position, other in enumerate(inputs):
            if isinstance(other, TensorInfo) and self.input_type(position) == wanted:
                return other.dtype
        if self.name == "Pow" and isinstance(inputs[0], TensorInfo):
            return inputs[0].dtype
        return dtype_named(wanted)

    def is_optional_output(self, index: int) -> bool:
        return self.outputs[min(index, len(self.outputs) - 1)].option == "Optional"

    def input_type(self, index: int) -> str:
        return self.inputs[min(index, len(self.inputs) - 1)].type


def dtype_named(type_name: str) -> DType | None:
    """For the types that operators fix, such as "tensor(int64)"."""
    return _DTYPE_BY_TYPE.get(type_name)


@functools.cache
def signature(op_type: str) -> Signature | None:
    """None if the core opset has no such operator."""
    return Signature(op_type, *_rows()[op_type]) if op_type in _rows() else None


@functools.cache
def _rows() -> dict[str, list[Any]]:
    return dict(json.loads(TABLE.read_bytes()))
