"""An input that is frozen at one number, and whose sizes other inputs give at run time.

In a source graph it is an operation, which reads an input for each open size. No legalizer meets that: it is an
input again while the graph is legalized, and is then built from core operators.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnport.converter.conversion.editing.open_sizes import Axis
from nnport.ir import Array, Builder, Constant, OperationInfo, TensorInfo, UGraph, shapes
from nnport.ir.graph import CORE

FROZEN = "FrozenInput"


class Fill(NamedTuple):
    name: str
    value: Array
    sizes: list[int | tuple[str, int]]  # An open one is an input's name and axis.

    @staticmethod
    def of(op: OperationInfo) -> "Fill":
        givers = map(Axis, op.reads(), op.attrs["axes"])
        sizes = [size if isinstance(size, int) else _size(next(givers)) for size in op.attrs["sizes"]]
        return Fill(op.output.name, op.attrs["value"].array(), sizes)

    def array(self, feed: Mapping[str, Array]) -> Array:
        return np.full([s if isinstance(s, int) else feed[s[0]].shape[s[1]] for s in self.sizes], self.value)


def _size(axis: Axis) -> int | tuple[str, int]:
    return axis.dim if isinstance(axis.dim, int) else (axis.tensor.name, axis.position)


def freeze(graph: UGraph, x: TensorInfo, value: Array, givers: Sequence[Axis]) -> None:
    """`givers` has an axis for each of the input's open sizes."""
    attrs = {"value": Constant.of(value), "sizes": shapes.anonymous(x.dims), "axes": tuple(a.position for a in givers)}
    graph.inputs.remove(x)
    graph.add(FROZEN, [axis.tensor for axis in givers], [x], attrs, domain=CORE)
    dims = (axis.dim for axis in givers)
    x.shape = shapes.declared(dim if isinstance(dim, int) else next(dims) for dim in x.dims)


def set_aside(source: UGraph) -> list[Fill]:
    """Make each a constant if its sizes are all known, and otherwise an input. Returns the latter."""
    fills = []
    for op in source.find(FROZEN):
        fill, stand_in = Fill.of(op), op.output.unlinked()
        if all(isinstance(size, int) for size in fill.sizes):
            stand_in = TensorInfo(fill.name, constant=Constant.of(fill.array({})), description=stand_in.description)
        else:
            source.inputs.insert(len(source.inputs) - len(source.initial_states), stand_in)
            fills.append(fill)
        source.redirect(op.output, stand_in)
        source.erase(op)
    return fills


def build(graph: UGraph, fills: Sequence[Fill]) -> None:
    """Replace the inputs that `set_aside` made, in the core graph."""
    b, inputs = Builder(graph), {x.name: x for x in graph.inputs}
    for name, value, sizes in reversed(fills):  # A later one may take a size from an earlier one.
        graph.inputs.remove(x := inputs[name])
        if x.uses:
            shape = b.vector(*[s if isinstance(s, int) else b.dim(inputs[s[0]], s[1]) for s in sizes])
            graph.substitute(x, b.full(shape, value.item(), x.dtype))
