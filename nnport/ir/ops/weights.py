"""Rearranging a layer's weights at conversion time, whether they are stored as floats or quantized."""

import math
from collections.abc import Sequence

from nnport.ir import Array, Builder, Constant, OperationInfo, TensorInfo
from nnport.ir.analysis.quantization import is_per_tensor
from nnport.ir.constants import EAGER_BYTES


def _dequantizer(weights: TensorInfo) -> OperationInfo | None:
    dequantize = weights.made_by("DequantizeLinear")
    return dequantize if dequantize and all(each.constant for each in dequantize.reads()) else None


def is_weights(x: TensorInfo) -> bool:
    return x.constant is not None or _dequantizer(x) is not None


def is_large(weights: TensorInfo) -> bool:
    """Whether a second copy would matter."""
    return is_weights(weights) and math.prod(weights.sizes) * weights.dtype.itemsize > EAGER_BYTES


def is_read_both_ways(weights: TensorInfo, is_transposed: bool) -> bool:
    """Whether a product's large weights have another kind of reader, for which they cannot be stored transposed."""
    alike = (
        user.kind in ("Gemm", "MatMul") and index == 1 and bool(user.attrs.get("transB")) == is_transposed
        for user, index in weights.uses
    )
    return is_large(weights) and not all(alike)


def transposed(b: Builder, weights: TensorInfo, perm: Sequence[int]) -> TensorInfo:
    dequantize = _dequantizer(weights)
    return transpose_weights(b, dequantize, tuple(perm)) if dequantize else _transposed(b, weights, tuple(perm))


def _transposed(b: Builder, x: TensorInfo, perm: tuple[int, ...]) -> TensorInfo:
    """A constant is folded even where the model has grown as far as it may."""
    if x.constant is None:
        return b.Transpose(x, perm=perm)
    sizes = [x.size(axis) for axis in perm]
    return b.constant(Constant.derived(lambda values: values.transpose(perm), [x.constant], x.dtype, sizes, perm))


def unsqueezed(b: Builder, weights: TensorInfo, axis: int) -> TensorInfo:
    dequantize = _dequantizer(weights)
    reshaped = dequantize and reshape_weights(b, dequantize, (*weights.sizes[:axis], 1, *weights.sizes[axis:]))
    return reshaped or b.Unsqueeze(weights, [axis])


def row_of(b: Builder, weights: TensorInfo, index: int) -> TensorInfo:
    """Without the first axis."""
    dequantize = _dequantizer(weights)
    if (
        dequantize is None
        or dequantize.attrs["block_size"]
        or not (dequantize.attrs["axis"] or is_per_tensor(dequantize))
    ):
        return b.Gather(weights, index)
    values, *parameters = dequantize.reads()
    return b.repeat(dequantize, [b.Gather(values, index), *parameters], axis=max(dequantize.attrs["axis"] - 1, 0))[0]


def with_rows(b: Builder, weights: TensorInfo, rows: Array) -> TensorInfo | None:
    """Those at these positions of the first axis; None if the weights are computed at run time."""
    if (dequantize := _dequantizer(weights)) is None or dequantize.attrs["block_size"]:
        return b.Gather(weights, rows) if weights.constant else None
    values, *parameters = dequantize.reads()
    if not is_per_tensor(dequantize) and dequantize.attrs["axis"] == 0:
        parameters = [b.Gather(each, rows) for each in parameters]
    return b.repeat(dequantize, [b.Gather(values, rows), *parameters])[0]


def transpose_weights(b: Builder, dequantize: OperationInfo, perm: tuple[int, ...]) -> TensorInfo:
    values, *parameters = dequantize.reads()
    if dequantize.attrs.get("block_size"):
        parameters = [b.Transpose(each, perm=perm) if each.rank == len(perm) else each for each in parameters]
    axis = dequantize.attrs["axis"] if is_per_tensor(dequantize) else perm.index(dequantize.attrs["axis"])
    return b.repeat(dequantize, [b.Transpose(values, perm=perm), *parameters], axis=axis)[0]


def reshape_weights(b: Builder, dequantize: OperationInfo, sizes: tuple[int, ...]) -> TensorInfo | None:
    """None if the axis along which the scale varies does not survive."""
    values, *parameters = dequantize.reads()
    axis = dequantize.attrs["axis"]
    if not is_per_tensor(dequantize):
        place = (math.prod(values.sizes[:axis]), values.size(axis))
        places = [(math.prod(sizes[:each]), size) for each, size in enumerate(sizes)]
        if dequantize.attrs.get("block_size") or place not in places:
            return None
        axis = places.index(place)
    return b.repeat(dequantize, [b.reshape(values, *sizes), *parameters], axis=axis)[0]
