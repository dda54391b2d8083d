"""Keeping onnxruntime from those of its rewrites that change the numbers, or fail.

The barrier is a Sum of one tensor.
"""

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QDQ_TRANSPARENT, dequantizer_of, qparams_of
from nnport.ir.analysis.traversal import source_of

_NEUTRAL = {"Add": 0, "Div": 1, "Mul": 1, "Sub": 0}


def add_barriers(graph: UGraph, opset: int) -> None:
    for op in list(graph.walk()):
        if _rounds_float_weights(op) or _rounds_an_output(op) or _requantizes(op) or _would_reduce_bytes(op, opset):
            op.set_input(0, Builder(op.graph, op.origin).Sum(op.input(0)))
        if _casts_for_a_normalization(op) or _inverts_into_more_axes(op):
            _read_through_a_barrier(op.output)
        for body in op.subgraphs:
            for x in filter(_is_moved_and_dequantized, body.captures()):
                _read_through_a_barrier(x)


def _rounds_float_weights(op: OperationInfo) -> bool:
    """Between a DequantizeLinear and a QuantizeLinear, float weights would be rounded to int8, all on one scale."""
    if op.kind not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        return False
    x, weights = op.reads()[:2]
    return bool(dequantizer_of(x)) and _is_fixed_float(weights) and _gets_quantized(op.output)


def _is_fixed_float(weights: TensorInfo) -> bool:
    """Whether they are a constant, or one whose DequantizeLinear is spelled out as arithmetic."""
    while (step := weights.made_by("Cast", "Mul", "Sub", *QDQ_TRANSPARENT)) is not None:
        weights = step.input(0)
    return weights.constant is not None


def _gets_quantized(y: TensorInfo) -> bool:
    while len(y.consumers) == 1 and y.consumers[0].kind in {"Add", "Clip", "Identity", "Relu", *QDQ_TRANSPARENT}:
        y = y.consumers[0].outputs[0]
    return any(each.kind == "QuantizeLinear" for each in y.consumers)


def _rounds_an_output(op: OperationInfo) -> bool:
    """The quantization after a Transpose would be repeated in front of it, on a tensor that is an output too."""
    if op.kind != "Transpose" or not _gets_quantized(op.output):
        return False
    x = op.input(0)
    while (copy := x.made_by("Identity")) is not None:
        x = copy.input(0)
    return _is_given_out(x)


def _is_given_out(x: TensorInfo) -> bool:
    return x.is_output or any(user.kind == "Identity" and _is_given_out(user.output) for user in x.consumers)


def _requantizes(op: OperationInfo) -> bool:
    """Two quantizations in a row would become a third, which rounds otherwise and misfits a layer's integer bias."""
    first = _before_moves_and_no_ops(op.input(0)).made_by("DequantizeLinear") if op.kind == "QuantizeLinear" else None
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


def _inverts_into_more_axes(op: OperationInfo) -> bool:
    """A product with a reciprocal would become a quotient, without the axes that the 1 brings."""
    if op.kind != "Div" or op.input(0).constant is None or op.input(0).value.size != 1:
        return False
    return op.input(0).rank > len(op.input(1).shape or ()) and any(user.kind == "Mul" for user in op.output.consumers)


def _would_reduce_bytes(op: OperationInfo, opset: int) -> bool:
    """The quantization around these is dropped even at opset 11, where they take no 8-bit integers."""
    return opset < 12 and op.kind in ("ReduceMax", "ReduceMin") and _gets_quantized(op.output)


def _casts_for_a_normalization(op: OperationInfo) -> bool:
    """The Cast would become part of a LayerNormalization, which takes no integers."""
    if op.kind != "Cast" or dtypes.is_float(op.input(0).dtype) or not dtypes.is_float(op.output.dtype):
        return False
    return {"ReduceMean", "Sub"} <= {user.kind for user in op.output.consumers}


def _is_moved_and_dequantized(x: TensorInfo) -> bool:
    """The quantization would be carried past the move, which crashes where a branch or a loop reads the result."""
    return bool(x.made_by(*QDQ_TRANSPARENT) and dequantizer_of(x))


def _read_through_a_barrier(x: TensorInfo) -> None:
    assert x.producer is not None
    b = Builder(x.producer.graph, x.producer.origin)
    b.graph.redirect(x, b.Sum(x), spare=b.created)
