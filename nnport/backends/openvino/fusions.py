"""The layers that the runtime would fuse into something that computes other numbers, or fails."""

from nnport.backends.openvino.layers import scalar
from nnport.backends.openvino.neighbours import (
    ARITHMETIC,
    ELEMENTWISE,
    REDUCTIONS,
    RESHAPES,
    before_chain,
    before_reshapes,
    chain,
    is_fixed,
    is_made_by,
    is_thin,
    is_wider,
    readers_past,
    reads_a_vector,
    varies_by_row,
    varies_in_space,
)
from nnport.backends.openvino.reduction_fusions import is_misfused_reduction
from nnport.ir import OperationInfo, TensorInfo, shapes


def is_overtaken(op: OperationInfo) -> bool:
    """The activation after a MaxPool moves into the convolution before it, even one that falls."""
    if op.op_type != "MaxPool":
        return False
    return is_made_by(before_chain(op.input(0)), "Convolution", "GroupConvolution") and _may_fall(op.output)


def shares_a_transposed_sequence(op: OperationInfo) -> bool:
    """A recurrent layer takes over the Transpose before it, and leaves a mere Reshape to every other reader."""
    if op.op_type not in ("GRUSequence", "LSTMSequence", "RNNSequence") or op.attrs["direction"] == "bidirectional":
        return False
    x = op.input(0)
    return is_made_by(before_chain(x), "Transpose") and sum(user.op_type != "ShapeOf" for user, _ in x.uses) > 1


def is_misfused(op: OperationInfo) -> bool:
    """Whether a layer has to be kept apart from those that read its result."""
    y = op.output
    if op.op_type in REDUCTIONS:
        return is_misfused_reduction(op)
    if "Convolution" in op.op_type and _scales_shared_weights(op):
        return True
    match op.op_type:
        case "Broadcast":  # The arithmetic moves in front of it, and a size of 0 becomes 1.
            return op.input(1).constant is None and len(y.uses) == 1 and y.consumers[0].op_type in ARITHMETIC
        case "Erf" | "Tanh":  # With constants that are only near a Gelu's, it would become one.
            return any(each.op_type == "Multiply" for each in chain(y)) and _adds_one(y.consumers[0])
        case "Concat":  # An Abs of a vector moves to its parts, and then holds for every reader.
            return y.rank == 1 and len(y.consumers) > 1 and any(user.op_type == "Abs" for user in y.consumers)
        case "Convert":  # A FakeQuantize would read the 16-bit integers themselves, which it cannot.
            wide = op.input(0).constant is None and op.input(0).dtype.name in ("int16", "uint16")
            return wide and any(each.op_type == "FakeQuantize" for each in chain(y))
        case "Convolution" | "GroupConvolution" if any(map(_may_broadcast, chain(y))):
            return True  # The sum would be computed in the convolution's memory, and keep its size.
        case "Convolution" | "GroupConvolution" if len(y.shape or ()) == 3 and any(map(_adds_an_open_size, chain(y))):
            return True  # Where the other summand turns out smaller, the sum would be empty.
        case "Convolution":  # Those of a split's parts become one grouped convolution, whatever their order.
            joined = any(user.op_type == "Concat" and user.input(0) is y for user in y.consumers)
            return joined and is_made_by(op.input(0), "Slice", "VariadicSplit")
        case "MatMul" if y.dims[-1] == 1:  # The joint kernel of two products does not load.
            return any(user.op_type == "MatMul" for user in readers_past(y, {"SoftMax", *ELEMENTWISE}))
        case "MatMul" if any(each.op_type == "PReLU" and varies_by_row(each) for each in chain(y)):
            return True  # The slopes would be laid along the last axis.
        case "MatMul":  # A vector after it is taken for one value per output, whose axis and number must be plain.
            uneven = not is_fixed(op.input(1)) and len({len(each.shape or ()) for each in op.reads()}) > 1
            return (uneven or y.rank > 4 or not isinstance(y.dims[-1], int)) and any(map(reads_a_vector, chain(y)))
        case "Divide" | "Multiply" if varies_in_space(op) and _is_convolved(y):
            return True  # Factors in the shape of the kernel would join the weights.
        case "Multiply" if _widens_by_a_constant(op, op.input(0)) and _widens_by_a_constant(op, op.input(1)):
            # Its factor would join a convolution's weights, and the data would lack channels.
            return _is_convolved(y)
        case "Divide" | "Multiply":  # As an RMS normalization, it would not grow to the shape of its weights.
            by_root = any(is_made_by(each, "Divide", "Power", "Sqrt") for each in op.reads())
            return by_root and any(_widens_by_a_constant(user, y) for user in y.consumers)
        case "Pad" if any(user.op_type == "Convolution" and is_thin(user.input(1)) for user in y.consumers):
            return True  # With pads of its own, that convolution reads data in their place.
        case "Pad":  # It joins the pads of the next layer, even where those are automatic, or cut the result.
            return any("Backprop" in user.op_type or "same" in user.attrs.get("auto_pad", "") for user in y.consumers)
        case "ReLU":  # With the negative half it becomes a PReLU, whose slope broadcasts by other rules.
            halved = any(other.op_type in ("Abs", "Multiply", "Negative") for other in op.input(0).consumers)
            return halved and any(user.op_type in ("Add", "Subtract") for user in y.consumers)
        case "Unsqueeze" if any(_repeats_one_element(user, y) for user in y.consumers):  # Both would be dropped.
            return True
        case "Reshape" if _drops_axes_between_transposes(op):  # All three would be taken for a change of layout.
            return True
        case "Reshape" | "Unsqueeze":  # Behind a reduction that keeps its axes, the new ones land in other places.
            return _only_adds_axes(op) and any(user.attrs.get("keep_dims") for user in readers_past(y, REDUCTIONS))
        case "Slice":  # It would be dropped, although GatherElements needs equal sizes.
            return any(user.op_type == "GatherElements" and user.input(0) is y for user in y.consumers)
        case "Transpose":  # It would become a view of the wrong memory, where a Concat or an output holds its input.
            readers = readers_past(before_reshapes(op.input(0)), RESHAPES)
            is_held = any(user.is_sink or _joins_in_place(user) for user in readers)
            return is_held and _moves_channels(op) and not all(user.is_sink for user in y.consumers)
        case "GRUCell" | "LSTMCell":  # A chain of cells becomes a sequence, even where one's result is the next's data.
            return any(user.op_type == op.op_type and user.input(1) is y for user in y.consumers)
        case "FakeQuantize":
            return _takes_factors_off_its_channels(op) or _joins_small_products(op)
    return False


