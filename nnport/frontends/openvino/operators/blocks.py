"""Moving blocks of elements between the channels, the spatial axes and the batch."""

from typing import Literal, TypeAlias

from nnport.errors import InvalidOperation
from nnport.frontends.lowering.borrowing import tensorflow
from nnport.frontends.lowering.convolution import to_channels_first, to_channels_last
from nnport.frontends.openvino.attributes import Ints
from nnport.frontends.openvino.legalizer import lowers
from nnport.frontends.openvino.operators.convolution import Window
from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.ops.steps import moved, part

Order: TypeAlias = Literal["blocks_first", "depth_first"]


@lowers("DepthToSpace")
def depth_to_space(b: Builder, x: TensorInfo, *, block_size: int = 1, mode: Order) -> TensorInfo:
    if (count := x.rank - 2) == 2:
        return b.DepthToSpace(x, blocksize=block_size, mode="DCR" if mode == "blocks_first" else "CRD")
    batch, depth, sizes = b.dim(x, 0), b.Div(b.dim(x, 1), block_size**count), b.Shape(x, start=2)
    channels: list[TensorInfo | int] = [block_size] * count
    channels.insert(count if mode == "blocks_first" else 0, depth)
    split = b.reshape(x, batch, *channels, sizes)
    split = moved(b, split, count + 1, 1) if mode == "blocks_first" else split
    pairs = [axis for index in range(count) for axis in (2 + count + index, 2 + index)]
    return b.reshape(b.Transpose(split, perm=(0, 1, *pairs)), batch, depth, b.Mul(sizes, block_size))


@lowers("SpaceToDepth")
def space_to_depth(b: Builder, x: TensorInfo, *, block_size: int = 1, mode: Order) -> TensorInfo:
    if (count := x.rank - 2) == 2:
        return b.SpaceToDepth(x, blocksize=block_size, mode="DCR" if mode == "blocks_first" else "CRD")
    sizes = [b.Div(b.dim(x, axis), block_size) for axis in range(2, x.rank)]
    pairs: list[TensorInfo | int] = [each for size in sizes for each in (size, b.vector(block_size))]
    split = b.reshape(x, b.Shape(x, end=2), *pairs)
    blocks, places = range(3, split.rank, 2), range(2, split.rank, 2)
    y = b.Transpose(split, perm=(0, *blocks, 1, *places) if mode == "blocks_first" else (0, 1, *blocks, *places))
    return b.reshape(y, b.dim(x, 0), b.Mul(b.dim(x, 1), block_size**count), *sizes)


@lowers("SpaceToBatch", "BatchToSpace")
def move_batch(b: Builder, x: TensorInfo, blocks: TensorInfo, *margins: TensorInfo, op: OperationInfo) -> TensorInfo:
    """The core operators have no entry for the batch, and need none for the last axes if those stay as they are."""
    end = len(blocks.ints)
    while end > 2 and blocks.ints[end - 1] == 1 and all(each.constant and not each.ints[end - 1] for each in margins):
        end -= 1
    rows = b.Concat(*[b.reshape(part(b, b.vector(each), 0, 1, end), end - 1, 1) for each in margins], axis=1)
    return b.apply(op.op_type, [x, b.vector(*blocks.ints[1:end]), rows])[0]


@lowers("ShuffleChannels")
def shuffle_channels(b: Builder, x: TensorInfo, *, axis: int = 1, group: int = 1) -> TensorInfo:
    if group == 1:
        return x
    axis = shapes.positive_axis(axis, x.rank)
    split = b.reshape(x, b.Shape(x, end=axis), group, b.Div(b.dim(x, axis), group), b.Shape(x, start=axis + 1))
    return b.reshape(moved(b, split, axis, axis + 1), b.Shape(x))


@lowers("ReorgYolo")
def reorganize(b: Builder, x: TensorInfo, *, stride: Ints) -> TensorInfo:
    """Darknet's: it takes the data for a larger image with fewer channels, and the result for a smaller one."""
    step, (channels, height, width) = stride[0], map(x.size, (1, 2, 3))
    if step < 1 or channels % step**2:
        raise InvalidOperation(f"a stride of {step} does not fit {channels} channels")
    larger = b.reshape(x, -1, channels // step**2, height * step, width * step)
    return b.reshape(b.SpaceToDepth(larger, blocksize=step), -1, channels * step**2, height // step, width // step)


@lowers("ExtractImagePatches")
def extract_patches(b: Builder, x: TensorInfo, *, window: Window, sizes: Ints, rates: Ints) -> TensorInfo:
    x = to_channels_last(b, b.Pad(x, window._replace(dilations=rates).padding(b, x, sizes)), 4)
    attrs = {name: (1, *value, 1) for name, value in (("ksizes", sizes), ("strides", window.strides), ("rates", rates))}
    return to_channels_first(b, tensorflow(b, "ExtractImagePatches", x, padding="VALID", **attrs), 4)


@lowers("Col2Im")
def columns_to_image(b: Builder, x: TensorInfo, image: TensorInfo, block: TensorInfo, *, window: Window) -> TensorInfo:
    y = b.Col2Im(x if x.rank == 3 else b.Unsqueeze(x, [0]), b.vector(image), b.vector(block), **window.attrs)
    return y if x.rank == 3 else b.Squeeze(y, [0])
