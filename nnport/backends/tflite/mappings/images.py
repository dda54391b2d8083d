"""Resizing, pixel shuffles and normalizing across channels, which all want the channels last."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, maps_early
from nnport.ir import Builder, Dim, TensorInfo, dtypes, shapes
from nnport.ir.analysis.operands import is_single, sole_producer
from nnport.ir.ops import families
from nnport.ir.ops.expansions.resize import unchanged
from nnport.ir.ops.registry import expand
from nnport.ir.ops.steps import END, moved, part, permuted
from nnport.ir.ops.weights import with_rows

_TO_NHWC = (0, 2, 3, 1)
_Options = dict[str, bool]
_GRIDS: dict[str, _Options] = {
    "asymmetric": {},
    "half_pixel": {"half_pixel_centers": True},
    "align_corners": {"align_corners": True},
}
_CENTRED = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")


def _on_image(b: BuiltinBuilder, op_type: str, x: TensorInfo, *others: TensorInfo, **options: Any) -> TensorInfo:
    """An operator on data whose channels are last already, with the operation's result moved back."""
    like = b.op.output.type._replace(shape=tuple([b.op.output.dims[axis] for axis in _TO_NHWC]))
    return moved(b, b.builtin(op_type, x, *others, like=like, **options), -1, 1)


@maps_early("Resize")
def resize(
    b: BuiltinBuilder,
    x: TensorInfo,
    roi: TensorInfo | None = None,
    scales: TensorInfo | None = None,
    sizes: TensorInfo | None = None,
    **attrs: Any,
) -> TensorInfo | None:
    amounts = sizes if sizes is not None and sizes.shape != (0,) else scales
    assert amounts is not None
    is_stretched = amounts is scales or attrs["keep_aspect_ratio_policy"] == "stretch"
    if not is_stretched or x.rank not in (3, 4) or (amounts is scales and amounts.constant is None):
        return None
    axes = [axis % x.rank for axis in attrs.get("axes") or range(x.rank)]
    changed = {axis for axis, stays in zip(axes, unchanged(x, axes, amounts)) if not stays}
    spatial = next((each for each in (range(2, x.rank), range(1, x.rank - 1)) if changed <= set(each)), None)
    if spatial is None or not changed:
        return None
    by_axis = {axis: part(b, amounts, 0, axes.index(axis), axes.index(axis) + 1) for axis in sorted(changed)}
    ways = [_grids(x.dims[axis], b.op.output.dims[axis], amount, attrs) for axis, amount in by_axis.items()]
    grid = next((name for name in _GRIDS if all(name in each for each in ways)), None)
    if grid is None or (attrs["mode"] == "linear" and not dtypes.is_float(x.dtype)):
        return None
    wanted = {axis: _new_size(b, x, axis, by_axis.get(axis)) for axis in spatial}
    if attrs["coordinate_transformation_mode"] == "pytorch_half_pixel":  # It takes a lone pixel from the start.
        for axis in (axis for axis in changed if amounts is sizes and wanted[axis].constant is None):
            x = part(b, x, axis, 0, b.Where(b.Greater(wanted[axis], 1), END, 1))
    order = (0, *spatial, *{1, x.rank - 1} - set(spatial))
    dims, image = [b.op.output.dims[axis] for axis in order], permuted(b, x, order)
    if x.rank == 3:
        dims.insert(1, 1)
        image = b.Unsqueeze(image, [1])
    op_type = "RESIZE_BILINEAR" if attrs["mode"] == "linear" else "RESIZE_NEAREST_NEIGHBOR"
    size = b.index(b.vector(*[1] * (x.rank == 3), *wanted.values()))
    y = b.builtin(op_type, image, size, like=x.type._replace(shape=tuple(dims)), **_GRIDS[grid])
    return permuted(b, b.Squeeze(y, [1]) if x.rank == 3 else y, shapes.inverse(order))


def _new_size(b: BuiltinBuilder, x: TensorInfo, axis: int, amount: TensorInfo | None) -> TensorInfo:
    if isinstance(size := b.op.output.dims[axis], int):
        return b.vector(size)
    if amount is None:
        return b.dim(x, axis)
    return b.Mul(b.dim(x, axis), amount.ints) if dtypes.is_float(amount.dtype) else amount


def _grids(old: Dim, new: Dim, amount: TensorInfo, attrs: Mapping[str, Any]) -> list[str]:
    """Those on which the kernel samples an axis as the attributes say. It knows only the sizes, and no scale."""
    mode, scale = (
        attrs["coordinate_transformation_mode"],
        amount.value.item() if dtypes.is_float(amount.dtype) else None,
    )
    is_static = isinstance(old, int) and isinstance(new, int)
    if mode == "tf_crop_and_resize" or (attrs["antialias"] and attrs["mode"] != "nearest"):
        return []
    if attrs["mode"] == "nearest" and isinstance(old, int) and isinstance(new, int):
        b = Builder()
        inputs = [b.constant(np.arange(old)), None, *[None] * (scale is None), amount]
        (picked,) = expand(b, "Resize", inputs, {**attrs, "axes": (0,)})
        return [grid for grid in _GRIDS if picked.constant and np.array_equal(picked.value, _nearest(old, new, grid))]
    is_whole = scale is not None and not scale % 1
    if attrs["mode"] == "nearest":
        rounds = attrs["nearest_mode"].startswith("round")
        repeats = (mode, attrs["nearest_mode"]) == ("asymmetric", "floor") or (mode in _CENTRED and rounds)
        return ["half_pixel"] if is_whole and repeats else []
    is_exact = scale is None or is_whole or (is_static and np.float32(new) / np.float32(old) == scale)
    if attrs["mode"] != "linear" or not (is_exact or (is_static and mode == "align_corners")):
        return []
    return ["asymmetric"] if (mode, new) == ("pytorch_half_pixel", 1) else ["half_pixel" if mode in _CENTRED else mode]


def _nearest(old: int, new: int, grid: str) -> dtypes.Array:
    """The pixels that the kernel picks, by its float32 arithmetic."""
    corners = int(grid == "align_corners" and new > 1)
    places = np.arange(new, dtype=np.float32) + (0.5 if grid == "half_pixel" else 0)
    places *= np.float32(old - corners) / np.float32(new - corners)
    return np.asarray(np.minimum(np.floor(places.astype(float) + (0.5 if grid == "align_corners" else 0)), old - 1))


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
