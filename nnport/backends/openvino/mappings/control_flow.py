"""Branches and loops."""

import numpy as np

from nnport.backends.openvino.layers import LayerBuilder, add_layer, maps, scalar_value
from nnport.backends.openvino.neighbours import before_reshapes
from nnport.errors import Unsupported
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.traversal import upstream
from nnport.ir.ops.expansions.loops import scan
from nnport.ir.ranks import is_uneven

_ENDLESS = -1
_NEVER_IN_PLACE = frozenset({"Conv", "Gemm", "MatMul", "Shape"})


@maps("If")
def branch(b: LayerBuilder, condition: TensorInfo, *, then_branch: UGraph, else_branch: UGraph) -> list[TensorInfo]:
    if is_uneven(b.op):
        raise Unsupported("its branches differ in rank; give the input shapes with --inputs")
    types = [tensor.type for tensor in b.op.outputs]
    return b.layers("If", [condition], types, then_body=then_branch, else_body=else_branch)


@maps("Loop")
def loop(
    b: LayerBuilder,
    count: TensorInfo | None = None,
    condition: TensorInfo | None = None,
    *initial: TensorInfo,
    body: UGraph,
) -> list[TensorInfo]:
    """Without an iteration, the layer gives zeros or an earlier call's results. So it stands in a branch."""
    condition = condition or b.constant(True)
    if count is None or (scalar_value(count) or 0) >= 2**31 - 1:
        count, runs = b.constant(_ENDLESS), condition
    else:
        runs = b.Greater(count, 0) if scalar_value(condition) else b.And(b.Greater(count, 0), condition)
        count = count if count.elements else b.Max(count, 0)
    return b.branch(
        runs,
        lambda inner: _loop_layer(inner, b.op, count, inner.constant(True)),
        lambda inner: [*initial, *[_no_slices(inner, each) for each in b.op.outputs[len(initial) :]]],
    )


def _no_slices(b: Builder, stack: TensorInfo) -> TensorInfo:
    return b.constant(np.empty([0] + [dim if isinstance(dim, int) else 0 for dim in stack.dims[1:]], stack.dtype))


def _loop_layer(b: Builder, op: OperationInfo, count: TensorInfo, condition: TensorInfo) -> list[TensorInfo]:
    body, initial = op.attrs["body"], op.inputs[2:]
    inner = Builder(b.graph.new_subgraph(), b.origin)
    iteration = inner.input("", dtypes.INT64, ())
    before = [inner.parameter(tensor.name, tensor.type) for tensor in body.inputs[2:]]
    # The body runs only while the condition holds.
    again, *results = inner.inline(body, [iteration, inner.constant(True), *before])
    outer = set(map(before_reshapes, body.captures()))

    def handed_over(old: TensorInfo, new: TensorInfo) -> TensorInfo:
        """The CPU plugin takes the values one by one, so none may lie in another's memory, nor come from outside."""
        needs_a_copy = _sources(new, before) - {old} or before_reshapes(new) in outer
        return inner.Where(inner.Less(iteration, 0), new, new) if needs_a_copy else new

    after = list(map(handed_over, before, results))
    graph = inner.finish(again, *after, *[inner.Unsqueeze(each, [0]) for each in results[len(initial) :]])
    return add_layer(b, "Loop", [count, condition, *initial], [tensor.type for tensor in op.outputs], {"body": graph})


def _sources(result: TensorInfo, carried: list[TensorInfo]) -> set[TensorInfo]:
    """The carried values in whose memory the runtime may keep a result: many of its layers work in place."""
    sharing = set(carried).intersection(upstream([result], stops=_NEVER_IN_PLACE))
    return {each for each in sharing if each.shape != () or result.shape in ((), (1,))}


maps("Scan")(scan)
