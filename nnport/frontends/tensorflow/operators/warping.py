"""Projective transforms of images."""

from nnport.errors import InvalidOperation
from nnport.frontends.registry import lowerings
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import count_to, round_half_away, trailing

lowers = lowerings("tensorflow").register


def _brought_inside(b: Builder, place: TensorInfo, length: TensorInfo, fill_mode: str) -> TensorInfo:
    """Where a place beyond the image's edge takes its pixel from."""
    last, is_before = b.Sub(length, 1), b.Less(place, 0)
    match fill_mode:
        case "CONSTANT":
            return place
        case "REFLECT":
            period = b.Mul(length, 2)
            rest = b.Mod(place, period, fmod=1)
            before = b.Where(b.Less(rest, b.Neg(length)), b.Add(rest, period), b.Sub(-1, rest))
            place = b.Where(is_before, before, b.Where(b.Less(rest, length), rest, b.Sub(b.Sub(period, rest), 1)))
        case "WRAP":
            turns = b.Floor(b.Div(b.Abs(place), b.Max(last, 1)))
            after = b.Where(b.Greater(place, last), b.Sub(place, b.Mul(length, turns)), place)
            place = b.Where(is_before, b.Add(place, b.Mul(length, b.Add(turns, 1))), after)
        case mode if mode != "NEAREST":
            raise InvalidOperation(f"{mode!r} is no way of filling")
    return b.Max(b.Min(place, last), 0)


@lowers("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    b: Builder,
    images: TensorInfo,
    transforms: TensorInfo,
    size: TensorInfo,
    fill: TensorInfo | None = None,
    *,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> TensorInfo:
    rows, columns = (count_to(b, b.Gather(size, axis), dtypes.FLOAT32) for axis in (0, 1))
    factors = [trailing(b, b.Gather(transforms, index, axis=1), 2) for index in range(8)]

    def plane(by_column: TensorInfo, by_row: TensorInfo, offset: TensorInfo | int) -> TensorInfo:
        return b.Add(b.Add(b.Mul(by_column, columns), b.Mul(by_row, b.Unsqueeze(rows, [1]))), offset)

    depth = plane(factors[6], factors[7], 1)
    is_infinite = b.Equal(depth, 0)
    depth = b.Where(is_infinite, 1, depth)
    height, width = (b.cast(b.dim(images, axis), dtypes.FLOAT32) for axis in (1, 2))
    x = _brought_inside(b, b.Div(plane(*factors[:3]), depth), width, fill_mode)
    y = _brought_inside(b, b.Div(plane(*factors[3:6]), depth), height, fill_mode)

    filler = b.cast(b.cast(fill or b.constant(0.0), images.dtype), dtypes.FLOAT32)
    pixels = b.reshape(b.cast(images, dtypes.FLOAT32), -1, b.dim(images, 3))
    first_rows = trailing(b, b.Mul(count_to(b, b.dim(images, 0)), b.dim(images, 1)), 2)

    def pixel(y: TensorInfo, x: TensorInfo) -> TensorInfo:
        row, column = b.Max(b.Min(y, b.Sub(height, 1)), 0), b.Max(b.Min(x, b.Sub(width, 1)), 0)
        start = b.Mul(b.Add(first_rows, b.cast(row, dtypes.INT64)), b.dim(images, 2))
        inside = b.Unsqueeze(b.And(b.Equal(row, y), b.Equal(column, x)), [3])
        return b.Where(inside, b.Gather(pixels, b.Add(start, b.cast(column, dtypes.INT64))), filler)

    def blended(place: TensorInfo, before: TensorInfo, after: TensorInfo) -> TensorInfo:
        share = b.Unsqueeze(b.Sub(place, b.Floor(place)), [3])
        return b.Add(b.Mul(b.Sub(1, share), before), b.Mul(share, after))

    if interpolation == "NEAREST":
        values = pixel(round_half_away(b, y), round_half_away(b, x))
    else:
        around_y, around_x = ((b.Floor(each), b.Add(b.Floor(each), 1)) for each in (y, x))
        values = blended(y, *[blended(x, *[pixel(row, column) for column in around_x]) for row in around_y])
    return b.cast(b.Where(b.Unsqueeze(is_infinite, [3]), filler, values), images.dtype)
