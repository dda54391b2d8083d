"""Giving each tensor one rank, which most runtimes need.

PyTorch exports `squeeze(axis)` on a dynamic size as an If whose branches differ in rank. What follows such an If is
moved into both of its branches, where the ranks are known. Usually it fits only one of them, and then the If goes.
"""

import contextlib

from nnport.errors import InvalidOperation, Unsupported
from nnport.ir import Body, Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.traversal import upstream
from nnport.ir.builder import Values

_MOST_FORKS = 6  # Each can double the graph.


def settle_ranks(graph: UGraph) -> None:
    forks = 0
    while forks < _MOST_FORKS and any(map(is_uneven, graph.find("If"))):
        with contextlib.suppress(Unsupported):
            if (ways := _settle_first(graph)) > 0:
                forks += ways - 1
                graph.prune()
                names = [tensor.name for tensor in graph.outputs]
                b = Builder(graph)
                b.finish(*b.inline(graph, graph.inputs), names=names)
                continue
        break
    graph.prune()


def require_rank(op: OperationInfo) -> None:
    """Refuse a result whose rank is not known, unless giving the runtime the inputs' ranks may yet settle it."""
    if all(tensor.shape is not None for tensor in upstream(op.reads())):
        raise Unsupported("its result's rank is only known at run time; give the input shapes with --inputs")


def is_uneven(op: OperationInfo) -> bool:
    """Whether an operation is an If whose branches are known to give different ranks."""
    pairs = zip(*[branch.outputs for branch in op.subgraphs]) if op.kind == "If" else ()
    return any(a.shape is not None and b.shape is not None and a.rank != b.rank for a, b in pairs)


def _settle_first(graph: UGraph) -> int:
    """Settle the first If that can be. Returns how many of its branches are left, or 0 if there is no such If."""
    order = graph.topological_order()
    for index, op in enumerate(order):
        if is_uneven(op) and (tail := _dependents(op, order[index + 1 :])):
            return _absorb(op, tail)
        for subgraph in op.subgraphs:
            if ways := _settle_first(subgraph):
                return ways
    return 0


def _dependents(op: OperationInfo, later: list[OperationInfo]) -> list[OperationInfo]:
    reached = {op: None}
    for each in later:
        if any(tensor.producer in reached for tensor in each.reads()):
            reached[each] = None
    return list(reached)[1:]


def _absorb(op: OperationInfo, tail: list[OperationInfo]) -> int:
    graph, b = op.graph, Builder(op.graph, op.origin)
    outputs = [tensor for each in (op, *tail) for tensor in each.outputs if tensor.is_output]

    def continued(branch: UGraph) -> Body:
        def body(inner: Builder) -> list[TensorInfo]:
            values = dict(zip(op.outputs, inner.inline(branch, [])))
            _replay(inner, tail, values)
            return [values[tensor] for tensor in outputs]

        return body

    bodies = [continued(op.attrs[name]) for name in ("then_branch", "else_branch")]
    valid = [body for body in bodies if _can_run(b, body)]
    if not valid:
        return 0
    results = valid[0](b) if len(valid) == 1 else b.branch(op.input(0), *valid)
    for old, new in zip(outputs, results):
        graph.redirect(old, new)
    return len(valid)


def _can_run(b: Builder, body: Body) -> bool:
    try:
        b.subgraph([], body).clear()
    except InvalidOperation:
        return False
    return True


def _replay(b: Builder, operations: list[OperationInfo], values: Values) -> None:
    """Build operations again. InvalidOperation means that every run would fail, not only some branch of a later If."""
    for op in operations:
        condition = values.get(op.input(0), op.input(0)) if op.kind == "If" else None
        if condition is not None and condition.constant is not None:
            branch = op.attrs["then_branch" if condition.value.item() else "else_branch"]
            _replay(b, branch.topological_order(), values)
            values.update(zip(op.outputs, [values.get(tensor, tensor) for tensor in branch.outputs]))
            continue
        try:
            values.update(zip(op.outputs, b.rebuild(op, values)))
        except InvalidOperation as failure:
            raise Unsupported(str(failure)) if op.subgraphs else failure from None
