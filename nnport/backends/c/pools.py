"""The kernels of pools."""

import math

import numpy as np

from nnport.backends.c import syntax
from nnport.backends.c.kernel import Kernel, Reach, Site, Turns, rows_given
from nnport.backends.c.windows import Sliding, Window
from nnport.ir import DType, OperationInfo, dtypes
from nnport.ir.analysis.costs import elements

MOST_TERMS = 1 << 14  # So many 16-bit integers add up within 30 bits, and as many floats keep enough digits.


class MaxPool(Sliding):
    def __init__(self, window: Window, dtype: DType, lowest: float) -> None:
        super().__init__(window)
        self.function, self._lowest = f"max_pool_{syntax.suffix(dtype)}", syntax.literal(lowest, dtype)

    def arguments(self, site: Site, x: str) -> tuple[list[str], list[str]]:
        return [], [x, self._lowest]


class AveragePool(Sliding):
    @staticmethod
    def takes(op: OperationInfo) -> bool:
        return max(op.attrs["dilations"]) == 1 and math.prod(op.attrs["kernel_shape"]) <= MOST_TERMS

    def __init__(self, op: OperationInfo, dtype: DType, **quantization: int) -> None:
        super().__init__(w := Window.of(op))
        self.function = f"average_pool_{syntax.suffix(dtype)}_{syntax.suffix(dtype) if dtype.kind == 'f' else 'int32'}"
        bottom, right = op.attrs["pads"][2:] or (op.attrs["pads"][1], 0)
        counts = int(op.attrs["count_include_pad"] != 0)
        self._fields = {"counted_height": counts * (w.height + bottom), "counted_width": counts * (w.width + right)}
        self._fields |= quantization

    def arguments(self, site: Site, x: str) -> tuple[list[str], list[str]]:
        return syntax.structure("averaging", "mean", **self._fields), ["&mean", x]


class PixelSums(Kernel):
    """The sum of each channel over an image, which can take the image a row at a time."""

    @staticmethod
    def takes(data: DType, sums: DType, pixels: int) -> bool:
        is_safe = data == sums == dtypes.FLOAT32 or (data.itemsize <= 2 and sums == np.int32)
        return is_safe and 1 < pixels <= MOST_TERMS

    def turns(self, op: OperationInfo) -> Turns | None:
        count, pixels = rows_given(op.input(0)), elements(op.input(0)) // elements(op.output)
        return Turns(count, [Reach(count)], gives_rows=False) if count and not pixels % count else None

    def code(self, site: Site) -> list[str]:
        x, y = site.op.input(0), site.op.output
        size, function = elements(x), f"add_pixels_{syntax.suffix(x.dtype)}_{syntax.suffix(y.dtype)}"
        data, is_first = site.pointer(x), "1"
        if site.turns:
            size //= site.turns.number
            data, is_first = site.at_row(x, size), "row == 0"
        return syntax.call(function, data, site.pointer(y), size // elements(y), elements(y), is_first)
