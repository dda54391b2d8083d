"""Branches and loops. Their subgraphs still read the enclosing tensors; `subgraphs.py` makes inputs of those."""

from collections.abc import Sequence

from nnport.backends.tflite.builtins import BuiltinBuilder, add_builtin, maps, maps_early
from nnport.backends.tflite.mappings.stacks import stack_for
from nnport.ir import Builder, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops.steps import scalar
from nnport.ir.patterns import uniform_value

_ENDLESS = 2**31 - 1


@maps("If")
def branch(b: BuiltinBuilder, condition: TensorInfo, *, then_branch: UGraph, else_branch: UGraph) -> list[TensorInfo]:
    types = [tensor.type for tensor in b.op.outputs]
    return add_builtin(b, "IF", [condition], types, {"then_subgraph": then_branch, "else_subgraph": else_branch})


@maps_early("Loop")
def single_iteration(
    b: BuiltinBuilder,
    count: TensorInfo | None = None,
    condition: TensorInfo | None = None,
    *initial: TensorInfo,
    body: UGraph,
) -> list[TensorInfo] | None:
    """A streaming model runs its recurrent layers for one step."""
    if uniform_value(count) != 1 or (condition is not None and not uniform_value(condition)):
        return None
    _, *results = b.inline(body, [b.constant(0), b.constant(True), *initial])
    return [*results[: len(initial)], *[b.Unsqueeze(each, [0]) for each in results[len(initial) :]]]


@maps("Loop")
def loop(
    b: BuiltinBuilder,
    count: TensorInfo | None = None,
    condition: TensorInfo | None = None,
    *initial: TensorInfo,
    body: UGraph,
) -> list[TensorInfo]:
    count = None if count is None or (uniform_value(count) or 0) >= _ENDLESS else scalar(b, count)
    count = count and b.index(count if count.elements else b.Clip(count, 0, _ENDLESS))
    return _While(b, count, b.constant(True) if condition is None else scalar(b, condition), initial, body).results


class _While:
    """It carries a counter and a condition, where it needs them, then the loop's values, and then its stacks."""

    def __init__(
        self, b: Builder, count: TensorInfo | None, condition: TensorInfo, initial: Sequence[TensorInfo], body: UGraph
    ) -> None:
        again = source_of(body.outputs[0], ["Identity"])
        goes_on = uniform_value(condition) and (again is body.inputs[1] or uniform_value(again))
        self._count, self._body, self._may_stop = count, body, count is None or not goes_on
        rows, outside = None if self._may_stop else count, [*initial, *body.captures()]
        self._stacks = [stack_for(b, value, rows, outside) for value in body.outputs[1 + len(initial) :]]
        self._counts = bool(count or self._stacks or body.inputs[0].uses)

        controls = [b.constant(0, dtypes.INT32)] * self._counts + [condition] * self._may_stop
        inputs = [*controls, *initial, *[x for stack in self._stacks for x in stack.initial]]
        types = [x.type for x in (*controls, *body.inputs[2:])] + [t for stack in self._stacks for t in stack.types]
        options = {"cond_subgraph": b.subgraph(types, self._test), "body_subgraph": b.subgraph(types, self._step)}
        last = add_builtin(b, "WHILE", inputs, types, options)
        values, held = self._parts(last)
        self.results = [*values, *[stack.result(b, each, last[0]) for stack, each in zip(self._stacks, held)]]

    def _parts(self, carried: Sequence[TensorInfo]) -> tuple[list[TensorInfo], list[list[TensorInfo]]]:
        """The loop's values, and what each stack holds."""
        rest = iter(carried[self._counts + self._may_stop :])
        return [next(rest) for _ in self._body.inputs[2:]], [
            [next(rest) for _ in each.initial] for each in self._stacks
        ]

    def _test(self, b: Builder, *carried: TensorInfo) -> list[TensorInfo]:
        if self._count is None:
            return [carried[self._counts]]
        has_turns_left = b.Less(carried[0], self._count)
        return [b.And(has_turns_left, carried[1]) if self._may_stop else has_turns_left]

    def _step(self, b: Builder, *carried: TensorInfo) -> list[TensorInfo]:
        index = carried[0] if self._counts else b.constant(0, dtypes.INT32)
        index.elements = (shapes.fresh(),) if self._counts else None  # Like a size, it is small and not negative.
        values, held = self._parts(carried)
        again, *results = b.inline(self._body, [b.cast(index, dtypes.INT64), b.constant(True), *values])
        controls = [b.Add(index, 1)] * self._counts + [scalar(b, again)] * self._may_stop
        rows = zip(self._stacks, held, results[len(values) :])
        pushed = [x for stack, before, row in rows for x in stack.pushed(b, before, row, index)]
        return [*controls, *results[: len(values)], *pushed]
