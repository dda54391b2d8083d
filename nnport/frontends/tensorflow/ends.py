"""Finding the inputs and outputs of a GraphDef, which does not say what they are."""

import re
from collections.abc import Callable
from typing import Any

from nnport.frontends.tensorflow.graph_def import AFTER, as_dtype, is_shape
from nnport.ir import OperationInfo, Shape, TensorInfo, UGraph
from nnport.ir.search import reachable

# The operators of saving, training, logging and feeding. Nobody wants their results.
_LEFTOVER = re.compile(
    r"Assert|Assign.*|(Resource)?(Sparse)?Apply.*|.*Summary.*|PrintV2|(Save|Restore).*|MergeV2Checkpoints|NoOp"
    r"|.*Queue.*|.*Iterator.*|.*Dataset.*|.*Is(Variable)?Initialized.*|Initialize.*|LookupTableImport.*|"
    r"(Ref)?(Switch|Enter|NextIteration)|_SwitchN|ControlTrigger|DecodeWav|LoopCond|TensorArray(Close|Write|Scatter).*"
)
_LEFTOVER_SCOPE = re.compile(r"(^|/)(gradients|gradient_tape|AssertGuard)(_\d+)?/")  # Names that TensorFlow gives.
_FREEZING_FILLER = "unused_control_flow_input"  # Freezing a function leaves dozens of these placeholders.
_ONE_USEFUL_RESULT = ("FusedBatchNorm", "Merge", "RefMerge")


def find_ends(graph: UGraph) -> None:
    graph.inputs = [tensor for tensor in graph.inputs if tensor.uses or not tensor.name.startswith(_FREEZING_FILLER)]
    for operation in graph.operations:
        if operation.op_type.startswith(("IteratorGetNext", "QueueDequeue")) and operation.inputs:
            _feed_directly(graph, operation)
        elif operation.op_type == "DecodeWav":
            for tensor in operation.outputs:  # No target takes a file's bytes, so the model starts at the waveform.
                _replace_by_input(graph, tensor, tensor.dtype, tensor.shape)
    if not any(tensor.uses for tensor in graph.inputs):
        for operation in graph.find("PlaceholderWithDefault"):
            if operation.graph is graph and operation.attrs.get("shape") != ():
                _replace_by_input(graph, operation.output, operation.attrs.get("dtype"), operation.attrs.get("shape"))
    graph.set_outputs(_declared_outputs(graph) or _likely_outputs(graph))


def _feed_directly(graph: UGraph, operation: OperationInfo) -> None:
    """What a queue or an iterator delivers becomes the model's input."""
    types = operation.attrs.get("output_types") or operation.attrs.get("component_types") or ()
    shapes = [*_delivered_shapes(operation), *[None] * len(operation.outputs)]
    for tensor, dtype, shape in zip(operation.outputs, types, shapes):
        _replace_by_input(graph, tensor, dtype, shape)


def _replace_by_input(graph: UGraph, tensor: TensorInfo, dtype: Any, shape: Any) -> None:
    if tensor.uses:
        graph.inputs.append(TensorInfo(tensor.name, as_dtype(dtype), shape if is_shape(shape) else tensor.shape))
        graph.redirect(tensor, graph.inputs[-1])
        tensor.name = ""


def _delivered_shapes(operation: OperationInfo) -> list[Shape | None]:
    queue = operation.input(0).producer
    if "output_shapes" in operation.attrs or queue is None:
        return list(operation.attrs.get("output_shapes", ()))
    batch: Shape = (None,) if len(operation.inputs) > 1 else ()
    if "Many" in operation.op_type and batch and (count := operation.input(1).made_by("tensorflow.Const")):
        batch = (int(count.attrs["value"].array()),)
    return [None if shape is None else batch + shape for shape in queue.attrs.get("shapes", ())]


def _declared_outputs(graph: UGraph) -> list[TensorInfo]:
    returns = [operation for operation in graph.operations if operation.op_type == "_Retval"]
    return [operation.input(0) for operation in sorted(returns, key=lambda each: each.attrs.get("index", 0))]


def _likely_outputs(graph: UGraph) -> list[TensorInfo]:
    """The results that nothing reads, less each kind of unlikely one for as long as others remain."""
    leftovers = set(filter(_LEFTOVER.fullmatch, {operation.op_type for operation in graph.operations}))
    logging = {op_type for op_type in leftovers if "Summary" in op_type}
    ends = [
        operation
        for operation in graph.operations
        if operation.op_type not in leftovers and not _is_read(operation, logging) and not _is_pivot(operation)
    ]
    if len(ends) > 1:
        readers = [user for tensor in graph.inputs for user in tensor.consumers]
        fed = set(reachable(readers, lambda operation: [user for y in operation.outputs for user in y.consumers]))
        awaited = {name for operation in graph.operations for name in operation.attrs.get(AFTER, ())}
        signs: list[Callable[[OperationInfo], bool]] = [
            lambda end: end in fed,
            lambda end: not _LEFTOVER_SCOPE.search(end.name),
            lambda end: not any(source.op_type in leftovers for source in _passed_on_from(end)),
            lambda end: end.name not in awaited,
            lambda end: not _is_read(end, set()),
            lambda end: not _ends_a_loop(end),
            lambda end: end.op_type not in ("Shape", "Size", "Rank", "ZerosLike"),
        ]
        for is_likely in signs:
            ends = list(filter(is_likely, ends)) or ends
    return [t for end in ends for t in end.outputs[: 1 if end.op_type.startswith(_ONE_USEFUL_RESULT) else None]]


def _is_read(operation: OperationInfo, ignored: set[str]) -> bool:
    return any(user.op_type not in ignored for tensor in operation.outputs for user, _ in tensor.uses)


def _passed_on_from(operation: OperationInfo) -> list[OperationInfo]:
    """The operation whose result an Identity passes on."""
    sources = operation.reads() if operation.op_type == "Identity" else []
    return [tensor.producer for tensor in sources if tensor.producer is not None]


def _is_pivot(operation: OperationInfo) -> bool:
    """A TF1 branch starts with an Identity of its Switch, for constants to wait on."""
    return any(source.op_type in ("Switch", "RefSwitch", "_SwitchN") for source in _passed_on_from(operation))


def _ends_a_loop(operation: OperationInfo) -> bool:
    """A loop returns all of its values, counters too, whether or not they are wanted."""
    loops = [source for source in _passed_on_from(operation) if source.op_type in ("While", "StatelessWhile")]
    return operation.op_type in ("Exit", "RefExit") or any(operation.name.startswith(f"{each.name}/") for each in loops)
