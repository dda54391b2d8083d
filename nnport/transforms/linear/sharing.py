"""Weights that one layer reads as they are and another transposed, such as a tied embedding, are stored once."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.constants import EAGER_BYTES
from nnport.ir.rewriting import replace
from nnport.transforms.registry import sweep


@sweep()
def share_weights(graph: UGraph) -> int:
    """Let a dense layer read the transpose of weights that the model holds anyway, as a Gemm can"""
    alike: dict[Hashable, list[TensorInfo]] = defaultdict(list)
    for tensor in graph.constants():
        if (
            tensor.constant
            and tensor.rank == 2
            and tensor.constant.nbytes > EAGER_BYTES
            and dtypes.is_float(tensor.dtype)
        ):
            alike[tensor.dtype, *sorted(tensor.sizes), *map(_fingerprint, tensor.constant.stored())].append(tensor)
    shared = 0
    for tensors in alike.values():
        kept, *others = sorted(tensors, key=lambda each: all(_can_turn(*use) for use in each.uses))
        for copy in others:
            if all(_can_turn(*use) for use in copy.uses) and _are_transposes(kept, copy):
                for layer in copy.consumers:
                    replace(layer, _turned(Builder(layer.graph, layer.origin), layer, kept))
                shared += 1
    return shared


def _fingerprint(stored: Constant) -> bytes:
    """What a transpose leaves in place."""
    values = stored.array()
    ends = values.flat[[0, -1]].tobytes() if values.size else b""
    stored.release()
    return bytes(ends)


def _are_transposes(left: TensorInfo, right: TensorInfo) -> bool:
    if left.sizes != right.sizes[::-1] or left.constant == right.constant:
        return False
    rows, columns = left.value, right.value.T
    is_one_memory = rows.__array_interface__ == columns.__array_interface__  # Then nothing has to be read.
    found = is_one_memory or all(map(np.array_equal, rows, columns))
    for constant in filter(None, (left.constant, right.constant)):
        constant.release()
    return found


def _can_turn(layer: OperationInfo, index: int) -> bool:
    if index != 1 or layer.kind not in ("Gemm", "MatMul"):
        return False
    return layer.input(0).constant is None and bool(layer.input(0).shape)


def _turned(b: Builder, layer: OperationInfo, weights: TensorInfo) -> TensorInfo:
    x = layer.input(0)
    if layer.kind == "Gemm":
        return b.repeat(layer, [x, weights, *layer.inputs[2:]], transB=1 - layer.attrs["transB"])[0]
    if x.rank == 2:
        return b.Gemm(x, weights, transB=1)
    return b.reshape(b.Gemm(b.Flatten(x, axis=-1), weights, transB=1), b.Shape(x, end=-1), weights.size(0))
