"""Products of matrices, and what the runtime fuses with them."""

import functools
import math

from nnport.backends import x86
from nnport.backends.openvino import neighbours
from nnport.backends.openvino.layers import LayerBuilder
from nnport.backends.openvino.mappings.arithmetic import is_narrow
from nnport.backends.openvino.mappings.linear import matmul
from nnport.backends.openvino.neighbours import (
    before_chain,
    consumers_through,
    is_constant,
    post_ops,
)
from nnport.backends.openvino.workarounds.integers import EXACT_IN_FLOAT32, integer_range, stays_an_integer
from nnport.backends.openvino.workarounds.remedies import (
    barrier_after,
    on_layers,
    on_operators,
)
from nnport.errors import Unsupported
from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.quantization import as_stored
from nnport.ir.rewriting import Replacement
from nnport.ir.search import reachable

_MOST_PARTS = 256
_MOST_TERMS = 1 << 27
_NARROWEST_BLOCK = 24  # Of the columns that a kernel computes at once, with AVX2.
_IN_ATTENTION = neighbours.ELEMENTWISE | {"Select"}  # What its joint kernel takes in.


@on_operators("MatMul")
def integer_product_in_floats(b: Builder, op: OperationInfo) -> Replacement:
    """Integers are multiplied as float32, whose digits a long sum of narrow ones exceeds."""
    x, y = op.reads()
    left, right = (integer_range(x), integer_range(y)) if stays_an_integer(op.output) else (None, None)
    if left is None or right is None or not x.shape or not y.shape or not isinstance(terms := x.shape[-1], int):
        return None
    step = EXACT_IN_FLOAT32 // max(max(map(abs, left)) * max(map(abs, right)), 1)
    if not step < terms <= step * _MOST_PARTS:
        return None

    def part(start: int) -> TensorInfo:
        columns = b.Slice(x, [start], [start + step], [-1])
        return b.MatMul(columns, b.Slice(y, [start], [start + step], [max(y.rank - 2, 0)]))

    return functools.reduce(b.Add, map(part, range(0, terms, step)))


@on_operators("MatMul")
def wide_integer_product(b: Builder, op: OperationInfo) -> Replacement:
    """Integers of 32 bits are multiplied as float32 too, where one product may have too many digits."""
    x, y = op.reads()
    if not stays_an_integer(op.output) or is_narrow(x):
        return None
    left, right = integer_range(x), integer_range(y)
    if left and right and max(map(abs, left)) * max(map(abs, right)) <= EXACT_IN_FLOAT32 // _MOST_PARTS:
        return None
    rows = b.Unsqueeze(x, [-1]) if y.rank > 1 else x
    terms = b.Mul(rows, b.Unsqueeze(y, [-3]) if x.rank > 1 and y.rank > 1 else y)
    if math.prod(dim for dim in terms.dims if isinstance(dim, int)) > _MOST_TERMS:
        raise Unsupported("OpenVINO multiplies integers as float32, and this product is too large to spell out")
    return b.ReduceSum(terms, [-2 if y.rank > 1 else -1], keepdims=0)


@on_operators("MatMul")
def product_with_constant_vector(b: Builder, op: OperationInfo) -> Replacement:
    """A factor after the product with a constant vector joins that along the wrong axis."""
    x, y = op.reads()
    return b.Squeeze(b.MatMul(x, b.Unsqueeze(y, [1])), [-1]) if as_stored(y).constant and y.rank == 1 else None


@on_operators("MatMul")
def quantized_weights_with_more_axes(b: Builder, op: OperationInfo) -> Replacement:
    """The kernel for quantized weights takes only a matrix."""
    x, y = op.reads()
    if y.constant or not as_stored(y).constant or len(x.shape or ()) < 2 or set(y.dims[:-2]) != {1}:
        return None
    product = b.MatMul(x, b.Squeeze(y, list(range(y.rank - 2))))
    return b.Unsqueeze(product, list(range(y.rank - x.rank))) if y.rank > x.rank else product


@on_operators("MatMul")
def broadcast_to_stacked_weights(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """A matrix of dynamic size times a stack of weights fails, or gives an empty result."""
    x, y = op.reads()
    stack = y.sizes[:-2] if as_stored(y).constant else ()
    if math.prod(stack) == 1 or len(x.shape or ()) < 2 or shapes.is_static(x.shape) or x.dims[-y.rank : -2] == stack:
        return None
    return matmul(b, b.Expand(x, [*stack, 1, 1]), y)


@on_layers("MatMul")
def empty_sum(b: Builder, op: OperationInfo) -> Replacement:
    """A product whose sums have no terms crashes."""
    is_empty = 0 in (op.input(0).shape or ()) and shapes.is_static(op.output.shape)
    return b.full(op.output.shape, 0, op.output.dtype) if is_empty else None


@barrier_after("MatMul")
def products_through_one_column(op: OperationInfo) -> bool:
    """The joint kernel of two products does not load where the first gives one column."""
    users = consumers_through(op.output, {"SoftMax", *neighbours.ELEMENTWISE})
    return op.output.dims[-1] == 1 and any(user.op_type == "MatMul" for user in users)


@barrier_after("MatMul", "ScaledDotProductAttention")
def column_after_attention(op: OperationInfo) -> bool:
    """In attention's joint kernel, a value for each row of the result is misplaced where the heads are wide."""
    if isinstance(width := op.output.dims[-1], int) and width <= _NARROWEST_BLOCK:
        return False
    after = [user for user in consumers_through(op.output, _IN_ATTENTION) if user.op_type in _IN_ATTENTION]
    others = {x for user in after for x in user.reads()} - {op.output, *[user.output for user in after]}
    return any(map(_may_be_a_column, others)) and (op.op_type != "MatMul" or _follows_a_softmax(op.input(0)))


def _may_be_a_column(x: TensorInfo) -> bool:
    return len(x.shape or ()) > 1 and x.dims[-2] != 1 and (x.dims[-1] == 1 or not isinstance(x.dims[-1], int))


def _follows_a_softmax(weights: TensorInfo) -> bool:
    passed = _IN_ATTENTION | neighbours.RESHAPES
    before = reachable([weights], lambda x: x.producer.reads() if x.producer and x.producer.op_type in passed else [])
    return any(neighbours.is_made_by(x, "SoftMax") for x in before)


@barrier_after("MatMul")
def slopes_after_product(op: OperationInfo) -> bool:
    """The slopes of a PReLU after a product are laid along the last axis."""
    return any(each.op_type == "PReLU" and neighbours.varies_by_row(each) for each in post_ops(op.output))


@barrier_after("MatMul")
def vector_after_product(op: OperationInfo) -> bool:
    """A vector after a product is taken for one value per output, whose axis and number must be plain."""
    y, uneven = op.output, not is_constant(op.input(1)) and len({len(each.shape or ()) for each in op.reads()}) > 1
    is_unclear = y.dims[-1] != 1 and (uneven or y.rank > 4 or not isinstance(y.dims[-1], int))
    return is_unclear and any(map(neighbours.reads_a_vector, post_ops(y)))


@barrier_after("FakeQuantize", processor=x86.VNNI)
def quantization_between_products(op: OperationInfo) -> bool:
    """The joint kernel of two quantized products of matrices is wrong where one has no bias."""
    after = op.output.consumers[0]
    if len(op.output.dims) > 2 or after.op_type != "MatMul":
        return False
    before = before_chain(op.input(0), {"SoftMax", *neighbours.ELEMENTWISE}).producer
    if before is None or before.op_type != "MatMul":
        return False
    return any(each.output.consumers[0].op_type != "Add" for each in (before, after))
