"""Inputs of 64 bits. The CPU plugin keeps an integer's low 32 bits, and rounds float64 to float32.

Token ids, masks and indices lose nothing by that. Timestamps and hashes do, and show it by what is done with them.
"""

from collections.abc import Callable, Iterator

import numpy as np

from nnport.errors import NnportError
from nnport.ir import OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.ops import families, signatures
from nnport.ir.search import reachable

WIDE_TYPES = (np.float64, np.int64, np.uint64)
_HASHING = frozenset({"BitShift", "BitwiseXor"})
_DIVIDING = frozenset({"Div", "Mod", "ReduceMean"})
_SIZED = frozenset({"ConstantOfShape", "Expand", "Pad", "Reshape", "Resize", "Slice", "Split", "Tile"})
_LARGEST_STRIDE = 1024  # 2**31 divided by this is still millions.
# The position of the input that is an index or a size.
_INDEX_OR_SIZE = {
    **dict.fromkeys(("Expand", "Gather", "GatherElements", "GatherND", "Reshape", "ScatterElements", "ScatterND"), 1),
    "ConstantOfShape": 0,
    "Range": 1,
    "TensorScatter": 2,
    "Tile": 1,
}
_COUNTING = frozenset({"CumSum", "ReduceSum"})
# Their results from rounded floats are their own results, rounded.
_SELECTING = families.DATA_MOVEMENT | {
    *("Abs", "Clip", "Compress", "DepthToSpace", "GatherElements", "GatherND", "GlobalMaxPool", "IsNaN", "Max"),
    *("MaxPool", "Min", "Neg", "OneHot", "Pad", "ReduceMax", "ReduceMin", "Relu", "ReverseSequence", "ScatterElements"),
    *("ScatterND", "Shape", "Sign", "Size", "SpaceToDepth", "Where", *families.CONTROL_FLOW),
}


def unbounded_inputs(graph: UGraph) -> list[TensorInfo]:
    """Those of 64 bits, but for the ones that are an index or a size as they are, and so must be small."""

    def is_small(x: TensorInfo) -> bool:
        return any(
            _INDEX_OR_SIZE.get(op.kind) == index for op, index in _uses(x, lambda op: op.kind in families.DATA_MOVEMENT)
        )

    return [x for x in graph.plain_inputs if x.dtype in WIDE_TYPES and not is_small(x)]


def refuse_lossy_inputs(graph: UGraph, unbounded: list[TensorInfo]) -> None:
    losses = {x: loss for x in unbounded if (loss := _first_loss(x))}
    if not losses:
        return
    narrow = {x: "{f32}" if dtypes.is_float(x.dtype) else "{i32}" for x in losses}
    inputs = ",".join(x.name + narrow.get(x, "") for x in graph.plain_inputs)
    lines = [f"  {x.label} is {x.dtype}, and reaches {op.label}" for x, op in losses.items()]
    advice = f"If 32 bits hold their values, say so with --inputs {inputs!r}. Otherwise convert to ONNX."
    raise NnportError("OpenVINO computes in 32 bits, which changes results here:", *lines, advice)


def _first_loss(x: TensorInfo) -> OperationInfo | None:
    """An operation whose result depends on the bits that are lost."""
    uncounted = set(_uses(x, lambda op: op.kind not in _COUNTING))
    for op, index in _uses(x):
        if op.is_sink or op.kind == "Cast":
            is_lossy = op.kind == "Cast" and _truncates_a_rounded_float(op)
        elif dtypes.is_float(op.input(index).dtype):
            is_lossy = not _only_selects(op)
        elif op.kind in _DIVIDING:
            # The sum of a mask is divided too, to give the length of a shorter mask.
            is_a_length = op.kind == "Div" and (op, index) not in uncounted and not _is_a_result(op.output)
            is_lossy = _carries(op, index) and not is_a_length and not _divides_a_size(op)
        else:
            is_lossy = op.kind in _HASHING or (op.kind in families.COMPARISONS and any(map(_is_large, op.reads())))
        if is_lossy:
            return op
    return None


def _truncates_a_rounded_float(cast: OperationInfo) -> bool:
    x = cast.input(0)
    return dtypes.is_float(x.dtype) and dtypes.is_integer(cast.output.dtype) and x not in cast.graph.inputs


def _only_selects(op: OperationInfo) -> bool:
    if op.kind.startswith(("Optional", "Sequence")) or op.kind.endswith("Sequence"):
        return True
    return op.kind in _SELECTING and op.attrs.get("reduction", "none") in ("max", "min", "none")


def _divides_a_size(division: OperationInfo) -> bool:
    """Whether a quotient only says how large a tensor is, or where it is cut, and its dividend is not much larger.

    A remainder, or a quotient by much, is small for a timestamp too.
    """
    if division.kind != "Div" or (divisor := division.input(1)).constant is None:
        return False
    ends = [op for op, index in _uses(division.output) if op.kind in {"Cast", *_DIVIDING} or not _carries(op, index)]
    return bool((np.abs(divisor.value) <= _LARGEST_STRIDE).all()) and all(op.kind in _SIZED for op in ends)


def _is_a_result(x: TensorInfo) -> bool:
    """Whether integers count as numbers, and not only as sizes and positions."""
    return any(op.is_sink or (op.kind == "Cast" and op.output.dtype != dtypes.INT64) for op, _ in _uses(x))


def _is_large(x: TensorInfo) -> bool:
    """Whether a constant, or a table that is read, holds an integer beyond 32 bits other than a mere bound."""
    table = lookup.input(0) if (lookup := x.made_by("Gather")) else x
    if table.constant is None:
        return False
    sizes = np.abs(table.value.astype(np.float64))
    return bool(((sizes > 2**31) & (sizes < 2**63)).any())


def _uses(
    x: TensorInfo, passes: Callable[[OperationInfo], bool] = lambda op: True
) -> Iterator[tuple[OperationInfo, int]]:
    """Those of a tensor, and of the 64-bit results that the operations that pass compute from its values."""

    def onward(use: tuple[OperationInfo, int]) -> list[tuple[OperationInfo, int]]:
        return [each for y in _results(*use) if y.dtype in WIDE_TYPES and passes(use[0]) for each in y.uses]

    return ((op, index) for op, index in reachable(x.uses, onward) if op.graph.parent is None or not op.is_sink)


def _results(op: OperationInfo, index: int) -> list[TensorInfo]:
    """The tensors that take on, or are computed from, the values of one input."""
    block = op.graph.parent if op.is_sink else op
    if block is None or not block.subgraphs:
        return list(op.outputs if op.kind == "Split" else op.outputs[:1]) if _carries(op, index) else []
    controls = 2 if block.kind == "Loop" else 0  # The count and the condition, of which a body returns the second.
    position = index - (controls // 2 if op.is_sink else controls)
    if position < 0:
        return []
    parameters = [tensor for body in block.subgraphs for tensor in body.inputs[controls:][position : position + 1]]
    return [*parameters, *block.outputs[position : position + 1]]


def _carries(op: OperationInfo, index: int) -> bool:
    """Whether an input is data, and not a shape, an index or an axis."""
    if op.kind in ("Cast", "SequenceAt", "ConcatFromSequence") or op.kind.startswith("Optional"):
        return index == 0
    if op.kind in ("SequenceConstruct", "SequenceInsert", "SequenceErase", "SplitToSequence"):
        return True
    signature = None if op.is_sink else signatures.signature(op.kind)
    return signature is not None and signature.input_type(index) == signature.outputs[0].type
