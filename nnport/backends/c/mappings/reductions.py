"""Reductions, and the operators that work along one axis."""

import math
from collections.abc import Callable, Sequence

from nnport.backends.c import formulas, syntax
from nnport.backends.c.formulas import Formula
from nnport.backends.c.kernel import Call, add_kernel
from nnport.backends.c.nests import Nest, Reduction, View, add_nests, contiguous
from nnport.backends.c.pools import MOST_TERMS, PixelSums
from nnport.backends.c.tables import maps
from nnport.errors import Unsupported
from nnport.ir import Builder, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.costs import elements
from nnport.ir.analysis.statistics import reduced_axes
from nnport.ir.ops.steps import moved

_FUNCTIONS = {"ReduceMax": "max", "ReduceMin": "min", "ReduceProd": "multiply", "ReduceSum": "add"}


def reduction(function: str, dtype: DType, sizes: Sequence[int]) -> Reduction:
    """Over loops of these sizes."""
    if function == "add" and dtypes.is_float(dtype) and math.prod(sizes) > MOST_TERMS:
        dtype = dtypes.FLOAT64
    initial = {"add": 0, "multiply": 1} | dict(zip(("max", "min"), dtypes.extremes(dtype)))
    return Reduction(len(sizes), Formula(f"{function}_{syntax.suffix(dtype)}({{0}}, {{1}})", dtype), initial[function])


def reduce(b: Builder, function: str, x: TensorInfo, axes: list[int], dtype: DType, sizes: Sequence[int]) -> TensorInfo:
    """The result may have a wider type than the data."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    free, strides = [x.size(axis) for axis in kept], contiguous(x.sizes).strides
    pixels, first_kept = math.prod(map(x.size, axes)), next((axis for axis in kept if x.size(axis) > 1), 0)
    if function == "add" and PixelSums.takes(x.dtype, dtype, pixels) and math.prod(x.sizes[:first_kept]) == pixels:
        return add_kernel(b, "Sum", PixelSums(), [x], dtype, sizes)
    read, write = (
        View(tuple([strides[axis] for axis in kept + axes])),
        View(contiguous(free).strides + (0,) * len(axes)),
    )
    loops = list(map(x.size, axes))
    nest = Nest((*free, *loops), formulas.copy(x.dtype), (read,), write, reduction(function, dtype, loops))
    return add_nests(b, "Reduce", [nest], [x], dtype, sizes)


@maps(*_FUNCTIONS)
def reduce_axes(b: Builder, x: TensorInfo, *_: TensorInfo, op: OperationInfo) -> TensorInfo:
    return reduce(b, _FUNCTIONS[op.kind], x, reduced_axes(op), x.dtype, op.output.sizes)


@maps("ReduceMean")
def mean(b: Builder, x: TensorInfo, *_: TensorInfo, op: OperationInfo) -> TensorInfo:
    axes, wide = reduced_axes(op), x.dtype if dtypes.is_float(x.dtype) else dtypes.INT64
    total = reduce(b, "add", x, axes, wide, op.output.sizes)
    return b.cast(b.Div(total, math.prod(map(x.size, axes))), x.dtype)


def along_rows(b: Builder, x: TensorInfo, axis: int, build: Callable[[TensorInfo, int, int], TensorInfo]) -> TensorInfo:
    """`build(x, rows, length)` gets the tensor with that axis last."""
    if not x.size(axis):
        raise Unsupported("its axis is empty")
    return moved(b, build(moved(b, x, axis, -1), elements(x) // x.size(axis), x.size(axis)), -1, axis)


@maps("Softmax")
def softmax(b: Builder, x: TensorInfo, *, axis: int) -> TensorInfo:
    if x.dtype != dtypes.FLOAT32:
        powers = b.Exp(b.Sub(x, b.ReduceMax(x, [axis])))
        return b.Div(powers, b.ReduceSum(powers, [axis]))

    def build(x: TensorInfo, rows: int, length: int) -> TensorInfo:
        return add_kernel(
            b, "Softmax", Call("softmax_float", "{0}", "{1}", rows, length, in_place=True), [x], x.dtype, x.sizes
        )

    return along_rows(b, x, axis, build)


@maps("CumSum")
def cumulative_sum(b: Builder, x: TensorInfo, axis: TensorInfo, *, exclusive: int, reverse: int) -> TensorInfo:
    def build(x: TensorInfo, rows: int, length: int) -> TensorInfo:
        call = Call(f"cumulative_sum_{syntax.suffix(x.dtype)}", "{0}", "{1}", rows, length, exclusive, reverse)
        return add_kernel(b, "CumSum", call, [x], x.dtype, x.sizes)

    return along_rows(b, x, axis.ints[0], build)


def _top_positions(b: Builder, x: TensorInfo, axis: int, k: int, largest: bool, last_first: bool) -> TensorInfo:
    def build(x: TensorInfo, rows: int, length: int) -> TensorInfo:
        arguments = "{0}", "{1}", rows, length, k, int(largest), int(last_first)
        call = Call(f"top_positions_{syntax.suffix(x.dtype)}", *arguments)
        return add_kernel(b, "TopK", call, [x], dtypes.INT64, (*x.sizes[:-1], k))

    return along_rows(b, x, axis, build)


@maps("ArgMax", "ArgMin")
def position_of_extreme(
    b: Builder, x: TensorInfo, *, axis: int, select_last_index: int, op: OperationInfo
) -> TensorInfo:
    return b.reshape(_top_positions(b, x, axis, 1, op.kind == "ArgMax", bool(select_last_index)), *op.output.sizes)


@maps("TopK")
def top_k(b: Builder, x: TensorInfo, k: TensorInfo, *, axis: int, largest: int) -> list[TensorInfo]:
    positions = _top_positions(b, x, axis, k.ints[0], bool(largest), False)
    return [b.GatherElements(x, positions, axis=axis), positions]
