"""The operations that have weights, each seen as matrices with a row for each output channel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnport.ir import Array, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.ops import windows

_NARROWEST_TABLE = 16  # Narrower rows are coordinates or constants rather than embeddings.


@dataclass(frozen=True, eq=False)
class Layer:
    operation: OperationInfo
    index: int  # Of the weights among the inputs.
    axis: int  # Of the output channels in the weights.
    is_shared: bool = False  # Another layer has the same weights, which must stay one tensor.
    is_turned: bool = False  # The first product that shares them has its output channels along the other axis.

    @property
    def weights(self) -> Constant:
        constant = self.operation.input(self.index).constant
        assert constant is not None
        return constant

    @property
    def x(self) -> TensorInfo:
        return self.operation.input(0)

    @property
    def name(self) -> str:
        return name_of(self.operation)

    @property
    def groups(self) -> int:
        return int(self.operation.attrs["group"]) if self.operation.kind == "Conv" else 1

    @property
    def is_product(self) -> bool:
        """Whether each output is a row of the weights times a part of `x`, as integer kernels compute it."""
        kind, attrs = self.operation.kind, self.operation.attrs
        if self.index != 1 or self.x.constant is not None or self.is_turned:
            return False
        if kind == "Gemm":
            return not attrs["transA"] and attrs["alpha"] == attrs["beta"] == 1
        return kind == "Conv" or (kind == "MatMul" and len(self.weights.shape) == 2)

    @property
    def bias(self) -> Array | None:
        """A value for each output channel, zeros where it is left out. None if the layer can have no such bias."""
        if self.operation.kind == "MatMul" or not self.is_product:
            return None
        bias, channels = self.operation.optional_input(2), self.weights.shape[self.axis]
        if bias is None:
            return np.zeros(channels, np.float32)
        if bias.constant is None or any(size != 1 for size in bias.sizes[:-1]) or not np.isfinite(bias.value).all():
            return None
        return np.broadcast_to(bias.value.reshape(-1), channels)

    def as_matrices(self, weights: Array) -> Array:
        """[groups, outputs of a group, inputs of an output]"""
        rows = np.moveaxis(weights, self.axis, 0)
        return rows.reshape(self.groups, len(rows) // self.groups, -1)

    def as_weights(self, matrices: Array) -> Array:
        shape = list(self.weights.shape)
        return np.moveaxis(matrices.reshape(shape.pop(self.axis), *shape), 0, self.axis)

    def patches(self, x: Array, most: int, random: np.random.Generator) -> Array:
        """What the matrices multiply at up to so many random places: [groups, places, inputs of an output]."""
        if self.operation.kind != "Conv":
            rows = x.reshape(-1, x.shape[-1])
            return rows[np.newaxis, random.permutation(len(rows))[:most]]
        attrs, axes = self.operation.attrs, tuple(range(2, x.ndim))
        padded = np.pad(x, [(0, 0), (0, 0), *self._pads(x.shape[2:])])
        view = np.lib.stride_tricks.sliding_window_view(padded, windows.extents(attrs), axes)
        steps = (slice(None, None, step) for step in (*attrs["strides"], *attrs["dilations"]))
        view = np.moveaxis(view[:, :, *steps], 1, x.ndim - 1)
        places = view.shape[: x.ndim - 1]
        chosen: Array = view[np.unravel_index(np.sort(random.permutation(np.prod(places))[:most]), places)]
        return chosen.reshape(len(chosen), self.groups, -1).swapaxes(0, 1)

    def _pads(self, sizes: tuple[int, ...]) -> list[tuple[int, int]]:
        attrs = dict(self.operation.attrs)
        x = TensorInfo("", dtypes.FLOAT32, (1, 1, *sizes))
        windows.make_explicit("Conv", [x, self.operation.input(1)], attrs)
        return list(zip(attrs["pads"], attrs["pads"][len(sizes) :]))


def name_of(operation: OperationInfo) -> str:
    return operation.name or operation.output.name or "".join(operation.origin[:1]) or operation.op_type


def find_layers(graph: UGraph) -> list[Layer]:
    """Those with finite float32 weights, first to last."""
    layers = [
        Layer(operation, index, axis)
        for operation in graph.walk(in_order=True)
        for index, axis in weight_places(operation)
        if _holds_weights(operation.input(index))
    ]
    readers, owners = Counter(id(layer.weights) for layer in layers), owners_among(layers)
    return [
        replace(layer, is_shared=readers[id(layer.weights)] > 1, is_turned=owners[layer.weights].axis != layer.axis)
        for layer in layers
    ]


def owners_among(layers: Sequence[Layer]) -> dict[Constant, Layer]:
    """For each tensor of weights, the layer that it is rounded for: a product, if there is one."""
    return {layer.weights: layer for layer in sorted(layers, key=lambda layer: not layer.is_product)[::-1]}


def weight_places(operation: OperationInfo) -> list[tuple[int, int]]:
    """The inputs that may be weights, each with the axis of its output channels."""
    match operation.kind, [tensor and tensor.shape for tensor in operation.inputs[:2]]:
        case "Conv", _:
            return [(1, 0)]
        case "ConvTranspose", _:
            return [(1, 1)]
        case "Gemm", _:
            return [(0, operation.attrs["transA"]), (1, 1 - operation.attrs["transB"])]
        case "MatMul", [left, right]:
            return [(0, len(left or ()) - 2), (1, len(right or ()) - 1)]
        case "GRU" | "LSTM" | "RNN", _:
            return [(1, 1), (2, 1)]
        case "Gather", [(_, int(width)), _] if width >= _NARROWEST_TABLE and operation.attrs["axis"] == 0:
            return [(0, 0)]
    return []


def _holds_weights(tensor: TensorInfo) -> bool:
    if tensor.constant is None or tensor.dtype != dtypes.FLOAT32 or tensor.rank < 2 or not tensor.constant.size:
        return False
    is_finite = bool(np.isfinite(tensor.value).all())
    tensor.constant.release()
    return is_finite
