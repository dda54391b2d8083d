"""Reading shapes, changing them, and making tensors of a shape."""

from nnport.backends.openvino.layers import LayerBuilder, maps, shape_of
from nnport.backends.openvino.mappings.slicing import from_the_start
from nnport.ir import Constant, TensorInfo, dtypes, shapes
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.ops.steps import END
from nnport.ir.ranks import require_rank


@maps("Shape")
def shape(b: LayerBuilder, x: TensorInfo, *, start: int, end: int | None = None) -> TensorInfo:
    whole = shape_of(b, x)
    if x.shape is None:
        return whole if not start and end is None else b.Slice(whole, [start], [2**31 - 1 if end is None else end])
    axes = list(range(x.rank))[start:end]
    return whole if len(axes) == x.rank else b.layer("Gather", whole, axes, 0, batch_dims=0)


@maps("Size")
def size(b: LayerBuilder, x: TensorInfo) -> TensorInfo:
    return b.layer("ReduceProd", b.Shape(x), [0], keep_dims=False)


@maps("Reshape")
def reshape(b: LayerBuilder, x: TensorInfo, target: TensorInfo, *, allowzero: int) -> TensorInfo:
    return _shuffled(b, x) or b.layer("Reshape", x, _one_for_each_axis(b, target), special_zero=not allowzero)


def _one_for_each_axis(b: LayerBuilder, sizes: TensorInfo, padded: bool = False) -> TensorInfo:
    """A vector of the result's sizes or repeats, with a length from which the runtime can tell the rank."""
    if shapes.is_static(sizes.shape):
        return sizes
    if (shape := b.op.output.shape) is None:
        require_rank(b.op)
        return sizes
    if padded:
        sizes = b.Slice(b.vector(*[1] * len(shape), sizes), b.Shape(sizes), [END])
    return b.reshape(sizes, len(shape))


def _shuffled(b: LayerBuilder, swapped: TensorInfo) -> TensorInfo | None:
    """ShuffleChannels, where one axis is split in two, and these are swapped and joined again."""
    transpose = sole_producer(swapped, "Transpose")
    split = transpose and sole_producer(transpose.input(0), "Reshape")
    if not transpose or not split or not shapes.same(split.input(0).shape, b.op.output.shape) or not swapped.shape:
        return None
    x, dims = split.input(0), split.output.dims
    moved = [axis for axis, source in enumerate(transpose.attrs["perm"]) if axis != source]
    if len(moved) != 2 or moved[1] != moved[0] + 1 or not isinstance(groups := dims[moved[0]], int):
        return None
    outer, channels = shapes.product(dims[: moved[0]]), shapes.product(dims[moved[0] : moved[1] + 1])
    for axis in range(x.rank):
        if shapes.same((outer, channels), (shapes.product(x.dims[:axis]), x.dims[axis])):
            return b.layer("ShuffleChannels", x, axis=axis, group=groups)
    return None


@maps("Flatten")
def flatten(b: LayerBuilder, x: TensorInfo, *, axis: int) -> TensorInfo:
    rows, columns = b.op.output.shape or (None, None)
    if isinstance(columns, int) and columns:
        return b.reshape(x, rows if isinstance(rows, int) else -1, columns)
    if isinstance(rows, int) and rows:
        return b.reshape(x, rows, -1)
    if axis == 1:
        return b.Reshape(x, [0, -1])
    return b.reshape(x, b.ReduceProd(b.Shape(x, end=axis)), b.ReduceProd(b.Shape(x, start=axis)))


@maps("Squeeze")
def squeeze(b: LayerBuilder, x: TensorInfo, axes: TensorInfo | None = None) -> TensorInfo:
    if axes is not None and axes.constant is None and x.shape is not None:
        return b.reshape(x, sizes_without(b, x, axes))
    if axes is None and not shapes.is_static(x.shape):
        require_rank(b.op)
    return x if shapes.same(x.shape, b.op.output.shape) else b.layer("Squeeze", x, axes)


@maps("Unsqueeze")
def unsqueeze(b: LayerBuilder, x: TensorInfo, axes: TensorInfo) -> TensorInfo:
    if axes.constant is not None and x.shape is not None:  # Negative ones go astray behind a reduction.
        axes = b.constant(sorted(axis % (x.rank + len(axes.ints)) for axis in axes.ints), dtypes.INT64)
    if axes.constant is not None or x.shape is None:
        return x if axes.shape == (0,) else b.layer("Unsqueeze", x, axes)
    axes = b.vector(axes)
    rank = x.rank + axes.size(0)
    return b.reshape(x, b.ScatterElements(b.constant([1] * rank), _other_axes(b, axes, rank), b.Shape(x)))


def sizes_without(b: LayerBuilder, x: TensorInfo, axes: TensorInfo) -> TensorInfo:
    """A shape less some axes that are only known at run time, as a vector whose length is known."""
    return b.Gather(b.Shape(x), _other_axes(b, b.vector(axes), x.rank))


def _other_axes(b: LayerBuilder, axes: TensorInfo, rank: int) -> TensorInfo:
    if rank == axes.size(0):
        return b.constant([])
    order = b.ScatterElements(b.constant(list(range(rank))), axes, [rank] * axes.size(0))
    return b.apply("TopK", [order, [rank - axes.size(0)]], {"largest": 0}, 2)[0]


@maps("Transpose")
def transpose(b: LayerBuilder, x: TensorInfo, *, perm: tuple[int, ...] = ()) -> TensorInfo:
    return x if x.shape is not None and perm == tuple(range(x.rank)) else b.layer("Transpose", x, perm)


@maps("Expand")
def expand(b: LayerBuilder, x: TensorInfo, target: TensorInfo) -> TensorInfo:
    if target.shape == (0,):  # The runtime cannot read an empty target.
        return x
    target = _one_for_each_axis(b, target, padded=True)
    return b.layer("Broadcast", x, target, mode="numpy" if x.shape == () else "bidirectional")


@maps("Tile")
def tile(b: LayerBuilder, x: TensorInfo, repeats: TensorInfo) -> TensorInfo:
    return b.layer("Tile", x, _one_for_each_axis(b, repeats))


@maps("ConstantOfShape")
def constant_of_shape(b: LayerBuilder, target: TensorInfo, *, value: Constant | None = None) -> TensorInfo:
    return expand(b, b.constant(0.0 if value is None else value.reshaped(())), target)


@maps("Range")
def arange(b: LayerBuilder, start: TensorInfo, limit: TensorInfo, delta: TensorInfo) -> TensorInfo:
    bounds = [each if each.shape == () else b.reshape(each) for each in (start, limit, delta)]
    return b.layer("Range", *bounds, output_type=start.dtype)


@maps("DepthToSpace", "SpaceToDepth")
def move_blocks(b: LayerBuilder, x: TensorInfo, *, blocksize: int, mode: str) -> TensorInfo:
    return b.layer(b.op.op_type, x, block_size=blocksize, mode="blocks_first" if mode == "DCR" else "depth_first")


@maps("OneHot")
def one_hot(b: LayerBuilder, indices: TensorInfo, depth: TensorInfo, values: TensorInfo, *, axis: int) -> TensorInfo:
    if indices.dtype != dtypes.INT32:
        indices = b.cast(indices, dtypes.INT64)
    depth = b.cast(depth if depth.shape == () else b.reshape(depth), indices.dtype)
    on, off = b.Gather(values, 1), b.Gather(values, 0)
    return b.layer("OneHot", from_the_start(b, indices, depth), depth, on, off, axis=axis)
