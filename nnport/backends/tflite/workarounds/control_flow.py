"""Branches and loops that are prepared for the wrong sizes."""

from nnport.backends.tflite.builtins import add_builtin, sizes_of
from nnport.backends.tflite.tables import WORKAROUNDS
from nnport.ir import Builder, OperationInfo, TensorInfo, TensorType, dtypes, shapes


def _defer_shapes(branch: OperationInfo) -> None:
    """A reshape to sizes that come from outside is only prepared when it runs, and so is all that follows it."""
    outer = Builder(branch.graph, branch.origin)
    for subgraph in branch.subgraphs:
        for x in filter(_is_dynamic, subgraph.captures()):
            readers = [(op, index) for op in subgraph.walk() for index, each in enumerate(op.inputs) if each is x]
            sizes = sizes_of(outer, x)
            (same,) = add_builtin(Builder(subgraph, branch.origin), "RESHAPE", [x, sizes], [x.type], {})
            for op, index in readers:
                op.set_input(index, same)


def _is_dynamic(x: TensorInfo) -> bool:
    return x.shape is not None and not shapes.is_static(x.shape)


@WORKAROUNDS.record("tflite.IF", stage="builtins", remedy=_defer_shapes)
def untaken_branch(branch: OperationInfo) -> bool:
    """Both branches are prepared for the inputs' sizes, and fail if the one that is not taken does not fit them."""
    return any(_is_dynamic(x) for subgraph in branch.subgraphs for x in subgraph.captures())


def _resizing(loop: OperationInfo) -> list[int]:
    """The carried values whose first size may be 0 or 1, and may change."""
    body = loop.attrs["body_subgraph"]
    sizes = [[(x.shape or (2,))[0] for x in each] for each in zip(loop.reads(), body.inputs, body.outputs)]
    return [
        at for at, (first, old, new) in enumerate(sizes) if old != new and not (isinstance(first, int) and first > 1)
    ]


def _make_body_dynamic(loop: OperationInfo) -> None:
    """By a reshape whose sizes depend on a zero that is passed in."""
    body, at = loop.attrs["body_subgraph"], _resizing(loop)[0]
    b, y = Builder(body, loop.origin), body.outputs[at]
    vector = TensorType(dtypes.INT32, (y.rank,))
    zeros = add_builtin(Builder(loop.graph, loop.origin), "NEG", [[0] * y.rank], [vector], {})
    sizes = add_builtin(b, "ADD", [sizes_of(b, y), *zeros], [vector], {})
    (same,) = add_builtin(b, "RESHAPE", [y, *sizes], [y.type], {})
    body.sink.set_input(at, same)


@WORKAROUNDS.record("tflite.WHILE", stage="builtins", remedy=_make_body_dynamic)
def growth_from_empty(loop: OperationInfo) -> bool:
    """A loop fails if a value's first size goes from 0 to 1 or back, which it takes for a scalar becoming a vector."""
    return bool(_resizing(loop))
