"""Resizing and sampling images."""

from typing import Any

from nnport.backends.openvino.layers import LayerBuilder, maps
from nnport.errors import Unsupported
from nnport.ir import TensorInfo, dtypes
from nnport.ir.ops.expansions.resize import unchanged
from nnport.ir.ops.registry import expand

_MODES = {"nearest": "nearest", "linear": "linear_onnx", "cubic": "cubic"}
_TRANSFORMATIONS = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")


@maps("Resize")
def resize(
    b: LayerBuilder,
    x: TensorInfo,
    roi: TensorInfo | None = None,
    scales: TensorInfo | None = None,
    sizes: TensorInfo | None = None,
    **attrs: Any,
) -> TensorInfo:
    _check_interpolation(x, attrs)
    by_sizes = sizes is not None and sizes.shape != (0,)
    amounts = sizes if by_sizes else scales
    assert amounts is not None
    listed = [axis % x.rank for axis in attrs.get("axes") or range(x.rank)]
    changed = sorted(axis for axis, same in zip(listed, unchanged(x, listed, amounts)) if not same)
    if not changed:
        return x

    def amounts_of(axes: list[int]) -> TensorInfo:
        """An axis that is not listed keeps its size."""
        if (joined := amounts.made_by("Concat")) and listed[2:] == axes and joined.input(-1).shape == (len(axes),):
            return joined.input(-1)
        if set(axes) <= set(listed):
            return b.Gather(amounts, [listed.index(axis) for axis in axes])
        whole = b.ScatterElements(b.Shape(x) if by_sizes else b.constant([1.0] * x.rank), listed, amounts)
        return b.Gather(whole, axes)

    # The CPU plugin resizes exactly the axes after the first two, to where it transposes as many others.
    spare = [axis for axis in range(x.rank) if axis not in changed]
    others, axes = changed[: 2 - x.rank], sorted((spare + changed)[2 - x.rank :])
    y = x
    if others:
        inputs = [x, None, None, amounts_of(others)] if by_sizes else [x, None, amounts_of(others)]
        (y,) = expand(b, "Resize", inputs, attrs | {"axes": tuple(others)})
    return b.layer(
        "Interpolate",
        y,
        amounts_of(axes),
        axes,
        mode=_MODES[attrs["mode"]],
        shape_calculation_mode="sizes" if by_sizes else "scales",
        coordinate_transformation_mode=attrs["coordinate_transformation_mode"],
        nearest_mode=attrs["nearest_mode"],
        antialias=False,
        pads_begin=(0,) * x.rank,
        pads_end=(0,) * x.rank,
        cube_coeff=attrs["cubic_coeff_a"],
    )


def _check_interpolation(x: TensorInfo, attrs: dict[str, Any]) -> None:
    exact = dtypes.is_float(x.dtype) or (attrs["mode"] == "nearest" and x.dtype.name in ("int8", "uint8"))
    if not exact or x.rank not in ((4,) if attrs["mode"] == "cubic" else (3, 4, 5)):
        raise Unsupported(f"Interpolate does not resize {x.type}")
    filtered = attrs["mode"] != "nearest" and (attrs["antialias"] or attrs["exclude_outside"])
    placed = attrs["coordinate_transformation_mode"] in _TRANSFORMATIONS
    if filtered or not placed or attrs["keep_aspect_ratio_policy"] != "stretch":
        raise Unsupported("Interpolate does not have these attributes")


@maps("GridSample")
def grid_sample(
    b: LayerBuilder, x: TensorInfo, grid: TensorInfo, *, align_corners: int, mode: str, padding_mode: str
) -> TensorInfo:
    if x.rank != 4:
        raise Unsupported("OpenVINO samples only images of rank 4")
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return b.layer("GridSample", x, grid, align_corners=bool(align_corners), mode=mode, padding_mode=padding_mode)
