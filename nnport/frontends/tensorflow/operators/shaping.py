"""Operators that read a shape, give elements another one, or fill one."""

from nnport.errors import Unsupported
from nnport.frontends.lowering.convolution import to_channels_first, to_channels_last
from nnport.frontends.lowering.vectors import filled, rank_of
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, DType, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import count_to, scalar, trailing

lowers = lowerings("tensorflow").register


@lowers("Shape")
def shape(b: Builder, x: TensorInfo, *, out_type: DType = dtypes.INT32) -> TensorInfo:
    return b.cast(b.Shape(x), out_type)


@lowers("ShapeN")
def shape_n(b: Builder, *tensors: TensorInfo, out_type: DType = dtypes.INT32) -> list[TensorInfo]:
    return [shape(b, x, out_type=out_type) for x in tensors]


@lowers("Size")
def size(b: Builder, x: TensorInfo, *, out_type: DType = dtypes.INT32) -> TensorInfo:
    return b.cast(b.Size(x), out_type)


@lowers("Rank")
def rank(b: Builder, x: TensorInfo) -> TensorInfo:
    return scalar(b, rank_of(b, x), dtypes.INT32)


def with_equal_lengths(b: Builder, first: TensorInfo, second: TensorInfo) -> list[TensorInfo]:
    """Two shapes, with ones before the shorter."""
    length = b.Max(b.Shape(first), b.Shape(second))
    return [b.Concat(b.full(b.Sub(length, b.Shape(each)), 1, each.dtype), each, axis=0) for each in (first, second)]


@lowers("BroadcastArgs")
def broadcast_args(b: Builder, first: TensorInfo, second: TensorInfo) -> TensorInfo:
    left, right = with_equal_lengths(b, first, second)
    return b.Where(b.Equal(left, 1), right, left)


@lowers("Reshape")
def reshape(b: Builder, x: TensorInfo, target: TensorInfo) -> TensorInfo:
    return b.reshape(x, target)


@lowers("ExpandDims")
def expand_dims(b: Builder, x: TensorInfo, axis: TensorInfo) -> TensorInfo:
    return b.Unsqueeze(x, b.vector(axis))


@lowers("Squeeze")
def squeeze(b: Builder, x: TensorInfo, *, squeeze_dims: tuple[int, ...] = ()) -> TensorInfo:
    if not squeeze_dims and shapes.is_static(x.shape):
        axes = [axis for axis, length in enumerate(x.shape) if length == 1]
        return b.Squeeze(x, axes) if axes else x
    return b.Squeeze(x, list(dict.fromkeys(squeeze_dims)) or None)


@lowers("Transpose", "ConjugateTranspose")
def transpose(b: Builder, x: TensorInfo, perm: TensorInfo) -> TensorInfo:
    count = x.rank if perm.constant is None else perm.constant.size  # The order is often computed from the rank.
    axes = [shapes.positive_axis(axis, count) for axis in perm.ints]
    return b.Transpose(x, perm=axes) if len(axes) > 1 else x


@lowers("BroadcastTo")
def broadcast_to(b: Builder, x: TensorInfo, target: TensorInfo) -> TensorInfo:
    return b.Expand(x, b.vector(target))


@lowers("Tile")
def tile(b: Builder, x: TensorInfo, multiples: TensorInfo) -> TensorInfo:
    return x if x.shape == () else b.Tile(x, b.vector(multiples))


@lowers("Fill")
def fill(b: Builder, dims: TensorInfo, value: TensorInfo) -> TensorInfo:
    return filled(b, b.vector(dims), value)


@lowers("Empty")
def empty(b: Builder, dims: TensorInfo, *, dtype: DType) -> TensorInfo:
    return b.full(b.vector(dims), 0, dtype)


