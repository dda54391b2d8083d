"""Reductions that take several operators where one will do, and the softmax that is spelled with them."""

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.analysis.algebra import square_of, step_of
from nnport.ir.analysis.operands import is_fusable, sole_producer
from nnport.ir.analysis.statistics import GLOBAL_POOLS, holds, reduced_axes, scaled_statistic, statistic
from nnport.ir.patterns import op
from nnport.transforms.registry import rules

fuse_reductions = rules(
    "fuse_reductions", "Consecutive reductions become one, with the square, root or division beside them"
)
fuse_softmax = rules("fuse_softmax", "Exponentials that are divided by their sum become Softmax")
_REPEATABLE = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", *GLOBAL_POOLS)


@fuse_reductions(op[_REPEATABLE](op[_REPEATABLE]("x").named("first")))
def merge_reductions(b: Builder, root: OperationInfo, first: OperationInfo, x: TensorInfo) -> TensorInfo | None:
    kind = GLOBAL_POOLS.get(root.kind, root.kind)
    if kind != GLOBAL_POOLS.get(first.kind, first.kind) or not is_fusable(x):  # Each mean of integers rounds.
        return None
    early, keeps_early, keeps_late = reduced_axes(first), first.attrs.get("keepdims", 1), root.attrs.get("keepdims", 1)
    left = [axis for axis in range(x.rank) if keeps_early or axis not in early]
    late = [left[axis] for axis in reduced_axes(root)]
    axes = sorted({*early, *late})
    dropped = sorted({*([] if keeps_early else early), *([] if keeps_late else late)})
    if not axes:
        return None
    [y] = b.apply(kind, [x, axes], {"keepdims": dropped != axes})
    return b.Squeeze(y, dropped) if dropped and dropped != axes else y


@fuse_reductions(op.ReduceMean("x", keepdims=1))
def spatial_mean(b: Builder, root: OperationInfo, x: TensorInfo) -> TensorInfo | None:
    is_pool = is_fusable(x) and x.rank > 3 and reduced_axes(root) == list(range(2, x.rank))
    return b.GlobalAveragePool(x) if is_pool else None


@fuse_reductions(op.AveragePool("x"))
def whole_window(b: Builder, root: OperationInfo, x: TensorInfo) -> TensorInfo | None:
    attrs = root.attrs
    is_whole = attrs["kernel_shape"] == x.dims[2:] and not any(attrs.get("pads", [1]))
    return b.GlobalAveragePool(x) if is_whole and set(attrs["dilations"]) == {1} else None


@fuse_reductions(op["Mul", "Div"](op.ReduceSum("x").named("total"), op.constant("count")))
def divided_sum(b: Builder, root: OperationInfo, total: OperationInfo, x: TensorInfo) -> TensorInfo | None:
    if not is_fusable(x) or (step := step_of(root)) is None or step.scale == 1:
        return None
    return b.ReduceMean(*total.inputs, **total.attrs) if scaled_statistic(total.output, step.scale) else None


@fuse_reductions(op.ReduceSum("squares"))
def sum_of_squares(b: Builder, root: OperationInfo, squares: TensorInfo) -> TensorInfo | None:
    x = square_of(squares) if sole_producer(squares, "Mul", "Pow") and is_fusable(squares) else None
    return b.ReduceSumSquare(x, *root.inputs[1:], **root.attrs) if x and reduced_axes(root) else None


@fuse_reductions(op.Sqrt(op.ReduceSumSquare("x").named("total")))
def euclidean_norm(b: Builder, total: OperationInfo, x: TensorInfo) -> TensorInfo | None:
    return b.ReduceL2(*total.inputs, **total.attrs) if is_fusable(x) and reduced_axes(total) else None


@fuse_softmax(op.Div(op.tensor("powers", op.Exp("x")), "total"), shared=True)
def softmax(b: Builder, powers: TensorInfo, x: TensorInfo, total: TensorInfo) -> TensorInfo | None:
    found = statistic(total) if is_fusable(x) and len(powers.uses) == 2 else None
    if found is None or found[:2] != ("ReduceSum", powers) or len(found.axes) != 1 or not found.lines_up(total):
        return None
    shifted = sole_producer(x, "Sub")
    if shifted and holds(shifted.input(1), found._replace(kind="ReduceMax", x=shifted.input(0))):
        x = shifted.input(0)
    return b.Softmax(x, axis=found.axes[0])
