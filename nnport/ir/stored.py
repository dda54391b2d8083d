"""A graph as versioned plain data, which is what a pickle of it holds.

Pickles name `restore` by its place, so it stays here. A change to the format raises VERSION, and adds to `restore`
the step that brings the version before up to date.
"""

import copyreg
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nnport.errors import NnportError
from nnport.ir import dtypes, shapes
from nnport.ir.constants import Constant, MappedFile
from nnport.ir.description import UNDESCRIBED, Description
from nnport.ir.graph import CORE, TensorInfo, TensorType, UGraph
from nnport.ir.growth import Growth
from nnport.ir.ops import signatures, type_codes

VERSION = 3
_FIELDS = ("name", "lib_name", "metadata", "opsets", "initial_states", "defaults", "description")
_SCALARS = (type(None), bool, int, float, str, bytes)


class Bulk:
    """What a reader may put in the place of many bytes, so that they stay in their file."""

    def __init__(self, file: MappedFile, offset: int, length: int) -> None:
        self.file, self.offset, self.length = file, offset, length

    def __bytes__(self) -> bytes:
        return self.file.data[self.offset : self.offset + self.length]


def bytes_of(constant: Constant) -> bytes:
    return b"".join(constant.chunks())


def store(model: UGraph, data_of: Callable[[Constant], bytes] = bytes_of) -> dict[str, Any]:
    """Flat tables, in which numbers stand for links. A subgraph comes before the graph that holds it.

    They hold only dicts, lists and tuples, each used once, numbers, text and bytes. A dict of one entry tags a value.
    """
    tensors: dict[TensorInfo, int] = {}
    graphs: list[Any] = []
    constants: dict[int, tuple[int, Constant]] = {}
    generated: dict[str, int] = {}

    def numbers(some: Iterable[TensorInfo | None]) -> list[int | None]:
        return [None if tensor is None else tensors.setdefault(tensor, len(tensors)) for tensor in some]

    def dims(shape: shapes.Shape | None) -> Any:
        def numbered(dim: Any) -> Any:
            return {"dim": generated.setdefault(dim, len(generated))} if shapes.is_generated(dim) else dim

        return shape and tuple(map(numbered, shape))

    def add(graph: UGraph) -> int:
        row = {name: getattr(graph, name) for name in _FIELDS}
        row |= {"inputs": numbers(graph.inputs), "outputs": numbers(graph.outputs)}
        row["operations"] = [
            (
                op.op_type,
                op.domain,
                op.name,
                op.origin,
                numbers(op.inputs),
                numbers(op.outputs),
                op.attrs,
                op.description,
            )
            for op in graph.operations
        ]
        graphs.append(plain(row))
        return len(graphs) - 1

    def plain(value: Any) -> Any:
        match value:
            case np.generic():
                return value.item()
            case UGraph():
                return {"graph": add(value)}
            case TensorType(dtype, shape, container):
                return {"type": (plain(dtype), dims(shape), plain(container))}
            case Description():
                return {"description": plain(tuple(value)) if value else ()}
            case np.dtype():
                return {"dtype": type_codes.code_of(value)}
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

    add(model)
    rows = [(t.name, plain(t.type), plain(t.constant), dims(t.elements), plain(t.description)) for t in tensors]
    values = [
        (type_codes.code_of(x.dtype), plain(x.shape), list(x.array().flat) if x.dtype == dtypes.STRING else data_of(x))
        for _, x in constants.values()
    ]
    return {"version": VERSION, "opset": signatures.CORE_OPSET, "tensors": rows, "graphs": graphs, "constants": values}


