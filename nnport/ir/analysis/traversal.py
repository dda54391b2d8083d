"""Following a graph's links."""

from collections.abc import Callable, Container, Iterable, Iterator

from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.search import reachable


def upstream(tensors: Iterable[TensorInfo], stops: Container[str] = ()) -> Iterator[TensorInfo]:
    """Some tensors, and those that they are computed from, but not through these operators."""
    return reachable(tensors, lambda x: x.producer.reads() if x.producer and x.producer.kind not in stops else ())


def inputs_behind(tensor: TensorInfo, stops: Container[str] = ()) -> list[TensorInfo]:
    """The inputs that a tensor is computed from. Unlike `upstream`, it follows each of a loop's values by itself."""
    fed: dict[TensorInfo, list[TensorInfo | None]] = {}  # What each input of a loop's body is given.

    def through(loop: OperationInfo, index: int) -> list[TensorInfo | None]:
        body = loop.attrs["body"]
        given = zip(body.inputs[1:], [loop.optional_input(1), *loop.inputs[2:]], body.outputs)
        fed.update({body.inputs[0]: []} | {parameter: values for parameter, *values in given})
        deciding = [*loop.inputs[:2], body.outputs[0]]
        return [*deciding, loop.optional_input(2 + index), body.outputs[1 + index]]

    def sources(x: TensorInfo) -> Iterable[TensorInfo]:
        if x.producer is None:
            return filter(None, fed.get(x, ()))
        if x.producer.kind == "Loop":
            return filter(None, through(x.producer, x.producer.outputs.index(x)))
        return () if x.producer.kind in stops else x.producer.reads()

    return [x for x in reachable([tensor], sources) if x.producer is None and x.constant is None and x not in fed]


def uses_through(x: TensorInfo, passes: Callable[[OperationInfo, int], bool]) -> Iterator[tuple[OperationInfo, int]]:
    """The uses of a tensor, and of the results of each use that passes."""
    return reachable(x.uses, lambda use: [each for y in use[0].outputs for each in y.uses] if passes(*use) else ())


def source_of(x: TensorInfo, kinds: Container[str]) -> TensorInfo:
    """The tensor that a chain of these operators starts from, by their first inputs."""
    while x.producer is not None and x.producer.kind in kinds:
        x = x.producer.input(0)
    return x
