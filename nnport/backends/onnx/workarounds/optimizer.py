"""The graph optimizer's rewrites that change the numbers, or fail. A Sum of one tensor is a barrier to them."""

import functools

from nnport.backends.onnx.releases import OLDEST
from nnport.backends.onnx.tables import WORKAROUNDS
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import QDQ_TRANSPARENT, dequantizer_of, qparams_of
from nnport.ir.analysis.traversal import source_of, uses_through
from nnport.ir.ops.versions import sampling, shaping
from nnport.ir.rewriting import Replacement

_TYPES_THAT_TAKE_RELU = {"Clip": ("float16", "float32"), "QuantizeLinear": ("int8", "int16", "uint8", "uint16")}
_NEUTRAL = {"Add": 0, "Div": 1, "Mul": 1, "Sub": 0}


def _barrier_before(op: OperationInfo) -> None:
    op.set_input(0, Builder(op.graph, op.origin).Sum(op.input(0)))


def _barrier_after(op: OperationInfo) -> None:
    b = Builder(op.graph, op.origin)
    op.graph.redirect(op.output, b.Sum(op.output), spare=b.created)


workaround = WORKAROUNDS.record
barrier_before = functools.partial(workaround, stage="optimizer", remedy=_barrier_before)
barrier_after = functools.partial(workaround, stage="optimizer", remedy=_barrier_after)


@workaround("MatMul")
def transposed_matrix_times_vector(b: Builder, op: OperationInfo) -> Replacement:
    """A Transpose is folded into a product, which then misreads the matrix if the other factor is a vector."""
    x, y = op.reads()
    if len(y.shape or ()) != 1 or x.producer is None or x.shape is None or x.rank == 1:
        return None
    return b.Squeeze(b.MatMul(x, b.Unsqueeze(y, [1])), [-1])


@workaround("LayerNormalization", versions=[OLDEST, "1.18"])
def normalization_without_bias(b: Builder, op: OperationInfo) -> Replacement:
    """A LayerNormalization with several readers is searched for attention, which crashes if it has no bias."""
    x, scale, users = op.input(0), op.input(1), op.output.consumers
    if op.optional_input(2) is not None or len(users) < 2:
        return None
    return b.repeat(op, [x, scale, b.full(b.Shape(scale), 0, scale.dtype)])


@workaround("Pad", "Resize")
def axes_behind_transpose(b: Builder, op: OperationInfo) -> Replacement:
    """A Transpose is moved through a Pad or a Resize without a look at its `axes`."""
    on_every_axis = shaping.pad_on_every_axis if op.kind == "Pad" else sampling.resize_on_every_axis
    return on_every_axis(b, op) if op.input(0).shape is not None else None


@workaround("Relu")
def relu_before_rare_type(b: Builder, op: OperationInfo) -> Replacement:
    """A Relu is folded into a Clip or a QuantizeLinear, which fails or loses it where their type is a rare one."""
    for user in op.output.consumers:
        if user.kind in _TYPES_THAT_TAKE_RELU and user.output.dtype.name not in _TYPES_THAT_TAKE_RELU[user.kind]:
            return b.Max(op.input(0), 0)
    return None


@barrier_before("Conv", "ConvTranspose", "Gemm", "MatMul")
def float_weights_rounded(op: OperationInfo) -> bool:
    """Between a DequantizeLinear and a QuantizeLinear, float weights are rounded to int8, all on one scale."""
    weights = source_of(op.input(1), {"Cast", "Mul", "Sub", *QDQ_TRANSPARENT})  # Perhaps dequantized by arithmetic.
    return bool(dequantizer_of(op.input(0))) and weights.constant is not None and _gets_quantized(op.output)


def _gets_quantized(y: TensorInfo) -> bool:
    while len(y.consumers) == 1 and y.consumers[0].kind in {"Add", "Clip", "Identity", "Relu", *QDQ_TRANSPARENT}:
        y = y.consumers[0].outputs[0]
    return any(each.kind == "QuantizeLinear" for each in y.consumers)


@barrier_before("Transpose")
def output_rounded(op: OperationInfo) -> bool:
    """The quantization after a Transpose is repeated in front of it, on a tensor that is an output too."""
    uses = uses_through(source_of(op.input(0), ["Identity"]), lambda user, _: user.kind == "Identity")
    return _gets_quantized(op.output) and any(user.is_sink for user, _ in uses)


@barrier_before("QuantizeLinear")
def merged_quantizations(op: OperationInfo) -> bool:
    """Two quantizations in a row become a third, which rounds otherwise and misfits a layer's integer bias."""
    first = _before_moves_and_no_ops(op.input(0)).made_by("DequantizeLinear")
    if first is None or not source_of(first.input(0), QDQ_TRANSPARENT).made_by("QuantizeLinear"):
        return False
    return first.input(0).dtype == op.output.dtype and qparams_of(first) != qparams_of(op)


def _before_moves_and_no_ops(x: TensorInfo) -> TensorInfo:
    while (op := (x := source_of(x, QDQ_TRANSPARENT)).made_by("Identity", *_NEUTRAL)) is not None:
        others = [each for each in op.reads() if each.constant is None or (each.value != _NEUTRAL.get(op.kind)).any()]
        if len(others) != 1:
            break
        x = others[0]
    return x


@barrier_before("ReduceMax", "ReduceMin")
def early_quantized_extreme(op: OperationInfo, *, opset: int) -> bool:
    """The quantization around ReduceMax and ReduceMin is dropped at opset 11 too, where they take no bytes."""
    return opset < 12 and _gets_quantized(op.output)


@barrier_after("Div")
def reciprocal_loses_axes(op: OperationInfo) -> bool:
    """A product with a reciprocal becomes a quotient, without the axes that the 1 brings."""
    one, x = op.reads()
    adds_axes = one.constant is not None and one.constant.size == 1 and one.rank > len(x.shape or ())
    return adds_axes and any(user.kind == "Mul" for user in op.output.consumers)


@barrier_after("Cast")
def normalization_of_integers(op: OperationInfo) -> bool:
    """A Cast becomes part of a LayerNormalization, which takes no integers."""
    to_floats = dtypes.is_float(op.output.dtype) and not dtypes.is_float(op.input(0).dtype)
    return to_floats and {"ReduceMean", "Sub"} <= {user.kind for user in op.output.consumers}


@barrier_after(*QDQ_TRANSPARENT)
def captured_dequantization(op: OperationInfo) -> bool:
    """A quantization is carried past a move, which crashes where a branch or a loop reads the result."""
    return any(user.graph is not op.graph for user in op.output.consumers) and bool(dequantizer_of(op.output))
