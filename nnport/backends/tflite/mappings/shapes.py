"""Shapes, and the operators that change or fill them."""

import math

from nnport.backends.tflite.builtins import BuiltinBuilder, maps
from nnport.ir import Constant, Dim, Shape, TensorInfo, TensorType, dtypes, shapes
from nnport.ir.analysis.values import fill_value
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.steps import END, part, scalar, with_rank
from nnport.ir.patterns import uniform_value


@maps("Shape")
def shape(b: BuiltinBuilder, x: TensorInfo, *, start: int, end: int = END) -> TensorInfo:
    whole = TensorType(dtypes.INT32, (None if x.shape is None else x.rank,))
    sizes = b.builtin("SHAPE", x, like=whole, out_type=dtypes.INT32)
    is_whole = (start, end) == (0, END) or sizes.shape == b.op.output.shape
    return b.cast(sizes if is_whole else part(b, sizes, 0, start, end), dtypes.INT64)


@maps("Size")
def size(b: BuiltinBuilder, x: TensorInfo) -> TensorInfo:
    return b.ReduceProd(b.Shape(x), keepdims=0)


def constant_target(dims: Shape | None) -> tuple[int, ...] | None:
    """What RESHAPE takes for these dimensions, if a constant will do. It knows -1, but no 0 that copies a size."""
    target = tuple([dim if isinstance(dim, int) else -1 for dim in dims or ()])
    return None if dims is None or target.count(-1) + (0 in target) > 1 else target


def reshaped(b: BuiltinBuilder, x: TensorInfo, like: TensorType) -> TensorInfo | None:
    if (target := constant_target(like.shape)) is None:
        return None
    return b.builtin("RESHAPE", x, *[target] * bool(target), like=like, new_shape=target)


@maps("Reshape")
def reshape(b: BuiltinBuilder, x: TensorInfo, target: TensorInfo, *, allowzero: int) -> TensorInfo:
    if result := reshaped(b, x, b.op.output.type):
        return result
    entries = [None] if allowzero or not shapes.is_static(target.shape) else contents(target)
    if not allowzero and None in entries:
        own = part(b, b.Concat(b.Shape(x), target, axis=0), 0, 0, b.Shape(target))
        target = b.Where(b.Equal(target, 0), own, target)
    elif 0 in entries:
        pieces = [
            b.dim(x, axis) if dim == 0 else part(b, target, 0, axis, axis + 1) for axis, dim in enumerate(entries)
        ]
        target = b.vector(*pieces)
    return b.builtin("RESHAPE", x, b.index(target))


@maps("Flatten")
def flatten(b: BuiltinBuilder, x: TensorInfo, *, axis: int) -> TensorInfo:
    return reshaped(b, x, b.op.output.type) or b.reshape(
        x, *[b.ReduceProd(b.vector(1, sizes)) for sizes in (b.Shape(x, end=axis), b.Shape(x, start=axis))]
    )


@maps("Squeeze")
def squeeze(b: BuiltinBuilder, x: TensorInfo, axes: TensorInfo | None = None) -> TensorInfo:
    dims = tuple(axes.ints) if axes and constant_target(b.op.output.shape) is None else ()
    return reshaped(b, x, b.op.output.type) or b.builtin("SQUEEZE", x, squeeze_dims=dims)


@maps("Unsqueeze")
def unsqueeze(b: BuiltinBuilder, x: TensorInfo, axes: TensorInfo) -> TensorInfo:
    if result := reshaped(b, x, b.op.output.type):
        return result
    if math.prod(axes.sizes) == 1:
        return b.builtin("EXPAND_DIMS", x, b.index(axes))
    for axis in sorted(axis % b.op.output.rank for axis in axes.ints):
        x = b.Unsqueeze(x, [axis])
    return x


@maps("Transpose")
def transpose(b: BuiltinBuilder, x: TensorInfo, *, perm: tuple[int, ...] | None = None) -> TensorInfo:
    perm = tuple(range(x.rank))[::-1] if perm is None else perm
    moved = [axis for axis in perm if x.shape is None or x.shape[axis] != 1]
    return (reshaped(b, x, b.op.output.type) if moved == sorted(moved) else None) or b.builtin("TRANSPOSE", x, perm)


@maps("ConstantOfShape")
def fill(b: BuiltinBuilder, sizes: TensorInfo) -> TensorInfo:
    return b.builtin("FILL", b.index(sizes), Constant.of(fill_value(b.op)))


@maps("Tile")
def tile(b: BuiltinBuilder, x: TensorInfo, repeats: TensorInfo) -> TensorInfo:
    return x if x.shape == () or uniform_value(repeats) == 1 else b.builtin("TILE", x, b.index(repeats))


@maps("Expand")
def expand(b: BuiltinBuilder, x: TensorInfo, sizes: TensorInfo) -> TensorInfo:
    """As a TILE, since the GPU delegate has no BROADCAST_TO."""
    result = b.op.output
    if x.shape == ():
        return b.builtin("FILL", b.index(sizes), x)
    if not shapes.is_static(sizes.shape):
        sizes = b.reshape(part(b, b.Concat([1] * result.rank, sizes, axis=0), 0, -result.rank), result.rank)
    x = with_rank(b, x, result.rank)

    def repeats(axis: int, dim: Dim) -> TensorInfo | int:
        position = axis - result.rank + sizes.size(0)
        if position < 0 or dim == result.dims[axis] or (isinstance(dim, int) and dim != 1):
            return 1
        wanted = part(b, sizes, 0, position, position + 1)
        return wanted if dim == 1 else b.Where(b.Equal(b.dim(x, axis), 1), wanted, 1)

    return b.Tile(x, b.vector(*[repeats(axis, dim) for axis, dim in enumerate(x.dims)]))


@maps("Range")
def count(b: BuiltinBuilder, *inputs: TensorInfo) -> TensorInfo:
    """The kernel fails on a limit that lies behind the start."""
    start, limit, step = (scalar(b, each) for each in inputs)
    if step.constant is None:
        limit = b.Where(b.Greater(step, 0), b.Max(limit, start), b.Min(limit, start))
    elif not (uniform_value(start) == 0 < step.value and limit.elements and limit.elements != (None,)):
        limit = (b.Max if step.value > 0 else b.Min)(limit, start)
    return b.builtin("RANGE", start, limit, step)
