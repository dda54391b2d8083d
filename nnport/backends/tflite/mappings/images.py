"""Pixel shuffles and normalizing across channels, which want the channels last."""

from typing import Any

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, maps_early
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.analysis.operands import is_single, sole_producer
from nnport.ir.ops import families
from nnport.ir.ops.steps import moved
from nnport.ir.ops.weights import with_rows

_TO_NHWC = (0, 2, 3, 1)


def _on_image(b: BuiltinBuilder, op_type: str, x: TensorInfo, **options: Any) -> TensorInfo:
    """An operator on data whose channels are last already, with the operation's result moved back."""
    like = b.op.output.type._replace(shape=tuple([b.op.output.dims[axis] for axis in _TO_NHWC]))
    return moved(b, b.builtin(op_type, x, like=like, **options), -1, 1)


@maps_early("DepthToSpace")
def depth_to_space(b: BuiltinBuilder, x: TensorInfo, *, blocksize: int, mode: str) -> TensorInfo:
    groups = x.size(1) // blocksize**2 if mode == "CRD" else 1
    if groups > 1 and (reordered := _from_other_filters(b, x, np.arange(x.size(1)).reshape(groups, -1).T.reshape(-1))):
        x, groups = reordered, 1
    x = moved(b, x, 1, -1)
    return _on_image(b, "DEPTH_TO_SPACE", _regrouped(b, x, groups) if groups > 1 else x, block_size=blocksize)


def _from_other_filters(b: Builder, x: TensorInfo, order: dtypes.Array) -> TensorInfo | None:
    """With its channels in another order, if they are a convolution's."""
    if (op := sole_producer(x, *families.ELEMENTWISE, *families.QDQ, "Conv")) is None:
        return None
    if op.kind == "Conv":
        filters = [with_rows(b, each, order) for each in op.reads()[1:]]
        return b.repeat(op, [op.input(0), *filters])[0] if op.attrs["group"] == 1 and all(filters) else None
    before = _from_other_filters(b, op.input(0), order) if all(map(is_single, op.reads()[1:])) else None
    return before and b.repeat(op, [before, *op.inputs[1:]])[0]


@maps_early("SpaceToDepth")
def space_to_depth(b: BuiltinBuilder, x: TensorInfo, *, blocksize: int, mode: str) -> TensorInfo:
    y = _on_image(b, "SPACE_TO_DEPTH", moved(b, x, 1, -1), block_size=blocksize)
    return moved(b, _regrouped(b, moved(b, y, 1, -1), blocksize**2), -1, 1) if mode == "CRD" else y


def _regrouped(b: Builder, x: TensorInfo, groups: int) -> TensorInfo:
    """With the channels of so many groups interleaved."""
    if groups in (1, x.size(3)):
        return x
    return b.reshape(b.Transpose(b.reshape(x, -1, groups, x.size(3) // groups), perm=(0, 2, 1)), b.Shape(x))


@maps_early("LRN")
def local_response(b: BuiltinBuilder, x: TensorInfo, *, size: int, alpha: float, **attrs: float) -> TensorInfo | None:
    if x.rank != 4 or not size % 2:
        return None
    return _on_image(
        b, "LOCAL_RESPONSE_NORMALIZATION", moved(b, x, 1, -1), radius=size // 2, alpha=alpha / size, **attrs
    )
