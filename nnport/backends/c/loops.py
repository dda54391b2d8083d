"""Rewrites that leave less in memory while a loop runs, and let it carry integers."""

import math

from nnport.backends.c.kernel import bytes_of
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.quantization import is_per_tensor, qparams_of
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops import families
from nnport.ir.patterns import op
from nnport.ir.rewriting import apply_rules, rule


def simplify_loops(graph: UGraph) -> None:
    for loop in (each for each in graph.walk() if each.kind == "Loop"):
        _carry_integers(loop)
    graph.prune()
    apply_rules(graph, [("simplify_loops", _one_step_at_a_time)])


@rule(op.Gather("x", "index"))
def _one_step_at_a_time(b: Builder, x: TensorInfo, index: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    """What was computed for all steps beforehand, such as a recurrent layer's products, is computed for each."""
    producer, loop, axis = x.producer, root.graph.parent, root.attrs["axis"]
    if producer is None or loop is None or loop.kind != "Loop" or producer.graph is not loop.graph:
        return None
    if index.rank or index.constant or len(x.uses) > 1 or not producer.inputs:
        return None
    data = producer.input(0)
    if data.constant is not None or bytes_of(data) > bytes_of(x) or (found := _axis_before(producer, axis)) is None:
        return None
    step = b.Unsqueeze(b.Gather(data, index, axis=found), [found])
    if producer.kind not in families.RESHAPES:
        step = b.repeat(producer, [step, *producer.inputs[1:]])[0]
    return b.reshape(step, *root.output.sizes)


def _axis_before(operation: OperationInfo, axis: int) -> int | None:
    """The axis of the first input that becomes this one of the result, if the operation treats its steps alike."""
    x, y, kind = operation.input(0), operation.output, operation.kind
    if kind == "Transpose":
        return int(operation.attrs["perm"][axis])
    if kind in families.RESHAPES:
        place = math.prod(y.sizes[:axis]), y.size(axis)
        return next((at for at in range(x.rank) if (math.prod(x.sizes[:at]), x.size(at)) == place), None)
    others = operation.reads()[1:]
    if kind in ("Gemm", "MatMul"):
        is_by_rows = others.pop(0).rank == 2 and axis < y.rank - 1 and not operation.attrs.get("transA")
    else:
        is_by_rows = x.sizes == y.sizes and (
            kind in families.ELEMENTWISE or (kind in families.QDQ and is_per_tensor(operation))
        )
    is_alike = all(each.rank < y.rank - axis or each.size(axis - y.rank) == 1 for each in others)
    return axis if is_by_rows and is_alike else None


def _dequantizer(x: TensorInfo) -> OperationInfo | None:
    found = source_of(x, families.RESHAPES | {"Identity"}).made_by("DequantizeLinear")
    return found if found and qparams_of(found) and is_per_tensor(found) else None


def _carry_integers(loop: OperationInfo) -> None:
    """A value that each iteration dequantizes last is dequantized where it is read."""
    body: UGraph = loop.attrs["body"]
    inner, outer = Builder(body, loop.origin), Builder(loop.graph, loop.origin)
    for index, result in enumerate(loop.outputs):
        if (last := _dequantizer(body.outputs[1 + index])) is None:
            continue
        if 2 + index < len(loop.inputs):
            first = _dequantizer(initial := loop.input(2 + index))
            if first is None or qparams_of(first) != qparams_of(last):
                continue
            loop.set_input(2 + index, outer.reshape(first.input(0), *initial.sizes))
            _hold_as_integers(inner, body.inputs[2 + index], last)
        body.sink.set_input(1 + index, inner.reshape(last.input(0), *body.outputs[1 + index].sizes))
        _hold_as_integers(outer, result, last)


def _hold_as_integers(b: Builder, x: TensorInfo, like: OperationInfo) -> None:
    name, x.name, x.dtype = x.name, "", like.input(0).dtype
    uses, (floats,) = list(x.uses), b.repeat(like, [x, *like.inputs[1:]])
    floats.name = name
    for user, index in uses:
        user.set_input(index, floats)
