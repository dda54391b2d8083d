"""Reading shapes, changing them, and making tensors of a shape."""

from typing import Literal

from nnport.frontends.lowering.vectors import filled
from nnport.frontends.openvino.legalizer import computed_as, lowers
from nnport.ir import Builder, DType, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import count_to, scalar, trailing, with_rank


@lowers("ShapeOf")
def shape_of(b: Builder, x: TensorInfo, *, output_type: DType = dtypes.INT64) -> TensorInfo:
    return b.cast(b.Shape(x), output_type)


@lowers("Reshape")
def reshape(b: Builder, x: TensorInfo, target: TensorInfo, *, special_zero: bool) -> TensorInfo:
    if target.shape == () and target.constant is not None and target.ints == [1]:
        return b.reshape(x)
    return b.Reshape(x, b.vector(target)) if special_zero else b.reshape(x, target)


@lowers("Squeeze")
def squeeze(b: Builder, x: TensorInfo, axes: TensorInfo | None = None) -> TensorInfo:
    """An axis whose size is not 1 stays."""
    if axes is None or axes.shape == (0,):
        return b.Squeeze(x)
    if axes.constant is None or x.shape is None:
        return b.Squeeze(x, b.vector(axes))
    listed = sorted({shapes.positive_axis(axis, x.rank) for axis in axes.ints}) if x.rank else []
    ones = [axis for axis in listed if x.dims[axis] == 1 or not isinstance(x.dims[axis], int)]
    return b.Squeeze(x, ones) if ones else x


@lowers("Unsqueeze")
def unsqueeze(b: Builder, x: TensorInfo, axes: TensorInfo) -> TensorInfo:
    return b.Unsqueeze(x, b.vector(axes) if axes.constant is None else list(dict.fromkeys(axes.ints)))


@lowers("Transpose")
def transpose(b: Builder, x: TensorInfo, order: TensorInfo) -> TensorInfo:
    return x if x.shape == () else b.Transpose(x, perm=order.ints or None)


@lowers("Broadcast")
def broadcast(
    b: Builder,
    x: TensorInfo,
    target: TensorInfo,
    axes: TensorInfo | None = None,
    *,
    mode: Literal["numpy", "bidirectional", "explicit", "none"] = "numpy",
) -> TensorInfo:
    target = b.vector(target)
    if axes is not None and mode in ("explicit", "none") and x.shape != ():
        new = [axis for axis in range(target.size(0)) if axis not in axes.ints]
        x = b.Unsqueeze(x, new) if new else x
    return filled(b, target, x) if x.shape == () else b.Expand(x, target)


@lowers("Tile")
def tile(b: Builder, x: TensorInfo, repeats: TensorInfo) -> TensorInfo:
    x = with_rank(b, x, repeats.size(0))
    return b.Tile(x, b.vector(*[1] * (x.rank - repeats.size(0)), repeats))


@lowers("Range")
def arange(b: Builder, *bounds: TensorInfo, output_type: DType | None = None) -> TensorInfo:
    dtype = computed_as(output_type or bounds[0].dtype)
    wide = dtype if dtype.name in ("float32", "float64", "int32") else dtypes.INT64
    return b.cast(b.Range(*[scalar(b, each, wide) for each in bounds]), dtype)


@lowers("Eye")
def eye(
    b: Builder,
    rows: TensorInfo,
    columns: TensorInfo,
    diagonal: TensorInfo,
    batch: TensorInfo | None = None,
    *,
    output_type: DType,
) -> TensorInfo:
    ones = b.Add(trailing(b, count_to(b, rows), 1), scalar(b, diagonal, dtypes.INT64))
    matrix = b.cast(b.Equal(ones, count_to(b, columns)), computed_as(output_type))
    return matrix if batch is None else b.Expand(matrix, b.vector(batch, 1, 1))


@lowers("OneHot")
def one_hot(
    b: Builder,
    indices: TensorInfo,
    depth: TensorInfo,
    on: TensorInfo,
    off: TensorInfo,
    *,
    axis: int,
    negative_indices_mode: Literal["ignore_negative", "normalize"] = "ignore_negative",
) -> TensorInfo:
    indices, depth = b.cast(indices, dtypes.INT64), scalar(b, depth, dtypes.INT64)
    if negative_indices_mode == "ignore_negative":
        indices = b.Where(b.Less(indices, 0), depth, indices)
    return b.OneHot(indices, depth, b.Concat(b.reshape(off, 1), b.reshape(on, 1), axis=0), axis=axis)
