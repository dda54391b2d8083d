"""The sizes that a file gives its dynamic dimensions. An interpreter allocates for these until it is resized."""

import contextlib
from collections.abc import Mapping

from nnport.errors import NnportError
from nnport.ir import Builder, Dim, TensorInfo, UGraph, shapes
from nnport.ir.builder import Values
from nnport.ir.ops import windows

_CANDIDATES = (1, 32, 256, 1024, 16000)


def choose(graph: UGraph) -> dict[Dim, int]:
    """For each dimension of a core graph, its size with a batch of one and the smallest other sizes that fit."""
    if all(tensor.shape is None or shapes.is_static(tensor.shape) for tensor in graph.inputs):
        return {}
    beyond_batch = any(not shapes.is_static((tensor.shape or ())[1:]) for tensor in graph.inputs)
    for size, batch in [(each, 1) for each in _CANDIDATES[: None if beyond_batch else 1]] + [(32, 32), (1024, 1024)]:
        with contextlib.suppress(NnportError):
            pairs = _with_sizes(graph, size, batch)
            dims = (pair for old, new in pairs.items() for pair in zip(old.shape or (), new.shape or ()))
            return {name: size for name, size in dims if isinstance(name, str) and isinstance(size, int)}
    return {}


def _with_sizes(graph: UGraph, size: int, batch: int) -> Values:
    b, values = Builder(), Values()

    def fixed(x: TensorInfo) -> TensorInfo:
        sizes = x.shape and [
            dim if isinstance(dim, int) else size if axis else batch for axis, dim in enumerate(x.shape)
        ]
        return b.input(x.name, x.dtype, sizes, x.container)

    try:
        b.inline(graph, list(map(fixed, graph.inputs)), values)
        for op in b.graph.find(*windows.WEIGHTS_AT):
            if shapes.is_static(op.input(0).shape) and not shapes.is_static(op.output.shape):
                raise NnportError("a window is larger than its input")
    finally:
        b.graph.clear()  # It shares the constants, which know their uses.
    return values


def fill_in(graph: UGraph, sizes: Mapping[Dim, int]) -> None:
    """Each dynamic dimension becomes its size, negated."""
    subgraphs = [subgraph for op in graph.walk() for subgraph in op.subgraphs]
    inputs = [x for each in (graph, *subgraphs) for x in each.inputs]
    for x in (*inputs, *[x for op in graph.walk() for x in op.outputs]):
        x.shape = x.shape and tuple([dim if isinstance(dim, int) else -(sizes.get(dim) or 1) for dim in x.shape])
