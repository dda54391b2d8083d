"""Tensors whose memory the runtime shares, or frees, while they are still needed."""

import math

from nnport.backends.openvino import neighbours
from nnport.backends.openvino.layers import add_layer, convert, shape_of
from nnport.backends.openvino.neighbours import before_reshapes, consumers_through
from nnport.backends.openvino.workarounds.remedies import barrier, barrier_after, on_layers, read_through
from nnport.ir import Builder, OperationInfo, TensorInfo, TensorType, UGraph, dtypes, shapes
from nnport.ir.analysis.traversal import upstream, uses_through
from nnport.ir.search import reachable

_COMPUTED_TYPES = ("float32", "int8", "int32", "uint8")
_IN_PLACE = frozenset({"ScatterElementsUpdate", "ScatterNDUpdate", "ScatterUpdate", "SoftMax"})
_FIRST_WEIGHTS = {"MatMul": 1, "GRUCell": 2, "LSTMCell": 3, "RNNCell": 2}
_FIRST_WEIGHTS |= {"GRUSequence": 3, "LSTMSequence": 4, "RNNSequence": 3}


def _broadcast_results(block: OperationInfo) -> None:
    """A Broadcast to their own shape starts another stretch within their lifetime. A Reshape would be removed."""

    def broadcast(b: Builder, x: TensorInfo) -> TensorInfo:
        return add_layer(b, "Broadcast", [x, shape_of(b, x)], [x.type], {"mode": "numpy"})[0]

    for result in filter(_is_exposed, block.outputs):
        read_through(broadcast, result)


@on_layers("If", "Loop", stage="memory", remedy=_broadcast_results)
def lost_block_results(block: OperationInfo, *, model: UGraph) -> bool:
    """Buffers are sized anew for a stretch of layers, and one that grows loses what an If or a Loop wrote there."""
    return any(map(_is_exposed, block.outputs)) and any(map(_may_vary, model.walk()))


def _may_vary(op: OperationInfo) -> bool:
    """Whether the runtime may take a result's shape for dynamic, as it does for the slices of most loops."""
    stacks = op.outputs[len(op.inputs) - 2 :] if op.op_type == "Loop" else ()
    return bool(stacks) or not all(shapes.is_static(tensor.shape) for tensor in op.outputs)


def _is_exposed(result: TensorInfo) -> bool:
    """An output has memory of its own, unless it has to be converted, and some readers start a stretch anyway."""
    has_own_memory = result.is_output and result.dtype.name in _COMPUTED_TYPES
    starts_one = any(op.subgraphs for op in result.consumers)
    return bool(result.uses) and result.shape != () and not has_own_memory and not starts_one


def _copy_invariant(op: OperationInfo) -> None:
    x = op.input(0)
    copy = barrier(Builder(op.graph, op.origin), x)
    for user, index in list(x.uses):
        if user.graph is op.graph and user.op_type not in ("Identity", "ShuffleChannels") and not user.is_sink:
            user.set_input(index, copy)


@on_layers(*_IN_PLACE, *neighbours.NORMALIZING, stage="loops", remedy=_copy_invariant)
def overwritten_loop_invariant(op: OperationInfo) -> bool:
    """Some layers write over their input, even one that every iteration of a loop has to find unchanged."""
    body, is_in_place = op.graph, op.op_type in _IN_PLACE or neighbours.normalizes(op)
    if body.parent is None or body.parent.op_type != "Loop" or not op.input(0).shape or not is_in_place:
        return False
    unchanged = [old for old, new in zip(body.inputs[1:], body.outputs[1:]) if before_reshapes(new) is old]
    return before_reshapes(op.input(0)) in {*map(before_reshapes, body.captures()), *unchanged}


@barrier_after("Transpose")
def transposed_view(op: OperationInfo) -> bool:
    """A Transpose of the channels becomes a view of the wrong memory, where a Concat or an output holds its input."""
    order, rank = op.input(1).ints, op.output.rank
    if rank <= 2 or order not in ([0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)]):
        return False
    users = consumers_through(before_reshapes(op.input(0)), neighbours.RESHAPES)
    is_held = any(user.is_sink or _joins_in_place(user) for user in users)
    return is_held and not all(user.is_sink for user in op.output.consumers)


def _joins_in_place(op: OperationInfo) -> bool:
    shape = op.outputs[0].shape if op.op_type == "Concat" else None
    return shape is not None and all(dim == 1 for dim in shape[: op.attrs["axis"]])


def _assign_a_copy(assign: OperationInfo) -> None:
    """A constant is joined with the state first, or its copy would be folded."""
    b, x = Builder(assign.graph, assign.origin), assign.input(0)
    (read,) = (op for op in b.graph.find("ReadValue") if op.attrs["variable_id"] == assign.attrs["variable_id"])
    parts = [x, read.output] if shapes.same(x.shape, read.output.shape) else [x]
    rows = [add_layer(b, "Unsqueeze", [each, [0]], [x.type._replace(shape=(1, *x.dims))], {})[0] for each in parts]
    (stack,) = add_layer(b, "Concat", rows, [x.type._replace(shape=(len(rows), *x.dims))], {"axis": 0})
    assign.set_input(0, add_layer(b, "Gather", [barrier(b, stack), 0, 0], [x.type], {"batch_dims": 0})[0])


@on_layers("Assign", stage="state", remedy=_assign_a_copy)
def state_without_history(assign: OperationInfo) -> bool:
    """An input or a constant that becomes the next state takes the state's place before that is read."""
    return not any(x.made_by("openvino.ReadValue") for x in upstream(assign.reads()))


@on_layers("Assign", stage="state", remedy=_assign_a_copy)
def input_joined_into_state(assign: OperationInfo) -> bool:
    """Where a Concat gives the next state in place, a part that is an input is never written there."""

    def parts(x: TensorInfo) -> list[TensorInfo]:
        return list(map(before_reshapes, x.producer.reads())) if x.producer and _joins_in_place(x.producer) else []

    following = before_reshapes(assign.input(0))
    return any(x in assign.graph.inputs and x is not following for x in reachable([following], parts))


def _hide_the_initial_value(read: OperationInfo) -> None:
    """The runtime takes nothing for a constant that comes of a random number, even one that can only be 1."""
    b, initial = Builder(read.graph, read.origin), read.input(0)
    attrs = {"output_type": dtypes.INT64, "global_seed": 1, "op_seed": 1}
    (one,) = add_layer(b, "RandomUniform", [[1], 1, 2], [TensorType(dtypes.INT64, (1,))], attrs)
    (flag,) = add_layer(b, "Squeeze", [convert(b, one, dtypes.BOOL), [0]], [TensorType(dtypes.BOOL, ())], {})
    read.set_input(0, add_layer(b, "Select", [flag, initial, b.constant(0, initial.dtype)], [initial.type], {})[0])


@on_layers("ReadValue", stage="state", remedy=_hide_the_initial_value)
def state_as_weights(read: OperationInfo) -> bool:
    """A state is taken for constant weights where a product's or a recurrent layer's come from it alone."""

    def is_without_inputs(x: TensorInfo) -> bool:
        return all(each.producer or each.constant for each in upstream([x]))

    uses = uses_through(read.output, lambda user, _: all(map(is_without_inputs, user.reads())))
    return any(index >= _FIRST_WEIGHTS.get(user.op_type, math.inf) for user, index in uses)
