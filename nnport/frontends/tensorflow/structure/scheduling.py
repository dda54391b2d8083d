"""Which operations TensorFlow would run, and in what order. Control inputs count, as they order the side effects."""

from collections.abc import Callable

from nnport.frontends.tensorflow.graph_def import AFTER
from nnport.frontends.tensorflow.structure import editing
from nnport.ir import OperationInfo, UGraph
from nnport.ir.search import postorder, reachable


def predecessors_in(graph: UGraph) -> Callable[[OperationInfo], list[OperationInfo]]:
    """A function that gives the graph's operations which one of them reads from or waits for."""
    owners = {inner.name: operation for operation in graph.operations for inner in operation.with_nested()}

    def predecessors(operation: OperationInfo) -> list[OperationInfo]:
        found = [tensor.producer for tensor in operation.reads()]
        awaited = [owners.get(name) for inner in operation.with_nested() for name in inner.attrs.get(AFTER, ())]
        found += [each for each in awaited if each is not operation]
        return [each for each in found if each is not None and each in graph.operations]

    return predecessors


def drop_unneeded(graph: UGraph) -> None:
    """Remove what the outputs neither read nor wait for, such as initializers and training steps."""
    needed = set(reachable([graph.sink], predecessors_in(graph)))
    for operation in [each for each in graph.operations if each not in needed]:
        for subgraph in operation.subgraphs:
            subgraph.clear()
        editing.remove(operation)


def sort(graph: UGraph) -> None:
    """Store the operations in the order in which they run."""
    editing.move(postorder(graph.operations, predecessors_in(graph)), graph)
