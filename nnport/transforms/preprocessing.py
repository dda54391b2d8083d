"""Making baked-in preprocessing free: channel order, mean and scale disappear into the first convolution."""

from typing import NamedTuple

import numpy as np

from nnport.errors import NotKnown
from nnport.ir import Array, Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.ops import families
from nnport.ir.patterns import op
from nnport.transforms.registry import register_transform, rules, sweep

fold_mean_and_scale = rules(
    "fold_mean_and_scale",
    "On request: an input's scale, and its mean where nothing is padded, disappear into the first convolution",
)
_PER_CHANNEL = {"BatchNormalization", "InstanceNormalization"}
_SPATIAL = families.POOLS | {"GlobalAveragePool", "GlobalMaxPool"}


class _Order(NamedTuple):
    """A tensor that was `Gather(new, indices, axis)` of what it becomes."""

    axis: int
    indices: tuple[int, ...]


class _Blocked(Exception):
    """An operation can neither absorb a channel order nor pass it on."""


class _Absorption:
    """Follows one reordering of channels down the graph, collecting the constants that would make up for it."""

    def __init__(self, graph: UGraph, gather: OperationInfo) -> None:
        self.b = Builder(graph)
        self.orders = {gather.output: _Order(gather.attrs["axis"], tuple(gather.input(1).ints))}
        self.changes: list[tuple[OperationInfo, int, TensorInfo]] = []

    def visit(self, operation: OperationInfo) -> None:
        arriving = {index: self.orders[t] for index, t in enumerate(operation.inputs) if t in self.orders and t}
        if operation.kind in families.ELEMENTWISE:
            leaving: _Order | None = self._elementwise(operation, arriving)
        elif list(arriving) == [0]:
            leaving = self._first_input(operation, arriving[0])
        else:
            raise _Blocked
        if leaving is not None:
            if any(tensor.uses for tensor in operation.outputs[1:]):
                raise _Blocked
            self.orders[operation.output] = leaving

    def _elementwise(self, operation: OperationInfo, arriving: dict[int, _Order]) -> _Order:
        rank = operation.output.rank
        orders = {o._replace(axis=o.axis + rank - operation.input(index).rank) for index, o in arriving.items()}
        if len(orders) != 1:
            raise _Blocked
        order = orders.pop()
        for index, tensor in enumerate(operation.inputs):
            if tensor is not None and index not in arriving:
                axis = order.axis - rank + tensor.rank
                if axis >= 0 and tensor.dims[axis] != 1:
                    self._change(operation, index, order._replace(axis=axis))
        return order

    def _first_input(self, operation: OperationInfo, order: _Order) -> _Order | None:
        kind, x = operation.kind, operation.input(0)
        if kind in ("Shape", "Size"):
            return None
        if kind == "Transpose":
            return order._replace(axis=operation.attrs["perm"].index(order.axis))
        if kind == "Conv" and order.axis == 1:
            return self._conv(operation, order)
        if kind in families.QDQ and not operation.attrs["block_size"]:
            self._change_vectors(operation, order, operation.attrs["axis"] == order.axis)
        elif kind in _PER_CHANNEL and order.axis == 1:
            self._change_vectors(operation, order, True)
        elif kind == "Pad" and len(operation.inputs) < 4:
            if any(operation.input(1).ints[order.axis :: x.rank]):
                raise _Blocked
        elif not (kind in _SPATIAL | {"Resize"} and x.dims[order.axis] == operation.output.dims[order.axis]):
            raise _Blocked
        if kind in _SPATIAL and order.axis != 1:
            raise _Blocked
        return order

    def _conv(self, conv: OperationInfo, order: _Order) -> _Order | None:
        """A grouped convolution passes the order on, provided that it moves whole groups."""
        groups = conv.attrs["group"]
        if groups == 1:
            self._change(conv, 1, order)
            return None
        by_group = np.reshape(order.indices, (groups, -1))
        width, outputs = by_group.shape[1], conv.input(1).size(0) // groups
        if not np.array_equal(by_group, by_group[:, :1] // width * width + np.arange(width)):
            raise _Blocked
        leaving = tuple((by_group[:, :1] // width * outputs + np.arange(outputs)).reshape(-1).tolist())
        for index in range(1, len(conv.inputs)):
            self._change(conv, index, _Order(0, leaving))
        return _Order(1, leaving)

    def _change_vectors(self, operation: OperationInfo, order: _Order, along_channels: bool) -> None:
        for index, tensor in enumerate(operation.inputs[1:], 1):
            if along_channels and tensor is not None and tensor.shape not in ((), (1,)):
                self._change(operation, index, order._replace(axis=0))

    def _change(self, operation: OperationInfo, index: int, order: _Order) -> None:
        self.changes.append((operation, index, self._reordered(operation.input(index), order)))

    def _reordered(self, tensor: TensorInfo, order: _Order) -> TensorInfo:
        if tensor.constant is not None:
            return self.b.Gather(tensor, np.argsort(order.indices), axis=order.axis)
        dequantize = tensor.made_by("DequantizeLinear")
        if dequantize is None or dequantize.attrs["block_size"]:
            raise _Blocked
        stored, *parameters = dequantize.reads()
        if dequantize.attrs["axis"] == order.axis and parameters[0].shape not in ((), (1,)):
            parameters = [self._reordered(each, order._replace(axis=0)) for each in parameters]
        return self.b.repeat(dequantize, [self._reordered(stored, order), *parameters])[0]


@sweep()
def fold_channel_order(graph: UGraph) -> int:
    """On request: a reordering of an input's channels disappears into the first convolutions' weights"""
    gathers = [each for each in graph.operations if each.kind == "Gather" and _reorders_an_input(each)]
    return sum(_absorb(graph, gather) for gather in gathers)


def _reorders_an_input(gather: OperationInfo) -> bool:
    x, indices = gather.input(0), gather.input(1)
    if x.shape is None or indices.constant is None or indices.shape != (x.shape[gather.attrs["axis"]],):
        return False
    return sorted(indices.ints) == list(range(indices.size(0))) and _is_preprocessed_input(x)


def _absorb(graph: UGraph, gather: OperationInfo) -> bool:
    """All or nothing: if any path cannot absorb the order, the one Gather stays where it is."""
    absorption = _Absorption(graph, gather)
    try:
        for operation in (*graph.topological_order(), graph.sink):
            if any(tensor in absorption.orders for tensor in operation.reads()):
                if operation.is_sink or operation.subgraphs:
                    raise _Blocked
                absorption.visit(operation)
    except (_Blocked, NotKnown):
        graph.prune()
        return False
    for operation, index, constant in absorption.changes:
        operation.set_input(index, constant)
    for tensor in absorption.orders:
        tensor.name = ""  # It no longer holds the value that the source has under this name.
    graph.redirect(gather.output, gather.input(0))
    graph.prune()
    return True


def _is_preprocessed_input(x: TensorInfo) -> bool:
    while producer := x.made_by("Add", "Cast", "Div", "Gather", "Mul", "Sub", "Transpose"):
        varying = [tensor for tensor in producer.reads() if tensor.constant is None]
        if len(varying) != 1:
            return False
        x = varying[0]
    return x.producer is None


def _per_weight(constant: TensorInfo, x: TensorInfo, conv: OperationInfo) -> Array | None:
    """A constant that varies along the input's channels at most, spread to match the convolution's weights."""
    dims = (1,) * (x.rank - constant.rank) + constant.sizes
    if not _is_preprocessed_input(x) or x.dims != conv.input(0).dims or max(dims[:1] + dims[2:]) > 1:
        return None
    groups, (outputs, width, *kernel) = conv.attrs["group"], conv.input(1).sizes
    by_group = np.broadcast_to(constant.value.reshape(-1), groups * width).reshape(groups, width, *[1] * len(kernel))
    return np.repeat(by_group, outputs // groups, axis=0)


_WEIGHTS = op.constant("weights")


@fold_mean_and_scale(op.Conv(op.Mul("x", op.constant("factor")), _WEIGHTS))
def _scale_into_conv(
    b: Builder, x: TensorInfo, factor: TensorInfo, weights: TensorInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    factors = _per_weight(factor, x, root)
    return None if factors is None else b.repeat(root, [x, b.Mul(weights, factors), root.optional_input(2)])


@fold_mean_and_scale(op.Conv((op.Add("x", op.constant("shift")) | op.Sub("x", op.constant("shift"))), _WEIGHTS))
def _mean_into_conv(
    b: Builder, x: TensorInfo, shift: TensorInfo, weights: TensorInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    """Only without padding: the zeros around the image are not shifted."""
    if any(root.attrs.get("pads", [1])) or (shifts := _per_weight(shift, x, root)) is None:
        return None
    sign = -1 if root.input(0).made_by("Sub") else 1
    extra = b.ReduceSum(b.Mul(weights, sign * shifts), list(range(1, weights.rank)), keepdims=0)
    bias = root.optional_input(2)
    return b.repeat(root, [x, weights, extra if bias is None else b.Add(bias, extra)])


@fold_mean_and_scale(op.Conv(op.Add(op.Mul("x", op.constant("factor")), op.constant("shift")), _WEIGHTS))
def _scale_past_mean_into_conv(
    b: Builder, x: TensorInfo, factor: TensorInfo, shift: TensorInfo, weights: TensorInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    if (factors := _per_weight(factor, x, root)) is None or not factors.all():
        return None
    return b.repeat(root, [b.Add(x, b.Div(shift, factor)), b.Mul(weights, factors), root.optional_input(2)])


@register_transform("float_inputs")
def _float_inputs(graph: UGraph) -> None:
    """On request: an integer input that is only cast to float becomes a float input"""
    for x in graph.plain_inputs:
        casts = [user for user in x.consumers if user.kind != "Shape"]
        types = {user.attrs["to"] if user.kind == "Cast" else x.dtype for user in casts}
        if dtypes.is_integer(x.dtype) and len(types) == 1 and dtypes.is_float(dtype := types.pop()):
            floating = TensorInfo(x.name, dtype, x.shape, description=x.description)
            graph.inputs[graph.inputs.index(x)] = floating
            for tensor in (*[cast.output for cast in casts], x):
                graph.redirect(tensor, floating)
