"""Branches and loops. Their subgraphs still read the enclosing tensors; `subgraphs.py` makes inputs of those."""

from typing import NamedTuple

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, add_builtin, maps, maps_early
from nnport.ir import Builder, TensorInfo, TensorType, UGraph, dtypes, shapes
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops.steps import part, scalar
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


class _Stack(NamedTuple):
    """Collects a value from each iteration: in a tensor that has room for all, or else in a vector that grows."""

    initial: list[TensorInfo]
    used: TensorInfo | None = None  # How many of its rows, if it has one to spare.

    @staticmethod
    def of(b: Builder, value: TensorInfo, count: TensorInfo | None, outside: list[TensorInfo]) -> "_Stack":
        known = {dim: (x, axis) for x in outside for axis, dim in enumerate(x.shape or ())}
        if count is not None and all(isinstance(dim, int) or dim in known for dim in value.dims):
            sizes = [dim if isinstance(dim, int) else b.dim(*known[dim]) for dim in value.dims]
            is_exact = bool(uniform_value(count))  # A body is prepared even if it never runs, and needs room then.
            return _Stack(
                [b.full(b.vector(count if is_exact else b.Add(count, 1), *sizes), 0, value.dtype)],
                None if is_exact else count,
            )
        sizes = [1, *[dim if isinstance(dim, int) else 0 for dim in value.dims]]
        return _Stack([b.constant(np.zeros(0, value.dtype)), b.constant(sizes, dtypes.INT32)])

    @property
    def types(self) -> list[TensorType]:
        first, *rest = [tensor.type for tensor in self.initial]
        return [first._replace(shape=(None,)), *rest] if rest else [first]

    def pushed(self, b: Builder, held: list[TensorInfo], value: TensorInfo, index: TensorInfo) -> list[TensorInfo]:
        row = b.Unsqueeze(value, [0])
        if len(held) > 1:
            return [b.Concat(held[0], b.reshape(value, -1), axis=0), b.cast(b.Shape(row), dtypes.INT32)]
        place = b.cast(b.vector(index, *[0] * value.rank), dtypes.INT32)
        return add_builtin(b, "DYNAMIC_UPDATE_SLICE", [held[0], row, place], [held[0].type], {})

    def result(self, b: Builder, held: list[TensorInfo], count: TensorInfo) -> TensorInfo:
        if len(held) == 1:
            return held[0] if self.used is None else part(b, held[0], 0, 0, self.used)
        return b.reshape(held[0], count, b.Slice(held[1], [1], [held[1].size(0)]))


@maps("Loop")
def loop(
    b: BuiltinBuilder,
    count: TensorInfo | None = None,
    condition: TensorInfo | None = None,
    *initial: TensorInfo,
    body: UGraph,
) -> list[TensorInfo]:
    """The loop carries its counter and its condition, if it needs them, then its values and its stacks."""
    count = None if count is None or (uniform_value(count) or 0) >= _ENDLESS else scalar(b, count)
    count = count and b.index(count if count.elements else b.Clip(count, 0, _ENDLESS))
    condition, again = (
        b.constant(True) if condition is None else scalar(b, condition),
        source_of(body.outputs[0], ["Identity"]),
    )
    may_stop = not (uniform_value(condition) and (again is body.inputs[1] or uniform_value(again))) or count is None
    outside = [*initial, *body.captures()]
    stacks = [_Stack.of(b, each, None if may_stop else count, outside) for each in body.outputs[1 + len(initial) :]]
    counts = bool(count or stacks or body.inputs[0].uses)
    controls = [b.constant(0, dtypes.INT32)] * counts + [condition] * may_stop
    types = [x.type for x in (*controls, *body.inputs[2:])] + [kind for stack in stacks for kind in stack.types]

    def parts(carried: list[TensorInfo]) -> tuple[list[TensorInfo], list[list[TensorInfo]]]:
        rest = iter(carried[len(controls) :])
        return [next(rest) for _ in initial], [[next(rest) for _ in stack.initial] for stack in stacks]

    def test(b: Builder, *carried: TensorInfo) -> list[TensorInfo]:
        terms = [b.Less(carried[0], count)] * bool(count) + [carried[counts]] * may_stop if count else [carried[counts]]
        return [b.And(*terms) if len(terms) > 1 else terms[0]]

    def step(b: Builder, *carried: TensorInfo) -> list[TensorInfo]:
        index = carried[0] if counts else b.constant(0, dtypes.INT32)
        index.elements = (shapes.fresh(),) if counts else None  # Like a size, it is small and not negative.
        values, held = parts(list(carried))
        again, *results = b.inline(body, [b.cast(index, dtypes.INT64), b.constant(True), *values])
        slices = zip(stacks, held, results[len(values) :])
        pushed = [x for stack, before, value in slices for x in stack.pushed(b, before, value, index)]
        return [*[b.Add(index, 1)] * counts, *[scalar(b, again)] * may_stop, *results[: len(values)], *pushed]

    options = {"cond_subgraph": b.subgraph(types, test), "body_subgraph": b.subgraph(types, step)}
    inputs = [*controls, *initial, *[tensor for stack in stacks for tensor in stack.initial]]
    results = add_builtin(b, "WHILE", inputs, types, options)
    values, held = parts(results)
    return [*values, *[stack.result(b, each, results[0]) for stack, each in zip(stacks, held)]]
