"""Tensors without elements, as after a detector that finds nothing."""

import math
from typing import NamedTuple

import numpy as np

from nnport.backends.tflite.builtins import add_builtin, kinds
from nnport.backends.tflite.tables import WORKAROUNDS
from nnport.ir import Builder, OperationInfo, TensorInfo, TensorType, UGraph, dtypes, shapes
from nnport.ir.analysis.traversal import upstream
from nnport.ir.rewriting import replace

_SEARCHES = kinds("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "WHERE")
_SOFTMAXES = ("LOG_SOFTMAX", "SOFTMAX")
_WINDOWS = ("AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D")
_ALWAYS_DYNAMIC = ("IF", "TOPK_V2", "UNIQUE", "WHERE", "WHILE")
# For the operators whose inputs give their result's sizes, the first such input.
_SIZES_FROM = {"FILL": 0, "RANGE": 0} | dict.fromkeys(["RESHAPE", "SPLIT_V", "STRIDED_SLICE", "TILE"], 1)


class _Axis(NamedTuple):
    """Where one axis lies in an operator's tensors."""

    inputs: dict[int, int]
    output: int | None


def _axes_that_need_elements(op: OperationInfo) -> list[_Axis]:
    if op.op_type in _WINDOWS:
        return [_Axis({0: 0}, 0)]
    if op.op_type in _SOFTMAXES:
        return [_Axis({0: -1}, -1)] if op.output.dtype == dtypes.FLOAT32 else []
    rows, x_depth = (-1, -2) if op.attrs.get("adj_x") else (-2, -1)
    y_depth, columns = (-1, -2) if op.attrs.get("adj_y") else (-2, -1)
    return [_Axis({0: rows}, -2), _Axis({1: columns}, -1), _Axis({0: x_depth, 1: y_depth}, None)]


def _counts_finds(x: TensorInfo, axis: int, model: UGraph) -> bool:
    given = {dim for each in model.inputs for dim in each.shape or ()}
    is_computed = x.shape is not None and not isinstance(x.dims[axis], int) and x.dims[axis] not in given
    return is_computed and any(each.made_by(*_SEARCHES) for each in upstream([x]))


def _fragile_axes(op: OperationInfo, model: UGraph) -> list[_Axis]:
    axes = _axes_that_need_elements(op)
    return [axis for axis in axes if all(_counts_finds(op.input(at), each, model) for at, each in axis.inputs.items())]


def _resized(x: TensorInfo, axis: int) -> TensorType:
    return x.type._replace(shape=tuple([None if at == axis % x.rank else dim for at, dim in enumerate(x.dims)]))


def _add_a_spare_row(op: OperationInfo, *, model: UGraph) -> None:
    b, axes, inputs = Builder(op.graph, op.origin), _fragile_axes(op, model), list(op.inputs)
    for at, axis in (place for each in axes for place in each.inputs.items()):
        x = inputs[at] or op.input(at)
        pads = np.zeros((x.rank, 2), np.int32)
        pads[axis, 1] = 1
        op_type, fill = ("PADV2", [np.float32(-math.inf)]) if op.op_type in _SOFTMAXES else ("PAD", [])
        (inputs[at],) = add_builtin(b, op_type, [x, pads, *fill], [_resized(x, axis)], {})
    rank, longer = op.output.rank, [each.output % op.output.rank for each in axes if each.output is not None]
    sizes = tuple([None if axis in longer else dim for axis, dim in enumerate(op.output.dims)])
    results = add_builtin(b, op.op_type, inputs, [op.output.type._replace(shape=sizes)], op.attrs)
    whole = {"end_mask": sum(1 << axis for axis in range(rank) if axis not in longer)}
    cuts = [0] * rank, [-1] * rank, [1] * rank
    replace(op, add_builtin(b, "STRIDED_SLICE", [*results, *cuts], [op.output.type], whole))


@WORKAROUNDS.record(*kinds("BATCH_MATMUL", *_SOFTMAXES, *_WINDOWS), stage="builtins", remedy=_add_a_spare_row)
def layer_without_rows(op: OperationInfo, *, model: UGraph) -> bool:
    """Convolutions, pools, products and softmaxes fail or give a wrong shape when a search has found nothing."""
    return bool(_fragile_axes(op, model))


def _may_shrink_to_nothing(x: TensorInfo) -> bool:
    """Whether its memory is allocated while the model runs, or once and for all, and may have no elements."""
    if (op := x.producer) is None or (shapes.is_static(x.shape) and 0 not in x.shape) or x.dtype == dtypes.STRING:
        return False
    if op.kind == "Identity":
        return op.input(0).constant is not None
    sizes = op.reads()[_SIZES_FROM[op.op_type] :] if op.op_type in _SIZES_FROM else []
    if op.op_type in ("RESHAPE", "TILE"):  # With sizes from a shape, these are only empty if their input is.
        return any(not (each.producer or each.constant) for each in upstream(sizes, stops=["tflite.SHAPE"]))
    return op.op_type in _ALWAYS_DYNAMIC or any(each.constant is None for each in sizes)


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
