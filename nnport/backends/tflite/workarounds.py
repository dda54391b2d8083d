"""LiteRT's faults."""

import numpy as np

from nnport.backends.tflite.builtins import add_builtin, qparams_at
from nnport.backends.tflite.tables import WORKAROUNDS
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, TensorType, UGraph, dtypes, shapes
from nnport.ir.analysis.quantization import QuantParams, dequantizer_of
from nnport.ir.analysis.statistics import reduced_axes
from nnport.ir.analysis.traversal import upstream
from nnport.ir.rewriting import replace

_ALWAYS_DYNAMIC = ("IF", "UNIQUE", "WHERE", "WHILE")
# For the operators whose inputs give their result's sizes, the first such input.
_SIZES_FROM = {"FILL": 0, "RANGE": 0} | dict.fromkeys(["RESHAPE", "SPLIT_V", "STRIDED_SLICE", "TILE", "TOPK_V2"], 1)
_MOST_TERMS = 2**14
_UNIT = 64  # The integer that stands for 1.
_MOST_DRIFT = 0.05  # In steps of the result, at the end of the range.


@WORKAROUNDS.record("ReduceMean", "ReduceSum")
def long_running_sum(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    """A reduction over several axes keeps one running sum, in which float32 drops the terms of a large image."""
    x, axes = op.input(0), op.optional_input(1)
    if x.dtype != dtypes.FLOAT32 or x.shape is None or (axes and not axes.constant) or dequantizer_of(x):
        return None
    spread = [axis for axis in reduced_axes(op) if x.dims[axis] != 1]
    count = shapes.product(x.dims[axis] for axis in spread)
    if len(spread) < 2 or (isinstance(count, int) and count <= _MOST_TERMS):
        return None
    return b.repeat(op, [*b.repeat(op, [x, spread[-1:]], keepdims=1), axes])


def _multiply_by_one(quantize: OperationInfo) -> None:
    b, x = Builder(quantize.graph, quantize.origin), quantize.input(0)
    unit = QuantParams(Constant.of(1 / _UNIT, np.float32), Constant.of(0, x.dtype))
    options = quantize.attrs | {"input_quantization": (qparams_at(quantize, "input", 0), unit)}
    replace(quantize, add_builtin(b, "MUL", [x, b.constant([_UNIT] if x.rank else _UNIT, x.dtype)], [x.type], options))


@WORKAROUNDS.record("tflite.QUANTIZE", stage="builtins", remedy=_multiply_by_one)
def coarse_rescaling(quantize: OperationInfo) -> bool:
    """XNNPACK rounds the ratio between two 8-bit scales to a multiple of 1/256, which shifts every value."""
    before, after = qparams_at(quantize, "input", 0), qparams_at(quantize, "output", 0)
    x = quantize.input(0)
    if before is None or after is None or x.dtype != quantize.output.dtype or x.dtype.itemsize > 1 or x.shape is None:
        return False
    ratio = before.scalars[0] / after.scalars[0]
    return 2**-8 <= ratio <= 2**7 and abs(round(256 * ratio) - 256 * ratio) / max(ratio, 1) > _MOST_DRIFT


def _defer_shapes(branch: OperationInfo) -> None:
    """A reshape to sizes that come from outside is only prepared when it runs, and so is all that follows it."""
    outer = Builder(branch.graph, branch.origin)
    for subgraph in branch.subgraphs:
        for x in filter(_is_dynamic, subgraph.captures()):
            readers = [(op, index) for op in subgraph.walk() for index, each in enumerate(op.inputs) if each is x]
            sizes = add_builtin(outer, "SHAPE", [x], [TensorType(dtypes.INT32, (x.rank,))], {"out_type": dtypes.INT32})
            (same,) = add_builtin(Builder(subgraph, branch.origin), "RESHAPE", [x, *sizes], [x.type], {})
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
    sizes = add_builtin(b, "SHAPE", [y], [vector], {"out_type": dtypes.INT32})
    (same,) = add_builtin(b, "RESHAPE", [y, *add_builtin(b, "ADD", [*sizes, *zeros], [vector], {})], [y.type], {})
    body.sink.set_input(at, same)


@WORKAROUNDS.record("tflite.WHILE", stage="builtins", remedy=_make_body_dynamic)
def growth_from_empty(loop: OperationInfo) -> bool:
    """A loop fails if a value's first size goes from 0 to 1 or back, which it takes for a scalar becoming a vector."""
    return bool(_resizing(loop))


def _may_shrink_to_nothing(x: TensorInfo) -> bool:
    """Whether its memory is allocated while the model runs, or once and for all, and may have no elements."""
    if (op := x.producer) is None or (shapes.is_static(x.shape) and 0 not in x.shape) or x.dtype == dtypes.STRING:
        return False
    if op.kind == "Identity":
        return op.input(0).constant is not None
    sizes = op.reads()[_SIZES_FROM[op.op_type] :] if op.op_type in _SIZES_FROM else []
    sources = upstream(sizes, stops=["tflite.SHAPE"])
    return op.op_type in _ALWAYS_DYNAMIC or any(not (each.producer or each.constant) for each in sources)


def _copy_outputs(graph: UGraph) -> None:
    for index, x in enumerate(graph.plain_outputs):
        if _may_shrink_to_nothing(x):
            (copy,) = add_builtin(Builder(graph), "CAST", [x], [x.type], {})
            copy.name, x.name = x.name, ""
            graph.sink.set_input(index, copy)


@WORKAROUNDS.record(stage="builtins", remedy=_copy_outputs)
def unreadable_empty_output(graph: UGraph) -> bool:
    """The Python interpreter cannot hand out an output without elements, if its size depends on the data."""
    return any(map(_may_shrink_to_nothing, graph.plain_outputs))