def restore(data: dict[str, Any]) -> UGraph:
    if data["version"] not in range(1, VERSION + 1) or data["opset"] not in range(1, signatures.CORE_OPSET + 1):
        stored_as = f"format {data['version']} at opset {data['opset']}"
        raise NnportError(f"The graph is stored in {stored_as}, which needs a newer nnport.")
    constants = [_constant(type_codes.dtype_of(code), shape, held) for code, shape, held in data["constants"]]
    generated: dict[int, str] = defaultdict(shapes.fresh)
    tensors: list[TensorInfo] = []
    graphs: dict[int, UGraph] = {}  # Those that no operation holds yet.
    growth = Growth()

    def rich(value: Any) -> Any:
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, Bulk):
            return bytes(value)
        return tagged(value) if isinstance(value, dict) else type(value)(map(rich, value))

    def tagged(value: dict[str, Any]) -> Any:
        match value:
            case {"dim": number}:
                return generated[number]
            case {"graph": number}:
                return graphs.pop(number)
            case {"type": parts}:
                return TensorType(*rich(parts))
            case {"description": parts}:
                return Description(*rich(parts))
            case {"dtype": code}:
                return type_codes.dtype_of(code)
            case {"constant": number}:
                return constants[number]
        return dict(rich(value["dict"]))

    rows = rich(data["tensors"])
    if data["version"] < 3:  # Format 2 had no descriptions.
        rows = [(*row, UNDESCRIBED) for row in rows]
    for name, kind, constant, elements, description in rows:
        tensors.append(TensorInfo(name, *kind, constant=constant, description=description))
        tensors[-1].elements = elements
    for number, row in enumerate(map(rich, data["graphs"])):
        if data["version"] < 2:  # Format 1 had no optional inputs.
            row["defaults"] = {}
        if data["version"] < 3:
            row |= {"description": UNDESCRIBED, "operations": [(*each, UNDESCRIBED) for each in row["operations"]]}
        graphs[number] = _linked(row, tensors, growth)
    graph = graphs.popitem()[1]
    if not _is_well_typed(graph):
        raise NnportError("The stored graph is damaged: a name, a type or a shape in it is something else.")
    inputs = [*graph.inputs, *(tensor for op in graph.walk() for body in op.subgraphs for tensor in body.inputs)]
    if len(set(inputs)) < len(inputs):
        raise NnportError("The stored graph is damaged: it declares an input twice.")
    if graph.lib_name == CORE and data["opset"] < signatures.CORE_OPSET:
        from nnport.ir.ops.upgrading import upgrade_graph

        upgrade_graph(graph, data["opset"])
    return graph


copyreg.pickle(UGraph, lambda graph: (restore, (store(graph),)))


def _linked(row: dict[str, Any], tensors: list[TensorInfo], growth: Growth) -> UGraph:
    graph = UGraph()
    vars(graph).update({name: row[name] for name in _FIELDS}, growth=growth)
    graph.inputs = [tensors[number] for number in row["inputs"]]
    for op_type, domain, name, origin, inputs, outputs, attrs, description in row["operations"]:
        inputs, outputs = [None if n is None else tensors[n] for n in inputs], [tensors[n] for n in outputs]
        operation = graph.add(op_type, inputs, outputs, dict(attrs), domain=domain, name=name, origin=origin)
        operation.description = description
    graph.sink.set_inputs([tensors[number] for number in row["outputs"]])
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
    for described in (graphs, operations, tensors):
        expected += [part for each in described for part in _parts_of(each.description)]
    return all(isinstance(value, kind) for kind, values in expected for value in values)


def _parts_of(description: Description) -> list[tuple[Any, Sequence[object]]]:
    text, metadata, denotations, axes, of_initializer, aliases = description
    texts = [text, *[each for key, value in metadata for each in (key, value)], *denotations, *axes, *aliases]
    inner = [] if of_initializer is None else _parts_of(of_initializer)
    return [(Description, [description]), (str, texts), *inner]


def _constant(dtype: dtypes.DType, shape: tuple[int, ...], held: Any) -> Constant:
    if dtype == dtypes.STRING:
        return Constant.of(np.array([bytes(x) if isinstance(x, Bulk) else x for x in held], object).reshape(shape))
    if isinstance(held, Bulk):
        return held.file.constant(held.offset, held.length, dtype, shape)
    return MappedFile(b"" + held).constant(0, len(held), dtype, shape)
