"""A while loop that only counts, as a Loop with a trip count whose lists are its scan outputs."""

from collections.abc import Sequence

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.algebra import DEPTH, with_number
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.analysis.pieces import bare
from nnport.ir.patterns import op, uniform_value
from nnport.transforms.registry import rules

count_loops = rules(
    "count_loops",
    "A while loop that counts up to a limit gets a trip count, and a list that it fills becomes a scan output",
)
_INDEX_TYPES = (dtypes.INT32, dtypes.INT64)


def is_fixed(tensor: TensorInfo, body: UGraph) -> bool:
    """Whether a tensor comes from outside a loop's body."""
    return tensor not in body.inputs and tensor.producer not in body.operations


def is_counted(loop: OperationInfo) -> bool:
    """Whether only its trip count ends a loop."""
    body, condition = loop.attrs["body"], loop.optional_input(1)
    goes_on = bare(body.outputs[0])
    stays_true = goes_on is body.inputs[1] or uniform_value(goes_on)
    return loop.optional_input(0) is not None and (condition is None or bool(uniform_value(condition) and stays_true))


def past_iteration(index: TensorInfo, body: UGraph, depth: int = DEPTH) -> int | None:
    """By how much an index exceeds the number of the iteration, if that is all it is."""
    index = bare(index)
    if index is body.inputs[0]:
        return 0
    if not depth or index.dtype not in _INDEX_TYPES or (step := index.producer) is None:
        return None
    if step.kind == "Cast":
        return past_iteration(step.input(0), body, depth - 1)
    if step.kind == "Add" and (added := with_number(step)):
        inner = past_iteration(added[0], body, depth - 1)
        return None if inner is None else inner + int(added[1])
    for found in op.Where(op.Less("size", 0), "rest", "size").match(index, {}):  # TensorFlow's size of -1.
        inner = past_iteration(found["size"], body, depth - 1)
        return inner if inner is not None and inner >= 0 else None
    return None


def _comparisons(condition: TensorInfo) -> list[tuple[TensorInfo, TensorInfo]] | None:
    """A condition as pairs of which each first must be less than its second."""
    pairs: list[tuple[TensorInfo, TensorInfo]] = []
    pending = [condition]
    while pending and len(pairs) < DEPTH:
        tensor = bare(pending.pop())
        if test := tensor.made_by("And"):
            pending += test.reads()
        elif test := tensor.made_by("Less"):
            pairs.append((test.input(0), test.input(1)))
        elif not uniform_value(tensor):
            return None
    return None if pending else pairs


def _counters(loop: OperationInfo, body: UGraph) -> dict[TensorInfo, int]:
    """The next value of each scalar that rises by one from a constant, with its position among the loop's inputs."""
    found = {}
    for position, (before, after) in enumerate(zip(body.inputs[2:], body.outputs[1:]), 2):
        step = bare(after).made_by("Add")
        is_index = before.dtype in _INDEX_TYPES and before.shape == after.shape == ()
        if is_index and step and with_number(step) == (before, 1) and loop.input(position).constant is not None:
            found[step.output] = position
    return found


def _holds_at_first(start: TensorInfo, limit: TensorInfo, tested: Sequence[tuple[TensorInfo, TensorInfo]]) -> bool:
    """Whether the loop is entered only if a counter starts below its limit."""
    if limit.constant is not None:
        return start.ints < limit.ints
    return any(other is limit and first.constant == start.constant for first, other in tested)