@lowers("ZerosLike")
def zeros_like(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.full(b.Shape(x), 0, x.dtype)


@lowers("OnesLike")
def ones_like(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.full(b.Shape(x), 1, x.dtype)


@lowers("Range")
def arange(b: Builder, *bounds: TensorInfo) -> TensorInfo:
    return b.Range(*[scalar(b, bound) for bound in bounds])


@lowers("LinSpace")
def linspace(b: Builder, start: TensorInfo, stop: TensorInfo, count: TensorInfo) -> TensorInfo:
    step = b.Div(b.Sub(stop, start), b.cast(b.Max(b.Sub(count, 1), 1), start.dtype))
    return b.Add(start, b.Mul(count_to(b, count, start.dtype), step))


@lowers("OneHot")
def one_hot(
    b: Builder, indices: TensorInfo, depth: TensorInfo, on: TensorInfo, off: TensorInfo, *, axis: int = -1
) -> TensorInfo:
    """A comparison, since the core OneHot counts negative indices from the end, and TensorFlow leaves them off."""
    indices = b.Unsqueeze(indices if indices.dtype == dtypes.INT64 else b.cast(indices, dtypes.INT32), [axis])
    classes = trailing(b, count_to(b, depth, indices.dtype), 0 if axis == -1 else indices.rank - 1 - axis)
    hot = b.Equal(indices, classes)
    if on.constant is not None and off.constant is not None and (on.value.item(), off.value.item()) == (1, 0):
        return b.cast(hot, on.dtype)
    return b.Where(hot, on, off)


def _rearranged(b: Builder, op_type: str, x: TensorInfo, block_size: int, data_format: str) -> TensorInfo:
    if data_format not in ("NHWC", "NCHW"):
        raise Unsupported(f"the layout {data_format} is not supported")
    y = b.apply(op_type, [to_channels_first(b, x, 4, data_format == "NHWC")], {"blocksize": block_size})[0]
    return to_channels_last(b, y, 4, data_format == "NHWC")


@lowers("DepthToSpace")
def depth_to_space(b: Builder, x: TensorInfo, *, block_size: int, data_format: str = "NHWC") -> TensorInfo:
    return _rearranged(b, "DepthToSpace", x, block_size, data_format)


@lowers("SpaceToDepth")
def space_to_depth(b: Builder, x: TensorInfo, *, block_size: int, data_format: str = "NHWC") -> TensorInfo:
    return _rearranged(b, "SpaceToDepth", x, block_size, data_format)


@lowers("SpaceToBatchND")
def space_to_batch_nd(b: Builder, x: TensorInfo, block_shape: TensorInfo, pads: TensorInfo) -> TensorInfo:
    return b.SpaceToBatch(x, block_shape.ints, b.cast(pads, dtypes.INT64))


@lowers("BatchToSpaceND")
def batch_to_space_nd(b: Builder, x: TensorInfo, block_shape: TensorInfo, crops: TensorInfo) -> TensorInfo:
    return b.BatchToSpace(x, block_shape.ints, b.cast(crops, dtypes.INT64))


@lowers("SpaceToBatch")
def space_to_batch(b: Builder, x: TensorInfo, pads: TensorInfo, *, block_size: int) -> TensorInfo:
    return space_to_batch_nd(b, x, b.vector(block_size, block_size), pads)


@lowers("BatchToSpace")
def batch_to_space(b: Builder, x: TensorInfo, crops: TensorInfo, *, block_size: int) -> TensorInfo:
    return batch_to_space_nd(b, x, b.vector(block_size, block_size), crops)


@lowers("DataFormatDimMap")
def data_format_dim_map(b: Builder, x: TensorInfo, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> TensorInfo:
    return b.Gather(b.constant([dst_format.index(letter) for letter in src_format], x.dtype), x)


@lowers("DataFormatVecPermute")
def data_format_vec_permute(
    b: Builder, x: TensorInfo, *, src_format: str = "NHWC", dst_format: str = "NCHW"
) -> TensorInfo:
    letters = [letter for letter in src_format if x.size(0) == len(src_format) or letter not in "NC"]
    return b.Gather(x, [letters.index(letter) for letter in dst_format if letter in letters])
