"""Keeping onnxruntime from the rewrites of quantized graphs that change their numbers, or crash.

The barrier is a Sum of one tensor.
"""

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.quantized import MOVES, before_moves, grid_of


def add_barriers(graph: UGraph) -> None:
    for op in list(graph.walk()):
        if _rounds_float_weights(op) or _refines_a_grid(op):
            op.set_input(0, Builder(op.graph, op.origin).Sum(op.input(0)))
        for body in op.subgraphs:
            for x in filter(_is_moved_and_dequantized, body.captures()):
                _read_through_a_barrier(x)


def _rounds_float_weights(op: OperationInfo) -> bool:
    """Between a DequantizeLinear and a QuantizeLinear, float weights would be rounded to int8, all on one scale."""
    if op.kind not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        return False
    x, weights = op.reads()[:2]
    return bool(before_moves(x).made_by("DequantizeLinear")) and _is_fixed_float(weights) and _gets_quantized(op.output)


def _is_fixed_float(weights: TensorInfo) -> bool:
    """Whether they are a constant, or one whose DequantizeLinear is spelled out as arithmetic."""
    while (step := weights.made_by("Cast", "Mul", "Sub", *MOVES)) is not None:
        weights = step.input(0)
    return weights.constant is not None


def _gets_quantized(y: TensorInfo) -> bool:
    while len(y.consumers) == 1 and y.consumers[0].kind in {"Add", "Clip", "Relu", *MOVES}:
        y = y.consumers[0].outputs[0]
    return any(each.kind == "QuantizeLinear" for each in y.consumers)


def _refines_a_grid(op: OperationInfo) -> bool:
    """Two grids in a row are merged into one. Where the first is the coarser, that is off by several final steps."""
    first = before_moves(op.input(0)).made_by("DequantizeLinear") if op.kind == "QuantizeLinear" else None
    if first is None or not before_moves(first.input(0)).made_by("QuantizeLinear"):
        return False
    coarse, fine = grid_of(first), grid_of(op)
    return bool(coarse and fine and coarse.scale.array().max() > 1.5 * fine.scale.array().max())


def _is_moved_and_dequantized(x: TensorInfo) -> bool:
    """The quantization would be carried past the move, which crashes where a branch or a loop reads the result."""
    return bool(x.made_by(*MOVES) and before_moves(x).made_by("DequantizeLinear"))


def _read_through_a_barrier(x: TensorInfo) -> None:
    assert x.producer is not None
    b = Builder(x.producer.graph, x.producer.origin)
    b.graph.redirect(x, b.Sum(x), spare=b.created)
