"""Removing the layers that mapping each operator on its own has made needless."""

from collections.abc import Hashable
from typing import NamedTuple

from nnport.backends.openvino.layers import LayerBuilder
from nnport.backends.openvino.neighbours import RESHAPES
from nnport.ir import OperationInfo, TensorInfo, UGraph


class _View(NamedTuple):
    """A tensor as another's elements: for each axis, which of the other's it is, or None where its size is 1."""

    base: TensorInfo
    axes: tuple[int | None, ...]


def tidy(graph: UGraph) -> None:
    views: dict[TensorInfo, _View] = {}
    seen: dict[Hashable, OperationInfo] = {}
    for op in graph.topological_order():
        for subgraph in op.subgraphs:
            tidy(subgraph)
        if op.subgraphs or op.op_type in ("Identity", "RandomUniform"):
            continue
        inputs = [tensor.constant or tensor for tensor in op.reads()]
        twin = seen.setdefault((op.op_type, len(op.outputs), *inputs, *op.attrs.items()), op)
        if twin is not op:
            for old, new in zip(op.outputs, twin.outputs):
                graph.redirect(old, new)
        elif view := _view(op, views):
            shorter = _in_one_layer(op, view)
            if shorter is not view.base:
                shorter.name = op.output.name
                views[shorter] = view
            graph.redirect(op.output, shorter)
    graph.prune()


def _plain_view(tensor: TensorInfo) -> _View:
    return _View(tensor, tuple([None if dim == 1 else axis for axis, dim in enumerate(tensor.dims)]))


def _view(op: OperationInfo, views: dict[TensorInfo, _View]) -> _View | None:
    """The result of a layer that only reorders axes, or adds and removes those of size 1."""
    if op.op_type not in RESHAPES and op.op_type != "Transpose":
        return None
    x, y = op.input(0), op.output
    if x.shape is None or y.shape is None:
        return None
    base, axes = views.get(x) or _plain_view(x)
    if op.op_type == "Transpose":
        return _View(base, tuple([axes[axis] for axis in op.input(1).ints or reversed(range(x.rank))]))
    if [dim for dim in x.shape if dim != 1] != [dim for dim in y.shape if dim != 1]:
        return None
    proper = iter([axis for axis, dim in zip(axes, x.shape) if dim != 1])
    return _View(base, tuple([None if dim == 1 else next(proper) for dim in y.shape]))


def _in_one_layer(op: OperationInfo, view: _View) -> TensorInfo:
    """The view made straight from its base where one layer or none can do that, and otherwise as it is made now."""
    base, axes = view
    if view == _plain_view(base):
        return base
    b, proper = LayerBuilder(op), [axis for axis in axes if axis is not None]
    in_order = proper == sorted(proper)
    if base is op.input(0) and not (in_order and op.op_type == "Transpose"):
        return op.output
    target = [dim if isinstance(dim, int) else 0 if axes[i] == i else -1 for i, dim in enumerate(op.output.dims)]
    if in_order and target.count(-1) <= 1 and 0 not in op.output.dims and not (-1 in target and 0 in target):
        return b.layer("Reshape", base, target, special_zero=True)
    units = [axis for axis in range(base.rank) if axis not in proper]
    if in_order and None not in axes:
        return b.layer("Squeeze", base, units)
    if in_order and not units:
        return b.layer("Unsqueeze", base, [i for i, axis in enumerate(axes) if axis is None])
    if len(axes) == base.rank:
        return b.layer("Transpose", base, [units.pop(0) if axis is None else axis for axis in axes])
    return op.output
