"""Elementwise and shape layers that the runtime fuses into something that computes other numbers, or fails."""

from nnport.backends.openvino import neighbours
from nnport.backends.openvino.layers import LayerBuilder, scalar_value
from nnport.backends.openvino.neighbours import before_chain, consumers_through, is_made_by, post_ops
from nnport.backends.openvino.workarounds.remedies import barrier_after, barrier_before, on_layers
from nnport.ir import OperationInfo, shapes
from nnport.ir.analysis.quantization import as_stored
from nnport.ir.rewriting import Replacement


@barrier_after("Broadcast")
def arithmetic_before_broadcast(op: OperationInfo) -> bool:
    """Arithmetic moves in front of a Broadcast, and a size of 0 becomes 1."""
    is_dynamic = op.input(1).constant is None
    return is_dynamic and len(op.output.uses) == 1 and op.output.consumers[0].op_type in neighbours.ARITHMETIC


@barrier_after("Erf", "Tanh")
def nearly_gelu(op: OperationInfo) -> bool:
    """A formula whose constants are only near a Gelu's becomes one."""
    after = list(post_ops(op.output))
    adds_one = any(
        abs((scalar_value(x) or 0) - 1) < 0.01 for add in after[:1] if add.op_type == "Add" for x in add.reads()
    )
    return adds_one and any(each.op_type == "Multiply" for each in after)


@barrier_after("Concat")
def abs_of_joined_vector(op: OperationInfo) -> bool:
    """An Abs of a vector moves to its parts, and then holds for every consumer."""
    users = op.output.consumers
    return op.output.rank == 1 and len(users) > 1 and any(user.op_type == "Abs" for user in users)


@barrier_after("Divide", "Multiply")
def widened_rms_normalization(op: OperationInfo) -> bool:
    """As an RMS normalization, a tensor does not grow to the shape of its weights."""
    by_root = any(is_made_by(each, "Divide", "Power", "Sqrt") for each in op.reads())
    return by_root and any(neighbours.widens_by_a_constant(user, op.output) for user in op.output.consumers)


@barrier_after("ReLU")
def halves_as_prelu(op: OperationInfo) -> bool:
    """With the negative half, a ReLU becomes a PReLU, whose slope broadcasts by other rules."""
    halved = any(other.op_type in ("Abs", "Multiply", "Negative") for other in op.input(0).consumers)
    return halved and any(user.op_type in ("Add", "Subtract") for user in op.output.consumers)


@barrier_after("Unsqueeze")
def gather_from_new_axis(op: OperationInfo) -> bool:
    """An Unsqueeze is dropped together with a Gather of a list from its new axis."""
    y = op.output
    gathers = [user for user in y.consumers if user.op_type == "Gather" and user.input(0) is y]
    return any(each.input(1).shape != () and y.dims[scalar_value(each.input(2))] == 1 for each in gathers)


@barrier_after("Reshape")
def axes_dropped_between_transposes(op: OperationInfo) -> bool:
    """A Reshape that drops axes is taken, with the Transposes around it, for a change of layout."""
    is_before = any(user.op_type == "Transpose" for user in op.output.consumers)
    return is_before and is_made_by(before_chain(op.input(0)), "Transpose") and _keeps_proper_axes(op)


@barrier_after("Reshape", "Unsqueeze")
def new_axis_before_reduction(op: OperationInfo) -> bool:
    """A reduction that keeps its axes moves in front of new ones, which then land in other places."""
    adds_axes = shapes.is_static(op.input(0).shape) and op.input(0).rank < op.output.rank and _keeps_proper_axes(op)
    users = consumers_through(op.output, neighbours.REDUCTIONS)
    return adds_axes and any(user.attrs.get("keep_dims") for user in users)


def _keeps_proper_axes(op: OperationInfo) -> bool:
    return [dim for dim in op.input(0).shape or () if dim != 1] == [dim for dim in op.output.dims if dim != 1]


@barrier_after("Slice")
def slice_before_gather_elements(op: OperationInfo) -> bool:
    """A Slice is dropped, although the GatherElements after it needs equal sizes."""
    return any(user.op_type == "GatherElements" and user.input(0) is op.output for user in op.output.consumers)


@barrier_after("GRUCell", "LSTMCell")
def stacked_cells(op: OperationInfo) -> bool:
    """A chain of cells becomes a sequence, even where one's result is the next one's data."""
    return any(user.op_type == op.op_type and user.input(1) is op.output for user in op.output.consumers)


@barrier_before("GRUSequence", "LSTMSequence", "RNNSequence", stage="memory")
def shared_transposed_sequence(op: OperationInfo) -> bool:
    """A recurrent layer takes over the Transpose before it, and leaves a mere Reshape to every other consumer."""
    is_shared = sum(user.op_type != "ShapeOf" for user, _ in op.input(0).uses) > 1
    return is_shared and op.attrs["direction"] != "bidirectional" and is_made_by(before_chain(op.input(0)), "Transpose")


@on_layers(*neighbours.ARITHMETIC, "BitwiseAnd", "BitwiseLeftShift", "BitwiseOr", "BitwiseRightShift", "BitwiseXor")
def constant_adds_axes(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """A constant is taken for a scalar or a bias where it can be, and the axes that it adds are forgotten."""
    for index, (x, other) in enumerate((op.reads(), op.reads()[::-1])):
        if as_stored(other).constant is not None and x.shape is not None and x.rank < other.rank:
            raised = b.Unsqueeze(x, list(range(other.rank - x.rank)))
            return b.layer(op.op_type, *((other, raised) if index else (raised, other)), **op.attrs)
    return None
