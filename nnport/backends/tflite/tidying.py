"""Removing the operators that mapping each one on its own has made needless."""

from collections.abc import Hashable

import numpy as np

from nnport.backends.tflite.builtins import DOMAIN, add_builtin, builtin, is_custom
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.rewriting import apply_rules, rule

_RANDOM = ("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM")
_RESHAPES = "EXPAND_DIMS RESHAPE SQUEEZE"


def tidy(graph: UGraph) -> None:
    rules = [_cast_of_cast, _needless_reshape, _reshape_of_reshape, _transpose_of_transpose]
    apply_rules(graph, [("tidying", each) for each in rules])
    _merge_duplicates(graph)
    graph.prune()
    apply_rules(graph, [("tidying", _positions_as_int64)])


def _merge_duplicates(graph: UGraph) -> None:
    seen: dict[Hashable, OperationInfo] = {}
    for op in graph.walk(in_order=True):
        if op.domain == DOMAIN and not (op.subgraphs or is_custom(op) or op.op_type in _RANDOM):
            inputs: list[Hashable] = [tensor and (tensor.constant or tensor) for tensor in op.inputs]
            if op.op_type == "SHAPE" and shapes.same(dims := op.input(0).shape, dims):
                inputs = [dims]
            key = op.graph, op.op_type, len(op.outputs), op.output.dtype, *inputs, *op.attrs.items()
            for old, new in zip(op.outputs, seen.setdefault(key, op).outputs):
                op.graph.redirect(old, new)


@rule(builtin("CAST", builtin("CAST", "x").named("first")), shared=True)
def _cast_of_cast(b: Builder, x: TensorInfo, first: OperationInfo, root: OperationInfo) -> list[TensorInfo] | None:
    between = first.output.dtype
    is_lossless = np.can_cast(x.dtype, between) and (x.dtype.itemsize < between.itemsize or x.dtype == dtypes.BOOL)
    if not is_lossless or dtypes.is_float(between) != dtypes.is_float(x.dtype):
        return None
    return [x] if x.dtype == root.output.dtype else add_builtin(b, "CAST", [x], [root.output.type], {})


@rule(builtin("CAST", builtin("ARG_MAX ARG_MIN SHAPE").named("source")))
def _positions_as_int64(b: Builder, source: OperationInfo, root: OperationInfo) -> list[TensorInfo] | None:
    if root.output.dtype != dtypes.INT64:
        return None
    return add_builtin(b, source.op_type, source.inputs, [root.output.type], dict.fromkeys(source.attrs, dtypes.INT64))


@rule(builtin(_RESHAPES, "x"))
def _needless_reshape(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    return x if shapes.same(x.shape, root.output.shape) else None


@rule(builtin("RESHAPE", builtin(_RESHAPES, "x")), shared=True)
def _reshape_of_reshape(b: Builder, x: TensorInfo, root: OperationInfo) -> list[TensorInfo]:
    return add_builtin(b, "RESHAPE", [x, *root.inputs[1:]], [root.output.type], root.attrs)


@rule(builtin("TRANSPOSE", builtin("TRANSPOSE", "x", "first"), "second"), shared=True)
def _transpose_of_transpose(
    b: Builder, x: TensorInfo, first: TensorInfo, second: TensorInfo, root: OperationInfo
) -> list[TensorInfo]:
    perm = [first.ints[axis] for axis in second.ints]
    return [x] if perm == sorted(perm) else add_builtin(b, "TRANSPOSE", [x, perm], [root.output.type], root.attrs)
