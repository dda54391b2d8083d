"""The reductions that the runtime would wrongly fuse with the layers after them."""

from nnport.backends.openvino.neighbours import (
    ARITHMETIC,
    MOVES,
    REDUCTIONS,
    chain,
    is_long_sum,
    is_wider,
    normalizes,
    readers_past,
    reads_a_vector,
)
from nnport.ir import OperationInfo, dtypes, shapes


def is_fused_before_rounding(op: OperationInfo) -> bool:
    """Arithmetic after a reduction of integers is computed in floats with it, and may read beyond its operand."""
    if op.op_type not in REDUCTIONS or not dtypes.is_integer(op.output.dtype):
        return False
    readers = readers_past(op.output, {"Convert", *MOVES})
    merged = {"ReduceMean"} & {op.op_type}  # Two means would become one, and round once.
    return any(user.op_type in {"Abs", "Negative", *ARITHMETIC, *merged} for user in readers)


def is_misfused_reduction(op: OperationInfo) -> bool:
    x, y = op.input(0), op.output
    if x.shape is None:
        return False
    is_quantized = any(each.op_type == "FakeQuantize" for each in chain(y, moves=True))
    if is_quantized and op.op_type in ("ReduceMax", "ReduceMin"):
        return True  # The extreme so far would be kept in 8 bits, before it is scaled.
    if (x.rank == 3 or (is_quantized and y.rank < x.rank)) and any(map(reads_a_vector, chain(y))):
        return True  # The vector would be laid along the wrong axis.
    if not shapes.is_static(y.shape) and any(reads_a_vector(each) and is_wider(each, y) for each in chain(y)):
        return True  # The result would keep the size that it has before the vector.
    if _centres_by_two_means(op):
        return True
    if op.op_type in ("ReduceMean", "ReduceSum") and any(user.op_type == op.op_type for user in y.consumers):
        return True  # Two short sums would become one long one.
    if op.op_type == "ReduceMean" and normalizes(op) and is_long_sum(x, op.input(1)):
        return True  # It would become an MVN.
    # This would be taken for a normalization or a softmax, although the reduced axes are gone.
    users = [user for user in (*y.consumers, *chain(y)) if user.op_type in ("Divide", "Multiply", "Subtract")]
    return y.rank < x.rank and any(len(user.output.shape or ()) == x.rank for user in users)


def _centres_by_two_means(op: OperationInfo) -> bool:
    """Whether a tensor is also centred along other axes. A normalization would be made of both, with one's axes."""
    means = [user for user in op.input(0).consumers if user.op_type == "ReduceMean" and normalizes(user)]
    return op in means and any(other.input(1).constant != op.input(1).constant for other in means)
