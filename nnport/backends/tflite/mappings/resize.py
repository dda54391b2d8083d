"""Resize, where one of TFLite's two kernels samples at the same places. They know the sizes, and no scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, maps_early
from nnport.ir import Array, Builder, Dim, TensorInfo, dtypes, shapes
from nnport.ir.ops.expansions.resize import unchanged
from nnport.ir.ops.registry import expand
from nnport.ir.ops.steps import END, part, permuted

_KERNELS = {"linear": "RESIZE_BILINEAR", "nearest": "RESIZE_NEAREST_NEIGHBOR"}
_GRIDS: dict[str, dict[str, Any]] = {
    "asymmetric": {},
    "half_pixel": {"half_pixel_centers": True},
    "align_corners": {"align_corners": True},
}
_CENTRED = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")


@maps_early("Resize")
def resize(
    b: BuiltinBuilder,
    x: TensorInfo,
    roi: TensorInfo | None = None,
    scales: TensorInfo | None = None,
    sizes: TensorInfo | None = None,
    **attrs: Any,
) -> TensorInfo | None:
    amounts = _changes(b, x, sizes if sizes is not None and sizes.shape != (0,) else scales, attrs)
    spatial = next((each for each in (range(2, x.rank), range(1, x.rank - 1)) if amounts.keys() <= set(each)), None)
    fitting = [_grids(x.dims[axis], b.op.output.dims[axis], amount, attrs) for axis, amount in amounts.items()]
    grid = next((name for name in _GRIDS if all(name in each for each in fitting)), None)
    if not amounts or spatial is None or grid is None:
        return None
    wanted = [_new_size(b, x, axis, amounts.get(axis)) for axis in spatial]
    for axis, size in zip(spatial, wanted):
        if attrs["coordinate_transformation_mode"] == "pytorch_half_pixel" and size is amounts.get(axis):
            x = part(b, x, axis, 0, b.Where(b.Greater(size, 1), END, 1))  # It takes a lone pixel from the start.
    order = (0, *spatial, *{1, x.rank - 1} - set(spatial))
    return permuted(b, _channels_last(b, permuted(b, x, order), wanted, order, grid), shapes.inverse(order))


def _changes(b: Builder, x: TensorInfo, amounts: TensorInfo | None, attrs: Mapping[str, Any]) -> dict[int, TensorInfo]:
    """The constant scale or the new size of each axis that changes; nothing where no kernel could do that."""
    assert amounts is not None
    is_plain = amounts.constant if dtypes.is_float(amounts.dtype) else attrs["keep_aspect_ratio_policy"] == "stretch"
    interpolates = attrs["mode"] == "linear" and dtypes.is_float(x.dtype) and not attrs["antialias"]
    if not is_plain or x.rank not in (3, 4) or not (interpolates or attrs["mode"] == "nearest"):
        return {}
    axes = [axis % x.rank for axis in attrs.get("axes") or range(x.rank)]
    stays = unchanged(x, axes, amounts)
    return {axis: part(b, amounts, 0, index, index + 1) for index, axis in enumerate(axes) if not stays[index]}


def _new_size(b: BuiltinBuilder, x: TensorInfo, axis: int, amount: TensorInfo | None) -> TensorInfo:
    if isinstance(size := b.op.output.dims[axis], int):
        return b.vector(size)
    if amount is None:
        return b.dim(x, axis)
    return b.Mul(b.dim(x, axis), amount.ints) if dtypes.is_float(amount.dtype) else amount


def _channels_last(
    b: BuiltinBuilder, x: TensorInfo, sizes: list[TensorInfo], order: tuple[int, ...], grid: str
) -> TensorInfo:
    """A sequence is an image of one row."""
    batch, *others = [b.op.output.dims[axis] for axis in order]
    rows = [1] * (x.rank == 3)
    inputs = b.Unsqueeze(x, [1]) if rows else x, b.index(b.vector(*rows, *sizes))
    like = x.type._replace(shape=(batch, *rows, *others))
    y = b.builtin(_KERNELS[b.op.attrs["mode"]], *inputs, like=like, **_GRIDS[grid])
    return b.Squeeze(y, [1]) if rows else y


def _grids(old: Dim, new: Dim, amount: TensorInfo, attrs: Mapping[str, Any]) -> list[str]:
    """Those on which the kernel samples an axis as the attributes say."""
    mode = attrs["coordinate_transformation_mode"]
    scale = amount.value.item() if dtypes.is_float(amount.dtype) else None
    is_whole = scale is not None and not scale % 1
    if mode == "tf_crop_and_resize":
        return []
    if attrs["mode"] == "nearest":
        if isinstance(old, int) and isinstance(new, int):
            picked = _picked(old, amount, attrs)
            return [grid for grid in _GRIDS if np.array_equal(picked, _picked_by_the_kernel(old, new, grid))]
        rounding = attrs["nearest_mode"]
        repeats = rounding.startswith("round") if mode in _CENTRED else (mode, rounding) == ("asymmetric", "floor")
        return ["half_pixel"] * (is_whole and repeats)
    is_ratio = (
        isinstance(old, int) and isinstance(new, int) and (mode == "align_corners" or np.float32(new / old) == scale)
    )
    if not (scale is None or is_whole or is_ratio):
        return []
    return ["asymmetric"] if (mode, new) == ("pytorch_half_pixel", 1) else ["half_pixel" if mode in _CENTRED else mode]


def _picked(old: int, amount: TensorInfo, attrs: Mapping[str, Any]) -> Array:
    """The pixels that the operation picks; none if that cannot be worked out."""
    b = Builder()
    inputs = [b.constant(np.arange(old)), None, *[None] * dtypes.is_integer(amount.dtype), amount]
    (picked,) = expand(b, "Resize", inputs, {**attrs, "axes": (0,)})
    b.graph.clear()
    return picked.value if picked.constant else np.zeros(0)


def _picked_by_the_kernel(old: int, new: int, grid: str) -> Array:
    """By its float32 arithmetic."""
    corners = int(grid == "align_corners" and new > 1)
    places = np.arange(new, dtype=np.float32) + (0.5 if grid == "half_pixel" else 0)
    places *= np.float32(old - corners) / np.float32(new - corners)
    return np.asarray(np.minimum(np.floor(places.astype(float) + (0.5 if grid == "align_corners" else 0)), old - 1))
