"""Reductions, and what the runtime fuses with them."""

import functools
import itertools
import math
from collections.abc import Iterator

from nnport.backends.openvino import neighbours
from nnport.backends.openvino.layers import add_layer
from nnport.backends.openvino.mappings.arithmetic import is_narrow
from nnport.backends.openvino.neighbours import (
    consumers_through,
    is_constant,
    post_ops,
)
from nnport.backends.openvino.workarounds.integers import EXACT_IN_FLOAT32, integer_range, stays_an_integer
from nnport.backends.openvino.workarounds.remedies import (
    BEFORE_2026,
    barrier_after,
    barrier_before,
    on_layers,
    read_through,
)
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.rewriting import Replacement

_MOST_POOLED = 128 * 128
_barrier = functools.partial(
    barrier_after, precondition=lambda op: op.output.shape and op.output.uses and op.input(0).shape is not None
)


@on_layers("ReduceSum")
def integer_sum_in_floats(b: Builder, op: OperationInfo) -> Replacement:
    """Integers are reduced as float32, though a running sum is exact."""
    x, axes = op.reads()
    if axes.constant is None or not stays_an_integer(op.output) or not _may_be_large(x, axes):
        return None
    for axis in axes.ints:  # The added zero is the empty sum.
        x = b.Slice(b.CumSum(b.Pad(x, [0, 1], None, [axis]), axis, reverse=1), [0], [1], [axis])
    return x if op.attrs["keep_dims"] else b.Squeeze(x, axes)


def _may_be_large(x: TensorInfo, axes: TensorInfo) -> bool:
    limits, count = integer_range(x), x.shape and shapes.product([x.dims[axis] for axis in axes.ints])
    if limits == (0, 1) or x.elements is not None:  # A count, or a sum of sizes.
        return False
    return limits is None or not isinstance(count, int) or max(map(abs, limits)) * count > EXACT_IN_FLOAT32


@on_layers("ReduceMean")
def integer_mean_in_floats(b: Builder, op: OperationInfo) -> Replacement:
    """Integers are averaged as float32."""
    x, axes = op.reads()
    if is_narrow(x) or axes.constant is None or not stays_an_integer(op.output) or not _may_be_large(x, axes):
        return None
    count = b.cast(b.Max(b.ReduceProd(b.Gather(b.Shape(x), axes), keepdims=0), 1), x.dtype)
    # Their sum could overflow, so the quotients and the remainders are summed apart.
    quotients = b.Div(x, count)
    whole, rest = (
        b.ReduceSum(each, axes, keepdims=int(op.attrs["keep_dims"]))
        for each in (quotients, b.Sub(x, b.Mul(quotients, count)))
    )
    mean, rest = b.Add(whole, b.Div(rest, count)), b.Mod(rest, count, fmod=1)
    return b.Sub(mean, b.Where(b.Less(b.Mul(b.Sign(mean), rest), 0), b.Sign(mean), 0))  # Towards zero.


@on_layers("ReduceMean")
def integer_mean_of_rank_6(b: Builder, op: OperationInfo) -> Replacement:
    """Beyond rank 5, a mean of integers is rounded otherwise."""
    x, axes = op.reads()
    if not dtypes.is_integer(x.dtype) or len(x.shape or ()) <= 5:
        return None
    total = b.ReduceSum(b.cast(x, dtypes.INT32), axes, keepdims=int(op.attrs["keep_dims"]))
    return b.cast(b.Div(total, b.cast(b.ReduceProd(b.Gather(b.Shape(x), axes), keepdims=0), dtypes.INT32)), x.dtype)


@on_layers("ReduceMean")
def stale_channel_means(b: Builder, op: OperationInfo) -> Replacement:
    """For a batch of images with few channels, each channel's mean includes the sums of the call before."""
    x, axes = op.reads()
    is_batch = len(x.shape or ()) in (4, 5) and x.dims[0] != 1
    if not is_batch or axes.constant is None or set(axes.ints) != set(range(x.rank)) - {1}:
        return None
    means = b.ReduceMean(b.Reshape(x, [0, 0, -1]), [0, 2], keepdims=0)
    return b.reshape(means, 1, -1, *[1] * (x.rank - 2)) if op.attrs["keep_dims"] else means


@on_layers("ReduceMean", "ReduceSum")
def long_sum(b: Builder, op: OperationInfo) -> Replacement:
    """Images with their channels last get one running sum over all their axes, in which float32 drops terms."""
    x, axes = op.reads()
    if not dtypes.is_float(x.dtype) or x.shape is None or axes.constant is None or not neighbours.is_long_sum(x, axes):
        return None
    if len(spread := [axis for axis in axes.ints if x.dims[axis] != 1]) < 2 or _is_modest_pool(op):
        return None
    (first,) = b.apply(op.op_type, [x, [max(spread)]])
    return b.apply(op.op_type, [first, axes], {"keepdims": int(op.attrs["keep_dims"])})


