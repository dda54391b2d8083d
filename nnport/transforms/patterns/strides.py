"""Computing only the pixels that a strided 1x1 convolution goes on to read."""

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.algebra import DEPTH
from nnport.ir.analysis.operands import is_fusable, sole_producer
from nnport.ir.ops.families import ELEMENTWISE
from nnport.ir.rewriting import replace
from nnport.transforms.registry import sweep

Strides = tuple[int, ...]


def _sampling(operation: OperationInfo) -> Strides | None:
    """The strides of an operation that reads single pixels and skips those in between."""
    attrs = operation.attrs
    if operation.kind not in ("Conv", "MaxPool") or len(operation.outputs) > 1 or attrs.get("ceil_mode"):
        return None
    if set(attrs.get("kernel_shape", ())) != {1} or set(attrs.get("pads", ())) != {0} or set(attrs["strides"]) == {1}:
        return None
    return tuple(attrs["strides"])


class _Sampler:
    """Builds every so-manyth pixel of a tensor, and of those that it is computed from."""

    def __init__(self, b: Builder, whole: TensorInfo, strides: Strides) -> None:
        self.b, self.whole, self.strides = b, whole, strides

    def is_uniform(self, tensor: TensorInfo) -> bool:
        """Whether a tensor is the same for every pixel."""
        return tensor.shape is not None and set(tensor.shape[-len(self.strides) :]) <= {1}

    def is_image(self, tensor: TensorInfo) -> bool:
        return is_fusable(tensor) and tensor.shape is not None and tensor.shape[2:] == self.whole.dims[2:]

    def source(self, tensor: TensorInfo, depth: int) -> OperationInfo | None:
        """The producer, if it can compute just the sampled pixels, and a convolution does less work as a result."""
        kinds = ("Conv", *ELEMENTWISE)
        producer = tensor.made_by(*kinds) if tensor is self.whole else sole_producer(tensor, *kinds)
        if producer is None or producer.graph is not self.b.graph or not depth:
            return None
        if producer.kind == "Conv":
            return producer if "pads" in producer.attrs else None
        varying = [each for each in dict.fromkeys(producer.inputs) if each and not self.is_uniform(each)]
        saves_work = all(map(self.is_image, varying)) and any(self.source(each, depth - 1) for each in varying)
        return producer if saves_work else None

    def sample(self, tensor: TensorInfo, depth: int) -> TensorInfo:
        b, strides = self.b, self.strides
        if tensor.constant is not None:
            return b.Slice(tensor, [0] * len(strides), tensor.sizes[2:], list(range(2, tensor.rank)), strides)
        if (producer := self.source(tensor, depth)) is None:
            return b.MaxPool(tensor, kernel_shape=(1,) * len(strides), strides=strides)
        if producer.kind == "Conv":
            return b.repeat(producer, strides=np.multiply(producer.attrs["strides"], strides).tolist())[0]
        varying = [each for each in dict.fromkeys(producer.inputs) if each and not self.is_uniform(each)]
        sampled: dict[TensorInfo | None, TensorInfo] = {each: self.sample(each, depth - 1) for each in varying}
        return b.repeat(producer, [sampled.get(each, each) for each in producer.inputs])[0]


def _move_up(conv: OperationInfo, strides: Strides) -> list[OperationInfo]:
    """Move the stride of a convolution and its siblings to what they read, and return the operations that take it."""
    x = conv.input(0)
    if x.shape is None or not is_fusable(x):
        return []
    if any(index or user.graph is not conv.graph or _sampling(user) != strides for user, index in x.uses):
        return []
    b = Builder(conv.graph, conv.origin)
    sampler = _Sampler(b, x, strides)
    if sampler.is_uniform(x) or sampler.source(x, DEPTH) is None:
        return []
    readers, sampled = x.consumers, sampler.sample(x, DEPTH)
    for reader in readers:
        dense = {"strides": (1,) * len(strides)}
        replace(reader, b.repeat(reader, [sampled, *reader.inputs[1:]], **dense) if reader.kind == "Conv" else sampled)
    return b.created


@sweep()
def propagate_strides(graph: UGraph) -> int:
    """The stride of a 1x1 Conv moves up through elementwise operators into the Conv before it"""
    pending, moves = graph.find("Conv"), 0
    while pending:
        operation = pending.pop()
        if not operation.is_erased and (strides := _sampling(operation)) and (taken := _move_up(operation, strides)):
            pending += taken
            moves += 1
    return moves
