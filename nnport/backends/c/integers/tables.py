"""Any function of one 8-bit tensor's elements is a table of 256 values."""

import numpy as np

from nnport.backends.c.formulas import Formula
from nnport.backends.c.nests import Nest, View, add_nests, contiguous
from nnport.ir import Array, Builder, TensorInfo
from nnport.ir.analysis.operands import is_single
from nnport.ir.analysis.quantization import is_per_tensor
from nnport.ir.ops import families
from nnport.ir.ops.registry import expand

_MOST_OPERATIONS = 64


def tabulated(x: TensorInfo) -> tuple[TensorInfo, Array] | None:
    """The int8 tensor of which this one is such a function, and the function's values from -128 on."""
    b, values, sources = Builder(), dict[TensorInfo, TensorInfo](), set[TensorInfo]()
    budget = iter(range(_MOST_OPERATIONS))

    def evaluated(tensor: TensorInfo) -> TensorInfo | None:
        if tensor.constant is not None:
            return b.constant(tensor.constant.reshaped(())) if is_single(tensor) else None
        if tensor in values:
            return values[tensor]
        if (op := tensor.producer) is None or next(budget, None) is None:
            return None
        if op.kind == "DequantizeLinear" and is_per_tensor(op) and op.input(0).constant is None:
            sources.add(op.input(0))
            values[op.input(0)] = b.constant(np.arange(-128, 128).astype(op.input(0).dtype))
        elif op.kind not in families.ELEMENTWISE | {"DequantizeLinear"}:
            return None
        inputs = [each and evaluated(each) for each in op.inputs]
        if inputs.count(None) > op.inputs.count(None):
            return None
        is_dequantizer = op.kind == "DequantizeLinear"  # The builder folds only its expansion.
        values[tensor] = (expand(b, op.kind, inputs, op.attrs) if is_dequantizer else b.repeat(op, inputs))[0]
        return values[tensor]

    result = evaluated(x)
    if result is None or result.constant is None or [each.dtype for each in sources] != [np.int8]:
        return None
    return sources.pop(), result.value


def looked_up(b: Builder, x: TensorInfo, table: Array, sizes: tuple[int, ...]) -> TensorInfo:
    """The formula reads the table's middle, and goes on from there."""
    everywhere, middle = contiguous(x.sizes), View((0,) * x.rank, 128)
    nest = Nest(x.sizes, Formula("(&{1})[{0}]", table.dtype, (0, 1)), (everywhere, middle), everywhere)
    return add_nests(b, "Table", [nest], [x, b.constant(table)], table.dtype, sizes)
