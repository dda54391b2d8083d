"""Equal constants and common subexpressions."""

from nnport.ir import UGraph, duplicates
from nnport.transforms.registry import sweep


@sweep()
def merge_duplicates(graph: UGraph) -> int:
    """Share equal constants and repeated computations"""
    return duplicates.merge(graph)
