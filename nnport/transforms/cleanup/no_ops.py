"""Operations whose result is one of their inputs."""

import numpy as np

from nnport.ir import Builder, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.operands import fits_into, same_shape
from nnport.ir.analysis.values import FILLING_SOURCES, filling, lower_bound
from nnport.ir.ops import families
from nnport.ir.patterns import op, uniform_value
from nnport.transforms.registry import rules

remove_no_ops = rules("remove_no_ops", "Remove Identity, and other operations that leave their input as it is")
_REDUCTIONS_THAT_KEEP_ONE_ELEMENT = {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}
_NEUTRAL = {"Add": 0, "And": 1, "Div": 1, "Mul": 1, "Or": 0, "Pow": 1, "Sub": 0, "Xor": 0}
_IDEMPOTENT = {"Ceil", "Floor", "Round", "Sign"}


def _if_same_shape(x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    return x if same_shape(x, root.output) else None


@remove_no_ops(op.Identity("x"))
def identity(b: Builder, x: TensorInfo) -> TensorInfo:
    return x


@remove_no_ops(op[families.RESHAPES | _REDUCTIONS_THAT_KEEP_ONE_ELEMENT | {"Expand", "Tile"}]("x"))
def unchanged_shape(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    return _if_same_shape(x, root)


@remove_no_ops(op[{"Concat", "Max", "Mean", "Min", "Split", "Sum", "Clip"}]())
def one_to_one(b: Builder, root: OperationInfo) -> TensorInfo | None:
    alone = len(root.outputs) == 1 and (len(root.inputs) == 1 or root.kind == "Split")
    return root.input(0) if alone else None


@remove_no_ops(op.Slice("x"))
def whole_slice(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    steps = root.optional_input(4)
    return _if_same_shape(x, root) if steps is None or min(steps.ints, default=1) > 0 else None


@remove_no_ops(op.Gather("x", op.constant("indices")).named("gather"))
def whole_gather(b: Builder, x: TensorInfo, indices: TensorInfo, gather: OperationInfo) -> TensorInfo | None:
    size = x.size(gather.attrs["axis"])
    return x if indices.shape == (size,) and indices.ints == list(range(size)) else None


@remove_no_ops(op.Pad("x", op.constant("pads")))
def no_padding(b: Builder, x: TensorInfo, pads: TensorInfo) -> TensorInfo | None:
    return None if any(pads.ints) else x


@remove_no_ops(op[{"AveragePool", "MaxPool"}]("x"))
def unit_pool(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    attrs = root.attrs
    return x if {*attrs["kernel_shape"], *attrs["strides"]} == {1} and not any(attrs.get("pads", ())) else None


@remove_no_ops(op.Resize("x"))
def unit_resize(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    if root.attrs["coordinate_transformation_mode"] in ("tf_crop_and_resize", "tf_half_pixel_for_nn"):
        return None
    if root.optional_input(3) is None:
        return x if uniform_value(root.optional_input(2)) == 1 else None
    return _if_same_shape(x, root) if root.attrs["keep_aspect_ratio_policy"] == "stretch" else None


@remove_no_ops(op.Concat())
def empty_parts(b: Builder, root: OperationInfo) -> list[TensorInfo] | None:
    parts = [part for part in root.reads() if part.dims[root.attrs["axis"]] != 0]
    return b.repeat(root, parts) if 0 < len(parts) < len(root.inputs) else None


@remove_no_ops(op[_NEUTRAL]("x", "operand").reading(*FILLING_SOURCES))
def neutral_operand(b: Builder, x: TensorInfo, operand: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    return x if filling(operand) == _NEUTRAL[root.kind] and fits_into(operand, x) else None


@remove_no_ops(op.Where(1, "x", "other") | op.Where(0, "other", "x") | op.Where("other", "x", "x"))
def decided_choice(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    return _if_same_shape(x, root)


@remove_no_ops(op.If())
def equal_branches(b: Builder, root: OperationInfo) -> list[TensorInfo | None]:
    """A result for which both branches hand on the same tensor, as they do once dropout is gone from one."""
    first, second = ([_handed_on(result) for result in branch.outputs] for branch in root.subgraphs)
    return [one if one is other else None for one, other in zip(first, second)]


def _handed_on(result: TensorInfo) -> TensorInfo | None:
    copy = result.made_by("Identity")
    return None if copy is None or copy.input(0).producer in copy.graph.operations else copy.input(0)


@remove_no_ops(op.Not(op.Not("x")) | op.Neg(op.Neg("x")), shared=True)
def double_negation(b: Builder, x: TensorInfo) -> TensorInfo:
    return x


@remove_no_ops(op[_IDEMPOTENT]("x"))
def repeated(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    return x if x.made_by(root.kind) else None


@remove_no_ops(op[{"Abs", "Relu"}]("x"))
def never_negative(b: Builder, x: TensorInfo) -> TensorInfo | None:
    return x if lower_bound(x) >= 0 else None


@remove_no_ops(op.Where(op.Not("condition"), "first", "second"), shared=True)
def negated_choice(b: Builder, condition: TensorInfo, first: TensorInfo, second: TensorInfo) -> TensorInfo:
    return b.Where(condition, second, first)


@remove_no_ops(op[{"GRU", "LSTM", "RNN"}]())
def zero_states(b: Builder, root: OperationInfo) -> list[TensorInfo] | None:
    """States start at zero by themselves, and exporters go to some length to build zeros of the batch's size."""
    inputs = [
        None if index in (5, 6) and each and filling(each) == 0 else each for index, each in enumerate(root.inputs)
    ]
    return None if tuple(inputs) == root.inputs else b.repeat(root, inputs)


@remove_no_ops(op[{"Conv", "ConvTranspose", "Gemm"}]("x", "weights", "bias"))
def zero_bias(
    b: Builder, x: TensorInfo, weights: TensorInfo, bias: TensorInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    dequantize = bias.made_by("DequantizeLinear")
    stored = [bias] if dequantize is None else [dequantize.input(0), *dequantize.reads()[2:]]
    return b.repeat(root, [x, weights]) if all(filling(each) == 0 for each in stored) else None


@remove_no_ops(op.Cast("x"))
def needless_cast(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    """A cast to the same type, or of the result of a cast that lost nothing."""
    wanted = root.output.dtype
    if x.dtype == wanted:
        return x
    if (earlier := x.made_by("Cast")) is None or not dtypes.is_native(wanted):
        return None
    source = earlier.input(0)
    are_sizes = x.elements is not None and None not in x.elements and source.dtype == dtypes.INT64
    if are_sizes or _holds_all_of(x.dtype, source.dtype):
        wraps_differently = x.dtype.kind == "f" and source.dtype.kind != "f" and not _holds_all_of(wanted, source.dtype)
        return None if wraps_differently else b.cast(source, wanted)
    return None


def _holds_all_of(wide: DType, narrow: DType) -> bool:
    if not (dtypes.is_native(wide) and dtypes.is_native(narrow)):
        return False
    rounds = narrow.kind in "iu" and wide.kind == "f" and narrow.itemsize >= wide.itemsize
    return bool(np.can_cast(narrow, wide)) and not rounds