@count_loops(op.Loop())
def trip_count(b: Builder, root: OperationInfo) -> list[TensorInfo] | None:
    body: UGraph = root.attrs["body"]
    counters, most = _counters(root, body), root.optional_input(0)
    if not counters or body.inputs[1].uses:
        return None
    tests, first_tests = _comparisons(body.outputs[0]), _comparisons(root.input(1)) if root.inputs[1] else None
    if not tests or first_tests is None:
        return None
    if any(value not in counters or not is_fixed(limit, body) or limit.shape != () for value, limit in tests):
        return None
    ranges = [(root.input(counters[value]), limit) for value, limit in tests]
    if not all(_holds_at_first(*each, first_tests) for each in ranges):
        return None
    if not all(any((a.constant, z) == (start.constant, limit) for start, limit in ranges) for a, z in first_tests):
        return None
    counts = [b.Sub(b.cast(limit, dtypes.INT64), start.ints[0]) for start, limit in ranges]
    count = b.Max(b.Min(*counts, *([b.reshape(most)] if most else [])), 0)

    def counted(b: Builder, number: TensorInfo, values: Sequence[TensorInfo]) -> list[TensorInfo]:
        starts = {position - 2: root.input(position) for position in counters.values()}
        return [b.Add(b.cast(number, t.dtype), starts[n]) if n in starts else t for n, t in enumerate(values)]

    def again(b: Builder, iteration: TensorInfo, goes_on: TensorInfo, *carried: TensorInfo) -> list[TensorInfo]:
        return [goes_on, *b.inline(body, [iteration, goes_on, *counted(b, iteration, carried)])[1:]]

    return counted(b, count, b.loop(count, None, _carried(root), again))


def _cut(tensor: TensorInfo, whole: TensorInfo) -> tuple[TensorInfo, TensorInfo] | None:
    """The start and the end of a tensor that is a run of another's rows."""
    cut = sole_producer(tensor, "Slice")
    if cut is None or cut.input(0) is not whole or cut.input(1).shape != (1,):
        return None
    is_plain = all(each is None or each.ints == [wanted] for each, wanted in zip(cut.inputs[3:], (0, 1)))
    return (cut.input(1), cut.input(2)) if is_plain else None


def _written_row(before: TensorInfo, after: TensorInfo, body: UGraph, count: int) -> TensorInfo | None:
    """What an iteration writes to a carried list at its own index, if nothing else in the body reads that list."""
    write = sole_producer(after, "Concat", "ScatterND")
    if write is None or len(write.inputs) != 3:
        return None
    if write.kind == "ScatterND":
        row, is_plain = write.input(2), write.input(0) is before and write.attrs["reduction"] == "none"
        is_write = is_plain and len(before.uses) == 1 and past_iteration(write.input(1), body) == 0
    else:
        row, head, tail = write.input(1), _cut(write.input(0), before), _cut(write.input(2), before)
        if head is None or tail is None or write.attrs["axis"] or len(before.uses) != 2:
            return None
        meets_row = (past_iteration(head[1], body), past_iteration(tail[0], body)) == (0, 1)
        is_write = meets_row and head[0].ints == [0] and tail[1].ints[0] >= count
    return row if is_write and row.rank == before.rank and row.dims[0] == 1 else None


@count_loops(op.Loop(op.constant("count")))
def recorded_lists(b: Builder, root: OperationInfo, count: TensorInfo) -> list[TensorInfo] | None:
    body: UGraph = root.attrs["body"]
    if not is_counted(root) or (length := count.ints[0]) < 1:
        return None
    rows = {
        index: row
        for index, (before, after) in enumerate(zip(body.inputs[2:], body.outputs[1:]))
        if root.outputs[index].uses and (root.input(index + 2).shape or ())[:1] == (length,)
        if (row := _written_row(before, after, body, length))
    }
    if not rows:
        return None

    def again(b: Builder, *arguments: TensorInfo) -> list[TensorInfo]:
        values: dict[TensorInfo, TensorInfo] = {}
        results = b.inline(body, arguments, values)
        return [*results, *[b.Squeeze(values.get(row, row), [0]) for row in rows.values()]]

    results = b.loop(count, None, _carried(root), again)
    for index, scanned in zip(rows, results[len(root.outputs) :]):
        results[index] = scanned
    return results


def _carried(loop: OperationInfo) -> list[TensorInfo]:
    return [loop.input(position) for position in range(2, len(loop.inputs))]
