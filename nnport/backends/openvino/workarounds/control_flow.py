"""The shapes and the memory of what enters and leaves a body."""

from collections.abc import Sequence

from nnport.backends.openvino.layers import add_layer, convert, shape_of
from nnport.backends.openvino.workarounds.remedies import BEFORE_2025, BEFORE_2026, on_layers, on_operators
from nnport.ir import Builder, Operand, OperationInfo, TensorInfo, TensorType, UGraph, dtypes, shapes
from nnport.ir.ops.steps import padded, part
from nnport.ir.rewriting import Replacement

_ONE_SIZE = TensorType(dtypes.INT64, (1,))


@on_operators("Loop", versions=BEFORE_2025)
def empty_carried_value(b: Builder, op: OperationInfo) -> Replacement:
    """A Loop crashes on a vector without elements, as a list is at first."""
    initial = [op.input(index) for index in range(2, len(op.inputs))]
    axes = {index: x.dims.index(0) for index, x in enumerate(initial) if 0 in (x.shape or ()) and not x.container}
    if not axes or any(initial[index].dtype == dtypes.STRING for index in axes):
        return None

    def longer(b: Builder, values: Sequence[TensorInfo]) -> list[TensorInfo]:
        return [padded(b, x, axes[index], 1, 0) if index in axes else x for index, x in enumerate(values)]

    def shorter(b: Builder, values: Sequence[TensorInfo]) -> list[TensorInfo]:
        return [part(b, x, axes[index], 1) if index in axes else x for index, x in enumerate(values)]

    def body(b: Builder, iteration: TensorInfo, condition: TensorInfo, *carried: TensorInfo) -> list[TensorInfo]:
        again, *results = b.inline(op.attrs["body"], [iteration, condition, *shorter(b, carried)])
        return [again, *longer(b, results)]

    return shorter(b, b.loop(op.optional_input(0), op.optional_input(1), longer(b, initial), body))


def _changing_axes(loop: OperationInfo) -> dict[int, list[int]]:
    """For each of a Loop's inputs, the axes whose sizes may change from one iteration to the next."""
    found = {}
    for index, parameter in enumerate(loop.attrs["body"].inputs[1:], 2):
        pairs = enumerate(zip(loop.input(index).shape or (), parameter.shape or ()))
        axes = [axis for axis, (first, later) in pairs if first != later and not isinstance(later, int)]
        if axes and parameter.dtype != dtypes.STRING:
            found[index] = axes
    return found


def _unforeseeable(model: UGraph) -> TensorInfo | None:
    """An input that has a size or a value which the runtime cannot know beforehand."""
    usable = [x for x in model.plain_inputs if x.shape is not None and x.dtype != dtypes.STRING and 0 not in x.shape]
    return min(usable, key=lambda x: shapes.is_static(x.shape), default=None)


def _element(b: Builder, vector: TensorInfo, index: int) -> TensorInfo:
    return add_layer(b, "Gather", [vector, [index], 0], [vector.type._replace(shape=(1,))], {"batch_dims": 0})[0]


def _opaque_zero(b: Builder, x: TensorInfo) -> TensorInfo:
    if shapes.is_static(x.shape):
        (flat,) = add_layer(b, "Reshape", [x, [-1]], [x.type._replace(shape=(None,))], {"special_zero": False})
        number = convert(b, _element(b, flat, 0), dtypes.INT64)
    else:
        number = _element(b, shape_of(b, x), next(at for at, dim in enumerate(x.dims) if not isinstance(dim, int)))
    return add_layer(b, "Subtract", [number, number], [_ONE_SIZE], {})[0]


def _hide_the_first_sizes(loop: OperationInfo, *, model: UGraph) -> None:
    b, source = Builder(loop.graph, loop.origin), _unforeseeable(model)
    assert source is not None
    zero = _opaque_zero(Builder(model, loop.origin), source)
    for index, axes in _changing_axes(loop).items():
        x = loop.input(index)
        parts: list[Operand] = [zero if axis in axes else [0] for axis in range(x.rank)]
        (pads,) = add_layer(b, "Concat", parts, [TensorType(dtypes.INT64, (x.rank,))], {"axis": 0})
        hidden = loop.attrs["body"].inputs[index - 1].type
        loop.set_input(index, add_layer(b, "Pad", [x, [0] * x.rank, pads], [hidden], {"pad_mode": "constant"})[0])


@on_layers("Loop", stage="loops", remedy=_hide_the_first_sizes, versions=BEFORE_2026)
def carried_value_that_grows(loop: OperationInfo, *, model: UGraph) -> bool:
    """A loop's body is compiled for the sizes that its carried values start with."""
    return bool(_changing_axes(loop)) and _unforeseeable(model) is not None


def _open_results(branch: OperationInfo) -> list[int]:
    """Those of an If that have an open size on either side."""
    sides = list(zip(*[body.outputs for body in branch.subgraphs]))
    used = (index for index, y in enumerate(branch.outputs) if y.uses and y.shape)
    return [index for index in used if not all(shapes.is_static(each.shape) for each in sides[index])]


def _stacked(x: TensorInfo, count: int | None) -> TensorType:
    return x.type._replace(shape=x.shape and (count, *x.shape))


def _give_each_side_its_own_shape(branch: OperationInfo) -> None:
    """One side gives a stack of one result, and the other a stack of two."""
    for index in _open_results(branch):
        for count, body in enumerate(branch.subgraphs, 1):
            b, x = Builder(body, branch.origin), body.outputs[index]
            (row,) = add_layer(b, "Unsqueeze", [x, [0]], [_stacked(x, 1)], {})
            stack = add_layer(b, "Concat", [row] * count, [_stacked(x, count)], {"axis": 0})[0] if count > 1 else row
            body.sink.set_input(index, stack)
        b, y = Builder(branch.graph, branch.origin), branch.outputs[index]
        (first,) = add_layer(b, "Gather", [y, 0, 0], [y.type], {"batch_dims": 0})
        first.name = y.name
        b.graph.redirect(y, first, spare=b.created)
        y.name, y.shape = "", _stacked(y, None).shape


@on_layers("If", stage="loops", remedy=_give_each_side_its_own_shape, versions=BEFORE_2026)
def stale_branch_result(branch: OperationInfo) -> bool:
    """An If leaves the other side's result in place, where that had the same shape in the call before."""
    return bool(_open_results(branch))
