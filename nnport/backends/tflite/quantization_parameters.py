"""TFLite keeps quantization parameters on tensors, so integers that are only moved must have the same throughout."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeAlias

from nnport.backends.tflite.builtins import add_builtin, qparams_at
from nnport.backends.tflite.kernels import data_positions, kernel_of
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.search import reachable

# A tensor, the input of an operation that reads a constant, or a variable's name.
_Place: TypeAlias = TensorInfo | tuple[OperationInfo, int] | str


def share_parameters(graph: UGraph) -> None:
    """Give each operation the parameters of all its tensors. A CAST relabels integers that are read with others."""
    operations = list(graph.walk(in_order=True))
    neighbours: dict[_Place, list[_Place]] = defaultdict(list)
    for first, *others in (link for op in operations for link in _links(op)):
        neighbours[first] += others
        for other in others:
            neighbours[other].append(first)
    chosen: dict[_Place, QuantParams] = {}
    for op in operations:
        for role, places in _places(op).items():
            for index, place in enumerate(places):
                if place and (qparams := qparams_at(op, role, index)) and place not in chosen:
                    chosen |= dict.fromkeys(reachable([place], neighbours.__getitem__), qparams)
    for op in operations:
        _label(op, chosen)
        if op.op_type == "PADV2":
            _pad_with_the_zero_point(op)


def _place(op: OperationInfo, index: int) -> Any:
    x = op.inputs[index]
    return x and (x if x.constant is None else (op, index))


def _places(op: OperationInfo) -> dict[str, list[Any]]:
    return {"input": [_place(op, index) for index in range(len(op.inputs))], "output": list(op.outputs)}


def _links(op: OperationInfo) -> Iterator[list[_Place]]:
    """The places that hold the same kind of number, where an operation does not say which."""
    inputs = _places(op)["input"]
    if kernel_of(op.op_type).selects and "output_quantization" not in op.attrs:
        yield [*op.outputs, *[inputs[index] for index in data_positions(op.op_type, op.inputs)]]
    elif op.op_type in ("ASSIGN_VARIABLE", "READ_VARIABLE") and (handle := op.input(0).producer):
        yield [handle.attrs["shared_name"], *inputs[1:], *op.outputs]
    elif op.op_type == "IF":
        yield from map(list, zip(inputs[1:], *[branch.inputs for branch in op.subgraphs]))
        yield from map(list, zip(op.outputs, *[branch.outputs for branch in op.subgraphs]))
    elif op.op_type == "WHILE":
        test, body = op.attrs["cond_subgraph"], op.attrs["body_subgraph"]
        yield from map(list, zip(inputs, op.outputs, test.inputs, body.inputs, body.outputs))


def _label(op: OperationInfo, chosen: dict[_Place, QuantParams]) -> None:
    b = Builder(op.graph, op.origin)
    for role, places in _places(op).items():
        labels = [qparams_at(op, role, index) or chosen.get(place) for index, place in enumerate(places)]
        for index, (x, own) in enumerate(zip(places, labels)):
            if isinstance(x, TensorInfo) and own != chosen.get(x):
                _relabel(b, op, x, own, chosen[x], index if role == "input" else None)
        if any(labels):
            op.attrs = op.attrs | {f"{role}_quantization": tuple(labels)}


def _relabel(b: Builder, op: OperationInfo, x: TensorInfo, own: Any, shared: QuantParams, index: int | None) -> None:
    """`x` is the operation's input at `index`, or else one of its results."""
    before, after = (own, shared) if index is None else (shared, own)
    options = {"input_quantization": (before,), "output_quantization": (after,)}
    (copy,) = add_builtin(b, "CAST", [x], [x.type], options)
    if index is not None:
        op.set_input(index, copy)
        return
    cast = b.created[-1]  # It takes the result's place, and the operation gives the copy.
    op.outputs, cast.outputs = tuple([copy if each is x else each for each in op.outputs]), (x,)
    copy.producer, x.producer = op, cast
    cast.set_input(0, copy)


def _pad_with_the_zero_point(pad: OperationInfo) -> None:
    """PAD does that by itself, and more runtimes take it."""
    qparams, value = qparams_at(pad, "output", 0), pad.input(2)
    if qparams and value.constant is not None and value.value == qparams.scalars[1]:
        pad.op_type = "PAD"
        pad.set_inputs(pad.inputs[:2])
