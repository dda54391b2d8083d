"""A graph as versioned plain data, which is what a pickle of it holds.

Pickles name `restore` by its place, so it stays here. A change to the format raises VERSION, and adds to `restore`
the step that brings the version before up to date.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnport.errors import NnportError
from nnport.ir import dtypes, shapes
from nnport.ir.constants import Constant, MappedFile
from nnport.ir.flat import Subgraph, Tables, flatten, unflatten
from nnport.ir.graph import TensorInfo, TensorType, UGraph
from nnport.ir.ops import protos, schemas

VERSION = 2
_SCALARS = (type(None), bool, int, float, str, bytes)


def store(graph: UGraph) -> dict[str, Any]:
    """Only dicts, lists and tuples, each used once, numbers, text and bytes. A dict of one entry tags a value."""
    constants: dict[int, tuple[int, Constant]] = {}
    generated: dict[str, int] = {}

    def dims(shape: shapes.Shape | None) -> Any:
        def numbered(dim: Any) -> Any:
            return {"dim": generated.setdefault(dim, len(generated))} if shapes.is_generated(dim) else dim

        return shape and tuple(map(numbered, shape))

    def plain(value: Any) -> Any:
        match value:
            case np.generic():
                return value.item()
            case Subgraph(number):
                return {"graph": number}
            case TensorType(dtype, shape, container):
                return {"type": (plain(dtype), dims(shape), plain(container))}
            case np.dtype():
                return {"dtype": protos.code_of(value)}
            case Constant():
                return {"constant": constants.setdefault(id(value), (len(constants), value))[0]}
            case dict():
                return {"dict": [(key, plain(each)) for key, each in value.items()]}
            case tuple():
                return tuple(map(plain, value))
            case list():
                return list(map(plain, value))
        if not isinstance(value, _SCALARS):
            raise NnportError(f"A graph that holds a {type(value).__name__} cannot be stored.")
        return value

    tables = flatten(graph)
    tensors = [
        (name, plain(TensorType(dtype, shape, container)), plain(constant), dims(elements))
        for name, dtype, shape, container, constant, elements in tables.tensors
    ]
    graphs = plain(tables.graphs)
    values = [(protos.code_of(each.dtype), plain(each.shape), _data_of(each)) for _, each in constants.values()]
    return {"version": VERSION, "opset": schemas.CORE_OPSET, "tensors": tensors, "graphs": graphs, "constants": values}


def _data_of(constant: Constant) -> bytes | list[str | bytes]:
    return list(constant.array().flat) if constant.dtype == dtypes.STRING else b"".join(constant.chunks())


def restore(data: dict[str, Any]) -> UGraph:
    if data["version"] not in range(1, VERSION + 1) or data["opset"] != schemas.CORE_OPSET:
        raise NnportError(f"The graph is stored in format {data['version']}, which needs a newer nnport.")
    constants = [_constant(protos.dtype_of(code), shape, held) for code, shape, held in data["constants"]]
    generated: dict[int, str] = defaultdict(shapes.fresh)

    def rich(value: Any) -> Any:
        if isinstance(value, _SCALARS):
            return value
        return tagged(value) if isinstance(value, dict) else type(value)(map(rich, value))

    def tagged(value: dict[str, Any]) -> Any:
        match value:
            case {"dim": number}:
                return generated[number]
            case {"graph": number}:
                return Subgraph(number)
            case {"type": parts}:
                return TensorType(*rich(parts))
            case {"dtype": code}:
                return protos.dtype_of(code)
            case {"constant": number}:
                return constants[number]
        return dict(rich(value["dict"]))

    tensors = [(name, *kind, constant, elements) for name, kind, constant, elements in rich(data["tensors"])]
    graphs = rich(data["graphs"])
    if data["version"] < 2:  # It had no optional inputs.
        graphs = [row | {"defaults": {}} for row in graphs]
    graph = unflatten(Tables(tensors, graphs))
    if not _is_well_typed(graph):
        raise NnportError("The stored graph is damaged: a name, a type or a shape in it is something else.")
    inputs = [*graph.inputs, *(tensor for op in graph.walk() for body in op.subgraphs for tensor in body.inputs)]
    if len(set(inputs)) < len(inputs):
        raise NnportError("The stored graph is damaged: it declares an input twice.")
    return graph


def _is_well_typed(model: UGraph) -> bool:
    """Plain data can hold anything anywhere. Attributes are checked later, against their operators."""
    operations = list(model.walk())
    graphs = [model, *(graph for operation in operations for graph in operation.subgraphs)]
    tensors = {tensor for graph in graphs for tensor in (*graph.inputs, *graph.outputs)}
    tensors.update(tensor for each in operations for tensor in (*each.inputs, *each.outputs) if tensor is not None)
    expected: list[tuple[Any, Sequence[object]]] = []
    for graph in graphs:
        expected += [(str, [graph.name, graph.lib_name, *graph.metadata, *graph.metadata.values(), *graph.opsets])]
        expected += [(int, [*graph.opsets.values()]), (Constant, graph.initial_states), (TensorInfo, graph.sink.inputs)]
        expected += [(str, [*graph.defaults]), (Constant, [*graph.defaults.values()])]
    for each in operations:
        expected += [(str, [each.op_type, each.domain, each.name, *each.origin, *each.attrs])]
    for tensor in tensors:
        dims = [*(tensor.shape or ()), *(tensor.elements or ())]
        expected += [(str, [tensor.name, *tensor.container]), (np.dtype, [tensor.dtype]), (int | str | None, dims)]
        expected += [(tuple | None, [tensor.shape, tensor.elements]), (tuple, [tensor.container])]
    return all(isinstance(value, kind) for kind, values in expected for value in values)


def _constant(dtype: dtypes.DType, shape: tuple[int, ...], held: Any) -> Constant:
    if dtype == dtypes.STRING:
        return Constant.of(np.array(held, object).reshape(shape))
    return MappedFile(b"" + held).constant(0, len(held), dtype, shape)
