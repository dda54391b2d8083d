"""Result shapes of the operators that have one result, of their first input's type."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from nnport.errors import InvalidOperation, NotKnown
from nnport.ir import dtypes, shapes
from nnport.ir.graph import TensorInfo
from nnport.ir.ops import families, windows
from nnport.ir.shapes import Dim, Shape
from nnport.registry import registrar

Attrs: TypeAlias = Mapping[str, Any]
Inputs: TypeAlias = Sequence[Any]  # Tensors, and None for the omitted ones.

RULES: dict[str, Callable[[Inputs, Attrs], Shape]] = {}
_shapes = registrar(RULES)
KEEP_RANK = frozenset({"CenterCropPad", "ConvTranspose", "Pad", "Resize", "Slice", "Split", "Tile", "TopK"})
MOST_ELEMENTS = 64  # No shape is longer.
# Exporters say "all of it" with some large number. These bounds tell whether that is certain to be large enough.
_LONGEST_AXIS = 2**31 - 1
_MOST_IN_A_TENSOR = 2**40


def contents(vector: TensorInfo) -> Shape:
    """What is known of the elements of a short integer vector or scalar."""
    if vector.constant is not None and vector.constant.size <= MOST_ELEMENTS:
        return tuple(vector.ints)
    if vector.elements is not None:
        return vector.elements
    length = vector.size(0) if vector.rank else 1
    if length > MOST_ELEMENTS:
        raise NotKnown(f"{vector.label} is too long for a shape")
    return (None,) * length


def _given(inputs: Inputs, index: int) -> TensorInfo | None:
    return inputs[index] if index < len(inputs) else None


def _axes(inputs: Inputs, index: int, rank: int, default: Sequence[int] = ()) -> list[int]:
    axes = _given(inputs, index)
    return [shapes.positive_axis(axis, rank) for axis in (default if axes is None else axes.ints)]


@_shapes("Reshape")
def _reshape(inputs: Inputs, attrs: Attrs) -> Shape:
    before, dims, unsure = inputs[0].shape, list(contents(inputs[1])), {}
    size = None if before is None else shapes.product(before)
    for axis, dim in enumerate(dims):
        if dim == 0 and not attrs["allowzero"]:
            if before is not None and axis >= len(before):
                raise InvalidOperation(f"the shape's 0 at position {axis} has no axis to copy")
            dims[axis] = None if before is None else before[axis]
        elif isinstance(dim, str) and not attrs["allowzero"] and shapes.quotient(size, dim) is None:
            # This size may be 0 although the input is not empty, and then it stands for a copy too.
            dims[axis] = None if before is None or axis < len(before) else dim
            unsure[axis] = shapes.unless_zero(dim, before[axis] if before and axis < len(before) else None)
    if -1 in dims:
        dims[dims.index(-1)] = None
    if dims.count(None) == 1:
        rest = shapes.product(dim for dim in dims if dim is not None)
        if isinstance(rest, int) and (rest < 0 or (rest and isinstance(size, int) and size % rest)):
            raise InvalidOperation(f"{shapes.describe(before)} cannot be reshaped to {shapes.describe(dims)}")
        dims[dims.index(None)] = shapes.quotient(size, rest)
    elif shapes.is_static(dims) and (
        min(dims, default=0) < 0 or (isinstance(size, int) and size != shapes.product(dims))
    ):
        raise InvalidOperation(f"{shapes.describe(before)} cannot be reshaped to {shapes.describe(dims)}")
    return tuple([unsure.get(axis) if dim is None else dim for axis, dim in enumerate(dims)])


@_shapes("Flatten")
def _flatten(inputs: Inputs, attrs: Attrs) -> Shape:
    dims, axis = inputs[0].dims, attrs["axis"]
    return shapes.product(dims[:axis]), shapes.product(dims[axis:])


@_shapes("Squeeze")
def _squeeze(inputs: Inputs, attrs: Attrs) -> Shape:
    x = inputs[0]
    axes = _axes(inputs, 1, x.rank) or [axis for axis, size in enumerate(x.sizes) if size == 1]
    if any(isinstance(x.dims[axis], int) and x.dims[axis] != 1 for axis in axes):
        raise InvalidOperation(f"axes {axes} of {shapes.describe(x.dims)} are not all of size 1")
    return tuple([dim for axis, dim in enumerate(x.dims) if axis not in axes])


@_shapes("Unsqueeze")
def _unsqueeze(inputs: Inputs, attrs: Attrs) -> Shape:
    dims = list(inputs[0].dims)
    for axis in sorted(_axes(inputs, 1, len(dims) + len(inputs[1].ints))):
        dims.insert(axis, 1)
    return tuple(dims)


@_shapes("Transpose")
def _transpose(inputs: Inputs, attrs: Attrs) -> Shape:
    dims = (None,) * len(attrs["perm"]) if inputs[0].shape is None and "perm" in attrs else inputs[0].dims
    if sorted(attrs["perm"]) != list(range(len(dims))):
        raise InvalidOperation(f"{list(attrs['perm'])} does not permute the axes of {shapes.describe(dims)}")
    return tuple([dims[axis] for axis in attrs["perm"]])


@_shapes("DepthToSpace")
def _depth_to_space(inputs: Inputs, attrs: Attrs) -> Shape:
    (batch, channels, *sizes), block = _image(inputs[0], attrs)
    return batch, shapes.quotient(channels, block**2), *[shapes.product([size, block]) for size in sizes]


@_shapes("SpaceToDepth")
def _space_to_depth(inputs: Inputs, attrs: Attrs) -> Shape:
    (batch, channels, *sizes), block = _image(inputs[0], attrs)
    return batch, shapes.product([channels, block**2]), *[shapes.quotient(size, block) for size in sizes]


def _image(x: TensorInfo, attrs: Attrs) -> tuple[Shape, int]:
    if x.rank != 4 or attrs.get("blocksize", 0) < 1:
        raise InvalidOperation("it needs an input of rank 4 and a positive blocksize")
    return x.dims, attrs["blocksize"]


@_shapes("Expand")
def _expand(inputs: Inputs, attrs: Attrs) -> Shape:
    return shapes.broadcast(inputs[0].dims, contents(inputs[1]))


@_shapes("Tile")
def _tile(inputs: Inputs, attrs: Attrs) -> Shape:
    repeats = contents(inputs[1])
    if len(repeats) != inputs[0].rank:
        raise InvalidOperation(f"{len(repeats)} repeats do not fit rank {inputs[0].rank}")
    return tuple(map(shapes.product, zip(inputs[0].dims, repeats)))


@_shapes("Pad")
def _pad(inputs: Inputs, attrs: Attrs) -> Shape:
    dims, pads = list(inputs[0].dims), contents(inputs[1])
    axes = _axes(inputs, 3, len(dims), range(len(dims)))
    if len(pads) != 2 * len(axes):
        raise InvalidOperation(f"{len(pads)} pads do not fit {len(axes)} axes")
    for axis, before, after in zip(axes, pads, pads[len(axes) :]):
        dims[axis] = shapes.total([dims[axis], before, after])
    return tuple(dims)


@_shapes("Slice")
def _slice(inputs: Inputs, attrs: Attrs) -> Shape:
    dims, starts, ends = list(inputs[0].dims), contents(inputs[1]), contents(inputs[2])
    steps = (1,) * len(starts) if _given(inputs, 4) is None else contents(inputs[4])
    longest = min(_LONGEST_AXIS, _MOST_IN_A_TENSOR // math.prod([dim or 1 for dim in dims if isinstance(dim, int)]))
    for axis, start, end, step in zip(_axes(inputs, 3, len(dims), range(len(starts))), starts, ends, steps):
        dims[axis] = _slice_length(dims[axis], start, end, step, longest)
    return tuple(dims)


def _slice_length(size: Dim, start: Dim, end: Dim, step: Dim, longest: int) -> Dim:
    if step == 0:
        raise InvalidOperation("a step is 0")
    if shapes.is_static(numbers := (size, start, end, step)):
        return len(range(numbers[0])[python_slice(*numbers)])
    if (start, step) == (0, 1) and (end == size or (isinstance(end, int) and end >= longest)):
        return size
    if (start, step) == (-1, -1) and isinstance(end, int) and end < -longest:
        return size
    if (start, step) == (0, 1) and isinstance(size, int) and isinstance(end, str):
        return shapes.prefix(size, end)
    return shapes.derived("slice", size, start, end, step)


def python_slice(size: int, start: int, end: int, step: int) -> slice:
    """ONNX's slice in Python's terms: they differ where a backward slice starts before the first element."""
    return slice(max(start, -size) if step < 0 else start, end, step)


@_shapes("Resize")
def _resize(inputs: Inputs, attrs: Attrs) -> Shape:
    dims, sizes = list(inputs[0].dims), _given(inputs, 3)
    if (sizes is None or sizes.shape == (0,)) and _given(inputs, 2) is None:
        raise InvalidOperation("it has neither scales nor sizes")
    if attrs["keep_aspect_ratio_policy"] != "stretch" or "crop" in attrs["coordinate_transformation_mode"]:
        raise NotKnown("onnx works these out")
    axes = [shapes.positive_axis(axis, len(dims)) for axis in attrs.get("axes") or range(len(dims))]
    if sizes is not None and sizes.shape != (0,):
        lengths = contents(sizes)
    elif _given(inputs, 2) is not None and not shapes.is_static(dims):
        lengths = tuple([_scaled(dims[axis], scale) for axis, scale in zip(axes, inputs[2].value.reshape(-1))])
    else:
        raise NotKnown("onnx rounds these")
    if len(lengths) != len(axes):
        raise InvalidOperation(f"{len(lengths)} sizes or scales do not fit {len(axes)} axes")
    for axis, length in zip(axes, lengths):
        dims[axis] = length
    return tuple(dims)


def _scaled(size: Dim, scale: Any) -> Dim:
    """Runtimes multiply in the scale's own precision."""
    if not 0 < scale < _LONGEST_AXIS:
        raise InvalidOperation(f"{scale} is no scale")
    if isinstance(size, int):
        return int(scale * size)
    return shapes.product([size, int(scale)]) if scale == int(scale) else shapes.derived("scaled", size, float(scale))


