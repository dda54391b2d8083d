"""When each operation of a TF1 graph runs: in which loops, and under which conditions.

TF1 has no subgraphs. A Switch sends its value to one of two results, and whatever reads the other is skipped, up to a
Merge. Enter and Exit mark the borders of a loop, which is called a frame.
"""

from typing import NamedTuple

from nnport.errors import NnportError
from nnport.frontends.tensorflow.graph_def import AFTER, MOST_DEPTH
from nnport.frontends.tensorflow.structure import editing, scheduling
from nnport.ir import OperationInfo, TensorInfo, UGraph
from nnport.ir.search import postorder

SWITCH = ("Switch", "RefSwitch")
MERGE = ("Merge", "RefMerge")
ENTER = ("Enter", "RefEnter")
EXIT = ("Exit", "RefExit")
NEXT_ITERATION = ("NextIteration", "RefNextIteration")
OPERATORS = frozenset({*SWITCH, *MERGE, *ENTER, *EXIT, *NEXT_ITERATION, "LoopCond"})


class Context(NamedTuple):
    frames: tuple[str, ...] = ()  # Outermost first.
    guards: frozenset[tuple[TensorInfo, bool]] = frozenset()  # Each predicate, with the value that it must have.

    @property
    def depth(self) -> tuple[int, int]:
        return len(self.frames), len(self.guards)


def joined(contexts: list[Context]) -> Context:
    """Where an operation runs that needs something from each of these."""
    frames = max((each.frames for each in contexts), key=len, default=())
    return Context(frames, frozenset().union(*[each.guards for each in contexts]))


def predicate_of(switch: OperationInfo) -> TensorInfo:
    tensor = editing.origin(switch.input(1))
    while passing := editing.made_by(tensor, *SWITCH, *ENTER):
        tensor = editing.origin(passing.input(0))
    return tensor


def is_loop_merge(operation: OperationInfo) -> bool:
    return operation.op_type in MERGE and any(editing.made_by(each, *NEXT_ITERATION) for each in operation.reads())


def is_loop_switch(operation: OperationInfo) -> bool:
    return operation.op_type in SWITCH and editing.made_by(predicate_of(operation), "LoopCond") is not None


class Guards:
    """The context of each operation and tensor. One that never runs or never gets a value has none."""

    def __init__(self, graph: UGraph) -> None:
        self.operations: dict[OperationInfo, Context] = {}
        self.tensors: dict[TensorInfo, Context | None] = {}
        # For each Merge that ends a conditional: the predicate, and the position of the input for when that is true.
        self.choices: dict[OperationInfo, tuple[TensorInfo, int]] = {}
        self._after: dict[str, Context | None] = {}
        predecessors = scheduling.predecessors_in(graph)

        def forward(operation: OperationInfo) -> list[OperationInfo]:
            back_edges = NEXT_ITERATION if operation.op_type in MERGE else ()
            return [each for each in predecessors(operation) if each.op_type not in back_edges]

        for operation in postorder(graph.operations, forward):
            self._visit(operation)

    def of(self, tensor: TensorInfo) -> Context | None:
        return self.tensors.get(tensor, Context())

    def _visit(self, operation: OperationInfo) -> None:
        context = self._after[operation.name] = self._context(operation)
        self.tensors.update(dict.fromkeys(operation.outputs, context))
        if context is None:
            return
        if sum(context.depth) > MOST_DEPTH:
            raise NnportError(f"control flow is nested more than {MOST_DEPTH} deep, at {operation.label}.")
        if operation.op_type in SWITCH and not is_loop_switch(operation):
            for side, tensor in zip((False, True), operation.outputs):
                self.tensors[tensor] = _guarded(context, predicate_of(operation), side)
        elif operation.op_type == "Identity" and AFTER not in operation.attrs:
            # It does no work, so it can stay outside the branch, where every part of the conditional can wait for it.
            switch = editing.made_by(operation.input(0), *SWITCH)
            context = self.operations[switch] if switch else context
        self.operations[operation] = context

    def _context(self, operation: OperationInfo) -> Context | None:
        if operation.op_type in MERGE:
            return self._merged(operation)
        awaited = [self._after.get(name, Context()) for name in operation.attrs.get(AFTER, ())]
        needed = [*map(self.of, operation.reads()), *awaited]
        if None in needed:
            return None
        context = joined([each for each in needed if each is not None])
        if operation.op_type in ENTER:
            return context._replace(frames=(*context.frames, operation.attrs.get("frame_name", "")))
        return context._replace(frames=context.frames[:-1]) if operation.op_type in EXIT else context

    def _merged(self, merge: OperationInfo) -> Context | None:
        sources = [self.of(tensor) for tensor in merge.reads() if not editing.made_by(tensor, *NEXT_ITERATION)]
        live = [each for each in sources if each is not None]
        if len(live) < 2:
            return live[0] if live else None
        opposed = [(predicate, side) for predicate, side in live[0].guards if (predicate, not side) in live[1].guards]
        if len(sources) != 2 or len(opposed) != 1:
            raise NnportError(
                f"{merge.label} does not join the two branches of one conditional. "
                "If --inputs cuts the graph inside a branch, cut it before or after the conditional."
            )
        predicate, side = opposed[0]
        self.choices[merge] = (predicate, 0 if side else 1)
        both = joined(live)
        return both._replace(guards=both.guards - {(predicate, False), (predicate, True)})


def _guarded(context: Context, predicate: TensorInfo, side: bool) -> Context | None:
    value = editing.constant_value(predicate)
    if value is not None and value.size == 1:
        return context if bool(value.item()) == side else None
    if (predicate, not side) in context.guards:
        return None
    return context._replace(guards=context.guards | {(predicate, side)})
