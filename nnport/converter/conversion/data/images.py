"""Pictures as values of an input, and the range in which a model takes them."""

from pathlib import Path

import numpy as np

from nnport.converter.conversion.editing import layouts
from nnport.converter.conversion.editing.plan import PortEdit
from nnport.errors import BadData
from nnport.ir import Array, dtypes
from nnport.ir.analysis.traversal import uses_through
from nnport.ir.ops import families

WHITE = 255
_LEAST_PIXEL_CONSTANT = 32  # No model whose inputs are near 1 subtracts as much, or divides by it.


def load(path: Path) -> Array:
    """[height, width, RGBA] as uint8; or for 16-bit grey, [height, width] as floats up to 255.

    A file that is no picture raises whatever Pillow's reader for it does.
    """
    from PIL import Image, ImageOps

    Image.init()
    with Image.open(path, formats=[name for name in Image.ID if name != "EPS"]) as opened:  # EPS is a program.
        picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith("I;16") or (picture.mode, opened.format) == ("I", "PPM"):
            return np.asarray(picture, np.float32) / np.float32(65535 / WHITE)
        if picture.mode in ("I", "F"):
            raise BadData(f"{path} has 32 bits a pixel, so its range is unclear. Give arrays instead.")
        return np.asarray(picture.convert("RGBA"))


def fitted(pixels: Array, port: PortEdit, path: Path) -> Array:
    """A picture as a value of a converted model's input, from 0 to 255, such that the model inside sees RGB."""
    from PIL import Image

    tensor = port.tensor
    dims = (None,) * 4 if tensor.shape is None else tensor.shape
    axes = (layouts.channel_axis(tensor, port.layout, count) for count in (3, 1, 4))
    axis = next((each for each in axes if each is not None), None)
    if len(dims) not in (3, 4) or axis not in (len(dims) - 3, len(dims) - 1) or dims[axis] not in (1, 3, 4):
        raise BadData(f"{path} is an image, but {tensor.label} is {tensor.type}. Give arrays instead.")
    channels_first, channels, picture = axis == len(dims) - 3, tensor.size(axis), Image.fromarray(pixels)
    height, width = dims[-2:] if channels_first else dims[-3:-1]
    if picture.mode != "F":
        picture = picture.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels])
    size = [dim if isinstance(dim, int) else own for dim, own in zip((width, height), picture.size)]
    pixels = np.atleast_3d(np.asarray(picture.resize((size[0], size[1]), Image.Resampling.BILINEAR), np.float32))
    if picture.mode == "F":
        pixels = np.dstack([pixels, pixels, pixels, np.full_like(pixels, WHITE)][:channels])
    if not dtypes.is_float(port.dtype):
        pixels = np.rint(pixels) - 128 * (port.dtype == np.int8)
    pixels = pixels[..., ::-1] if port.reverse else pixels
    pixels = pixels.transpose(2, 0, 1) if channels_first else pixels
    return port.arranged(pixels[np.newaxis] if len(dims) == 4 else pixels)


def takes_raw_values(port: PortEdit) -> bool:
    """Whether the options or the model's own first steps scale an input, so that it takes pixels as they are stored."""
    if port.mean is not None or port.scale is not None:
        return True
    moves = families.DATA_MOVEMENT | {"Cast", "Pad", "Resize"}
    for user, index in uses_through(port.tensor, lambda user, _: user.kind in moves):
        if user.kind in ("Add", "Div", "Mul", "Sub") and (other := user.input(1 - index)).constant:
            sizes = np.abs(other.value.astype(np.float64))
            is_large = sizes < 1 / _LEAST_PIXEL_CONSTANT if user.kind == "Mul" else sizes > _LEAST_PIXEL_CONSTANT
            if is_large.all():
                return True
    return False