@_shapes("Gather")
def _gather(inputs: Inputs, attrs: Attrs) -> Shape:
    dims: Shape = inputs[0].dims
    return (*dims[: attrs["axis"]], *inputs[1].dims, *dims[attrs["axis"] + 1 :])


@_shapes("Range")
def _range(inputs: Inputs, attrs: Attrs) -> Shape:
    start, limit, delta = inputs
    if start.dtype.kind != "i" or (start.constant is not None and limit.constant is not None):
        raise NotKnown("onnx counts these")
    end = contents(limit)[0]
    return (end if contents(start) == (0,) and contents(delta) == (1,) and isinstance(end, str) else None,)


@_shapes(*families.REDUCTIONS)
def _reduce(inputs: Inputs, attrs: Attrs) -> Shape:
    if _given(inputs, 1) is None and not attrs["keepdims"] and not attrs["noop_with_empty_axes"]:
        return ()
    dims = inputs[0].dims
    if _given(inputs, 1) is not None and inputs[1].constant is None:
        if attrs["keepdims"]:
            return tuple([1 if dim == 1 else None for dim in dims])
        if count := len(contents(inputs[1])):
            return (None,) * (len(dims) - count)
    axes = _axes(inputs, 1, len(dims)) or ([] if attrs["noop_with_empty_axes"] else range(len(dims)))
    return tuple([1 if axis in axes else dim for axis, dim in enumerate(dims) if attrs["keepdims"] or axis not in axes])


