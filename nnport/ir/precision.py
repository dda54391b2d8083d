"""What a model's file said of its weights' precision, which core operators do not, and storing weights as float16."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes

# Keys of a graph's metadata. The first says that weights were stored as float16 before their casts were folded.
HALF_WEIGHTS = "nnport.half_weights"
# The layers, of "Conv" and "MatMul", that quantize their float data at run time if their weights are int8. With
# "Blocks", so do the products whose weights are quantized in blocks, in every target.
DYNAMIC_RANGE = "nnport.dynamic_range"
# The model's own bilinear resizes are TFLite's integer kernel, with its coarse steps.
INTEGER_RESIZES = "nnport.integer_resizes"
FEWEST_HALVED = 64  # For fewer values, the operation that widens them takes more room than it saves.
_NEEDS_CONSTANTS = {"DequantizeLinear", "QuantizeLinear", "Resize"}

Uses: TypeAlias = list[tuple[OperationInfo, int]]
Widen: TypeAlias = Callable[[Builder, TensorInfo], TensorInfo]


def has_half_weights(graph: UGraph) -> bool:
    """Of a source graph too, where a constant may be an operation's attribute."""
    operations = list(graph.walk())
    values = [x.constant for op in operations for x in op.inputs if x is not None and x.constant is not None]
    values += [each for op in operations for each in op.attrs.values() if isinstance(each, Constant)]
    return any(each.size >= FEWEST_HALVED for each in values if each.dtype == dtypes.FLOAT16)


def float_constants(graph: UGraph, domain: str = "") -> dict[Constant, Uses]:
    """The float32 constants that an operation of the domain could as well read from another."""
    uses = defaultdict(list)
    for operation in graph.walk():
        if operation.domain == domain and operation.kind not in _NEEDS_CONSTANTS:
            for index, tensor in enumerate(operation.inputs):
                if tensor is not None and tensor.constant is not None and tensor.dtype == dtypes.FLOAT32:
                    uses[tensor.constant].append((operation, index))
    return uses


def _cast(b: Builder, half: TensorInfo) -> TensorInfo:
    """The builder would fold this Cast."""
    result = b.Cast(TensorInfo("", *half.type), to=dtypes.FLOAT32)
    b.created[-1].set_input(0, half)
    return result


def store_as_half(constant: Constant, uses: Iterable[tuple[OperationInfo, int]], widen: Widen = _cast) -> None:
    halved, widened = Constant.derived(np.asarray, [constant], dtypes.FLOAT16, constant.shape), {}
    for reader, index in uses:
        if reader.graph not in widened:
            b = Builder(reader.graph, reader.origin)
            (half := b.constant(halved)).inherit(reader.input(index))
            widened[reader.graph] = widen(b, half)
        reader.set_input(index, widened[reader.graph])


def fits_half(constant: Constant) -> bool:
    """Whether it loses nothing as float16."""
    values = constant.array()
    with np.errstate(over="ignore"):
        fits = np.array_equal(values.astype(np.float16), values)
    constant.release()
    return fits


def keep_half_weights(graph: UGraph, widen: Widen = _cast, domain: str = "") -> None:
    """Store as float16 each constant that loses nothing by it."""
    for constant, uses in float_constants(graph, domain).items():
        if constant.size >= FEWEST_HALVED and fits_half(constant):
            store_as_half(constant, uses, widen)


def in_half_if_exact(b: Builder, constant: Constant, widen: Widen = _cast) -> TensorInfo:
    if constant.dtype != dtypes.FLOAT32 or constant.size < FEWEST_HALVED or not fits_half(constant):
        return b.constant(constant)
    return widen(b, b.constant(Constant.derived(np.asarray, [constant], dtypes.FLOAT16, constant.shape)))


def may_round_data(graph: UGraph) -> bool:
    """Whether products with weights in blocks may quantize their data at run time."""
    return "Blocks" in graph.metadata.get(DYNAMIC_RANGE, "").split()
