"""Branches, and loops whose values keep their shapes."""

from nnport.backends.c.kernel import DOMAIN
from nnport.backends.c.tables import maps
from nnport.errors import Unsupported
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops.steps import END
from nnport.ir.patterns import uniform_value


@maps("If")
def branch(b: Builder, condition: TensorInfo, *, op: OperationInfo) -> list[TensorInfo]:
    if any([x.sizes for x in each.outputs] != [y.sizes for y in op.outputs] for each in op.subgraphs):
        raise Unsupported("its branches give different shapes")
    return b.opaque("If", DOMAIN, [condition], dict(op.attrs), [y.type for y in op.outputs])


@maps("Loop")
def loop(
    b: Builder,
    count: TensorInfo | None = None,
    condition: TensorInfo | None = None,
    *initial: TensorInfo,
    body: UGraph,
    op: OperationInfo,
) -> list[TensorInfo]:
    """The lowered loop has a count, and its body a counter. If it may stop early, it carries its condition first."""
    if any(
        not x.sizes == before.sizes == after.sizes
        for x, before, after in zip(initial, body.inputs[2:], body.outputs[1:])
    ):
        raise Unsupported("its values change their shapes")
    again, condition = source_of(body.outputs[0], ["Identity"]), condition or b.constant(True)
    may_stop = not (uniform_value(condition) and (again is body.inputs[1] or uniform_value(again)))
    if len(op.outputs) > len(initial) and (may_stop or count is None or count.constant is None):
        raise Unsupported("how many values it collects is only known at run time")
    if not may_stop:
        body.sink.set_inputs(body.outputs[1:])
        body.redirect(body.inputs.pop(1), b.constant(True))
        body.prune()
    carried = [condition] * may_stop + list(initial)
    types = [x.type for x in (*carried[:may_stop], *op.outputs)]
    inputs = [count or b.constant(END, dtypes.INT64), *carried]
    return b.opaque("Loop", DOMAIN, inputs, {"body": body, "may_stop": may_stop}, types)[may_stop:]