@_shapes("Conv")
def _conv(inputs: Inputs, attrs: Attrs) -> Shape:
    x, weights = inputs[0].dims, inputs[1].dims
    shapes.agreed([x[1], shapes.product([weights[1], attrs["group"]])], "the input's and the weights' channels")
    return (x[0], weights[0], *windows.output_sizes(x[2:], attrs))


@_shapes("ConvTranspose")
def _conv_transpose(inputs: Inputs, attrs: Attrs) -> Shape:
    x, weights = inputs[0].dims, inputs[1].dims
    return (x[0], shapes.product([weights[1], attrs["group"]]), *windows.transposed_output_sizes(x[2:], attrs))


@_shapes("AveragePool", "LpPool")
def _pool(inputs: Inputs, attrs: Attrs) -> Shape:
    return (*inputs[0].dims[:2], *windows.output_sizes(inputs[0].dims[2:], attrs))


@_shapes("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(inputs: Inputs, attrs: Attrs) -> Shape:
    if inputs[0].rank < 2 or not dtypes.is_float(inputs[0].dtype):
        raise NotKnown("onnx refuses these")
    return (*inputs[0].dims[:2], *[1] * (inputs[0].rank - 2))


@_shapes("MatMul")
def _matmul(inputs: Inputs, attrs: Attrs) -> Shape:
    a, b = inputs[0].dims, inputs[1].dims
    if not a or not b:
        raise InvalidOperation("a scalar is no matrix")
    shapes.agreed([a[-1], b[-2 if len(b) > 1 else 0]], "the matrices' inner sizes")
    return (*shapes.broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@_shapes("Gemm")
def _gemm(inputs: Inputs, attrs: Attrs) -> Shape:
    a, b = ((None, None) if tensor.shape is None else tensor.shape for tensor in inputs[:2])
    if len(a) != 2 or len(b) != 2:
        raise InvalidOperation("both factors must have rank 2")
    (rows, inner), (other_inner, columns) = a[:: -1 if attrs["transA"] else 1], b[:: -1 if attrs["transB"] else 1]
    shapes.agreed([inner, other_inner], "the matrices' inner sizes")
    return rows, columns
