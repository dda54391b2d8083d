"""A graph as flat tables, in which numbers stand for links: what copying and storing a graph of any depth needs."""

from typing import Any, NamedTuple

from nnport.ir.graph import TensorInfo, UGraph
from nnport.ir.growth import Growth


class Subgraph(NamedTuple):
    """Stands for a graph in an attribute."""

    number: int


class Tables(NamedTuple):
    tensors: list[tuple[Any, ...]]  # Name, dtype, shape, container, constant, elements.
    graphs: list[dict[str, Any]]  # A subgraph comes before the graph that holds it, so the model is last.


def flatten(model: UGraph) -> Tables:
    tensor_numbers: dict[TensorInfo, int] = {}
    graphs: list[dict[str, Any]] = []

    def numbers(tensors: Any) -> list[int | None]:
        return [None if t is None else tensor_numbers.setdefault(t, len(tensor_numbers)) for t in tensors]

    def plain(value: Any) -> Any:
        if isinstance(value, UGraph):
            return Subgraph(add(value))
        return tuple(map(plain, value)) if type(value) is tuple else value

    def add(graph: UGraph) -> int:
        operations = []
        for op in graph.operations:
            attrs = {key: plain(value) for key, value in op.attrs.items()} if op.subgraphs else dict(op.attrs)
            operations.append(
                (op.op_type, op.domain, op.name, op.origin, numbers(op.inputs), numbers(op.outputs), attrs)
            )
        graphs.append(
            {
                "name": graph.name,
                "lib_name": graph.lib_name,
                "metadata": dict(graph.metadata),
                "opsets": dict(graph.opsets),
                "initial_states": list(graph.initial_states),
                "defaults": dict(graph.defaults),
                "inputs": numbers(graph.inputs),
                "outputs": numbers(graph.outputs),
                "operations": operations,
            }
        )
        return len(graphs) - 1

    add(model)
    return Tables([(t.name, t.dtype, t.shape, t.container, t.constant, t.elements) for t in tensor_numbers], graphs)


def unflatten(tables: Tables) -> UGraph:
    tensors: list[TensorInfo] = []
    for name, dtype, shape, container, constant, elements in tables.tensors:
        tensors.append(TensorInfo(name, dtype, shape, container, constant=constant))
        tensors[-1].elements = elements
    graphs: dict[int, UGraph] = {}  # Those that no operation holds yet.
    growth = Growth()

    def linked(value: Any) -> Any:
        if isinstance(value, Subgraph):
            return graphs.pop(value.number)
        return tuple(map(linked, value)) if type(value) is tuple else value

    for position, row in enumerate(tables.graphs):
        graph = UGraph(row["name"], row["lib_name"])
        graph.metadata, graph.opsets, graph.initial_states = row["metadata"], row["opsets"], row["initial_states"]
        graph.defaults, graph.growth = row["defaults"], growth
        graph.inputs = [tensors[number] for number in row["inputs"]]
        for op_type, domain, name, origin, inputs, outputs, attrs in row["operations"]:
            graph.add(
                op_type,
                [None if number is None else tensors[number] for number in inputs],
                [tensors[number] for number in outputs],
                {key: linked(value) for key, value in attrs.items()},
                domain=domain,
                name=name,
                origin=origin,
            )
        graph.sink.set_inputs([tensors[number] for number in row["outputs"]])
        graphs[position] = graph
    return graphs.popitem()[1]
