"""Operators that pick, place or rearrange elements."""

from collections.abc import Sequence

from nnport.ir import Builder, DType, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import along, count_to, padded, part, positions, scalar, select, trailing


def _diagonals(b: Builder, x: TensorInfo) -> TensorInfo:
    """The diagonal on which each element of a matrix lies; those above the main one are positive."""
    return b.Sub(positions(b, x, -1), positions(b, x, -2))


@expands("Trilu")
def trilu(b: Builder, x: TensorInfo, k: TensorInfo | None = None, *, upper: int) -> TensorInfo:
    rows = positions(b, x, -2)
    edge = rows if k is None else b.Add(rows, scalar(b, k))
    dropped = (b.Less if upper else b.Greater)(positions(b, x, -1), edge)
    return select(b, dropped, b.constant("" if x.dtype == dtypes.STRING else 0, x.dtype), x)


@expands("EyeLike")
def eye_like(b: Builder, x: TensorInfo, *, k: int, dtype: DType | None = None) -> TensorInfo:
    return b.cast(b.Equal(_diagonals(b, x), k), x.dtype if dtype is None else dtype)


@expands("Compress")
def compress(b: Builder, x: TensorInfo, condition: TensorInfo, *, axis: int | None = None) -> TensorInfo:
    indices = b.Squeeze(b.NonZero(condition), [0])
    return b.Gather(b.reshape(x, -1), indices) if axis is None else b.Gather(x, indices, axis=axis)


@expands("OneHot")
def one_hot(b: Builder, indices: TensorInfo, depth: TensorInfo, values: TensorInfo, *, axis: int) -> TensorInfo:
    count = scalar(b, b.cast(depth, dtypes.INT64))
    hot = b.Unsqueeze(b.cast(indices, dtypes.INT64), [axis])
    hot = b.Where(b.Less(hot, 0), b.Add(hot, count), hot)
    matches = b.Equal(hot, along(b, count_to(b, count), axis, hot))
    return select(b, matches, b.Gather(values, 1), b.Gather(values, 0))


@expands("TensorScatter")
def tensor_scatter(
    b: Builder, cache: TensorInfo, update: TensorInfo, starts: TensorInfo | None = None, *, axis: int, mode: str
) -> TensorInfo:
    indices = positions(b, update, axis)
    if starts is not None:
        indices = b.Add(indices, trailing(b, starts, cache.rank - 1))
    if mode == "circular":
        indices = b.Mod(indices, b.dim(cache, axis))
    return b.ScatterElements(cache, b.Expand(indices, b.Shape(update)), update, axis=axis)


@expands("CenterCropPad")
def center_crop_pad(b: Builder, x: TensorInfo, shape: TensorInfo, *, axes: Sequence[int] = ()) -> TensorInfo:
    for index, axis in enumerate(axes or range(x.rank)):
        axis = shapes.positive_axis(axis, x.rank)
        wanted = part(b, b.cast(shape, dtypes.INT64), 0, index, index + 1)
        excess = b.Sub(b.dim(x, axis), wanted)
        missing = b.Where(b.Less(excess, 0), b.Neg(excess), 0)
        start, before = b.Div(b.Add(excess, missing), 2), b.Div(missing, 2)
        x = part(b, padded(b, x, axis, before, b.Sub(missing, before)), axis, start, b.Add(start, wanted))
    return x


@expands("SpaceToDepth")
def space_to_depth(b: Builder, x: TensorInfo, *, blocksize: int, mode: str) -> TensorInfo:
    batch, channels = b.dim(x, 0), b.dim(x, 1)
    rows, columns = b.Div(b.dim(x, 2), blocksize), b.Div(b.dim(x, 3), blocksize)
    blocks = b.reshape(x, batch, channels, rows, blocksize, columns, blocksize)
    stacked = b.Transpose(blocks, perm=(0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return b.reshape(stacked, batch, b.Mul(channels, blocksize**2), rows, columns)


@expands("DepthToSpace")
def depth_to_space(b: Builder, x: TensorInfo, *, blocksize: int, mode: str) -> TensorInfo:
    batch, channels, rows, columns = b.dim(x, 0), b.Div(b.dim(x, 1), blocksize**2), b.dim(x, 2), b.dim(x, 3)
    depth = (blocksize, blocksize, channels) if mode == "DCR" else (channels, blocksize, blocksize)
    perm = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    blocks = b.Transpose(b.reshape(x, batch, *depth, rows, columns), perm=perm)
    return b.reshape(blocks, batch, channels, b.Mul(rows, blocksize), b.Mul(columns, blocksize))


@expands("SequenceMap")
def sequence_map(b: Builder, *inputs: TensorInfo, body: UGraph) -> list[TensorInfo]:
    def step(b: Builder, index: TensorInfo, going: TensorInfo, *collected: TensorInfo) -> list[TensorInfo]:
        results = b.inline(body, [b.SequenceAt(each, index) if each.container else each for each in inputs])
        return [going, *map(b.SequenceInsert, collected, results)]

    empty = [b.SequenceEmpty(dtype=result.dtype) for result in body.outputs]
    return b.loop(b.SequenceLength(inputs[0]), True, empty, step)
