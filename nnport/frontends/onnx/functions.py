"""A model's local functions, and the check that inlining them comes to an end."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import onnx

from nnport.errors import NnportError
from nnport.ir.graph import CORE
from nnport.ir.ops.expansions.conv_pool import Step

Key: TypeAlias = tuple[str, str, str]

_DEEPEST = 64
_MOST_INLINED_NODES = 1_000_000


def key(node: onnx.NodeProto) -> Key:
    return node.domain, node.op_type, node.overload


def index(model: onnx.ModelProto) -> dict[Key, onnx.FunctionProto]:
    """The functions, by the `key` of a node that calls them."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    measured: dict[Key, tuple[int, int]] = {}

    def measure(nodes: Iterable[onnx.NodeProto], callers: tuple[Key, ...]) -> tuple[int, int]:
        """How many nodes the calls among these add, and how deeply they nest."""
        size = depth = 0
        for called in filter(functions.__contains__, map(key, _with_subgraphs(nodes))):
            if called in callers:
                raise NnportError(f"The function {called[1]!r} of the ONNX model calls itself.")
            if called not in measured and len(callers) < _DEEPEST:
                body = functions[called].node
                inner_size, inner_depth = measure(body, (*callers, called))
                measured[called] = inner_size + sum(1 for _ in _with_subgraphs(body)) + 1, inner_depth + 1
            if called not in measured or measured[called][1] > _DEEPEST:
                raise NnportError(f"The functions of the ONNX model call each other more than {_DEEPEST} deep.")
            size, depth = size + measured[called][0], max(depth, measured[called][1])
        return size, depth

    if functions and measure(model.graph.node, ())[0] > _MOST_INLINED_NODES:
        raise NnportError(f"The functions of the ONNX model expand to more than {_MOST_INLINED_NODES:,} operators.")
    return functions


def conv_pool_steps(function: onnx.FunctionProto, attribute: Callable[[onnx.AttributeProto], Any]) -> list[Step] | None:
    """The nodes of a function that the ONNX backend wrote for a ConvPool. None for any other function."""
    if function.domain != CORE or not function.name.startswith("ConvPool"):
        return None
    names, steps = list(function.input), list[Step]()
    for node in function.node:
        plain = not node.domain and not any(each.ref_attr_name or each.HasField("g") for each in node.attribute)
        if not plain or len(node.output) != 1 or not {*names, ""}.issuperset(node.input):
            return None
        operands = tuple([names.index(name) if name else None for name in node.input])
        steps.append((node.op_type, operands, tuple([(each.name, attribute(each)) for each in node.attribute])))
        names += node.output
    return steps if list(function.output) == names[-1:] else None


def _with_subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _with_subgraphs(graph.node)
