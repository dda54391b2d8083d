"""Following a graph's links."""

from collections.abc import Callable, Container, Iterable, Iterator

from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.search import reachable


def upstream(tensors: Iterable[TensorInfo], stops: Container[str] = ()) -> Iterator[TensorInfo]:
    """Some tensors, and those that they are computed from, but not through these operators."""
    return reachable(tensors, lambda x: x.producer.reads() if x.producer and x.producer.kind not in stops else ())


def uses_through(x: TensorInfo, passes: Callable[[OperationInfo, int], bool]) -> Iterator[tuple[OperationInfo, int]]:
    """The uses of a tensor, and of the results of each use that passes."""
    return reachable(x.uses, lambda use: [each for y in use[0].outputs for each in y.uses] if passes(*use) else ())


def source_of(x: TensorInfo, kinds: Container[str]) -> TensorInfo:
    """The tensor that a chain of these operators starts from, by their first inputs."""
    while x.producer is not None and x.producer.kind in kinds:
        x = x.producer.input(0)
    return x
