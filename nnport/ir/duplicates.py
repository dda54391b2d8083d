"""Equal constants and common subexpressions."""

from collections.abc import Hashable

from nnport.ir import Constant, OperationInfo, TensorInfo, UGraph
from nnport.ir.graph import CORE
from nnport.ir.ops import families
from nnport.ir.rewriting import replace

# The only Identity that is left gives an output its name.
_NEVER_MERGED = families.RANDOM | {"Identity"}


def merge(graph: UGraph) -> int:
    """Returns how many there were."""
    return _merge_constants(graph) + _merge_operations(graph)


def _merge_constants(graph: UGraph) -> int:
    first: dict[Constant | None, TensorInfo] = {}
    constants = graph.constants()
    for tensor in constants:
        graph.redirect(tensor, first.setdefault(tensor.constant, tensor))
    return len(constants) - len(first)


def _merge_operations(graph: UGraph) -> int:
    first: dict[Hashable, OperationInfo] = {}
    merged = 0
    for operation in graph.topological_order():
        if operation.subgraphs:
            merged += sum(map(_merge_operations, operation.subgraphs))
        elif not operation.is_erased and (key := _what_it_computes(operation)) is not None:
            earlier = first.setdefault(key, operation)
            if earlier.is_erased:
                first[key] = operation
            elif earlier is not operation:
                replace(operation, earlier.outputs)
                merged += 1
    return merged


def _what_it_computes(operation: OperationInfo) -> Hashable:
    """None for an operation that may give two results for the same inputs, as one of an unknown domain may."""
    if operation.kind in _NEVER_MERGED or operation.domain not in ("", CORE):
        return None
    result = operation.output
    if result.elements is not None and None not in result.elements:
        return result.type, result.elements  # The same sizes, from whichever tensors they were read.
    commutes = operation.kind in families.COMMUTATIVE and len(operation.inputs) == 2
    inputs = frozenset(operation.inputs) if commutes else operation.inputs
    return operation.kind, inputs, len(operation.outputs), frozenset(operation.attrs.items())