def _scales_shared_weights(op: OperationInfo) -> bool:
    """A factor after a convolution would pass for the scale of its quantized weights, if others read those too."""
    weights = op.input(1)
    is_shared = weights.constant is None and is_fixed(weights) and len(weights.uses) > 1
    return is_shared and any(
        each.op_type in ("Divide", "Multiply", "Negative", "Subtract") for each in chain(op.output)
    )


def _is_convolved(x: TensorInfo) -> bool:
    return any("Convolution" in user.op_type for user in readers_past(x, {"Divide", "Multiply", "Negative", "Pad"}))


def _only_adds_axes(op: OperationInfo) -> bool:
    x, y = op.input(0), op.output
    if not shapes.is_static(x.shape) or x.rank >= y.rank:
        return False
    return [dim for dim in x.dims if dim != 1] == [dim for dim in y.dims if dim != 1]


def _drops_axes_between_transposes(op: OperationInfo) -> bool:
    x, y = op.input(0), op.output
    is_between = is_made_by(before_chain(x), "Transpose") and any(user.op_type == "Transpose" for user in y.consumers)
    return is_between and [dim for dim in x.shape or () if dim != 1] == [dim for dim in y.dims if dim != 1]


def _may_fall(x: TensorInfo) -> bool:
    """Whether an activation that is not monotonic follows, as one layer or spelled out."""
    for each in (x, *[op.output for op in chain(x)]):
        for user in each.consumers:
            if user.op_type in ("Abs", "Gelu", "HSwish", "Mish", "Swish") or user.attrs.get("alpha", 0) < 0:
                return True
            if user.op_type == "PReLU" and (user.input(1).constant is None or (user.input(1).value < 0).any()):
                return True
            if user.op_type in ("Maximum", "Multiply") and len(each.uses) > 1:
                return True
    return False


def _adds_one(op: OperationInfo) -> bool:
    return op.op_type == "Add" and any(abs((scalar(each) or 0) - 1) < 0.01 for each in op.reads())


def _widens_by_a_constant(op: OperationInfo, x: TensorInfo) -> bool:
    return op.op_type == "Multiply" and any(map(is_fixed, op.reads())) and is_wider(op, x)


def _adds_computed(op: OperationInfo) -> bool:
    return op.op_type in ("Add", "Subtract") and not any(map(is_fixed, op.reads()))


def _adds_an_open_size(op: OperationInfo) -> bool:
    if not _adds_computed(op) or shapes.is_static(op.output.shape):
        return False
    return not shapes.same(op.input(0).shape, op.input(1).shape)


def _may_broadcast(op: OperationInfo) -> bool:
    """Whether a sum of two computed tensors may stretch an axis of size 1 to a dynamic size."""
    if not _adds_computed(op):
        return False
    sizes = [zip(reversed(each.shape or ()), reversed(op.output.shape or ())) for each in op.reads()]
    return any(own == 1 and not isinstance(result, int) for pairs in sizes for own, result in pairs)


def _repeats_one_element(op: OperationInfo, x: TensorInfo) -> bool:
    """Whether this gathers a list from an axis of size 1."""
    if op.op_type != "Gather" or op.input(0) is not x or op.input(1).shape == ():
        return False
    return x.dims[int(op.input(2).value.item())] == 1


def _joins_in_place(op: OperationInfo) -> bool:
    shape = op.outputs[0].shape if op.op_type == "Concat" else None
    return shape is not None and all(dim == 1 for dim in shape[: op.attrs["axis"]])


def _moves_channels(transpose: OperationInfo) -> bool:
    order, rank = list(transpose.input(1).ints), transpose.output.rank
    return rank > 2 and order in ([0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)])


def _takes_factors_off_its_channels(op: OperationInfo) -> bool:
    """The factors after a FakeQuantize join it, and the layer before it takes them for one per channel."""
    x = before_chain(op.input(0))
    if is_made_by(x, "MatMul"):
        return any(each.op_type in ("Divide", "Multiply") and varies_by_row(each) for each in chain(op.output))
    return is_made_by(x, "Convolution", "GroupConvolution") and any(map(varies_in_space, chain(op.output)))


def _joins_small_products(op: OperationInfo) -> bool:
    """Whether this quantizes between two products of matrices, one without a bias. Their joint kernel is wrong."""
    after = op.output.consumers[0]
    if len(op.output.dims) > 2 or after.op_type != "MatMul":
        return False
    before = before_chain(op.input(0), {"SoftMax", *ELEMENTWISE}).producer
    if before is None or before.op_type != "MatMul":
        return False
    return any(each.output.consumers[0].op_type != "Add" for each in (before, after))
