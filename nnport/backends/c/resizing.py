"""Bilinear resizing, by tables of each new row's and column's neighbours."""

import math

import numpy as np

from nnport.backends.c import syntax
from nnport.backends.c.kernel import Kernel, Site
from nnport.errors import Unsupported
from nnport.ir import Array, Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.ops.registry import expand

WEIGHT_BITS = 22


def _amounts(op: OperationInfo) -> dict[int, Array] | None:
    """The scale or the new size of each axis that changes."""
    x, scales, sizes = op.input(0), op.optional_input(2), op.optional_input(3)
    given = sizes if sizes is not None and sizes.shape != (0,) else scales
    if given is None or given.constant is None or op.attrs["keep_aspect_ratio_policy"] != "stretch":
        return None
    amounts = {axis % x.rank: value for axis, value in zip(op.attrs.get("axes") or range(x.rank), given.value)}
    return {axis: value for axis, value in amounts.items() if value != (x.size(axis) if given is sizes else 1)}


def is_bilinear(op: OperationInfo) -> bool:
    """Whether a Resize interpolates floats between the nearest elements of one axis, or of two that are adjacent."""
    attrs, amounts = op.attrs, _amounts(op)
    is_plain = (
        attrs["mode"] == "linear" and not attrs["antialias"] and "crop" not in attrs["coordinate_transformation_mode"]
    )
    return bool(is_plain and op.output.dtype == dtypes.FLOAT32 and amounts and max(amounts) - min(amounts) < 2)


def _neighbours(op: OperationInfo, axis: int) -> Array:
    """The expansion tells where it reads, when it is given each element's own position."""
    size, amount = op.input(0).size(axis), (_amounts(op) or {}).get(axis)
    places = np.arange(size, dtype=np.float32)
    if amount is not None:
        b = Builder()
        given: list[TensorInfo | None] = [None] * (1 if amount.dtype.kind == "f" else 2) + [
            b.constant(amount.reshape(1))
        ]
        places = expand(b, "Resize", [b.constant(places), *given], op.attrs | {"axes": ()})[0].value.clip(0, size - 1)
    first = np.floor(places)
    return np.stack([first, np.ceil(places), np.rint((places - first) * 2**WEIGHT_BITS)], axis=1).astype(np.int32)


class Bilinear(Kernel):
    def __init__(self, op: OperationInfo, dropped_bits: int = 2 * WEIGHT_BITS) -> None:
        if not is_bilinear(op):
            raise Unsupported("it is not bilinear")
        sizes, axes = op.input(0).sizes, sorted(_amounts(op) or ())
        tables = [_neighbours(op, axis) for axis in axes]
        self._rows, self._columns = tables[0], tables[1] if len(axes) > 1 else np.zeros((1, 3), np.int32)
        self._fields = {
            "outer": math.prod(sizes[: axes[0]]),
            "height": sizes[axes[0]],
            "width": sizes[axes[1]] if len(axes) > 1 else 1,
            "inner": math.prod(sizes[axes[-1] + 1 :]),
            "row_count": len(self._rows),
            "column_count": len(self._columns),
            "dropped_bits": dropped_bits,
        }

    def code(self, site: Site) -> list[str]:
        x, y = site.op.input(0), site.op.output
        rows, columns = (site.table("neighbours", each, "neighbours") for each in (self._rows, self._columns))
        function = f"resize_{syntax.suffix(x.dtype)}_{syntax.suffix(y.dtype)}"
        definition = syntax.structure("resizing", "shape", **self._fields, rows=rows, columns=columns)
        return definition + syntax.call(function, "&shape", site.pointer(x), site.pointer(y))
