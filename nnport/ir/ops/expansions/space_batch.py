"""SpaceToBatch and BatchToSpace, which move blocks of the axes that follow the first one into it and back.

`block_shape` is a constant with one factor for each of those axes, and `pads` and `crops` have a row for each.
"""

from nnport.ir.builder import Builder
from nnport.ir.graph import TensorInfo
from nnport.ir.ops.registry import expands


@expands("SpaceToBatch")
def space_to_batch(b: Builder, x: TensorInfo, block_shape: TensorInfo, pads: TensorInfo) -> TensorInfo:
    blocks = block_shape.ints
    count = len(blocks)
    x = b.Pad(x, b.reshape(b.Transpose(pads, perm=(1, 0)), 2 * count), None, list(range(1, count + 1)))
    batch, rest = b.dim(x, 0), b.Shape(x, start=count + 1)
    sizes = [b.Div(b.dim(x, axis), block) for axis, block in enumerate(blocks, 1)]
    split = b.reshape(x, batch, *(part for pair in zip(sizes, block_shape.ints) for part in pair), rest)
    end = 2 * count + 1
    moved = b.Transpose(split, perm=(*range(2, end, 2), 0, *range(1, end, 2), *range(end, split.rank)))
    return b.reshape(moved, b.Mul(batch, b.ReduceProd(block_shape)), *sizes, rest)


@expands("BatchToSpace")
def batch_to_space(b: Builder, x: TensorInfo, block_shape: TensorInfo, crops: TensorInfo) -> TensorInfo:
    blocks = block_shape.ints
    count = len(blocks)
    batch = b.Div(b.dim(x, 0), b.ReduceProd(block_shape))
    split = b.reshape(x, *blocks, batch, b.Shape(x, start=1))
    interleaved = [axis for index in range(count) for axis in (count + 1 + index, index)]
    moved = b.Transpose(split, perm=(count, *interleaved, *range(2 * count + 1, split.rank)))
    sizes = b.Mul(b.Shape(x, start=1, end=count + 1), blocks)
    whole = b.reshape(moved, batch, sizes, b.Shape(x, start=count + 1))
    starts, ends = b.Gather(crops, 0, axis=1), b.Sub(sizes, b.Gather(crops, 1, axis=1))
    return b.Slice(whole, starts, ends, list(range(1, count + 1)))