def _is_modest_pool(op: OperationInfo) -> bool:
    """A layer with weights, unlike a normalization, does not magnify what a somewhat longer sum loses."""
    users = {user.op_type for user in consumers_through(op.output, neighbours.RESHAPES)}
    return users <= {*neighbours.RESHAPES, *neighbours.WEIGHTED} and _terms(op.input(0), op.output) <= _MOST_POOLED


def _terms(x: TensorInfo, reduced: TensorInfo) -> float:
    count = shapes.quotient(shapes.product(x.dims), shapes.product([None] if reduced.shape is None else reduced.shape))
    return count if isinstance(count, int) else math.inf


def _summed_alone(b: Builder, x: TensorInfo) -> TensorInfo:
    """A copy by a running sum along a new axis. Arithmetic with a scalar would move in front of a ShuffleChannels."""
    raised = x.type._replace(shape=(1, *x.dims))
    (y,) = add_layer(b, "Unsqueeze", [x, [0]], [raised], {})
    (y,) = add_layer(b, "CumSum", [y, 0], [raised], {"exclusive": False, "reverse": False})
    return add_layer(b, "Squeeze", [y, [0]], [x.type], {})[0]


@on_layers(*neighbours.REDUCTIONS, stage="fusion", remedy=lambda op: read_through(_summed_alone, op.output))
def arithmetic_after_integer_reduction(op: OperationInfo) -> bool:
    """Arithmetic after a reduction of integers is computed in floats with it, and may read beyond its operand."""
    if op.output.shape is None or not dtypes.is_integer(op.output.dtype):
        return False
    readers = consumers_through(op.output, {"Convert", *neighbours.DATA_MOVEMENT})
    merged = {"ReduceMean"} & {op.op_type}  # Two means would become one, and round once.
    return any(user.op_type in {"Abs", "Negative", *neighbours.ARITHMETIC, *merged} for user in readers)


@_barrier("ReduceMax", "ReduceMin")
def quantized_extreme(op: OperationInfo) -> bool:
    """Before a quantization, the extreme so far is kept in 8 bits, before it is scaled."""
    return _is_quantized(op.output)


@barrier_before("ReduceMax", "ReduceMin", stage="memory", versions=BEFORE_2026)
def extreme_of_two_parts(op: OperationInfo) -> bool:
    """The extreme of two joined tensors becomes that of each pair of their elements."""
    joined = op.input(0).made_by("openvino.Concat")
    return joined is not None and len(joined.inputs) == 2


@_barrier(*neighbours.REDUCTIONS)
def vector_after_reduction(op: OperationInfo) -> bool:
    """A vector after a reduction of rank 3, or after a quantized one that drops axes, is laid along the wrong axis."""
    x, y = op.input(0), op.output
    is_misread = x.rank == 3 or (y.rank < x.rank and _is_quantized(y))
    return is_misread and any(map(neighbours.reads_a_vector, _fused_with(y)))


@_barrier(*neighbours.REDUCTIONS)
def vector_widens_reduction(op: OperationInfo) -> bool:
    """A reduction's result of dynamic size keeps that size, though a vector after it widens it."""
    with_vectors = filter(neighbours.reads_a_vector, _fused_with(op.output))
    return not shapes.is_static(op.output.shape) and any(neighbours.is_wider(each, op.output) for each in with_vectors)


def _is_quantized(y: TensorInfo) -> bool:
    return any(each.op_type == "FakeQuantize" for each in post_ops(y, moves=True))


def _fused_with(y: TensorInfo) -> Iterator[OperationInfo]:
    """A reduction's kernel takes in no post-op that reads a second computed tensor, nor what follows one."""
    return itertools.takewhile(lambda op: sum(not is_constant(x) for x in set(op.reads())) == 1, post_ops(y))


@_barrier("ReduceMean")
def centred_by_two_means(op: OperationInfo) -> bool:
    """Where a tensor is centred along different axes, one normalization is made of both means."""
    means = [user for user in op.input(0).consumers if user.op_type == "ReduceMean" and neighbours.normalizes(user)]
    return op in means and any(other.input(1).constant != op.input(1).constant for other in means)


@_barrier("ReduceMean", "ReduceSum")
def merged_sums(op: OperationInfo) -> bool:
    """Two short sums become one long one."""
    sums = [user.output for user in op.output.consumers if user.op_type == op.op_type]
    return any(_terms(op.input(0), total) > neighbours.MOST_TERMS for total in sums)


@_barrier(*neighbours.REDUCTIONS)
def dropped_axes_normalized(op: OperationInfo) -> bool:
    """A reduction is taken for part of a normalization or a softmax, although its axes are gone."""
    x, y = op.input(0), op.output
    users = [user for user in (*y.consumers, *post_ops(y)) if user.op_type in ("Divide", "Multiply", "Subtract")]
    return y.rank < x.rank and any(len(user.output.shape or ()) == x.rank for user in users)
